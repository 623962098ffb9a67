"""Likeness: the cosine similarity of two sentences' embeddings. No model is trained on it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH = 32


@cache
def _loaded() -> tuple[Any, Any]:
    return AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval()


@torch.no_grad()
def embed(sentences: Sequence[str]) -> np.ndarray:
    """(sentences, 384), of unit length: the mean of each sentence's tokens."""
    (tokenizer, model), distinct = _loaded(), sorted(set(sentences), key=len)
    rows: dict[str, np.ndarray] = {}
    for at in range(0, len(distinct), _BATCH):
        batch = distinct[at : at + _BATCH]
        tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        sums = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        rows.update(zip(batch, torch.nn.functional.normalize(sums).numpy(), strict=True))
    return np.stack([rows[each] for each in sentences])


def likeness(ours: Sequence[str], theirs: Sequence[str]) -> np.ndarray:
    """Each pair's cosine similarity, times 100."""
    return 100 * (embed(ours) * embed(theirs)).sum(1)

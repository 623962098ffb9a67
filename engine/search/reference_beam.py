"""Beam search as it is defined, in PyTorch: the oracle of `beam.py`."""

import math
from collections.abc import Callable
from typing import Any

import torch

from engine.kernels.abi import END, FIRST_WORD, START
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words
from engine.search.interface import Caption

DESCRIPTION = "reference on cpu in fp32"


def _repeating(words: Words, run: int) -> list[int]:
    """The words that would complete a run of `run` words which the sentence already has."""
    runs = [words[at : at + run] for at in range(len(words) - run + 1)] if run else []
    return [each[-1] for each in runs if each[:-1] == words[len(words) - run + 1 :]]


def _finished(manifest: Manifest, words: Words, log_probability: float, tokens: int) -> Caption:
    score = log_probability / tokens**manifest.tuning.length_penalty
    return Caption(words, score, math.exp(log_probability / tokens))


def reference_beam_search(
    step: Callable[[torch.Tensor, Any], tuple[torch.Tensor, Any]],
    state: tuple[torch.Tensor, ...],
    manifest: Manifest,
    beams: int,
) -> Caption:
    """`step` takes each beam's last word and its state, and gives logits and the next state."""
    live: list[Words] = [()]
    scores, tuning = torch.zeros(1), manifest.tuning
    finished: list[Caption] = []
    for length in range(manifest.sizes.max_words):
        previous = torch.tensor([words[-1] if words else START for words in live])
        logits, state = step(previous, state)
        totals = scores[:, None] + logits.log_softmax(-1)
        for beam, words in enumerate(live):
            if length >= tuning.min_words:
                finished.append(_finished(manifest, words, float(totals[beam, END]), length + 1))
            totals[beam, [*range(FIRST_WORD), *_repeating(words, tuning.no_repeat)]] = -math.inf

        # Everything that ties with the last place is sorted too, so that lower indices win.
        flat = totals.flatten()
        cut = flat.topk(min(beams, len(flat))).values[-1]
        best = ((flat >= cut) & flat.isfinite()).nonzero()[:, 0]
        best = best[flat[best].sort(descending=True, stable=True).indices[:beams]]
        if not len(best):
            break
        parents, following = best // totals.shape[1], best % totals.shape[1]
        live = [
            (*live[parent], word) for parent, word in zip(parents, following.tolist(), strict=True)
        ]
        scores, state = flat[best], tuple(each[parents] for each in state)
    else:
        finished.append(_finished(manifest, live[0], float(scores[0]), len(live[0])))
    return max(finished, key=lambda caption: caption.score)

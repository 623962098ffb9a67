"""Fixed word vectors, from the table of tokens that a pretrained text model starts with."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from engine.base.errors import EventcapError, first_line
from engine.kernels.abi import FIRST_WORD

_MODEL, _REVISION = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
)
_FILES = ("tokenizer.json", "model.safetensors")
_TABLES = ("word_embeddings.weight", "token_embedding.weight", "embed_tokens.weight", "wte.weight")
_RIDGE = 0.01


def word_model(local: Path | None) -> Path:
    if local is None:
        from huggingface_hub import hf_hub_download

        try:
            paths = [hf_hub_download(_MODEL, name, revision=_REVISION) for name in _FILES]
        except Exception as error:  # its HTTP library's errors as well as its own
            raise EventcapError(
                f"cannot download {_MODEL} ({first_line(error)}); "
                f"pass --word-vectors a folder with its {' and '.join(_FILES)}"
            ) from error
        return Path(paths[0]).parent
    if missing := [name for name in _FILES if not (local / name).is_file()]:
        raise EventcapError(f"{local}: a folder of word vectors needs {missing[0]}")
    return local


def word_vectors(folder: Path, words: Sequence[str]) -> np.ndarray:
    """For each token id, the mean of its word's pieces: centred, with entries of about 1."""
    try:
        tokenizer = Tokenizer.from_file(str(folder / _FILES[0]))
        tokenizer.no_padding()
        with safe_open(folder / _FILES[1], "pt") as file:
            names = [name for name in sorted(file.keys()) if name.endswith(_TABLES)]
            if not names:
                raise ValueError("it has no table of tokens")
            table = file.get_tensor(names[0]).float().numpy()
        # With a space before it, as a word has inside a sentence.
        pieces = (tokenizer.encode(f" {word}", add_special_tokens=False).ids for word in words)
        vectors = np.stack([table[ids].sum(0) / max(len(ids), 1) for ids in pieces])
    except Exception as error:  # the tokenizer raises plain Exception
        raise EventcapError(f"{folder}: cannot read word vectors: {first_line(error)}") from error
    vectors -= vectors.mean(0)
    vectors /= np.maximum(np.sqrt((vectors**2).mean(1, keepdims=True)), 1e-9)
    return np.pad(vectors, ((FIRST_WORD, 0), (0, 0)))


def in_space_of(known: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`known`, and then the further rows of `table`, mapped to its space by ridge regression.

    So a model can be taught new words, whichever word vectors it was first trained with.
    """
    shared, new = table[: len(known)], table[len(known) :]
    penalty = _RIDGE * len(shared) * np.eye(table.shape[1], dtype=np.float32)
    return np.vstack([known, new @ np.linalg.solve(shared.T @ shared + penalty, shared.T @ known)])

"""The calls of csrc/query.h, over NumPy arrays."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from engine.base.constants import EC
from engine.kernels.abi import call, owned, struct

Statistics = tuple[np.ndarray, float]  # as ec_direction takes them


class Lexicon:
    def __init__(self, stored: bytes, width: int) -> None:
        """Without bytes it knows no word. Raises ValueError for bytes that are not a lexicon."""
        if call("lexicon_new", stored, len(stored), width, byref(handle := c_void_p())):
            raise ValueError("it is damaged, too new, or of another backbone")
        self.handle, self.width = owned(handle, "lexicon_free"), width

    def parts(self, sentence: str) -> list[Any]:
        """Each an `ec_part`."""
        text, parts = sentence.encode(errors="replace"), (struct("part") * EC.MOST_PARTS)()
        return list(parts[: call("parts", self.handle, text, len(text), parts)])


def _arguments(statistics: Statistics, width: int) -> tuple[np.ndarray, int, float]:
    rows = np.ascontiguousarray(statistics[0], np.float32).reshape(-1, width)
    return rows, len(rows), statistics[1]


def query_direction(embedding: np.ndarray, statistics: Statistics) -> np.ndarray:
    direction = np.array(embedding, np.float32)
    call("direction", direction, len(direction), *_arguments(statistics, len(direction)))
    return direction


class Judge:
    """Reads a sentence, and once `prepare` has embedded its `texts`, judges frames by it."""

    def __init__(self, lexicon: Lexicon, sentence: str) -> None:
        """Raises ValueError, with the reason, for a negation that it cannot read."""
        text, why = sentence.encode(errors="replace"), ctypes.create_string_buffer(256)
        handle, address = c_void_p(), c_void_p()
        count = call("judge_new", lexicon.handle, text, len(text), why, len(why), byref(handle))
        if not count:
            raise ValueError(why.value.decode(errors="replace"))
        self.handle, self._lexicon, self.texts = owned(handle, "judge_free"), lexicon, list[str]()
        for at in range(count):
            length = call("judge_text", self.handle, at, byref(address))
            self.texts.append(ctypes.string_at(address, length).decode(errors="replace"))

    def prepare(
        self, embed: Callable[[Sequence[str]], np.ndarray], statistics: Statistics
    ) -> np.ndarray:
        """Returns the direction of what the sentence says is there."""
        direction = np.empty(width := self._lexicon.width, np.float32)
        rows = np.ascontiguousarray(embed(self.texts), np.float32).reshape(len(self.texts), width)
        call("judge_prepare", self.handle, rows, *_arguments(statistics, width), direction)
        return direction


def match(
    query: Any, features: np.ndarray, fit: np.ndarray | None, backdrop: np.ndarray | None
) -> np.ndarray:
    """The confidence of an `ec_query` in each row."""
    rows, confidences = np.ascontiguousarray(features, np.float32), np.empty(len(features), "f")
    fit = None if fit is None else np.ascontiguousarray(fit, np.float32).reshape(len(rows))
    assert backdrop is None or (backdrop.shape, backdrop.dtype) == (rows.shape[1:], np.float32)
    call("match_after", query, backdrop, rows, len(rows), rows.shape[1], fit, confidences)
    return confidences


def denies(sentence: str, knows_empty: bool) -> bool:
    text = sentence.encode(errors="replace")
    return bool(call("denies", text, len(text), knows_empty))

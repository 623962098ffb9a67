"""The kernels that always run on the host, over NumPy arrays. csrc/*.h describe them."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.base.constants import EC
from engine.kernels.abi import call


class Span(NamedTuple):
    """Frames `first` to `stop - 1`."""

    first: int
    stop: int


def _floats(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def _spans(array: np.ndarray, count: int) -> list[Span]:
    return [Span(*row) for row in array[:count].tolist()]


def fixed_proposals(frames: int) -> list[Span]:
    spans = np.empty((EC.FIXED_PROPOSALS, 2), np.int32)
    return _spans(spans, call("fixed_proposals", frames, spans))


def tag(curve: np.ndarray, most: int) -> list[Span]:
    spans = np.empty((most, 2), np.int32)
    return _spans(spans, call("tag", _floats(curve), len(curve), spans, most))


def change_points(features: np.ndarray, penalty: float) -> list[Span]:
    spans = np.empty((len(features), 2), np.int32)
    return _spans(spans, call("change_points", _floats(features), *features.shape, penalty, spans))


def calibrate(
    weights: Sequence[float], confidence: float, fit: np.ndarray
) -> tuple[float, list[float]]:
    """The calibrated confidence, and the evidence that the weights after the bias apply to."""
    chance, evidence = np.array([confidence], float), np.empty(len(weights) - 1)
    call("calibrate", np.array(weights, float), _floats(fit), len(fit), chance, evidence)
    return chance.item(), evidence.tolist()


def pool_frames(features: np.ndarray, most: int) -> np.ndarray:
    if len(features) <= most:
        return _floats(features)
    pooled = np.empty((most, features.shape[1]), np.float32)
    call("pool_frames", _floats(features), *features.shape, most, pooled)
    return pooled


def resize(rgb: np.ndarray, size: int) -> np.ndarray:
    rgb, resized = np.ascontiguousarray(rgb, np.uint8), np.empty((size, size, 3), np.uint8)
    call("resize", rgb, *rgb.shape[:2], 3 * rgb.shape[1], size, resized)
    return resized


def split_words(sentence: str) -> list[str]:
    text = sentence.encode(errors="replace")
    words = ctypes.create_string_buffer(len(text))
    length = call("split_words", text, len(text), words)
    return words.raw[:length].decode().split()

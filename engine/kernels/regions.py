"""The kernels of csrc/regions.h, over NumPy arrays."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from engine.kernels.abi import call, struct


class Lexical(NamedTuple):
    """What the lexical model makes of a video's cells, which go frame by frame."""

    probabilities: np.ndarray  # (cells, concepts)
    log_shares: np.ndarray  # (cells, concepts): logarithms of those, scaled to sum to 1
    similarities: np.ndarray  # (cells, cells): cosines of their features


class SequenceSettings(Protocol):
    """How many sequences to find, and the weights of what each maximizes."""

    @property
    def count(self) -> int: ...

    @property
    def weights(self) -> tuple[float, float, float]: ...


def align_words(scores: np.ndarray, beta: float) -> list[int]:
    """Each word's region, from (words, regions) scores."""
    scores, chosen = np.ascontiguousarray(scores, np.float32), np.empty(len(scores), np.int32)
    return list(chosen[: call("align_words", scores, *scores.shape, beta, chosen)].tolist())


def region_sequences(
    lexical: Lexical, regions: int, wanted: SequenceSettings, lazy: bool = True
) -> tuple[np.ndarray, int]:
    """(sequences, frames) of regions, and how many gains of informativeness that took."""
    arrays = [np.ascontiguousarray(each, np.float32) for each in lexical]
    cells, concepts = arrays[0].shape
    chosen = np.empty((wanted.count, cells // regions), np.int32)
    args = struct("sequence_args")(
        *(cells // regions, regions, concepts, wanted.count, lazy),
        *wanted.weights,
        *(each.ctypes.data for each in arrays),
    )
    return chosen, call("region_sequences", args, chosen)


def region_tracks(
    lexical: Lexical,
    regions: int,
    count: int,
    least_cosine: float,
    growth: float,
    least_gain: float,
    repeat: float,
) -> np.ndarray:
    """(tracks, frames, regions): true at each track's cells. There is always a first track."""
    arrays = [
        np.ascontiguousarray(each, np.float32)
        for each in (lexical.probabilities, lexical.similarities)
    ]
    cells, concepts = arrays[0].shape
    members = np.empty((count, cells // regions, regions), bool)
    args = struct("track_args")(
        *(cells // regions, regions, concepts, math.isqrt(regions), count),
        *(least_cosine, growth, least_gain, repeat),
        *(each.ctypes.data for each in arrays),
    )
    return members[: call("region_tracks", args, members)]

"""Long videos of the planted events."""

from itertools import pairwise

import numpy as np

from tests.support import planted


def _rows(kinds, lengths, seed):
    rows = planted._DIRECTIONS[kinds].repeat(lengths, axis=0)
    return (rows + np.random.default_rng(seed).normal(0, 0.4, rows.shape)).astype(np.float32)


def film(lengths, seed=0):
    """Events of these lengths. The kinds take turns, so none comes again soon."""
    kinds = [at % len(planted.SENTENCES) for at in range(len(lengths))]
    segments = list(pairwise([0, *np.cumsum(lengths).tolist()]))
    sentences = [planted.SENTENCES[kind] for kind in kinds]
    return planted.Video(_rows(kinds, lengths, seed), segments, sentences)


def flicker(frames):
    """One scene, mostly of the last kind, which keeps cutting away to another for a moment."""
    turns = frames // 20
    return _rows([9, 5] * turns, [14, 6] * turns, 1)

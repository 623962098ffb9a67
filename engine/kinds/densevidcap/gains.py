"""The paper's search, as its definitions read. csrc/regions/sequences.cc is the fast one.

A sequence takes one cell from every frame, greedily and in any order, by three weighted gains. Only
informativeness is submodular, so the search has no guarantee.
"""

from collections.abc import Sequence

import numpy as np

from engine.kernels.regions import Lexical
from engine.model.manifest import Sequences


def cells_of(sequences: np.ndarray, regions: int) -> np.ndarray:
    """From (..., frames) of regions to their places among the video's cells."""
    return np.asarray(sequences + regions * np.arange(sequences.shape[-1]))


def diversity(lexical: Lexical, earlier: Sequence[Sequence[int]]) -> np.ndarray:
    """For each cell, 1 - exp(-KL) from the nearest `earlier` sequence's concepts to its own."""
    if not len(earlier):
        return np.zeros(len(lexical.probabilities))
    shares = lexical.probabilities[np.array(earlier)].max(1).astype(np.float64)
    shares /= shares.sum(1, keepdims=True)
    divergences = (shares * np.log(shares)).sum(1) - lexical.log_shares @ shares.T
    return np.asarray(1 - np.exp(-divergences.min(1)))


def gains(
    lexical: Lexical, chosen: Sequence[int], apart: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """(cells, 3): what each adds to `chosen` in informativeness, coherence and diversity."""
    probabilities = lexical.probabilities
    covered = probabilities[list(chosen)].max(0, initial=0)
    information = (probabilities[cells] - covered).clip(0).sum(1) / probabilities.max(0).sum()
    coherence = lexical.similarities[list(chosen)][:, cells].sum(0) / max(len(chosen), 1)
    return np.stack([information, coherence, apart[cells]], 1)


def weights_of(wanted: Sequences) -> np.ndarray:
    return np.array(wanted.weights)


def plain_greedy(lexical: Lexical, regions: int, wanted: Sequences) -> np.ndarray:
    """(sequences, frames) of regions."""
    frame_of, found = np.arange(len(lexical.probabilities)) // regions, list[list[int]]()
    for _ in range(wanted.count):
        apart, chosen = diversity(lexical, found), list[int]()
        while len(free := np.flatnonzero(~np.isin(frame_of, frame_of[chosen]))):
            totals = gains(lexical, chosen, apart, free) @ weights_of(wanted)
            chosen.append(int(free[totals.argmax()]))
        found.append(sorted(chosen))
    return np.array(found, np.int32) % regions

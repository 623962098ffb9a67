"""A region sequence is a (frames, regions) mask: its cells in each of a run of frames."""

from collections.abc import Sequence

import numpy as np

from engine.kernels.regions import Lexical, region_sequences, region_tracks
from engine.model.manifest import Sequences


def contrasted(frames: np.ndarray, wanted: Sequences) -> np.ndarray:
    """The backbone's attention spreads a picture's subject over its cells. This takes it out."""
    if not (wanted.tracking and wanted.tracking.contrast):
        return frames
    return np.asarray(frames - wanted.tracking.contrast * frames.mean(1, keepdims=True))


def typical(lexical: Lexical, share: float) -> Lexical:
    """A word that one stray cell shows is more often a mistake than one that many do."""
    if not share:
        return lexical
    own = lexical.probabilities
    return lexical._replace(probabilities=own ** (1 - share) * own.mean(0) ** share)


def find_sequences(lexical: Lexical, regions: int, wanted: Sequences) -> np.ndarray:
    """(sequences, frames, regions), the most informative first."""
    if own := wanted.tracking:
        settings = own.least_cosine, own.growth, own.least_gain, own.repeat
        return region_tracks(typical(lexical, own.typicality), regions, wanted.count, *settings)
    return np.eye(regions, dtype=bool)[region_sequences(lexical, regions, wanted)[0]]


def pooled(frames: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The mean features of a sequence's cells, in each frame that it has any."""
    present = members.any(1)
    shares = members[present] / members[present].sum(1, keepdims=True)
    return np.asarray((shares.astype(frames.dtype)[:, None] @ frames[present])[:, 0])


def best_probabilities(lexical: Lexical, sequences: np.ndarray) -> np.ndarray:
    """(sequences, concepts): the highest in each sequence's cells."""
    return np.stack([lexical.probabilities[each.ravel()].max(0) for each in sequences])


def match_scores(best: np.ndarray, concepts: Sequence[int], threshold: float) -> np.ndarray:
    """For each sequence, the sum of a sentence's concepts that reach `threshold`."""
    own = best[:, list(concepts)]
    return np.asarray((own * (own >= threshold)).sum(1))

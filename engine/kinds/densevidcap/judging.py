"""Judges a sentence by a window's cells, with the text tower."""

from collections.abc import Callable

import numpy as np

from engine.base.errors import InvalidArgument
from engine.kinds.queries import MATCH, Query

# The judge's odds are for one whole picture. The best of a frame's cells has more chances, and this
# restores the balance of found and rejected on development photographs and vlogs.
_CELL_ODDS = 1 / 4
_PEAK_SHARE = 0.8  # of its best frame's confidence, down to which a weak place extends


def cell_confidences(query: Query, cells: np.ndarray, fit: np.ndarray | None) -> np.ndarray:
    """(frames, regions), from their features. `fit` is the lexical model's, for taught words."""
    if query.is_negated:  # some cell always lacks a thing, so it takes the whole frame
        return query.match(cells.mean(1))[:, None].repeat(cells.shape[1], 1)
    own = query.match(cells.reshape(-1, cells.shape[2]), fit).reshape(cells.shape[:2])
    return np.asarray(_CELL_ODDS * own / (_CELL_ODDS * own + 1 - own))


def best_run(confidences: np.ndarray) -> tuple[slice, float]:
    """The frames round the most confident one that match too, and their confidence."""
    peak = int(confidences.argmax())
    weak = np.flatnonzero(confidences < min(MATCH, _PEAK_SHARE * confidences[peak]))
    first, stop = (
        weak[weak < peak].max(initial=-1) + 1,
        weak[weak > peak].min(initial=len(confidences)),
    )
    counted = confidences[first:stop]
    if len(counted) == 1:  # a cell of one frame often errs, so its better neighbour counts too
        counted = np.sort(confidences[max(peak - 1, 0) : peak + 2])[-2:]
    return slice(first, stop), float(counted.mean())


def support(embed: Callable[[str], Query], sentence: str, cells: np.ndarray) -> float:
    """The mean confidence that these frames show it.

    It takes whole frames, since a cell of a bed does not show that nobody is lying on it.
    """
    try:
        query = embed(sentence)
    except InvalidArgument:
        return 0.0
    return float(query.match(cells.mean(1)).mean())

"""Which moments of an event the writer is shown, by the features that are there already."""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from engine.base.events import Event, View
from engine.extraction.clip import Chunk, Clip, Rows

MOST_VIEWS = 3
_SAME_VIEW = 0.75  # a cosine. Across a cut it is mostly 0.5 to 0.8, and within a shot over 0.9.
_LEAST_SHARE = 0.25  # of an event, for another view to be worth a frame
AS_GOOD = 0.97  # a cosine with the most typical row
_TIED = 0.998  # of the best score
_REACH = 4  # rows each way
_MOST_ROWS = 256  # of a long event, evenly spread
_BESIDE = 0.3  # rows' lengths by which a frame may miss its row's moment


def unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9))


def typical_rows(features: np.ndarray) -> list[int]:
    """One for each view that fills a good part of the rows, the largest view first."""
    rows = np.arange(0, len(features), math.ceil(len(features) / _MOST_ROWS))
    own = unit(features[rows])
    cosines, unseen, chosen = own @ own.T, np.ones(len(rows), bool), list[int]()
    alike = cosines >= _SAME_VIEW
    while len(chosen) < MOST_VIEWS and unseen.any():
        scores = (cosines * alike) @ unseen * unseen
        # At the quick effort a shot's rows may all be the same, and its ends may be fading.
        tied = np.flatnonzero(unseen & (scores >= _TIED * scores.max()))
        best = tied[len(tied) // 2]
        if chosen and (alike[best] & unseen).sum() < max(_LEAST_SHARE * len(rows), 2):
            break
        chosen.append(int(rows[best]))
        unseen &= ~alike[best]
    return chosen


class ViewFinder:
    """Row k of a video's features shows the moment (k + 1/2) / fps."""

    def __init__(self, fps: float) -> None:
        self._fps, self._rows, self._cuts = fps, list[np.ndarray](), list[float]()

    def add(self, part: Chunk | Clip) -> None:
        self._rows.extend(part.features)
        self._cuts += part.cues.cuts.tolist() if part.cues else []

    def watching(self, rows: Rows) -> Rows:
        """The same rows, which are added as they pass."""
        try:
            while True:
                self.add(chunk := next(rows))
                yield chunk
        except StopIteration as end:
            return float(end.value)
        finally:
            rows.close()

    def _around(self, row: int, span: range, event: Event) -> View:
        near = range(max(row - _REACH, span.start), min(row + _REACH + 1, span.stop))
        own = unit(np.stack(self._rows[near.start : near.stop]))
        unlike = np.array(near)[own @ own[row - near.start] < AS_GOOD].tolist()
        first = max((each + 1 for each in unlike if each < row), default=near.start)
        last = min((each - 1 for each in unlike if each > row), default=near.stop - 1)
        time = (row + 0.5) / self._fps
        shot = bisect_right(self._cuts, time)
        return View(
            max((first + 0.5 - _BESIDE) / self._fps, event.start, *self._cuts[:shot][-1:]),
            time,
            min((last + 0.5 + _BESIDE) / self._fps, event.end, *self._cuts[shot : shot + 1]),
        )

    def __call__(self, event: Event) -> tuple[View, ...]:
        """The main view comes first."""
        first, stop = (math.ceil(each * self._fps - 0.5) for each in (event.start, event.end))
        if span := range(first, min(stop, len(self._rows))):
            rows = typical_rows(np.stack(self._rows[span.start : span.stop]))
            return tuple(self._around(first + each, span, event) for each in rows)
        # It is briefer than a row, or is speech that goes on after the picture.
        middle, reach = (event.start + event.end) / 2, (event.end - event.start) / 4
        return (View(middle - reach, middle, middle + reach),)


def views_of(clip: Clip, events: Sequence[Event], fps: float) -> tuple[tuple[View, ...], ...]:
    (finder := ViewFinder(fps)).add(clip)
    return tuple(map(finder, events))

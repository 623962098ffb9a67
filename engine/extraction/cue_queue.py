"""Holds a video's cues until the backbone has caught up with them."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from engine.extraction.clip import Chunk
from engine.kernels.cues import THUMBNAIL, Cues, thumbnail


class _Shot(NamedTuple):
    row: int  # its first, or the one after a brief shot
    cut: float | None  # None for the video's first shot
    brief: Future[np.ndarray] | None = None


class CueQueue:
    def __init__(self, width: int) -> None:
        self._width, self._added, self._taken = width, 0, 0
        self._shots, self._thumbnails = deque[_Shot](), deque[np.ndarray]()

    def add(self, picture: np.ndarray, rows: int, cut: float | None) -> None:
        if cut is not None:
            self._shots.append(_Shot(self._added, cut))
        self._thumbnails.extend([thumbnail(picture)] * rows)
        self._added += rows

    def add_brief(self, cut: float | None, features: Future[np.ndarray]) -> None:
        self._shots.append(_Shot(self._added, cut, features))

    def _take(self, rows: int, before: float) -> Cues:
        shots = []
        while self._shots and self._shots[0].row < before:
            shots.append(self._shots.popleft())
        starts = [each.cut or 0.0 for each in shots if each.brief]
        features = [each.brief.result() for each in shots if each.brief]
        thumbnails = [self._thumbnails.popleft() for _ in range(rows)]
        return Cues(
            np.array([each.cut for each in shots if each.cut is not None], np.float64),
            np.array(starts, np.float64),
            np.array(features, np.float32).reshape(-1, self._width),
            np.array(thumbnails, np.uint8).reshape(-1, *THUMBNAIL),
        )

    def chunk(self, features: np.ndarray) -> Chunk:
        """The next rows, with their cues."""
        self._taken += len(features)
        return Chunk(features, self._take(len(features), self._taken))

    def rest(self) -> Iterator[Chunk]:
        """Any brief shots after the last row."""
        if self._shots:
            yield Chunk(np.empty((0, self._width), np.float32), self._take(0, np.inf))

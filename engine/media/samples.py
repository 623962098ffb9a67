"""What every reader of video gives to the backbone."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine.kernels.shots import ShotDetector


class Sample(NamedTuple):
    """A picture, and the rows of features that it stands for.

    Row k shows the shot that is on at (k + 1/2) / fps. Every shot has a sample: one of 0 rows, if
    it is too brief to hold such a moment.
    """

    picture: np.ndarray  # (height, width, 3) of uint8 RGB
    rows: int = 1
    cut: float | None = None  # when its shot begins, if this is the first sample after a cut


class ShotSampler:
    """Takes a video's frames in order, and gives their samples once the cuts before them are known.

    A frame's picture is made only if it has rows or may begin a shot. FrameClock is its C++ twin.
    """

    def __init__(self) -> None:
        self._detector, self._begun = ShotDetector(), False
        self._newest: tuple[Callable[[], np.ndarray], float | None] | None = None
        self._waiting = deque[Sample]()  # their cuts are only suspected
        self._opening: Sample | None = None  # the first frame of a shot that has had no row yet

    def _hold(self, rows: int) -> None:
        if self._newest is not None:
            picture, suspected = self._newest
            if not self._begun and not rows:
                self._opening = Sample(picture(), 0)
            elif rows or suspected is not None:
                self._waiting.append(Sample(picture(), rows, suspected))
            self._newest, self._begun = None, True

    def _ready(self, ended: bool) -> list[Sample]:
        ready = []
        while self._waiting:
            is_cut = self._waiting[0].cut is not None and self._detector.verdict(ended)
            if is_cut is None:
                break
            sample = self._waiting.popleft()
            if is_cut:
                ready += [self._opening] if self._opening else []
                self._opening = sample
            if sample.rows:
                ready.append(sample._replace(cut=self._opening.cut if self._opening else None))
                self._opening = None
        return ready

    def add(
        self,
        rows_before: int,
        time: float,
        sketch: np.ndarray,
        picture: Callable[[], np.ndarray],
        follows: bool = True,
    ) -> list[Sample]:
        """`rows_before` are those of the frame added before, which this one `follows` directly."""
        self._hold(rows_before)
        self._newest = picture, time if self._detector.add(sketch, time, follows) else None
        return self._ready(ended=False)

    def finish(self, rows_before: int) -> list[Sample]:
        self._hold(rows_before)
        ready, last, self._opening = self._ready(ended=True), self._opening, None
        return [*ready, last] if last else ready

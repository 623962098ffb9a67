"""A live video's frames, sampled and shrunk for a Follower. It may run on a thread of its own."""

import time
from collections import deque
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from engine.kernels.live import snapshot
from engine.kernels.ops import resize
from engine.media.pictures.frames import FrameSampler
from engine.media.samples import Sample

_RECENT = 30  # samples. They span a burst, such as an HLS segment.


class WallClock:
    """Finds the Unix time of a video's 0:00 from when its frames arrive.

    Buffers only ever delay a frame, so the one that came soonest tells best. Only recent ones
    count, since the two clocks drift apart, and the system's may be set.
    """

    def __init__(self) -> None:
        self._epochs = deque[float](maxlen=_RECENT)

    def epoch(self, arrived: float) -> float:
        """Given that the video has just arrived as far as that time."""
        self._epochs.append(time.time() - arrived)
        return min(self._epochs)


class LiveSample(NamedTuple):
    sample: Sample  # its picture has the backbone's size, and its cut counts from `origin`
    snapshot: np.ndarray | None
    origin: float  # the time of the first row
    epoch: float  # the Unix time of 0:00


class Feed:
    """`rate` is that of frames which come without a time. `fast` is as for RgbConverter."""

    def __init__(
        self,
        fps: float,
        side: int,
        snapshots: bool,
        rate: float | Fraction | None = None,
        fast: bool = False,
    ) -> None:
        # A snapshot needs the picture's own shape, which shrinking it early would lose.
        self._sampler = FrameSampler(fps, rate, None if snapshots else side, fast)
        self._side, self._snapshots = side, snapshots
        self._clock, self._epoch = WallClock(), 0.0

    def _shrunk(self, sample: Sample) -> LiveSample:
        small = snapshot(sample.picture) if self._snapshots else None
        sample = sample._replace(picture=resize(sample.picture, self._side))
        return LiveSample(sample, small, self._sampler.origin, self._epoch)

    def add(self, frame: Any, time: float | None) -> list[LiveSample]:
        is_first = not self._sampler.end
        samples = self._sampler.add(frame, time)
        if samples or is_first:
            self._epoch = self._clock.epoch(self._sampler.origin + self._sampler.newest)
        return list(map(self._shrunk, samples))

    def finish(self) -> tuple[list[LiveSample], float]:
        """The last samples, and the seconds since the origin. The next frame is a new origin."""
        last = list(map(self._shrunk, self._sampler.finish())), self._sampler.end
        self._sampler.restart()
        self._clock = WallClock()
        return last

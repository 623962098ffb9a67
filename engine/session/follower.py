"""What live captioning and alerts share: the backbone, and the clocks."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from engine.base.errors import BadInput
from engine.base.live_events import LiveEvent
from engine.base.watch import stage
from engine.kernels.cues import thumbnail
from engine.kernels.frame_selector import FrameSelector
from engine.kernels.live import ViewCache
from engine.kinds.base import Kind
from engine.media.pictures.frames import NAME
from engine.media.samples import Sample
from engine.session.feed import LiveSample

T = TypeVar("T", bound=LiveEvent)

_POLL_SECONDS = 0.02
_LAST_SECONDS = 5.0  # Docker kills a process 10 s after asking it to stop


class Reviewer(Protocol[T]):
    """Sees a Follower's pictures, and holds back what that finds while it asks a writer."""

    @property
    def is_waiting(self) -> bool: ...

    def see(self, time: float, features: np.ndarray, snapshot: np.ndarray) -> None: ...

    def exchange(self, found: Sequence[T], last_call: float) -> list[T]:
        """Returns what is ready, at once. At `last_call`, by the monotonic clock, all of it is."""


class Follower(ABC, Generic[T]):
    """Takes a live video's samples, or its features, and holds what it finds until `take`.

    `effort` chooses among the pictures whose view has changed.
    """

    reviewer: Reviewer[T] | None = None

    def __init__(self, kind: Kind[Any], effort: str) -> None:
        self._kind, self._manifest, self._effort = kind, kind.model.manifest, effort
        self.fps, self.width = self._manifest.fps, self._manifest.sizes.features
        self._views, self._selector = ViewCache(self.width), FrameSelector(effort)
        self._found: list[T] = []
        self.rows = 0
        self.origin = 0.0  # the time of the first row
        self.epoch = 0.0  # the Unix time of 0:00

    @property
    def snapshots(self) -> bool:
        """Whether it wants them with its samples."""
        return self.reviewer is not None

    @property
    def seconds(self) -> float:
        return self.rows / self.fps

    @property
    def side(self) -> int:
        """The backbone's input size in pixels."""
        if self._manifest.backbone is None:
            raise BadInput(f"{NAME}: this model names no backbone, so it takes only features")
        return self._manifest.backbone.size

    def _wall(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self.epoch + seconds, UTC).astimezone()

    def embed(self, picture: np.ndarray) -> np.ndarray:
        extractor = self._kind.read.extractor
        assert extractor
        with stage("backbone"):
            return next(extractor.rows([picture]))[0]

    def warm_up(self) -> None:
        """Loads the backbone, so that no frame waits for that."""
        self.embed(np.zeros((self.side, self.side, 3), np.uint8))

    def _features_of(self, sample: Sample, small: np.ndarray) -> np.ndarray:
        known, new_shot = self._views.find(small), sample.cut is not None
        if known is not None and not new_shot and self._kind.effort != "full":
            return known
        self._selector.add(sample.picture, new_shot)
        try:
            for frame, pixels in self._selector.wanted():
                self._selector.give(frame, features := self.embed(pixels))
                self._views.add(small, features)
        except BaseException:  # or it would wait for the failed frame for ever
            self._selector = FrameSelector(self._effort)
            raise
        return next(self._selector.rows())[0]

    def show(self, live: LiveSample) -> None:
        self.origin, self.epoch = live.origin, live.epoch
        small = thumbnail(live.sample.picture)
        self._last = live, self._features_of(live.sample, small), small
        if self.reviewer and live.snapshot is not None:
            at = self.seconds + 0.5 / self.fps if live.sample.rows else live.sample.cut or 0
            self.reviewer.see(self.origin + at, self._last[1], live.snapshot)
        self._add_sample(*self._last)

    def repeat(self, rows: int) -> None:
        """The last picture stands for so many more rows."""
        if rows:
            live, features, small = self._last
            held = live._replace(sample=Sample(live.sample.picture, rows))
            self._add_sample(held, features, small)

    def finish(self, duration: float) -> None:
        """Closes what is open. Any later row starts afresh."""
        self._close(duration)
        self._selector, self.rows = FrameSelector(self._effort), 0

    def take(self, last_call: float = math.inf) -> list[T]:
        found, self._found = self._found, []
        return self.reviewer.exchange(found, last_call) if self.reviewer else found

    def take_all(self, is_urgent: Callable[[], object]) -> Iterator[T]:
        """Waits for the reviewer, but only briefly once it `is_urgent`."""
        last_call = math.inf
        yield from self.take()
        while self.reviewer and self.reviewer.is_waiting:
            time.sleep(_POLL_SECONDS)
            if is_urgent():
                last_call = min(last_call, time.monotonic() + _LAST_SECONDS)
            yield from self.take(last_call)

    @abstractmethod
    def add_features(self, rows: np.ndarray) -> None: ...

    @abstractmethod
    def _add_sample(
        self, live: LiveSample, features: np.ndarray, thumbnail: np.ndarray
    ) -> None: ...

    @abstractmethod
    def _close(self, duration: float) -> None: ...

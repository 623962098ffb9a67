"""Live captioning: frames in, and events out as they close."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np

from engine.base.errors import BadInput, EventcapError
from engine.base.events import Event
from engine.base.forks import require_same_process
from engine.base.options import SearchOptions
from engine.base.watch import Watch, report_progress, stage, use_watch
from engine.extraction.clip import checked_features
from engine.kernels.frame_selector import FrameSelector
from engine.kernels.ops import resize
from engine.kinds.base import Kind
from engine.kinds.ecsl.kind import EcslKind
from engine.media.pictures.frames import NAME, FrameSampler, check_rate
from engine.search.timeline import Timeline


class LiveCaptioner:
    """From a live video's sampled pictures, or their features, to its closed events."""

    def __init__(self, kind: Kind[Any], options: SearchOptions) -> None:
        kind.check_live(options)
        assert isinstance(kind, EcslKind)
        self._kind, self._options, self._manifest = kind, options, kind.model.manifest
        self._effort = (
            "full" if kind.effort == "full" else "careful"
        )  # quick would wait for later frames
        self._closed: list[Event] = []
        self._begin()
        self.origin = 0.0  # the time of the first row
        self.fps = self._manifest.fps

    def _begin(self) -> None:
        self._timeline = Timeline(None, self._manifest, self._options)
        self._selector, self.rows = FrameSelector(self._effort), 0

    @property
    def seconds(self) -> float:
        return self.rows / self._manifest.fps

    @property
    def side(self) -> int:
        """The backbone's input size in pixels."""
        if self._manifest.backbone is None:
            raise BadInput(f"{NAME}: this model names no backbone, so it takes only features")
        return self._manifest.backbone.size

    def _search(self) -> None:
        while self._kind.search_next_windows([self._timeline], self._options):
            self._closed += self._timeline.take(origin=self.origin)

    def _embed(self, picture: np.ndarray) -> np.ndarray:
        extractor = self._kind.read.extractor
        assert extractor
        with stage("backbone"):
            return next(extractor.rows([picture]))[0]

    def warm_up(self) -> None:
        """Loads the backbone, so that no frame waits for that."""
        self._embed(np.zeros((self.side, self.side, 3), np.uint8))

    def features_of(self, picture: np.ndarray) -> np.ndarray:
        """Embeds a picture, or reuses the features of a recent duplicate."""
        self._selector.add(resize(picture, self.side))
        try:
            for frame, pixels in self._selector.wanted():
                self._selector.give(frame, self._embed(pixels))
        except BaseException:
            self._selector = FrameSelector(
                self._effort
            )  # or it would wait for the failed frame for ever
            raise
        return next(self._selector.rows())[0]

    def add(self, rows: np.ndarray) -> None:
        while len(rows):
            taken = min(len(rows), self._manifest.sizes.max_frames)
            self._timeline.add(rows[:taken])
            rows, self.rows = rows[taken:], self.rows + taken
            self._search()

    def hold(self, row: np.ndarray, count: int) -> None:
        self.add(np.broadcast_to(row, (count, len(row))))

    def finish(self, duration: float) -> None:
        """Closes every event. Any later row starts afresh."""
        self._timeline.end(duration)
        self._search()
        self._begin()

    def take(self) -> list[Event]:
        closed, self._closed = self._closed, []
        return closed


class Session:
    """Made by `Captioner.session`. It holds one window of features, however long it runs.

    Each call returns the events that it closed, in order and apart, on the frames' own clock. A
    session is for one thread at a time, and many may share a Captioner.
    """

    def __init__(
        self,
        kind: Kind[Any],
        fps: float | Fraction | None,
        options: SearchOptions,
        watch: Watch | None,
    ) -> None:
        check_rate(fps)
        self._live, self._watch, self._process = (
            LiveCaptioner(kind, options),
            watch,
            os.getpid(),
        )
        self._feed = FrameSampler(kind.model.manifest.fps, fps)
        self._width, self._takes = kind.model.manifest.sizes.features, ""

    @contextmanager
    def _call(self, takes: str) -> Iterator[None]:
        require_same_process(self._process, "session")
        if self._takes not in ("", takes):
            raise EventcapError(f"this session has been given {self._takes}, so takes no {takes}")
        with use_watch(self._watch), stage("read"):
            yield
            self._takes = takes

    def _show(self, sampled: tuple[np.ndarray, int] | None) -> None:
        self._live.origin = self._feed.origin
        if sampled:
            self._live.hold(self._live.features_of(sampled[0]), sampled[1])
            report_progress(self._live.seconds, None)

    def add(self, frame: Any, time: float | None = None) -> list[Event]:
        """Takes an RGB array, a Pillow image or a PyAV frame, which is on show from `time` on.

        Without `time`, it goes by the session's `fps`, or else by a PyAV frame's own.
        """
        with self._call("frames"):
            _ = self._live.side  # which refuses a model without a backbone
            self._show(self._feed.add(frame, time))
        return self._live.take()

    def add_features(self, rows: np.ndarray) -> list[Event]:
        """Takes (frames, width) of features, at the model's frame rate."""
        with self._call("features"):
            self._live.add(checked_features(rows, "the input", self._width))
            report_progress(self._live.seconds, None)
        return self._live.take()

    def finish(self) -> list[Event]:
        """Closes the events that are open. More may be added, as after a camera was off."""
        with self._call(self._takes):
            live = self._live
            if self._takes == "frames":
                self._show(self._feed.finish())
                live.finish(self._feed.end)
                self._feed.restart()
            else:
                live.finish(seconds := live.seconds)
                live.origin += seconds
        return live.take()

"""A video that is still going on: frames in, and events out as they close."""

import math
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np

from engine.base.errors import BadInput, EventcapError
from engine.base.events import Event
from engine.base.forks import require_same_process
from engine.base.options import SearchOptions
from engine.base.watch import Watch, report, stage, watching
from engine.extraction.clip import checked_features
from engine.kernels.host import resize
from engine.kernels.live import Live
from engine.kernels.lookalikes import RECENT_FRAMES, Lookalikes
from engine.kernels.timeline import Placed, select_events
from engine.kinds.protocol import Kind
from engine.media.frames import NAME, Feed, check_rate


class Follower:
    """From sampled pictures, or their features, to events. csrc/host/session.cc is its twin."""

    def __init__(self, kind: Kind[Any], options: SearchOptions) -> None:
        self._kind, self._options, self._manifest = kind, options, kind.model.manifest
        kind.check_live(options)
        self._closed: list[Event] = []
        self._begin()
        self.origin = 0.0  # the time of the first row
        self.fps = self._manifest.fps

    def _begin(self) -> None:
        sizes = self._manifest.sizes
        self._live = Live(sizes.max_frames, sizes.features, self._manifest.fps)
        self._lookalike, self._recent = Lookalikes(), deque[np.ndarray](maxlen=RECENT_FRAMES)
        self.rows = 0

    @property
    def seconds(self) -> float:
        return self.rows / self._manifest.fps

    @property
    def side(self) -> int:
        """Of the backbone's pictures."""
        if self._manifest.backbone is None:
            raise BadInput(f"{NAME}: this model names no backbone, so it takes only features")
        return self._manifest.backbone.size

    def _timed(self, event: Placed, duration: float) -> Event:
        (first, stop), fps = event.span, self._manifest.fps
        end = duration if stop == self.rows and duration < math.inf else stop / fps
        return Event(self.origin + first / fps, self.origin + end, *event[1:])

    def _search(self, duration: float = math.inf) -> None:
        if (window := self._live.window()) is not None:
            closed = self._live.report(self._kind.search_window(window, self._options))
            kept = select_events(closed, self._options.min_confidence, False, None)
            self._closed += [self._timed(each, duration) for each in kept]

    def _embed(self, picture: np.ndarray) -> np.ndarray:
        extractor = self._kind.read.extractor
        assert extractor
        with stage("backbone"):
            return next(extractor.rows([picture]))[0]

    def warm_up(self) -> None:
        """Loads the backbone, so that no frame waits for that."""
        self._embed(np.zeros((self.side, self.side, 3), np.uint8))

    def features_of(self, picture: np.ndarray) -> np.ndarray:
        """Those of a recent picture, if that looks the same."""
        picture = resize(picture, self.side)
        like = 0 if self._kind.effort == "full" else self._lookalike(picture)
        if not like:
            self._recent.append(self._embed(picture))
        return self._recent[-(like or 1)]

    def add(self, rows: np.ndarray) -> None:
        while len(rows):
            taken = self._live.add(rows)
            rows, self.rows = rows[taken:], self.rows + taken
            self._search()

    def hold(self, row: np.ndarray, count: int) -> None:
        self.add(np.broadcast_to(row, (count, len(row))))

    def finish(self, duration: float) -> None:
        """Closes every event. Any later row starts afresh."""
        self._live.end()
        self._search(duration)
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
        self._follower, self._watch, self._process = Follower(kind, options), watch, os.getpid()
        self._feed = Feed(kind.model.manifest.fps, fps)
        self._width, self._takes = kind.model.manifest.sizes.features, ""

    @contextmanager
    def _call(self, takes: str) -> Iterator[None]:
        require_same_process(self._process, "session")
        if self._takes not in ("", takes):
            raise EventcapError(f"this session has been given {self._takes}, so takes no {takes}")
        with watching(self._watch), stage("read"):
            yield
            self._takes = takes

    def _show(self, sampled: tuple[np.ndarray, int] | None) -> None:
        self._follower.origin = self._feed.origin
        if sampled:
            self._follower.hold(self._follower.features_of(sampled[0]), sampled[1])
            report(self._follower.seconds, None)

    def add(self, frame: Any, time: float | None = None) -> list[Event]:
        """Takes an RGB array, a Pillow image or a PyAV frame, which is on show from `time` on.

        Without `time`, it goes by the session's `fps`, or else by a PyAV frame's own.
        """
        with self._call("frames"):
            _ = self._follower.side  # which refuses a model without a backbone
            self._show(self._feed.add(frame, time))
        return self._follower.take()

    def add_features(self, rows: np.ndarray) -> list[Event]:
        """Takes (frames, width) of features, at the model's frame rate."""
        with self._call("features"):
            self._follower.add(checked_features(rows, "the input", self._width))
            report(self._follower.seconds, None)
        return self._follower.take()

    def finish(self) -> list[Event]:
        """Closes the events that are open. More may be added, as after a camera was off."""
        with self._call(self._takes):
            follower = self._follower
            if self._takes == "frames":
                self._show(self._feed.finish())
                follower.finish(self._feed.end)
                self._feed.restart()
            else:
                follower.finish(seconds := follower.seconds)
                follower.origin += seconds
        return follower.take()

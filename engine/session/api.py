"""The public session: the caller gives the frames."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cached_property
from typing import Any, Generic

import numpy as np

from engine.base.errors import BadInput, EventcapError
from engine.base.forks import require_same_process
from engine.base.watch import Watch, check_cancelled, report_progress, stage, use_watch
from engine.extraction.clip import checked_features
from engine.media.pictures.frames import check_rate
from engine.session.feed import Feed, LiveSample, WallClock
from engine.session.follower import Follower, T


class Session(Generic[T]):
    """Made by `Captioner.session` or `alert_session`. Its memory is bounded, however long it runs.

    Each call returns the events that it closed, in order and apart, or else the alerts that it
    raised. They are on the frames' own clock. A session is for one thread at a time, and many may
    share a Captioner.
    """

    def __init__(
        self, live: Follower[T], fps: float | Fraction | None, watch: Watch | None
    ) -> None:
        check_rate(fps)
        self._live, self._rate, self._watch, self._process = live, fps, watch, os.getpid()
        self._clock, self._takes = WallClock(), ""

    @cached_property
    def _feed(self) -> Feed:
        return Feed(self._live.fps, self._live.side, self._live.snapshots, self._rate)

    @contextmanager
    def _call(self, takes: str) -> Iterator[None]:
        require_same_process(self._process, "session")
        if self._takes not in ("", takes):
            raise EventcapError(f"this session has been given {self._takes}, so takes no {takes}")
        with use_watch(self._watch), stage("read"):
            yield
            self._takes = takes

    def _show(self, samples: list[LiveSample]) -> None:
        for each in samples:
            self._live.show(each)
        if samples:
            report_progress(self._live.seconds, None)

    def add(self, frame: Any, time: float | None = None) -> list[T]:
        """Takes an RGB array, a Pillow image or a PyAV frame, which is on show from `time` on.

        Without `time`, it goes by the session's `fps`, or else by a PyAV frame's own.
        """
        with self._call("frames"):
            self._show(self._feed.add(frame, time))
        return self._live.take()

    def add_features(self, rows: np.ndarray) -> list[T]:
        """Takes (frames, width) of features, at the model's frame rate."""
        with self._call("features"):
            live = self._live
            if live.reviewer:
                raise BadInput("features hold no pictures to show a writer; add frames")
            rows = checked_features(rows, "the input", live.width)
            live.epoch = self._clock.epoch(live.origin + live.seconds + len(rows) / live.fps)
            live.add_features(rows)
            report_progress(live.seconds, None)
        return live.take()

    def finish(self) -> list[T]:
        """Ends the events or matches that are open. More may be added, as after a pause.

        Only this call waits for a writer. The others return what it has answered by then.
        """
        with self._call(self._takes):
            live = self._live
            if self._takes == "frames":
                samples, seconds = self._feed.finish()
                self._show(samples)
                live.finish(seconds)
            else:
                live.finish(seconds := live.seconds)
                live.origin += seconds
                self._clock = WallClock()
            return list(live.take_all(check_cancelled))

"""Alerts: when each query's match begins in a live video, and when it ends."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from engine.base.constants import EC
from engine.base.errors import InvalidArgument
from engine.base.live_events import Alert
from engine.base.options import SearchOptions, check_confidence
from engine.kernels.abi import call, struct
from engine.kinds.base import Kind
from engine.kinds.queries import MATCH, Query
from engine.session.feed import LiveSample
from engine.session.follower import Follower


@dataclass
class _Watched:
    query: Query
    match: Any  # an ec_alert
    backdrop: np.ndarray  # the query's setting as last seen in this shot, for when it is hidden
    snapshot: np.ndarray | None = None  # of the match's best frame
    wall_start: datetime | None = None  # as its first alert said, so that the two can be paired


class LiveAlerter(Follower[Alert]):
    def __init__(
        self,
        kind: Kind[Any],
        queries: Sequence[Query],
        min_confidence: float | None = None,
        snapshots: bool = False,
    ) -> None:
        kind.check_live(SearchOptions())
        check_confidence(threshold := MATCH if min_confidence is None else min_confidence)
        if not (queries and 0 < threshold < 1):
            raise InvalidArgument("alerts need a query, and a min_confidence between 0 and 1")
        if any(each.direction is None for each in queries):
            raise InvalidArgument("alerts need a text tower, to tell that a sentence is absent")
        super().__init__(kind, "full")  # a picture that stood in for the next would delay an alert
        self._watched = [
            _Watched(each, struct("alert")(self.fps, threshold), np.zeros(self.width, np.float32))
            for each in queries
        ]
        self._taught = [each for each in queries if each.words and each.localizer_weight > 0]
        self._recent = deque[np.ndarray](maxlen=self._manifest.sizes.max_frames)
        self._thumbnails = snapshots

    @property
    def snapshots(self) -> bool:
        return self._thumbnails or super().snapshots

    def _fits(self, features: np.ndarray) -> dict[Query, np.ndarray]:
        """How well the words that the model was taught fit the newest row, among those before."""
        if not self._taught:
            return {}
        self._recent.append(features.copy())
        with self._kind.scheduler.exclusive():
            self._kind.model_runner.encode([np.stack(self._recent)])
            (located,) = self._kind.model_runner.localize([[each.words for each in self._taught]])
        return dict(zip(self._taught, located.frame_weights[:, -1:], strict=True))

    def _report(self, watched: _Watched, change: int) -> None:
        if not change:
            return
        match, begins = watched.match, change == EC.ALERT_BEGIN
        start, end = self.origin + match.start, self.origin + match.end
        if begins or watched.wall_start is None:
            watched.wall_start = self._wall(start)
        alert = Alert(
            start,
            end,
            watched.query.text,
            match.confidence,
            wall_start=watched.wall_start,
            wall_end=max(self._wall(end), watched.wall_start),
            state="begin" if begins else "end",
            thumbnail=watched.snapshot,
        )
        self._found.append(alert)

    def _step(
        self, features: np.ndarray, rows: int, cut: float | None, snapshot: np.ndarray | None
    ) -> None:
        fits = self._fits(features)
        for each in self._watched:
            if cut is not None or not self.rows:
                each.backdrop[:] = 0
            fit = fits.get(each.query)
            confidence = each.query.match(features[None], fit, each.backdrop).item()
            change = call("alert_step", each.match, confidence, rows, -1 if cut is None else cut)
            if each.match.is_best and self._thumbnails and snapshot is not None:
                each.snapshot = snapshot
            self._report(each, change)
        self.rows += rows

    def add_features(self, rows: np.ndarray) -> None:
        for row in rows:
            self._step(row, 1, None, None)

    def _add_sample(self, live: LiveSample, features: np.ndarray, thumbnail: np.ndarray) -> None:
        self._step(features, live.sample.rows, live.sample.cut, live.snapshot)

    def _close(self, duration: float) -> None:
        self._recent.clear()
        for each in self._watched:
            self._report(each, call("alert_finish", each.match, duration))

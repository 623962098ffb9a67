"""A live video's events, as they close."""

from typing import Any

import numpy as np

from engine.base.live_events import LiveEvent
from engine.base.options import SearchOptions
from engine.kernels.cues import Cues
from engine.kinds.base import Kind
from engine.kinds.ecsl.kind import EcslKind
from engine.search.timeline import Timeline
from engine.session.feed import LiveSample
from engine.session.follower import Follower


class LiveCaptioner(Follower[LiveEvent]):
    def __init__(self, kind: Kind[Any], options: SearchOptions) -> None:
        kind.check_live(options)
        assert isinstance(kind, EcslKind)
        # The quick effort would wait for later frames.
        super().__init__(kind, "full" if kind.effort == "full" else "careful")
        self._search_next, self._options = kind.search_next_windows, options
        self._timeline = Timeline(None, self._manifest, options)
        self._window = self._manifest.sizes.max_frames

    def _search(self) -> None:
        while self._search_next([self._timeline], self._options):
            self._found += [
                LiveEvent(
                    **vars(each), wall_start=self._wall(each.start), wall_end=self._wall(each.end)
                )
                for each in self._timeline.take(origin=self.origin)
            ]

    def _add(self, rows: np.ndarray, cues: Cues | None) -> None:
        self._timeline.add(rows, cues)
        self.rows += len(rows)
        self._search()

    def add_features(self, rows: np.ndarray) -> None:
        for at in range(0, len(rows), self._window):
            self._add(rows[at : at + self._window], None)

    def _add_sample(self, live: LiveSample, features: np.ndarray, thumbnail: np.ndarray) -> None:
        rows, cut = live.sample.rows, live.sample.cut
        for at in range(0, max(rows, 1), self._window):  # a picture may be held for hours
            count, is_brief = min(rows - at, self._window), int(not rows)
            cues = Cues(
                np.array([] if at or cut is None else [cut], np.float64),
                np.full(is_brief, cut or 0.0),
                np.tile(features, (is_brief, 1)),
                np.tile(thumbnail, (count, 1, 1, 1)),
            )
            self._add(np.tile(features, (count, 1)), cues)

    def _close(self, duration: float) -> None:
        self._timeline.end(duration)
        self._search()
        self._timeline = Timeline(None, self._manifest, self._options)

"""A video's timeline (csrc/search.h), which says what to search and joins the windows' events."""

from collections.abc import Sequence
from ctypes import POINTER, byref, c_double, c_int
from typing import Any, NamedTuple

import numpy as np

from engine.base.errors import BadInput
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.extraction.clip import Chunk, Clip, Rows
from engine.kernels.abi import call, create, struct
from engine.kernels.cues import Cues
from engine.kernels.ops import Span
from engine.model.manifest import Manifest
from engine.search.driver import search_config

NO_CUTS = "these features hold no cuts, which shots needs; give the video itself"


class Window(NamedTuple):
    features: np.ndarray
    facts: Any  # its `ec_window`, which is valid until it is reported


class WindowResult(NamedTuple):
    events: Sequence[tuple[Span, str, float]]  # with their sentences and confidences
    unit: np.ndarray  # the encoder's unit features


def seconds(span: Span, frames: int, duration: float, manifest: Manifest) -> tuple[float, float]:
    times, window = (c_double * 2)(), manifest.sizes.max_frames
    call("span_seconds", struct("span")(*span), frames, duration, window, manifest.fps, times)
    return times[0], times[1]


def rows_in_shot(clip: Clip, start: float, end: float, fps: float) -> np.ndarray | None:
    """The features of a segment that lies within one of several shots."""
    span, brief = struct("span")(), c_int()
    video = len(clip.features), clip.duration, fps
    if not (
        clip.cues and call("rows_in_shot", clip.cues.view(), *video, start, end, span, byref(brief))
    ):
        return None
    if brief.value < 0:
        return clip.features[span.first : span.stop]
    return clip.cues.brief_features[brief.value, None]


def _rows_of(clip: Clip, step: int) -> Rows:
    for at in range(0, len(clip.features), step):
        cues = clip.cues
        if cues and at:  # the first chunk has taken every cut
            cues = Cues(*(each[:0] for each in cues))._replace(thumbnails=cues.thumbnails[at:])
        yield Chunk(clip.features[at : at + step], cues)
    return clip.duration


class Timeline:
    """It reads `source` only as far as the next window needs. Without one, it is live."""

    def __init__(
        self, source: Clip | Rows | None, manifest: Manifest, options: SearchOptions
    ) -> None:
        self._shape = manifest.sizes.max_frames, manifest.sizes.features
        self._live, frames, duration = source is None, 0, 0.0
        self._whole = np.empty(0)  # the features of a video that is one window
        self._needs_cues, cues = options.shots, None
        if isinstance(source, Clip):
            frames, duration = len(source.features), source.duration
            if frames <= self._shape[0] and not options.shots:
                self._whole, cues, source = source.features, source.cues, None
            else:
                source = _rows_of(source, self._shape[0])
        self._rows, config = source, search_config(manifest, options)
        self._handle = create("timeline_new", "timeline_free", config, frames, duration, self._live)
        self._ids: dict[str, int] = {}
        self._sentences: list[str] = []
        if cues:
            self.add(self._whole, cues)

    def _dense(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(rows, np.float32).reshape(len(rows), self._shape[1])

    def add(self, rows: np.ndarray, cues: Cues | None = None) -> None:
        if cues is None and self._needs_cues:
            raise BadInput(NO_CUTS)
        assert cues is None or len(cues.thumbnails) >= len(rows)
        call("timeline_add", self._handle, self._dense(rows), len(rows), cues and cues.view())

    def end(self, duration: float) -> None:
        call("timeline_end", self._handle, duration)

    def next_window(self) -> Window | None:
        rows = np.empty(self._shape, np.float32) if not len(self._whole) else None
        while not call("timeline_window", self._handle, rows, facts := struct("window")()):
            if self._rows is None:
                return None
            try:
                self.add(*next(self._rows))
            except StopIteration as end:
                self._rows = None
                self.end(end.value)
        return Window(self._whole if rows is None else rows[: facts.frames], facts)

    def report(self, result: WindowResult) -> None:
        if self._live:  # its closed events have been taken
            self._ids, self._sentences = {}, []
        events = (struct("event") * len(result.events))()
        for at, (span, sentence, confidence) in enumerate(result.events):
            events[at] = span, self._ids.setdefault(sentence, len(self._ids)), confidence
            if len(self._ids) > len(self._sentences):
                self._sentences.append(sentence)
        call("timeline_report", self._handle, events, len(events), self._dense(result.unit))

    def take(self, everything: bool = False, origin: float = 0.0) -> list[Event]:
        """The events that have become final since the last call, or a finished video's result."""
        events = POINTER(struct("timed_event"))()
        count = call("timeline_take", self._handle, everything, byref(events))
        return [
            Event(
                origin + each.start,
                origin + each.end,
                self._sentences[each.sentence],
                each.confidence,
            )
            for each in events[:count]
        ]

    def close(self) -> None:
        if self._rows:
            self._rows.close()

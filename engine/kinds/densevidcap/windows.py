"""Cuts a video into the windows in which region sequences are looked for."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from engine.base.events import RegionEvent
from engine.extraction.clip import Clip, Rows
from engine.kernels.ops import Span
from engine.kinds.regions.rows import BOX, box_of
from engine.model.manifest import Manifest
from engine.search.timeline import seconds


@dataclass(frozen=True)
class Window:
    rows: np.ndarray  # (frames, regions, row)
    times: list[float]  # of each frame
    start: float
    end: float

    def event(self, regions: np.ndarray, sentence: str, confidence: float) -> RegionEvent:
        corners = along(self.rows, regions)[:, BOX].tolist()
        boxes = tuple(
            box_of(each, time=time) for each, time in zip(corners, self.times, strict=True)
        )
        return RegionEvent(self.start, self.end, sentence, confidence, boxes)


def along(rows: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The row of one region in each frame."""
    return np.asarray(rows[np.arange(len(rows)), regions])


def evenly(frames: int, most: int) -> np.ndarray:
    count = min(frames, most)
    return np.asarray((2 * np.arange(count) + 1) * frames // (2 * count))


def window_of(rows: np.ndarray, start: float, end: float, most: int) -> Window:
    """Frames are picked and not averaged, which would smear a moving thing over its whole path."""
    picked = evenly(len(rows), most)
    times = start + (end - start) * (picked + 0.5) / len(rows)
    return Window(rows[picked] if len(rows) > most else rows, times.tolist(), start, end)


def windows_of(source: Clip | Rows, manifest: Manifest) -> Iterator[Window]:
    """Of `max_frames` each. The last two share what is left, so that neither is short."""
    most, first, rows = manifest.sizes.max_frames, 0, None
    if isinstance(source, Clip):
        rows, duration = source.features, source.duration
    else:
        with closing(source):
            try:
                while True:
                    more = next(source).features
                    rows = more if rows is None else np.concatenate([rows, more])
                    while len(rows) > 2 * most:
                        yield window_of(
                            rows[:most], first / manifest.fps, (first + most) / manifest.fps, most
                        )
                        rows, first = rows[most:], first + most
            except StopIteration as end:
                duration = end.value
    assert rows is not None
    cuts = list(range(0, len(rows), most))
    if len(cuts) > 1:
        cuts[-1] = (cuts[-2] + len(rows)) // 2
    for low, high in pairwise([*cuts, len(rows)]):
        clock = seconds(Span(first + low, first + high), first + len(rows), duration, manifest)
        yield window_of(rows[low:high], *clock, most)

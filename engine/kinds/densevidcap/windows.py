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

    def event(self, members: np.ndarray, sentence: str, confidence: float) -> RegionEvent:
        """It lasts as long as its region sequence, and each box bounds that frame's cells."""
        frames, corners = np.flatnonzero(members.any(1)), self.rows[..., BOX]
        inside = members[..., None]
        low = corners[..., :2].min(1, where=inside, initial=1)
        high = corners[..., 2:].max(1, where=inside, initial=0)
        sides = np.hstack([low, high]).tolist()
        boxes = tuple(box_of(sides[at], time=self.times[at]) for at in frames)
        edges = np.linspace(self.start, self.end, len(members) + 1).tolist()
        return RegionEvent(edges[frames[0]], edges[frames[-1] + 1], sentence, confidence, boxes)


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

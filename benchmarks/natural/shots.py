"""Uncut footage: stretches of the natural videos' single shots."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from engine.extraction.clip import Clip
from engine.kernels.cues import Cues
from engine.kernels.ops import resize
from engine.media.files.video import VideoReader
from training.scoring.events import Segment

SHORTEST, LONGEST = 20, 40  # seconds of a stretch
_CUT = 0.25  # histogram change at a cut; from pixels, so independent of the features under test
_SHORTEST_EVENT = 2  # seconds of it inside the stretch


def _colours(picture: np.ndarray) -> np.ndarray:
    """A histogram of 64 colours for each quarter of the picture."""
    colour = (resize(picture, 32) // 64) @ np.array([16, 4, 1])
    half = np.arange(32) // 16
    return np.bincount((colour + 64 * half + 128 * half[:, None]).ravel(), minlength=256) / 1024


def detect_shots(video: Path) -> list[tuple[int, int]]:
    """Each shot's start and end, in whole seconds."""
    with VideoReader(video, 1.0) as pictures:
        colours = np.array([_colours(picture) for picture in pictures])
    changed = np.abs(np.diff(colours, axis=0)).sum(axis=1) / 2
    return list(pairwise([0, *(np.flatnonzero(changed > _CUT) + 1).tolist(), len(colours)]))


def stretches(shot: tuple[int, int]) -> Iterator[tuple[int, int]]:
    first, length = shot[0], shot[1] - shot[0]
    if length >= SHORTEST:
        count = -(-length // LONGEST)
        yield from pairwise(first + length * part // count for part in range(count + 1))


def events_within(events: Sequence[Segment], first: int, stop: int) -> list[Segment]:
    """Clips the events to the stretch, with times relative to its start."""
    cut = {(max(start, first) - first, min(end, stop) - first) for start, end in events}
    return sorted(each for each in cut if each[1] - each[0] >= _SHORTEST_EVENT)


def part_of(clip: Clip, first: int, stop: int) -> Clip:
    """Whole seconds of a clip, with their cuts but without any brief shots' features."""
    assert clip.cues
    cuts, starts, features, thumbnails = clip.cues
    within = cuts[(first + 0.5 < cuts) & (cuts <= stop - 0.5)] - first
    cues = Cues(within, starts[:0], features[:0], thumbnails[first:stop])
    return Clip(clip.features[first:stop], stop - first, cues=cues)

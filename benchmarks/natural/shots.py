"""Uncut footage: stretches of the natural videos' single shots, and still scenes with noise."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np

from engine.base.storage import atomic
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


def write_still(source: Path, noise: float, path: Path, seconds: int = 30) -> None:
    """The source's tenth second, held, with fresh noise of this many levels in each frame."""
    with VideoReader(source, 0.1) as pictures:
        picture = resize(next(islice(pictures, 1, None)), 448)
    random = np.random.default_rng(0)
    with atomic(path) as scratch, av.open(scratch, "w") as container:
        stream = container.add_stream("h264", 2, {"preset": "veryfast"}, width=448, height=448)
        assert isinstance(stream, av.VideoStream)
        for _ in range(2 * seconds):
            noisy = np.clip(picture + random.normal(0, noise, picture.shape), 0, 255)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy.astype(np.uint8))))
        container.mux(stream.encode())

"""Reels of slow pans over photographs, with shots from 1 to 30 seconds and a query for each."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
from PIL import Image

from benchmarks.queries.cases import Case
from engine.base.storage import atomic

_RATE, _SIZE, _REELS = 25, (320, 240), 8
_SECONDS = (1, 1.2, 2.5, 6, 14, 30)
_SUBJECTS = ("animals", "bathroom", "food", "sport", "street", "water")


class Shot(NamedTuple):
    case: Case
    start: float
    end: float


def _write(path: Path, shots: Sequence[Shot], pictures: Path) -> None:
    with atomic(path) as scratch, av.open(scratch, "w") as container:
        settings = {"preset": "ultrafast", "crf": "20", "g": "50", "threads": "1"}
        stream = container.add_stream("h264", _RATE, settings, width=_SIZE[0], height=_SIZE[1])
        assert isinstance(stream, av.VideoStream)
        for case, start, end in shots:
            picture = Image.open(pictures / case.file).convert("RGB").resize((352, 264))
            for at in range(count := round((end - start) * _RATE)):
                left, top = 32 * at // count, 24 * at // count
                view = picture.crop((left, top, left + _SIZE[0], top + _SIZE[1]))
                container.mux(stream.encode(av.VideoFrame.from_image(view)))
        container.mux(stream.encode())


def reels(cases: Sequence[Case], pictures: Path, work: Path) -> Iterator[tuple[Path, list[Shot]]]:
    """A reel's shots are each on another subject, so that a query is true of only one."""
    draw = random.Random(0)
    chosen = [
        draw.sample([each for each in cases if each.subject == name and not each.is_common], _REELS)
        for name in _SUBJECTS
    ]
    for number, own in enumerate(zip(*chosen, strict=True)):
        shots, frames = [], 0
        for case, seconds in zip(draw.sample(own, 6), draw.sample(_SECONDS, 6), strict=True):
            shots.append(
                Shot(case, frames / _RATE, (frames := frames + int(seconds * _RATE)) / _RATE)
            )
        if not (path := work / f"reel-{own[0].split}-{number}.mp4").exists():
            _write(path, shots, pictures)
        yield path, shots

"""Reels cut at known frames from the vlogs' shots.

They are 540p, at 23.976, 25, 29.97 and a variable rate, with shots of 1 to 2 s.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import av
from av.video.frame import PictureType

from benchmarks.cuts.labels import Labelled, frame_times
from engine.base.storage import atomic

_SIZE = 960, 540  # large enough that frames are left undecoded
_SHOTS, _FRAMES = 25, (24, 60)  # in a reel, and in a shot
_TICK = Fraction(1, 120_000)


class Recipe(NamedTuple):
    steps: tuple[int, ...]  # the ticks from frame to frame, drawn at random
    x264: str


RECIPES = {
    "23.976": Recipe((5005,), "crf=20:keyint=250:bframes=3"),
    "25": Recipe((4800,), "bitrate=3000:keyint=50:bframes=2:open-gop=1"),
    "29.97": Recipe((4004,), "bitrate=4000:keyint=30:bframes=0"),
    "variable": Recipe((2000, 4000, 4000, 5000, 8000), "crf=20:keyint=60:bframes=2"),
}


class Piece(NamedTuple):
    video: Path
    time: float  # its first frame's timestamp
    frames: int


def _pieces(vlogs: Sequence[Labelled], draw: random.Random) -> list[Piece]:
    """Each from within one shot of another vlog."""
    pieces = []
    for vlog in draw.sample(vlogs, len(vlogs)):
        times, frames = frame_times(vlog.video), draw.randint(*_FRAMES)
        edges = sorted({0, *vlog.cuts, *vlog.unsure, len(times)})
        if shots := [(a, b) for a, b in pairwise(edges) if b - a >= frames]:
            first, stop = draw.choice(shots)
            pieces.append(Piece(vlog.video, times[draw.randint(first, stop - frames)], frames))
    return pieces[:_SHOTS]


def _frames(piece: Piece) -> Iterator[av.VideoFrame]:
    with av.open(piece.video) as container:
        container.seek(round(piece.time * av.time_base))
        later = (each for each in container.decode(video=0) if each.time > piece.time - 1e-3)
        for frame in islice(later, piece.frames):
            yield frame.reformat(*_SIZE, "yuv420p")


def _write(paths: dict[bool, Path], pieces: list[Piece], recipe: Recipe) -> None:
    """A file with key frames at its cuts, and one without."""
    with ExitStack() as stack:
        outputs, draw, stamp = {}, random.Random(0), 0
        for keyed, path in paths.items():
            container = stack.enter_context(av.open(stack.enter_context(atomic(path)), "w"))
            options = {"preset": "superfast", "x264-params": f"{recipe.x264}:scenecut=0:threads=1"}
            rate = len(recipe.steps) / _TICK / sum(recipe.steps)
            stream = container.add_stream("libx264", rate, options)
            assert isinstance(stream, av.VideoStream)
            (stream.width, stream.height), stream.codec_context.time_base = _SIZE, _TICK
            outputs[keyed] = container, stream
        for piece in pieces:
            for at, frame in enumerate(_frames(piece)):
                frame.pts, frame.time_base = stamp, _TICK
                stamp += draw.choice(recipe.steps)
                for keyed, (container, stream) in outputs.items():
                    frame.pict_type = PictureType.I if keyed and not at else PictureType.NONE
                    container.mux(stream.encode(frame))
        for container, stream in outputs.values():
            container.mux(stream.encode())


def reels(vlogs: Sequence[Labelled], folder: Path) -> Iterator[tuple[bool, Labelled]]:
    """Each reel, after whether its cuts have key frames. Those in `folder` are not made again."""
    for name, recipe in RECIPES.items():
        pieces = _pieces(vlogs, random.Random(name))
        paths = {True: folder / f"{name}-keyed.mp4", False: folder / f"{name}.mp4"}
        if not all(map(Path.exists, paths.values())):
            _write(paths, pieces, recipe)
        cuts = list(accumulate(each.frames for each in pieces[:-1]))
        yield from ((keyed, Labelled(path, cuts, [])) for keyed, path in paths.items())

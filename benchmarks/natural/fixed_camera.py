"""Stays before fixed cameras, from files and played live, and scenes in which nothing happens."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import av
import numpy as np

from benchmarks.footage import CARS, write_h264
from benchmarks.natural.bench import Bench
from engine import Event
from engine.kernels.ops import resize
from engine.media.files.video import VideoReader
from training.scoring.events import Segment, tiou

# In seconds, model-labelled.
VISITS = ((6.0, 20.0), (23.0, 45.0), (51.0, 69.0))
TAKEN = ((5.7, 7.5), (15.7, 18.2), (30.8, 32.3))  # a hand takes one bottle, two, and one
_MARGIN = 1.0  # kept round each visit, which leaves the room empty for a tenth of the time
_STILLS = ((2, 1.0), (10, 1.0), (5, 0.4))  # noise in levels of 255, and the light at the end
_STILL_SECONDS, _STILL_SIDE = 30, 448


def _write_busy(room: Path, path: Path) -> None:
    with av.open(room) as container:
        stream = container.streams.video[0]
        kept = (
            frame
            for frame in container.decode(stream)
            if any(start - _MARGIN <= frame.time < end + _MARGIN for start, end in VISITS)
        )
        write_h264(path, kept, round(stream.average_rate or 1), (stream.width, stream.height))


def _busy_visits() -> list[Segment]:
    visits, at = [], _MARGIN
    for start, end in VISITS:
        visits.append((at, at + end - start))
        at += end - start + 2 * _MARGIN
    return visits


def _write_still(source: Path, noise: float, last_light: float, path: Path) -> None:
    """The source's tenth second, held, with fresh noise in each frame."""
    with VideoReader(source, 0.1) as pictures:
        picture = resize(next(islice(pictures, 1, None)), _STILL_SIDE)
    random = np.random.default_rng(0)
    noisy = (
        np.clip(light * picture + random.normal(0, noise, picture.shape), 0, 255).astype(np.uint8)
        for light in np.linspace(1, last_light, 2 * _STILL_SECONDS)
    )
    write_h264(path, map(av.VideoFrame.from_ndarray, noisy), 2, (_STILL_SIDE, _STILL_SIDE))


def _played_live(bench: Bench, video: Path) -> list[Event]:
    session = bench.captioner.session()
    with av.open(video) as container:
        events = [each for frame in container.decode(video=0) for each in session.add(frame)]
    return [*events, *session.finish()]


def _matches(events: Sequence[Event], truth: Sequence[Segment]) -> str:
    best = [max((tiou(each, (e.start, e.end)) for e in events), default=0) for each in truth]
    return f"{len(events)} events, tIoU {', '.join(f'{each:.2f}' for each in best)}"


def report(bench: Bench) -> Iterator[str]:
    folder, busy = bench.data / "fixed-camera", bench.work / "busy-room.mp4"
    if not busy.exists():
        _write_busy(folder / "room.mp4", busy)
    takes = {
        folder / "room.mp4": VISITS,
        busy: _busy_visits(),
        folder / "car-detection.mp4": CARS,
        folder / "bottle-detection.mp4": TAKEN,
    }
    for video, truth in takes.items():
        whole, live = bench.captioner.caption(video), _played_live(bench, video)
        yield f"{video.name}: {_matches(whole, truth)}; live: {_matches(live, truth)}"
    counts = []
    for source in (folder / "car-detection.mp4", *map(bench.video, bench.parts["all"][:3])):
        for noise, light in _STILLS:
            still = bench.work / "still-videos" / f"{source.stem}-{noise}-{light}.mp4"
            if not still.exists():
                _write_still(source, noise, light, still)
            counts.append(len(bench.captioner.caption(still)))
    yield f"still scenes, noisy or fading: {counts.count(1)} of {len(counts)} give one event"

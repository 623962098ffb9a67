"""Video files to time."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np

from engine.base.storage import atomic
from engine.cli.demo import demo_videos
from engine.media.files.video import VideoReader

CARS = ((4.5, 8.5), (14.5, 18.5), (25.5, 28.0))  # the passes in car-detection.mp4, model-labelled


def write_h264(
    path: Path, frames: Iterable[av.VideoFrame], rate: int, size: tuple[int, int]
) -> Path:
    """Encodes with x264's default B-frames and GOP size."""
    with atomic(path) as scratch, av.open(scratch, "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = size
        for index, frame in enumerate(frames):
            scaled = frame.reformat(*size, "yuv420p")
            scaled.pts, scaled.time_base = index, Fraction(1, rate)
            scaled.pict_type = av.video.frame.PictureType.NONE  # not the source's choice
            container.mux(stream.encode(scaled))
        container.mux(stream.encode())
    return path


def demo_pictures(clips: int | None = 1) -> Iterator[np.ndarray]:
    """A frame from each second of the demo's first clips. The very first is of a street."""
    for path in demo_videos()[:clips]:
        with VideoReader(Path(path), 1.0) as video:
            yield from video


def write_pictures(path: Path, pictures: list[np.ndarray]) -> Path:
    """Writes a video of the pictures, at one frame a second."""
    frames = (av.VideoFrame.from_ndarray(each, format="rgb24") for each in pictures)
    return write_h264(path, frames, 1, (pictures[0].shape[1], pictures[0].shape[0]))


def write_start(source: Path, seconds: int, folder: Path) -> Path:
    """The first seconds of a video, packet for packet."""
    path = folder / f"start-{source.stem}.mp4"  # which keeps the length of the last frame
    with av.open(source) as whole, av.open(path, "w") as start:
        stream = start.add_stream_from_template(whole.streams.video[0])
        count = round(seconds * (whole.streams.video[0].guessed_rate or 1))
        for packet in islice(filter(lambda each: each.size, whole.demux(video=0)), count):
            packet.stream = stream
            start.mux(packet)
    return path


def write_loop(source: Path, times: int, folder: Path) -> Path:
    """A video over and over, packet for packet."""
    path = folder / f"{times}-{source.stem}.mp4"
    with av.open(source) as once, av.open(path, "w") as looped:
        own = once.streams.video[0]
        stream = looped.add_stream_from_template(own)
        for turn in range(times):
            once.seek(0)
            for packet in once.demux(own):
                if packet.pts is not None and packet.dts is not None and own.duration:
                    packet.pts += turn * own.duration
                    packet.dts += turn * own.duration
                    packet.stream = stream
                    looped.mux(packet)
    return path


def seconds_of(path: Path) -> int:
    """How many frames there are at one a second."""
    with VideoReader(path, 1.0) as video:
        return sum(1 for _ in video)


def repeats_stills(path: Path) -> bool:
    """Whether every other second hardly changes, as when stills are shown for two seconds each."""
    with VideoReader(path, 1.0) as video:
        pictures = np.array([each[::8, ::8] for each in islice(video, 61)], np.float32)
    changes = np.abs(np.diff(pictures, axis=0)).mean((1, 2, 3))
    less, more = sorted(float(np.median(changes[start::2])) for start in (0, 1))
    return less < more / 3

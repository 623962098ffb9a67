"""Files as phones and web sites make them, from the test vlogs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np

from benchmarks.truth.vlogs import videos_of
from engine.base.storage import atomic

_RATE = 30
_NOISE = 2  # levels of luma, either way


@dataclass(frozen=True)
class Phone:
    """How a phone records: at a high, steady bit rate, with a key frame each second."""

    height: int
    megabits: int
    seconds: int
    encoder: str
    options: Mapping[str, str]

    @property
    def width(self) -> int:
        return self.height * 16 // 9


_GOP = f"keyint={_RATE}:min-keyint={_RATE}:scenecut=0"
# The quickest presets that keep CABAC and the loop filter, which set the cost of decoding.
PHONE_1080P = Phone(
    1080, 16, 20, "libx264", {"preset": "superfast", "x264-params": f"{_GOP}:bframes=0"}
)
PHONE_4K = Phone(
    2160,
    40,
    10,
    "libx265",
    {"preset": "ultrafast", "x265-params": f"{_GOP}:open-gop=0:log-level=0"},
)


def web_videos(vlogs: Path, least_rate: float = 0, least_seconds: float = 0) -> list[Path]:
    """The test vlogs that are in 1080p."""

    def fits(path: Path) -> bool:
        with av.open(path) as container:
            stream, seconds = container.streams.video[0], (container.duration or 0) / av.time_base
            rate = stream.average_rate or 0
            return stream.height == 1080 and rate >= least_rate and seconds >= least_seconds

    return list(filter(fits, videos_of(vlogs, "test")))


def _filmed(source: Path, phone: Phone) -> Iterator[av.VideoFrame]:
    """With a sensor's noise, which the web's compression took out, and which fills the bit rate."""
    random = np.random.default_rng(0)
    noise = random.integers(0, 2 * _NOISE + 1, (2 * phone.height, phone.width), np.uint8)
    with av.open(source) as container:
        for frame in container.decode(video=0):
            planes = frame.reformat(phone.width, phone.height, "yuv420p").to_ndarray().copy()
            luma = planes[: phone.height]
            luma.clip(_NOISE, 255 - _NOISE, out=luma)
            luma += noise[random.integers(phone.height) :][: phone.height]
            luma -= _NOISE
            yield av.VideoFrame.from_ndarray(planes, format="yuv420p")


def _record(source: Path, phone: Phone, path: Path) -> None:
    with atomic(path) as scratch, av.open(scratch, "w") as container:
        stream = container.add_stream(phone.encoder, _RATE, dict(phone.options))
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = phone.width, phone.height
        stream.bit_rate = phone.megabits * 10**6
        stream.thread_type = "FRAME"  # PyAV's default would cut each frame into slices
        for index, frame in enumerate(islice(_filmed(source, phone), phone.seconds * _RATE)):
            frame.pts, frame.time_base = index, Fraction(1, _RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def phone_videos(vlogs: Path, phone: Phone, count: int, work: Path) -> list[Path]:
    """The first test vlogs at 30 fps, recorded anew unless `work` already has them."""
    paths = []
    for source in web_videos(vlogs, _RATE - 0.1, PHONE_1080P.seconds)[:count]:
        paths.append(work / "cameras" / f"{phone.height}p-{phone.seconds}s-{source.stem[:11]}.mp4")
        if not paths[-1].exists():
            _record(source, phone, paths[-1])
    return paths

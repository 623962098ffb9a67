"""Frames that the caller has already: NumPy arrays, Pillow images or PyAV frames."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from engine.base.constants import EC
from engine.base.errors import BadInput
from engine.base.limits import check_length, check_picture_size
from engine.kernels.shots import rgb_sketch
from engine.media.samples import Sample, ShotSampler

NAME = "the frames"


def _is_a(frame: object, module: str, name: str) -> bool:
    """Without importing the module, which whoever made such a frame has done."""
    return module in sys.modules and isinstance(frame, getattr(sys.modules[module], name))


def is_frame(value: object) -> bool:
    return (
        (isinstance(value, np.ndarray) and value.ndim > 1 and value.dtype == np.uint8)
        or _is_a(value, "PIL.Image", "Image")
        or _is_a(value, "av", "VideoFrame")
    )


def check_rate(fps: object) -> None:
    if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) < math.inf):
        raise BadInput(f"fps must be a positive number of frames a second, not {fps!r}")


@dataclass(frozen=True, eq=False)
class Frames:
    """A video as its frames, in order: RGB arrays of uint8, Pillow images or PyAV frames.

    Give their rate as `fps`, or each one's time in seconds as `times`. PyAV frames and
    (frame, time) pairs need neither. Events are timed from the first frame.
    """

    frames: Iterable[Any]
    _: KW_ONLY
    fps: float | Fraction | None = None
    times: Iterable[float] | None = None

    def __post_init__(self) -> None:
        check_rate(self.fps)
        if self.fps is not None and self.times is not None:
            raise BadInput(f"{NAME}: give fps or times, not both")
        for name, given in (("frames", self.frames), ("times", self.times)):
            if (given is not None or name == "frames") and not isinstance(given, Iterable):
                raise BadInput(f"{name} must be a list or an iterable, not {type(given).__name__}")
        if isinstance(self.frames, np.ndarray) and self.frames.shape[2:] in ((3,), (4,)):
            raise BadInput(f"{NAME}: an array of {self.frames.shape} is one picture, not a video")

    def __str__(self) -> str:
        return NAME


def _checked(frame: Any) -> Any:
    """A copy, if the caller may fill the same memory with the next frame."""
    if _is_a(frame, "av", "VideoFrame"):
        return frame
    if _is_a(frame, "PIL.Image", "Image"):
        size = frame.size
    elif is_frame(frame) and frame.shape[2:] in ((), (1,), (3,), (4,)):
        size = frame.shape[1::-1]
    else:
        is_array = isinstance(frame, np.ndarray)
        found = f"{frame.shape} of {frame.dtype}" if is_array else type(frame).__name__
        raise BadInput(
            f"{NAME}: each must be a (height, width, 3) array of uint8, a Pillow image or a PyAV "
            f"frame, not {found}"
        )
    if not min(size):
        raise BadInput(f"{NAME}: one has no pixels")
    check_picture_size(size[0], size[1], NAME)
    return frame.copy()


class FrameSampler:
    """Takes frames one by one, and gives the one on show in the middle of each 1/`fps` seconds.

    It finds cuts too, so the samples just after a suspected one come a few frames late.
    `rate` is that of frames which come without a time. `side` and `fast` are as for RgbConverter.
    """

    def __init__(
        self,
        fps: float,
        rate: float | Fraction | None = None,
        side: int | None = None,
        fast: bool = False,
    ) -> None:
        self._fps, self._rate, self._shrinking = fps, rate, (side, fast)
        self._pictures: Any = None
        self._shots, self._begun = ShotSampler(), False
        self._count = self._taken = 0
        self._shift = 0.0  # of PyAV's times, after they have jumped
        self.origin = self.newest = self.end = 0.0  # the other two count from the origin

    def _rgb(self, frame: Any) -> np.ndarray:
        if _is_a(frame, "av", "VideoFrame"):
            from engine.media.pictures.rgb import RgbConverter

            self._pictures = self._pictures or RgbConverter(NAME, *self._shrinking)
            return np.asarray(self._pictures(frame))
        if isinstance(frame, np.ndarray) and frame.shape[2:] == (3,):
            return frame
        from PIL import Image

        from engine.media.pictures.image import as_shown

        if isinstance(frame, np.ndarray):
            frame = Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame)
        return as_shown(frame)

    def _timing(self, frame: Any, time: object) -> tuple[float, float | None]:
        """When it starts, and for how long if that is known."""
        length = 1 / float(self._rate) if self._rate else None
        if time is not None:
            if not (isinstance(time, Real) and math.isfinite(time)):
                raise BadInput(f"{NAME}: a time must be a number of seconds, not {time!r}")
            return float(time), length
        if self._rate:
            return float(self._count / self._rate), length
        if not _is_a(frame, "av", "VideoFrame") or frame.time is None:
            raise BadInput(f"{NAME} have no clock: give their fps, or their times in seconds")
        ahead = frame.time + self._shift - self.origin - self.newest
        if self._begun and not -1 <= ahead <= EC.LONGEST_PAUSE:  # joined recordings
            self._shift = self.origin + self.end - frame.time
        length = float((frame.duration or 0) * frame.time_base)
        start = frame.time + self._shift
        if self._begun:
            start = max(start, self.origin + self.newest)
        return start, length if 0 < length <= EC.LONGEST_PAUSE else None

    def _sketch(self, frame: Any) -> np.ndarray:
        if _is_a(frame, "av", "VideoFrame"):
            from engine.media.pictures.sketch import frame_sketch

            return frame_sketch(frame, self._rgb)
        if _is_a(frame, "PIL.Image", "Image"):  # only the lines that a sketch reads are converted
            frame = frame.resize((frame.width, EC.SKETCH_LINES), resample=0)
        return rgb_sketch(self._rgb(frame))

    def _rows(self, before: float, least: int = 0) -> int:
        count = least
        while (self._taken + count + 0.5) / self._fps < before:
            count += 1
        return count

    def add(self, frame: Any, time: float | None = None) -> list[Sample]:
        """Returns the samples of earlier frames that are ready. An error changes no state."""
        frame = _checked(frame)
        time, length = self._timing(frame, time)
        origin = self.origin if self._begun else time
        step = time - origin - self.newest
        if not -1e-9 <= step <= EC.LONGEST_PAUSE:
            fault = "they must be in order" if step < 0 else "are their times in seconds?"
            raise BadInput(f"{NAME}: {time:g} s follows {origin + self.newest:g} s; {fault}")
        rows, picture = self._rows(time - origin), partial(self._rgb, frame)
        samples = self._shots.add(rows, time - origin, self._sketch(frame), picture)
        self._begun, self._count, self._taken = True, self._count + 1, self._taken + rows
        self.origin, self.newest = origin, time - origin
        self.end = self.newest + (length or (step if step > 0 else 1 / self._fps))
        return samples

    def finish(self) -> list[Sample]:
        """The rest of the samples. Even the shortest video has one."""
        if not self._begun:
            return []
        rows = self._rows(self.end, int(not self._taken))
        samples = self._shots.finish(rows)
        self._taken += rows
        return samples

    def restart(self) -> None:
        """The next frame is a new origin."""
        self._shots, self._begun = ShotSampler(), False
        self._taken, self.newest, self.end = 0, 0.0, 0.0


def with_times(source: Frames) -> Iterator[tuple[Any, Any]]:
    """Each frame with its time, which is None unless one was given."""
    times = None if source.times is None else iter(source.times)
    for frame in source.frames:
        if times is None:
            yield frame if isinstance(frame, tuple) and len(frame) == 2 else (frame, None)
        elif (time := next(times, None)) is None:
            raise BadInput(f"{NAME}: there are more of them than times")
        else:
            yield frame, time
    if isinstance(source.times, list | tuple | range | np.ndarray):
        assert times
        if next(times, None) is not None:
            raise BadInput(f"{NAME}: there are fewer of them than times")


class FrameReader:
    """Samples `Frames`, with the interface of VideoReader."""

    def __init__(self, source: Frames, fps: float, side: int, fast: bool) -> None:
        self._source, self._fps, self._feed = (
            source,
            fps,
            FrameSampler(fps, source.fps, side, fast),
        )
        self.start, self.duration, self.damage = 0.0, 0.0, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The caller owns the frames, so there is nothing to close."""

    def samples(self) -> Iterator[Sample]:
        for frame, time in with_times(self._source):
            if samples := self._feed.add(frame, time):
                check_length(self._feed.end, self._fps, NAME)
                yield from samples
        if not self._feed.end:
            raise BadInput(f"{NAME}: there are none")
        yield from self._feed.finish()
        self.duration = self._feed.end

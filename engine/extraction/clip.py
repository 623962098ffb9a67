"""A video's features and duration."""

import logging
import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from engine.base.constants import EC
from engine.base.errors import BadInput
from engine.base.events import Event
from engine.base.limits import check_feature_size
from engine.kernels.cues import Cues
from engine.kernels.ops import Span, pool_frames
from engine.timed_text.lines import TimedText


class Chunk(NamedTuple):
    """A few rows of a video's features. A cut comes no later than the first row after it."""

    features: np.ndarray  # the last chunk may have no rows, and only cues
    cues: Cues | None = None


# Yields a video a chunk at a time, and returns its duration.
Rows = Generator[Chunk, None, float]


def warn_of_damage(name: object, damage: str | None) -> None:
    """Repeats the decoder's warning, for whoever reuses features or results in its place."""
    if damage:
        logging.getLogger("eventcap").warning("%s: %s", name, damage)


@dataclass(frozen=True)
class Clip:
    features: np.ndarray  # (frames, ...) of float32, evenly spread over the duration
    duration: float  # 0 for a still image
    assumed: bool = False  # the duration is a guess from the model's frame rate
    start: float = 0.0  # of the picture. Earlier rows repeat its first frame.
    damage: str | None = None  # why these are the features of only a part of the video
    cues: Cues | None = None  # None if the features were made without them
    text: TimedText | None = None  # what is said and written; the feature stores do not keep it

    def pooled(self, most_frames: int) -> "Clip":
        cues = self.cues if len(self.features) <= most_frames else None
        return replace(self, features=pool_frames(self.features, most_frames), cues=cues)

    def seconds(self, span: Span) -> tuple[float, float]:
        start, end = (self.duration * (frame / len(self.features)) for frame in span)
        return start, end

    def span(self, start: float, end: float) -> Span:
        """The frames of a segment; always at least one."""
        if not 0 <= start < end < math.inf:
            raise BadInput(
                f"the segment {start:g}-{end:g} must start at 0 or later and end after that"
            )
        if start >= self.duration:
            raise BadInput(
                f"the segment {start:g}-{end:g} starts after the end ({self.duration:g} s)"
            )
        frames = len(self.features)
        first, stop = (
            math.floor(min(each / self.duration, 1) * frames + 0.5) for each in (start, end)
        )
        if first == stop:
            first = min(int((start + end) / 2 / self.duration * frames), frames - 1)
        return Span(first, max(stop, first + 1))


@dataclass
class StreamInfo:
    """The first frame's time and any damage, filled in while a video is decoded."""

    start: float = 0.0
    damage: str | None = None  # as for a Clip, once the last rows have come
    text: TimedText | None = None

    def clip(self, chunks: Sequence[Chunk], duration: float) -> Clip:
        features = np.concatenate([each.features for each in chunks])
        cues = [each.cues for each in chunks if each.cues]
        joined = Cues.joined(cues) if cues else None
        return Clip(
            features, duration, start=self.start, damage=self.damage, cues=joined, text=self.text
        )

    def trim(self, events: Iterable[Event]) -> list[Event]:
        shown = (each for each in events if not 0 < each.end <= self.start)
        return [replace(each, start=max(each.start, self.start)) for each in shown]


def check_shape(shape: Sequence[int], name: object, width: int | None) -> None:
    """Validates a shape from a file's header, before the values are loaded."""
    if width is not None and len(shape) == 2 and shape[1] != width:
        hint = "; time must be the first axis" * (shape[0] == width)
        raise BadInput(f"{name}: features are {shape[1]} wide, and the model takes {width}{hint}")
    check_feature_size(shape, name)


def checked_features(array: Any, name: object, width: int | None = None) -> np.ndarray:
    """`array` as float32, if it can be a video's features. Nothing is ever filled in."""
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        found = array.dtype if isinstance(array, np.ndarray) else type(array).__name__
        raise BadInput(f"{name}: features must be a NumPy array of floats, not {found}")
    if array.ndim != 2 or not array.size:
        raise BadInput(f"{name}: features must be (frames, width) and not empty, not {array.shape}")
    check_shape(array.shape, name, width)
    peaks = np.maximum(array.max(axis=1), -array.min(axis=1)).astype(np.float64)
    if not (usable := peaks < EC.LARGEST_FEATURE).all():
        row = int(usable.argmin())
        what = (
            "NaN"
            if np.isnan(peaks[row])
            else "infinity"
            if np.isinf(peaks[row])
            else f"{peaks[row]:g}"
        )
        raise BadInput(f"{name}: features hold {what} in row {row}")
    return np.ascontiguousarray(array, np.float32)

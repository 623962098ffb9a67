"""How large an input may be. docs/inputs.md lists these; each is checked before memory is taken."""

import math
from collections.abc import Sequence

from engine.base.constants import EC
from engine.base.errors import BadInput, InvalidArgument

MOST_FRAMES, MOST_VALUES = EC.MOST_FRAMES, EC.MOST_VALUES
LONGEST_SIDE, MOST_SEGMENTS = EC.LONGEST_SIDE, EC.MOST_SEGMENTS
MOST_PIXELS = 1 << 26  # twice those of 8K
LONGEST_DURATION = 1e300  # seconds, so that milliseconds can still be counted
LONGEST_SENTENCE = 1 << 16  # characters


def check_feature_size(shape: Sequence[int], name: object) -> None:
    if len(shape) == 2 and shape[0] > MOST_FRAMES:
        raise BadInput(f"{name}: features have {shape[0]:,} rows; the limit is {MOST_FRAMES:,}")
    if math.prod(shape) > MOST_VALUES:
        raise BadInput(
            f"{name}: features of shape {tuple(shape)} are past the limit of {MOST_VALUES:,} values"
        )


def check_picture_size(width: int, height: int, name: object) -> None:
    if max(width, height) > LONGEST_SIDE or width * height > MOST_PIXELS:
        raise BadInput(
            f"{name}: its pictures are {width}x{height}; the limit is {LONGEST_SIDE:,} a side "
            f"and {MOST_PIXELS:,} pixels"
        )


def check_length(seconds: float, fps: float, name: object) -> None:
    if seconds * fps > MOST_FRAMES:
        raise BadInput(
            f"{name}: it lasts {seconds / 3600:,.0f} hours; the limit is "
            f"{MOST_FRAMES / fps / 3600:,.0f} hours at {fps:g} frames a second"
        )


def check_segment_count(count: int) -> None:
    if count > MOST_SEGMENTS:
        raise InvalidArgument(f"too many segments; the limit is {MOST_SEGMENTS:,}")

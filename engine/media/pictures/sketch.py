"""A decoded frame's sketch, for finding cuts: straight from its planes, if their layout allows."""

import re
from collections.abc import Callable
from functools import cache

import av
import numpy as np

from engine.kernels.shots import rgb_sketch, sketch_of

_PLANAR = re.compile(r"(?:yuv[ja]?4\d\dp|gray)(?:(9|1[0246])le)?")
_INTERLEAVED_CHROMA = re.compile(r"nv(?:12|16|24)|p[024]1[026]le")


@cache
def _layout(format: str) -> tuple[tuple[int, ...], int] | None:
    """Each plane's channels, and the bits of a sample."""
    if planar := _PLANAR.fullmatch(format):
        return (1, 1, 1), int(planar[1] or 8)
    if _INTERLEAVED_CHROMA.fullmatch(format):
        return (1, 2), 8 if format.startswith("nv") else 16
    return ((3,), 8) if format == "rgb24" else None


def frame_sketch(frame: av.VideoFrame, to_rgb: Callable[[av.VideoFrame], np.ndarray]) -> np.ndarray:
    if (layout := _layout(frame.format.name)) is None:
        return rgb_sketch(to_rgb(frame))
    channels, bits = layout
    return sketch_of(
        [
            (plane.buffer_ptr, plane.line_size, plane.width, plane.height, count, bits)
            for plane, count in zip(frame.planes, channels, strict=False)
        ]
    )

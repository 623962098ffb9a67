"""What a video's pixels tell of its time: csrc/cues.h, over NumPy arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.base.constants import EC
from engine.kernels.abi import call, struct
from engine.kernels.ops import Span

THUMBNAIL = EC.THUMBNAIL_SIDE, EC.THUMBNAIL_SIDE, 3


class Cues(NamedTuple):
    """The arrays of an `ec_cues`, all dense."""

    cuts: np.ndarray  # of float64
    brief_starts: np.ndarray  # of float64
    brief_features: np.ndarray  # (brief shots, width) of float32
    thumbnails: np.ndarray  # (rows, *THUMBNAIL) of uint8

    @staticmethod
    def joined(parts: Sequence["Cues"]) -> "Cues":
        return Cues(*map(np.concatenate, zip(*parts, strict=True)))

    def belong_to(self, features: np.ndarray) -> bool:
        """Whether their shapes, types and order are what the kernels take with these features."""
        (rows, width), briefs = features.shape, self.brief_starts.size
        shapes = (self.cuts.size,), (briefs,), (briefs, width), (rows, *THUMBNAIL)
        types = np.float64, np.float64, np.float32, np.uint8
        return (
            [(each.shape, each.dtype) for each in self] == list(zip(shapes, types, strict=True))
            and all((np.diff(times, prepend=0) >= 0).all() for times in self[:2])
            and all(np.isfinite(each).all() for each in self[:3])
        )

    def view(self) -> Any:
        """An `ec_cues` that is valid for as long as these arrays live."""
        addresses = (each.ctypes.data for each in self)
        return struct("cues")(len(self.cuts), len(self.brief_starts), *addresses)


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """Of a square picture of RGB."""
    small = np.empty(THUMBNAIL, np.uint8)
    call("thumbnail", np.ascontiguousarray(picture, np.uint8), len(picture), small)
    return small


def stays(thumbnails: np.ndarray, fps: float) -> list[Span]:
    """The rows in which something is before a fixed camera. Other footage has none."""
    dense, spans = np.ascontiguousarray(thumbnails, np.uint8), np.empty((len(thumbnails), 2), "i4")
    return [Span(*each) for each in spans[: call("stays", dense, len(dense), fps, spans)].tolist()]

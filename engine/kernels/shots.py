"""Finding cuts: csrc/shots.h, over NumPy arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.base.constants import EC
from engine.kernels.abi import call, create, struct

Plane = tuple[int, int, int, int, int, int]  # the fields of an `ec_plane`


def sketch_of(planes: Sequence[Plane]) -> np.ndarray:
    sketch = np.empty(EC.SKETCH_BYTES, np.uint8)
    call("sketch", (struct("plane") * len(planes))(*planes), len(planes), sketch)
    return sketch


def rgb_sketch(picture: np.ndarray) -> np.ndarray:
    """Of (height, width, 3) of uint8."""
    dense, (height, width, _) = np.ascontiguousarray(picture), picture.shape
    return sketch_of([(dense.ctypes.data, 3 * width, width, height, 3, 8)])


class Change(NamedTuple):
    """Between two sketches (csrc/input/sketch_change.h)."""

    level: int
    detail: int
    colours: int

    def reaches(self, least: "Change") -> bool:
        return all(own >= other for own, other in zip(self, least, strict=True))


def change_between(one: np.ndarray, other: np.ndarray) -> Change:
    call("sketch_change", one, other, found := struct("change")())
    return Change(found.level, found.detail, found.colours)


class ShotDetector:
    """Finds the cuts of one video (csrc/input/shot_detector.h)."""

    def __init__(self) -> None:
        self._handle = create("shots_new", "shots_free")

    def add(self, sketch: np.ndarray, time: float, follows: bool = True) -> bool:
        """Whether this frame is suspected of beginning a shot."""
        return bool(call("shots_add", self._handle, sketch, time, follows))

    def verdict(self, ended: bool = False) -> bool | None:
        """Whether the oldest suspect that has had no verdict is a cut. None if it is too soon."""
        verdict = call("shots_verdict", self._handle, ended)
        return None if verdict == EC.UNDECIDED else bool(verdict == EC.CUT)

"""The calls of csrc/live.h, over NumPy arrays."""

import numpy as np

from engine.kernels.abi import call, create


def snapshot(rgb: np.ndarray) -> np.ndarray:
    """A picture of RGB, shrunk for an alert."""
    rgb, shape = np.ascontiguousarray(rgb, np.uint8), np.empty(2, np.int32)
    call("snapshot", rgb, *rgb.shape[:2], shape, None)
    small = np.empty((*shape, 3), np.uint8)
    call("snapshot", rgb, *rgb.shape[:2], shape, small)
    return small


class ViewCache:
    """The features of the views that a camera showed last, by their thumbnails."""

    def __init__(self, width: int) -> None:
        self._handle, self._width = create("views_new", "views_free", width), width

    def find(self, thumbnail: np.ndarray) -> np.ndarray | None:
        features = np.empty(self._width, np.float32)
        return features if call("views_find", self._handle, thumbnail, features) else None

    def add(self, thumbnail: np.ndarray, features: np.ndarray) -> None:
        call("views_add", self._handle, thumbnail, np.ascontiguousarray(features, np.float32))

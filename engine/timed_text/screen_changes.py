"""Says from the pixels alone where a picture seems to hold text that has not been read."""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 960  # pixels along a view's longer side
_CELL = 16
# In levels of gray: a stroke's edge, a change, no change, and an even colour.
_EDGE, CHANGED, _SAME, _EVEN = 48, 32, 12, 2
_BUSY, _NEW = 0.07, 0.02  # of a cell are edges if it may hold text, and have changed if that is new


class View(NamedTuple):
    """A frame, with the smaller copies in which text is looked for."""

    picture: np.ndarray
    small: np.ndarray
    gray: np.ndarray
    edges: np.ndarray
    plain: float  # the share of it that is of an even colour

    @staticmethod
    def of(picture: np.ndarray) -> "View":
        picture, scale = np.ascontiguousarray(picture), SIDE / max(picture.shape[:2])
        size = [max(round(each * scale / _CELL), 2) * _CELL for each in picture.shape[1::-1]]
        half = picture
        while half.shape[1] >= 2 * size[0]:  # halving is quick, and keeps thin strokes
            half = cv2.resize(half, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        small = cv2.resize(half, size)
        gray = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        # Along the rows, since letters have upright strokes and a frame or a rule has few.
        gradient = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((1, 3), np.uint8))
        plain = np.count_nonzero(gradient <= _EVEN) / gray.size
        return View(picture, small, gray, gradient > _EDGE, plain)


def _cells(mask: np.ndarray) -> np.ndarray:
    """The share of each that is set."""
    size = mask.shape[1] // _CELL, mask.shape[0] // _CELL
    return cv2.resize(mask.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA) / 255


def unread_rows(strokes: np.ndarray, changed: np.ndarray) -> tuple[int, int] | None:
    """From the top to the bottom of the strokes that lie side by side and have changed."""
    busy = _cells(strokes) >= _BUSY
    beside = np.pad(busy[:, 1:], ((0, 0), (0, 1))) | np.pad(busy[:, :-1], ((0, 0), (1, 0)))
    rows = np.flatnonzero((busy & beside & (_cells(strokes & changed) >= _NEW)).any(1))
    return (int(rows[0]) * _CELL, (int(rows[-1]) + 1) * _CELL) if len(rows) else None


def steady_pixels(view: View, other: View) -> np.ndarray:
    """Graphics stay exactly in place, which people and a camera in the hand never do."""
    if view.gray.shape != other.gray.shape:
        return np.zeros_like(view.edges)
    return cv2.absdiff(view.gray, other.gray) < _SAME


def ink(patch: np.ndarray) -> np.ndarray:
    """A line's own pixels: those less like its border."""
    bright = patch > cv2.threshold(patch, 0, 1, cv2.THRESH_OTSU)[0]
    return ~bright if bright[[0, -1]].mean() > 0.5 else bright

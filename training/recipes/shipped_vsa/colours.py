"""The colour that fills a box, from its pixels. It labels boxes that nobody has described."""

import numpy as np
from PIL import Image

COLOURS = ("black", "white", "brown", "red", "orange", "yellow", "green", "blue")
_UNNAMED = len(COLOURS)
_LEAST_SHARE = 0.45
_SIZE = 56


def _names(picture: np.ndarray) -> np.ndarray:
    """(_SIZE, _SIZE) of places in COLOURS. Greys and pale tints have no name."""
    small = Image.fromarray(picture).resize((_SIZE, _SIZE), Image.Resampling.NEAREST)
    hue, saturation, value = np.moveaxis(np.asarray(small.convert("HSV")) / 255, -1, 0)
    degrees, is_vivid = (360 * hue + 20) % 360 - 20, saturation > 0.45
    rules = {  # the first that holds counts
        "black": (value < 0.12) | ((value < 0.22) & ~is_vivid),
        "white": (value > 0.72) & (saturation < 0.14),
        "brown": (degrees > 12) & (degrees < 40) & (saturation > 0.35) & (value < 0.68),
        "red": is_vivid & (degrees <= 12),
        "orange": (saturation > 0.6) & (degrees < 38),
        "yellow": is_vivid & (degrees >= 38) & (degrees < 65) & (value > 0.6),
        "green": is_vivid & (degrees > 75) & (degrees < 170),
        "blue": is_vivid & (degrees > 190) & (degrees < 255),
    }
    return np.select([rules[each] for each in COLOURS], range(len(COLOURS)), _UNNAMED)


def box_colours(picture: np.ndarray, boxes: np.ndarray) -> list[str | None]:
    names, found = _names(picture), list[str | None]()
    for left, top, right, bottom in (boxes * _SIZE).round().astype(int):
        inside = names[top:bottom, left:right]
        counts = np.bincount(inside.ravel(), minlength=_UNNAMED)[:_UNNAMED]
        fills = counts.max() > _LEAST_SHARE * inside.size
        found.append(COLOURS[counts.argmax()] if fills else None)
    return found

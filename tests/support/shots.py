"""Made-up footage with cuts at known frames."""

import numpy as np
from PIL import Image


def take(seed, count, speed=1, size=(64, 96)):
    """A pan over a scene with colours of its own, at so many pixels a frame."""
    random, width = np.random.default_rng(seed), size[1] + speed * count
    cells = random.integers(0, 100, (size[0] // 6, width // 6, 1)) + random.integers(20, 150, 3)
    scene = np.array(Image.fromarray(cells.astype(np.uint8)).resize((width, size[0])))
    return [scene[:, speed * at :][:, : size[1]].copy() for at in range(count)]


def reel(*lengths, **settings):
    return [frame for seed, count in enumerate(lengths) for frame in take(seed, count, **settings)]


def mixed(one, other, share):
    return (np.asarray(one) * (1.0 - share) + np.asarray(other) * float(share)).astype(np.uint8)


def with_box(frame, left, side=12, level=255):
    frame = frame.copy()
    frame[len(frame) // 4 :][:side, max(left, 0) : max(left + side, 0)] = level
    return frame


def cuts_of(samples, rate):
    """In frames."""
    return [round(each.cut * rate, 3) for each in samples if each.cut is not None]

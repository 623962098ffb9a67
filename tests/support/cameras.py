"""Made-up recordings, as a thumbnail a second."""

import numpy as np

from engine.kernels.cues import thumbnail

SIDE = 112
_Y, _X = np.mgrid[:SIDE, :SIDE]


def scene(seed=0):
    """A wall and a floor, with some furniture."""
    random = np.random.default_rng(seed)
    picture = np.where(_Y[..., None] < random.integers(40, 80), *random.uniform(90, 220, (2, 3)))
    for _ in range(8):
        (top, left), (height, width) = random.integers(0, 100, 2), random.integers(8, 36, 2)
        picture[top : top + height, left : left + width] = random.uniform(70, 230, 3)
    return picture


def draw(picture, x, y=64, width=7, height=22, colour=(25, 20, 40)):
    picture[((_X - x) / width) ** 2 + ((_Y - y) / height) ** 2 < 1] = colour


def visit(pictures, first, stop, sway=0.5, spot=56, **looks):
    """Somebody walks in from the left, stands, and walks out to the right."""
    places = spot + np.random.default_rng(first).normal(0, sway, stop - first)
    places[:2], places[-2:] = (6, spot - 22), (spot + 22, SIDE - 6)
    for picture, x in zip(pictures[first:stop], places, strict=True):
        draw(picture, x, **looks)


def room(seconds, visits=(), seed=0, **how):
    pictures = np.repeat(scene(seed)[None].astype(np.float32), seconds, axis=0)
    for first, stop in visits:
        visit(pictures, first, stop, **how)
    return pictures


def filmed(pictures, noise=1.0):
    small = np.stack([thumbnail(each.clip(0, 255)) for each in pictures])
    grain = np.random.default_rng(0).normal(0, noise, small.shape)
    return (small + grain).round().clip(0, 255).astype(np.uint8)

"""What every reader of video gives to the backbone."""

from typing import NamedTuple

import numpy as np


class Sample(NamedTuple):
    """A picture, and the rows of features that it stands for.

    Row k shows the shot that is on at (k + 1/2) / fps. Every shot has a sample: one of 0 rows, if
    it is too brief to hold such a moment.
    """

    picture: np.ndarray  # (height, width, 3) of uint8 RGB
    rows: int = 1
    cut: float | None = None  # when its shot begins, if this is the first sample after a cut

"""Events in frames."""

from typing import NamedTuple

import numpy as np

from engine.kernels.host import Span, tag


class Placed(NamedTuple):
    span: Span
    sentence: str
    confidence: float


def places(curve: np.ndarray, windowed: bool, sentence: str, most: int) -> list[Placed]:
    return [Placed(span, sentence, curve[slice(*span)].mean()) for span in tag(curve, most)]

"""Maps the captioner's raw confidence to the probability that a sentence is correct."""

from dataclasses import astuple

import numpy as np

from engine.kernels.ops import calibrate
from engine.model.manifest import Calibration
from engine.search.interface import CaptionedSpan


def calibration_features(event: CaptionedSpan, curve: np.ndarray) -> list[float]:
    """The logarithms of the captioner's confidence, and of its sentence's mean W^v in the span."""
    return calibrate((0, 0, 0), event.caption.confidence, curve[slice(*event.span)])[1]


def calibrated(
    event: CaptionedSpan, curve: np.ndarray, calibration: Calibration | None
) -> CaptionedSpan:
    if calibration is None:
        return event
    chance, _ = calibrate(astuple(calibration), event.caption.confidence, curve[slice(*event.span)])
    return event._replace(caption=event.caption._replace(confidence=chance))

"""Fits the starter model's confidence to how often its sentences are right, on real clips."""

from collections.abc import Iterable, Sequence

import numpy as np

from engine.kernels.ops import Span
from engine.model.manifest import Calibration
from engine.model.vocabulary import Vocabulary
from engine.search.interface import ModelRunner
from training.recipes.ecsl.calibration import caption_and_localize, concepts_of, logistic_regression
from training.recipes.ecsl.confidence import calibration_features
from training.recipes.starter.synthetic_frames import RealClip

_RIGHT = 0.75


def is_correct(sentence: str, references: Sequence[str]) -> bool:
    """Whether three in four of its verbs and nouns are in the references."""
    own = concepts_of([sentence])
    return bool(own) and len(own & concepts_of(references)) >= _RIGHT * len(own)


def fit_calibration(
    engine: ModelRunner, vocabulary: Vocabulary, clips: Iterable[RealClip]
) -> Calibration:
    """Each clip is described whole, and frame by frame."""
    rows = []
    for features, captions in clips:
        spans = [Span(0, len(features)), *(Span(at, at + 1) for at in range(len(features)))]
        for event, curve in caption_and_localize(engine, features, spans):
            sentence = vocabulary.decode(event.caption.words)
            rows.append([*calibration_features(event, curve), is_correct(sentence, captions)])
    table = np.array(rows)
    return Calibration(*logistic_regression(table[:, :-1], table[:, -1]).round(3).tolist())

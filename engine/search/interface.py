"""The ModelRunner interface, and the types that it exchanges with the search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from engine.kernels.ops import Span
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words


class Proposal(NamedTuple):
    video: int  # its place in the encoded batch
    span: Span


class Caption(NamedTuple):
    words: Words
    score: float  # what beam search maximizes: log-probability with the length penalty
    confidence: float  # the geometric mean of the tokens' probabilities


class CaptionedSpan(NamedTuple):
    span: Span
    caption: Caption


@dataclass(frozen=True)
class Localization:
    word_weights: np.ndarray  # W^s, (sentences, max_words); a row sums to 1
    frame_weights: np.ndarray  # W^v, (sentences, frames), each from 0 to 1


class ModelRunner(Protocol):
    """The three parts of the model. The other calls refer to the videos last encoded."""

    manifest: Manifest
    description: str

    def encode(self, videos: Sequence[np.ndarray]) -> None:
        """Runs the ISAB over (frames, features) arrays of at most `max_frames` frames."""

    def unit_features(self, video: int) -> np.ndarray:
        """The video's features, centred on the training mean and of unit length."""

    def caption(self, proposals: Sequence[Proposal], beams: int) -> list[Caption]: ...

    def localize(self, sentences: Sequence[Sequence[Words]]) -> list[Localization]:
        """Takes one or more sentences for each video."""

"""The dataset interfaces. They have no field for a timestamp, so training cannot read one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from engine.model.manifest import BackboneSpec


@dataclass(frozen=True)
class Example:
    features: np.ndarray  # (frames, width)
    sentences: Sequence[str]


class TrainingSet(Protocol):
    sentences: Sequence[str]  # all of them
    feature_mean: np.ndarray
    fps: float
    backbone: BackboneSpec | None


class ExampleSampler(TrainingSet, Protocol):
    def sample(self, step: int, random: np.random.Generator) -> Sequence[Example]:
        """The videos of one step."""


class ValidationSet(ExampleSampler, Protocol):
    def __len__(self) -> int: ...

    def examples(self, indices: Sequence[int]) -> Sequence[Example]: ...

"""Distils into `densevidcap` the sentences that a kernel ridge regression expects to score best.

With a few thousand stills, the regression learns more from them than the captioner does. It can
also label mixtures of stills without end, so the captioner cannot learn its examples by heart.
It teaches the phrases that CIDEr rewards, true or not, so the shipped model has none of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from torch import Tensor

from training.models.densevidcap import DenseVidCap
from training.recipes.densevidcap.cider import Cider
from training.recipes.densevidcap.config import DenseVidCapConfig
from training.recipes.densevidcap.recipe import DenseVidCapRecipe
from training.recipes.regions.recipe import Batches
from training.recipes.starter.synthetic_frames import unit
from training.run.checkpoint import Trained, with_dropout
from training.run.config import setting
from training.run.distributed import DistributedContext
from training.run.recipe import Stage

_SHARPNESS, _RIDGE = 1.0, 0.3
_MOST_WORDS = 9  # longer sentences seldom win, and would take most of the time
_LEAST_CLIPS = 3  # that have an n-gram, for it to count


class Teacher:
    def __init__(self, features: np.ndarray, references: Sequence[Sequence[str]]) -> None:
        """From each clip's (width,) features and its sentences."""
        self._mean = features.mean(0)
        self._clips = unit(features - self._mean)
        ridge = _RIDGE * np.eye(len(features), dtype=np.float32)
        self._inverse = np.linalg.inv(self._kernel(features) + ridge)
        short = (each for each in chain(*references) if len(each.split()) <= _MOST_WORDS)
        self._sentences = list(dict.fromkeys(short))
        said, wanted = Cider(references).factors(self._sentences)
        shared = wanted.getnnz(0) >= _LEAST_CLIPS
        self._said, self._wanted = said[:, shared], wanted[:, shared]

    def _kernel(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(_SHARPNESS * (unit(features - self._mean) @ self._clips.T - 1)))

    def __call__(self, features: np.ndarray) -> list[str]:
        """For each row, the training sentence with the highest predicted CIDEr."""
        shares = self._kernel(features) @ self._inverse
        shares += (1 - shares.sum(1, keepdims=True)) / len(self._clips)  # the rest is the mean's
        scores = self._said @ (self._wanted.T @ shares.T)
        return [self._sentences[at] for at in scores.argmax(0)]


@dataclass(frozen=True, kw_only=True)
class DistilledConfig(DenseVidCapConfig):
    lexical_steps: int = setting(0, "the lexical model stays as it is", 0, 0)


class DistilledRecipe(DenseVidCapRecipe):
    def init_model(self) -> Trained[DenseVidCap]:
        assert self.start
        manifest = replace(self.start.manifest, sequences=self.config.wanted)
        return with_dropout(replace(self.start, manifest=manifest), self.config.dropout)

    def stages(self, trained: Trained[DenseVidCap], dist: DistributedContext) -> Iterator[Stage]:
        model, config, data = trained.model, self.config, self.dataset
        batches = Batches(data, trained, config, dist)
        stills = np.stack([data.features(each)[0] for each in data.train_split])
        teacher = Teacher(stills.mean(1), [each.sentences for each in data.train_split])

        def loss(random: np.random.Generator) -> Tensor:
            shape = 2, config.batch, random.integers(config.max_frames) + 1
            clips = random.integers(len(stills), size=(*shape[:2], 1))
            one, other = stills[clips, random.integers(data.regions.count, size=shape)]
            features = one + random.random((config.batch, 1, 1), np.float32) * (other - one)
            words = [trained.vocabulary.encode(each) for each in teacher(features.mean(1))]
            start = model.start(batches.tensor(features))
            return model.captioner.loss(*start, batches.tokens(words))

        parts = model.project, model.encoder, model.summary, model.captioner
        yield batches.stage("distillation", config.captioner_steps, loss, trained, *parts)

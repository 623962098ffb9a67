"""The starter model's settings, and its two runs of training."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from engine.kinds.registry import ECSL
from engine.model.manifest import Tuning
from training.data.lexicon import build_vocabulary
from training.models.ecsl import Ecsl
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.recipe import new_ecsl
from training.recipes.starter.batches import Batch, Batcher, padded
from training.recipes.starter.initialization import start_from_siglip
from training.recipes.starter.losses import captioning_loss, encoded, training_losses
from training.recipes.starter.synthetic_videos import SyntheticVideos
from training.recipes.starter.teacher import RewardWeights, Teacher
from training.run.checkpoint import Trained, with_dropout
from training.run.distributed import DistributedContext
from training.run.recipe import Loss, Recipe, Stage

CONFIG = TrainConfig(
    width=256,
    words=5000,
    concepts=1000,
    steps=1500,
    batch=64,
    learning_rate=6e-3,
    dropout=0.1,
    localization_weight=0.3,
    mil_weight=0.1,
    precision="bf16",
    report_every=100,
)
TAUGHT_CONFIG = replace(CONFIG, steps=1380, learning_rate=4e-3, seed=1)
TUNING = Tuning(length_penalty=1.3, change_penalty=2.8, event_penalty=0.8, feature_weight=3.0)
PRECISION = "int8"
_LONGEST = 16  # words of a person's sentence
_PASSES = 3  # over the teacher's sentences, which cost more to write than to learn


class SupervisedRecipe(Recipe[SyntheticVideos, TrainConfig]):
    """The whole model learns people's sentences."""

    kind = ECSL

    def init_model(self) -> Trained[Ecsl]:
        config = self.config
        vocabulary = build_vocabulary(self.dataset.sentences, config.words, config.concepts)
        trained = new_ecsl(self.dataset, config, vocabulary)
        start_from_siglip(trained, self.dataset)
        return trained

    def stages(self, trained: Trained[Ecsl], dist: DistributedContext) -> Iterator[Stage]:
        config, model = self.config, trained.model
        batcher = Batcher(self.dataset, trained.vocabulary, _LONGEST)

        def loss(step: int) -> Loss:
            batch = batcher(config.batch, np.random.default_rng([config.seed, step, dist.rank]))
            losses = training_losses(model, batch)
            return Loss(losses.total(config), {f"loss/{k}": v for k, v in losses._asdict().items()})

        # They start as the best linear reading of a frame. Training could only teach them the
        # ways in which made-up frames differ from real ones.
        model.project.requires_grad_(False)
        model.concepts.hidden.requires_grad_(False)
        yield Stage("learning from people", config.steps, loss, trained)


@torch.no_grad()
def teacher_targets(teacher: Teacher, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each event's encoded frames and its sentence, the longest first. A card keeps its own."""
    seen = encoded(teacher.model, batch)
    values, frames = (each.flatten(0, 1)[batch.glimpses] for each in (seen.values, seen.unit))
    sentences = [
        tuple(own[own > 0].tolist()) if scene.is_card else words
        for scene, own, words in zip(
            batch.scenes, batch.tokens, teacher(values, frames.mean(1)), strict=True
        )
    ]
    order = sorted(range(len(sentences)), key=lambda at: -len(sentences[at]))
    return values[order], padded([sentences[at] for at in order])


class DistillationRecipe(Recipe[SyntheticVideos, TrainConfig]):
    """The captioner learns the teacher's sentences. The ISAB and the localizer stay as they are."""

    kind = ECSL

    def init_model(self) -> Trained[Ecsl]:
        assert self.start
        return with_dropout(self.start, self.config.dropout)

    def stages(self, trained: Trained[Ecsl], dist: DistributedContext) -> Iterator[Stage]:
        assert self.start
        config, model = self.config, trained.model
        teacher = Teacher(self.start, self.dataset, RewardWeights())
        batcher = Batcher(self.dataset.as_noisy_as_footage(), trained.vocabulary, _LONGEST)

        @cache
        def taught(index: int) -> tuple[Tensor, Tensor]:
            random = np.random.default_rng([config.seed, index, dist.rank])
            return teacher_targets(teacher, batcher(config.batch, random))

        def loss(step: int) -> Loss:
            total = captioning_loss(model, *taught(step % math.ceil(config.steps / _PASSES)))
            return Loss(total, {"loss/captioning": total})

        model.requires_grad_(False)
        model.captioner.requires_grad_(True).embed.requires_grad_(False)
        yield Stage("learning from the teacher", config.steps, loss, trained)

"""The starter model's one stage of training."""

import logging
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from engine.kinds.registry import ECSL
from engine.model.manifest import RESEARCH_ONLY, Manifest, Sizes
from training.models.ecsl import Ecsl
from training.recipes.starter.batches import FIRST_TEXT, PLAIN, Batcher, padded
from training.recipes.starter.config import PRECISION, TUNING, StarterConfig
from training.recipes.starter.dataset import StarterSet
from training.recipes.starter.initialization import (
    WordAdapter,
    freeze_neutral_parts,
    start_from_siglip,
)
from training.recipes.starter.losses import captioning_loss, read_frames, training_losses
from training.run.checkpoint import Trained
from training.run.distributed import DistributedContext
from training.run.recipe import Loss, Recipe, Stage

_log = logging.getLogger("eventcap")


class StarterRecipe(Recipe[StarterSet, StarterConfig]):
    kind = ECSL

    @cached_property
    def adapter(self) -> WordAdapter:
        styles = FIRST_TEXT + len(self.dataset.corpus.texts)
        return WordAdapter(self.dataset, self.config.width, styles)

    def init_model(self) -> Trained[Ecsl]:
        config, dataset, vocabulary = self.config, self.dataset, self.dataset.vocabulary
        counts = len(dataset.feature_mean), len(vocabulary), len(vocabulary.concepts)
        sizes = Sizes(*counts, config.width, max_words=config.max_words, copy_concepts=True)
        torch.manual_seed(config.seed)
        model = Ecsl(sizes, config.dropout)
        model.feature_mean.copy_(torch.from_numpy(dataset.feature_mean))
        model.captioner.output.bias.data.copy_(-torch.arange(1, sizes.vocabulary + 1).log())
        start_from_siglip(model, dataset)
        manifest = Manifest(
            sizes,
            precision=PRECISION,
            backbone=dataset.backbone,
            tuning=TUNING,
            terms=RESEARCH_ONLY,
        )
        return Trained(model, manifest, vocabulary)

    @torch.no_grad()
    def _held_out_loss(self, model: Ecsl) -> float:
        """Nats a token, on the model-written captions of pictures that training leaves out."""
        held_out = self.dataset.corpus.held_out
        pairs = [(at, each) for at, own in enumerate(held_out.captions) for each in own]
        features = torch.from_numpy(held_out.features[[at for at, _ in pairs]])
        tokens = padded([self.dataset.vocabulary.encode(each) for _, each in pairs])
        contexts, styles = read_frames(model, features)[0], torch.full([len(pairs)], PLAIN)
        return float(captioning_loss(model, self.adapter, contexts, tokens, styles))

    def stages(self, trained: Trained[Ecsl], dist: DistributedContext) -> Iterator[Stage]:
        config, model, batcher = self.config, trained.model, Batcher(self.dataset, self.config)
        freeze_neutral_parts(model)

        def loss(step: int) -> Loss:
            batch = batcher(np.random.default_rng([config.seed, step, dist.rank]))
            losses = training_losses(model, self.adapter, batch, config.input_dropout)
            return Loss(losses.total(config), {f"loss/{k}": v for k, v in losses._asdict().items()})

        yield Stage("training", config.steps, loss, trained, adapter=self.adapter)

    def finalize(self, trained: Trained[Ecsl]) -> Trained[Ecsl]:
        model = deepcopy(trained.model).eval()
        _log.info("held-out captions: %.3f nats a token", self._held_out_loss(model))
        self.adapter.merge_into(model, PLAIN, self.config.evidence_penalty)
        return replace(trained, model=model)

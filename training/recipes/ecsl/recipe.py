"""EC-SL's recipe: weight initialization, and a single training stage."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch

from engine.kinds.registry import ECSL
from engine.model.manifest import Manifest, Sizes
from engine.model.vocabulary import Vocabulary
from training.data.lexicon import build_vocabulary
from training.data.protocols import TrainingSet, ValidationSet
from training.models.ecsl import Ecsl
from training.recipes.ecsl.batches import Batcher
from training.recipes.ecsl.calibration import recalibrate
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.distillation import distillation_loss
from training.recipes.ecsl.evidence import freeze_untaught, init_new_evidence
from training.recipes.ecsl.losses import training_losses
from training.recipes.ecsl.probe import ConceptProbe
from training.recipes.ecsl.validation import Validator
from training.recipes.fine_tuning import extend_vocabulary, fine_tuning_record, inherit_weights
from training.run.checkpoint import Trained
from training.run.distributed import DistributedContext
from training.run.recipe import Loss, Recipe, Stage

S = TypeVar("S", bound=ValidationSet, covariant=True)
_SCALES = {"whole": slice(0, 1), "half": slice(1, 4), "third": slice(4, 7), "eighth": slice(7, 15)}


def new_ecsl(
    dataset: TrainingSet, config: TrainConfig, vocabulary: Vocabulary, copy_concepts: bool = False
) -> Trained[Ecsl]:
    counts = len(dataset.feature_mean), len(vocabulary), len(vocabulary.concepts)
    sizes = Sizes(
        *counts,
        config.width,
        max_frames=config.max_frames,
        max_words=config.max_words,
        copy_concepts=copy_concepts,
    )
    torch.manual_seed(config.seed)
    model = Ecsl(sizes, config.dropout)
    model.feature_mean.copy_(torch.from_numpy(dataset.feature_mean))
    # Starting from word frequencies (by Zipf's law, as words are sorted) saves many steps.
    model.captioner.output.bias.data.copy_(-torch.arange(1, sizes.vocabulary + 1).log())
    streams = getattr(dataset, "streams", None)
    manifest = Manifest(sizes, fps=dataset.fps, backbone=dataset.backbone, streams=streams)
    return Trained(model, manifest, vocabulary)


class EcslRecipe(Recipe[S, TrainConfig]):
    kind = ECSL

    def _probe(self, vocabulary: Vocabulary) -> ConceptProbe | None:
        wanted = self.config.probe_weight and not self.start
        return ConceptProbe(self.dataset, vocabulary) if wanted else None

    def init_model(self) -> Trained[Ecsl]:
        dataset, config, start = self.dataset, self.config, self.start
        own = build_vocabulary(
            dataset.sentences, config.words, config.concepts, config.concept_type
        )
        if not start:
            new = new_ecsl(dataset, config, own)
            if probe := self._probe(own):
                probe.initialize(new.model)
            return new
        has_head = start.manifest.sizes.copy_concepts
        new = new_ecsl(dataset, config, extend_vocabulary(start, own), has_head)
        inherit_weights(new, start, own)
        if has_head:
            init_new_evidence(new, start, dataset)
        manifest = replace(
            start.manifest,
            sizes=new.manifest.sizes,
            fps=dataset.fps,
            backbone=start.manifest.backbone or dataset.backbone,
            streams=getattr(dataset, "streams", start.manifest.streams),
            fine_tuning=fine_tuning_record(start, own),
        )
        return replace(new, manifest=manifest)

    def stages(self, trained: Trained[Ecsl], dist: DistributedContext) -> Iterator[Stage]:
        config, model = self.config, trained.model
        batcher = Batcher(self.dataset, trained.vocabulary, config)
        if self.start:  # its captioner already reads the video, so it chooses freely
            config = replace(config, shortlist=_SCALES["eighth"].stop)
        if config.isab == "off":
            model.isab.disable()
        if model.sizes.copy_concepts:
            freeze_untaught(trained, self.dataset.sentences)
        teacher_source = self.start if config.rehearsal else None
        teacher = deepcopy(teacher_source.model).to(dist.device) if teacher_source else None
        if probe := self._probe(trained.vocabulary):
            probe.to(dist.device)

        def loss(step: int) -> Loss:
            if dist.world_size > 1 or dist.device.type != "cpu":  # only one CPU RNG is saved
                random = np.random.default_rng([config.seed, step, dist.rank])
                torch.manual_seed(random.integers(2**62))
            batch = batcher(step, dist.rank).to(dist.device)
            warming_up = step < config.warmup * config.steps
            losses, chosen, similarity, video = training_losses(model, batch, config, warming_up)
            shares = chosen.bincount(minlength=15) / len(chosen)
            total, parts = losses.total(config), losses._asdict()
            if probe:
                parts["probe"] = probe.loss(similarity, video, batch.tokens)
                total = total + config.probe_weight * parts["probe"]
            if teacher:
                parts["rehearsal"] = distillation_loss(model, teacher, batch)
                total = total + config.rehearsal * parts["rehearsal"]
            return Loss(
                total,
                {f"loss/{name}": each for name, each in parts.items()}
                | {f"chosen/{name}": shares[part].sum() for name, part in _SCALES.items()},
            )

        validate = Validator(self.validation, trained, config, dist) if self.validation else None
        yield Stage("training", config.steps, loss, trained, validate)

    def finalize(self, trained: Trained[Ecsl]) -> Trained[Ecsl]:
        if not (self.start and self.start.manifest.calibration):
            return trained
        videos, random = self.validation or self.dataset, np.random.default_rng(0)
        return recalibrate(trained, self.start, videos.sample(0, random))

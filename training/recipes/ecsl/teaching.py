"""Teaching: a model with an evidence head learns a writer's way of putting things.

Typed sentences are few and each matters, so fine-tuning ties them to their own footage. A writer's
are a sample, whose worth lies in what carries over to the rest of a library. Muon and Adam step as
far for one sentence as for a pattern in many, and the model recites them. Plain gradient descent
learns what is common first, and changes so little else that it needs no rehearsal.

Only the decoder trains. The localizer stays as it is, and so do searches.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch

from engine.kernels.abi import PAD
from engine.model.manifest import FineTuning
from training.data.protocols import ValidationSet
from training.models.ecsl import Ecsl
from training.recipes.ecsl.batches import Batcher
from training.recipes.ecsl.distillation import distillation_loss
from training.recipes.ecsl.evidence import freeze_all_but_decoder
from training.recipes.ecsl.recipe import EcslRecipe
from training.recipes.ecsl.teacher_forcing import append_eos, token_losses, unroll_video_gates
from training.recipes.ecsl.validation import Validator
from training.run.checkpoint import Trained
from training.run.distributed import DistributedContext
from training.run.recipe import Loss, Stage

_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 6, 20, 2000
_LENGTH_PENALTY = 0.75  # with less, sentences stop well short of a writer's; with more, they run on
_EVIDENCE_PENALTY = 0.9


def teaching_defaults(sentences: int, batch: int) -> dict[str, Any]:
    """Chosen by cross-validation over the sources of the development vlogs."""
    steps = min(max(math.ceil(_EPOCHS * sentences / batch), _FEWEST_STEPS), _MOST_STEPS)
    return {"steps": steps, "learning_rate": 0.7, "rehearsal": 0.0}


class TeachingRecipe(EcslRecipe[ValidationSet]):
    """Each of its videos is one event."""

    def init_model(self) -> Trained[Ecsl]:
        assert self.start
        new, old = super().init_model(), self.start.manifest
        # A search trusts the localizer for the words that are recorded as taught, so none is added.
        record = old.fine_tuning or FineTuning(old.sizes.vocabulary, ())
        tuning = replace(old.tuning, length_penalty=_LENGTH_PENALTY)
        return replace(new, manifest=replace(new.manifest, fine_tuning=record, tuning=tuning))

    def stages(self, trained: Trained[Ecsl], dist: DistributedContext) -> Iterator[Stage]:
        assert self.start
        config, model = self.config, trained.model
        batcher = Batcher(self.dataset, trained.vocabulary, config)
        freeze_all_but_decoder(trained, self.dataset.sentences)
        teacher = deepcopy(self.start.model).to(dist.device) if config.rehearsal else None

        def loss(step: int) -> Loss:
            batch = batcher(step, dist.rank).to(dist.device)
            values, whole = (
                model.encode(batch.features, batch.lengths).values,
                batch.proposals[:, 0],
            )
            targets, videos = append_eos(batch.tokens), torch.arange(len(whole), device=dist.device)
            gates = unroll_video_gates(model.captioner, values, videos, whole, targets.shape[1])
            losses = token_losses(model.captioner, gates, batch.tokens, batch.video_index[:, None])
            total = losses.sum() / (targets != PAD).sum()
            parts = {"loss/captioning": total}
            if teacher:
                parts["loss/rehearsal"] = distillation_loss(model, teacher, batch)
                total = total + config.rehearsal * parts["loss/rehearsal"]
            return Loss(total, parts)

        validate = Validator(self.validation, trained, config, dist) if self.validation else None
        yield Stage("teaching", config.steps, loss, trained, validate, sgd=True)

    def finalize(self, trained: Trained[Ecsl]) -> Trained[Ecsl]:
        """Longer sentences have more room for things that are not there, so those cost more.

        The calibration is kept: a sentence can be true without being the writer's only one.
        """
        trained.model.captioner.evidence_penalty.clamp_(min=_EVIDENCE_PENALTY)
        return trained

"""EC-SL's validation loss."""

from dataclasses import replace

import numpy as np
import torch

from engine.base.console import progress_bar
from engine.kernels.abi import PAD, UNKNOWN
from training.data.protocols import ValidationSet
from training.recipes.ecsl.batches import Batcher
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.losses import proposal_losses
from training.recipes.ecsl.teacher_forcing import append_eos
from training.run.checkpoint import Trained
from training.run.distributed import DistributedContext


class Validator:
    """The mean token loss, with each sentence under its likeliest proposal. It needs no times."""

    def __init__(
        self, videos: ValidationSet, trained: Trained, config: TrainConfig, dist: DistributedContext
    ) -> None:
        self._videos, self._model, self._dist = videos, trained.model, dist
        # A fixed sample of at most 32 sentences bounds the memory that one video takes.
        self._batcher = Batcher(videos, trained.vocabulary, replace(config, sentences=32))
        own = range(dist.rank, len(videos), dist.world_size)
        self._groups = [own[at : at + config.batch] for at in range(0, len(own), config.batch)]

    @torch.no_grad()
    def __call__(self) -> float:
        model, device = self._model, self._dist.device
        total = torch.zeros(2, dtype=torch.float64, device=device)
        for group in progress_bar(self._groups, "validating", "batch"):
            random = np.random.default_rng(group[0])
            batch = self._batcher.collate(self._videos.examples(group), random).to(device)
            values, targets = (
                model.encode(batch.features, batch.lengths).values,
                append_eos(batch.tokens),
            )
            # Training may never show the unknown token, so its loss would only ever rise.
            known = (targets != PAD) & (targets != UNKNOWN)
            losses = (proposal_losses(model.captioner, values, batch) * known[:, None]).sum(-1)
            total += torch.stack([losses.amin(-1).sum(), known.sum()])
        self._dist.all_reduce_mean([total])
        return float(total[0] / total[1])

"""What the `vsa` and `densevidcap` recipes share."""

import json
import logging
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from engine.base.errors import EventcapError
from engine.base.storage import atomic
from engine.model.manifest import FineTuning, Manifest, Sizes
from engine.model.vocabulary import Vocabulary, Words, pad_words
from training.recipes.regions.config import RegionConfig
from training.recipes.regions.data import RegionDataset
from training.recipes.regions.report import Metrics, report_lines
from training.run.checkpoint import Trained
from training.run.distributed import DistributedContext
from training.run.recipe import Loss, Recipe, Stage

_log = logging.getLogger("eventcap")

REPORT, REPORT_FORMAT = "report.json", 1
C = TypeVar("C", bound=RegionConfig, covariant=True)
BatchLoss = Callable[[np.random.Generator], Tensor]  # samples its own batch


class Batches:
    def __init__(
        self, data: RegionDataset, trained: Trained, config: RegionConfig, dist: DistributedContext
    ) -> None:
        self.data, self._config, self._dist = data, config, dist
        self.words = [
            [trained.vocabulary.encode(sentence)[: config.max_words] for sentence in each.sentences]
            for each in data.train_split
        ]

    def sample_indices(self, random: np.random.Generator) -> list[int]:
        count = len(self.words)
        return list(random.choice(count, min(self._config.batch, count), replace=False).tolist())

    def features(self, example: int) -> np.ndarray:
        return self.data.features(self.data.train_split[example])

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._dist.device)

    def tokens(self, sentences: Sequence[Words]) -> Tensor:
        return self.tensor(pad_words(sentences, max(map(len, sentences))))

    def stage(
        self, name: str, steps: int, batch_loss: BatchLoss, trained: Trained, *parts: nn.Module
    ) -> Stage:
        """A stage that trains `parts` and freezes the rest."""
        trained.model.requires_grad_(False)
        nn.ModuleList(parts).requires_grad_(True)

        def loss(step: int) -> Loss:
            random = np.random.default_rng([self._config.seed, step, self._dist.rank])
            torch.manual_seed(random.integers(2**62))
            return Loss(total := batch_loss(random), {f"loss/{name}": total})

        return Stage(name, steps, loss, trained)


class RegionRecipe(Recipe[RegionDataset, C]):
    def manifest(self, vocabulary: Vocabulary, **parts: Any) -> Manifest:
        data, config = self.dataset, self.config
        counts = data.width, len(vocabulary), len(vocabulary.concepts), config.width
        parts |= {"backbone": data.backbone, "regions": data.regions}
        # A search must not leave the added words to the text tower. A model that was trained from
        # scratch has no such record, and all its own words are trusted.
        start = self.start
        if start and (start.manifest.fine_tuning or start.manifest.sizes.copy_concepts):
            before = start.manifest.fine_tuning
            first = before.first_added if before else len(start.vocabulary)
            parts["fine_tuning"] = FineTuning(first, tuple(range(first, len(vocabulary))))
        try:
            sizes = Sizes(*counts, max_frames=config.frames, max_words=config.max_words)
            return Manifest(sizes, self.kind, data.fps, data.precision, **parts)
        except ValueError as error:
            raise EventcapError(str(error)) from error

    @abstractmethod
    def metrics(self, trained: Trained, file: Path) -> Metrics:
        """Evaluates on the held-out split of one annotations file."""

    def report(self, trained: Trained, run: Path) -> Iterator[str]:
        metrics = {str(file): self.metrics(trained, file) for file in self.dataset.held}
        if not metrics:
            _log.info("nothing was held out, so there is no report")
            return
        stored = {"format": REPORT_FORMAT, "trained_on": len(self.dataset.train_split)}
        with atomic(run / REPORT) as scratch:
            scratch.write_text(json.dumps(stored | {"figures": metrics}, indent=1) + "\n")
        yield from report_lines(metrics)

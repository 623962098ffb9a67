"""What the recipes of both kinds share."""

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
from engine.model.manifest import Manifest, Sizes
from engine.model.vocabulary import Vocabulary, Words, pad_words
from training.recipes.regions.config import RegionConfig
from training.recipes.regions.data import Examples
from training.recipes.regions.report import Figures, report_lines
from training.run.checkpoint import Trained
from training.run.recipe import Loss, Recipe, Stage
from training.run.world import World

_log = logging.getLogger("eventcap")

REPORT, REPORT_FORMAT = "report.json", 1
C = TypeVar("C", bound=RegionConfig, covariant=True)
RandomLoss = Callable[[np.random.Generator], Tensor]  # of a batch that it draws


class Batches:
    def __init__(
        self, data: Examples, trained: Trained, config: RegionConfig, world: World
    ) -> None:
        self.data, self._config, self._world = data, config, world
        self.words = [
            [trained.vocabulary.encode(sentence)[: config.max_words] for sentence in each.sentences]
            for each in data.trained
        ]

    def draw(self, random: np.random.Generator) -> list[int]:
        count = len(self.words)
        return list(random.choice(count, min(self._config.batch, count), replace=False).tolist())

    def features(self, example: int) -> np.ndarray:
        return self.data.features(self.data.trained[example])

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._world.device)

    def tokens(self, sentences: Sequence[Words]) -> Tensor:
        return self.tensor(pad_words(sentences, max(map(len, sentences))))

    def stage(
        self, name: str, steps: int, of: RandomLoss, trained: Trained, *parts: nn.Module
    ) -> Stage:
        """One that trains only `parts`."""
        trained.model.requires_grad_(False)
        nn.ModuleList(parts).requires_grad_(True)

        def loss(step: int) -> Loss:
            random = np.random.default_rng([self._config.seed, step, self._world.rank])
            torch.manual_seed(random.integers(2**62))
            return Loss(total := of(random), {f"loss/{name}": total})

        return Stage(name, steps, loss, trained)


class RegionRecipe(Recipe[Examples, C]):
    def manifest(self, vocabulary: Vocabulary, **parts: Any) -> Manifest:
        data, config = self.source, self.config
        counts = data.width, len(vocabulary), len(vocabulary.concepts), config.width
        parts |= {"backbone": data.backbone, "regions": data.regions}
        try:
            sizes = Sizes(*counts, max_frames=config.frames, max_words=config.max_words)
            return Manifest(sizes, self.kind, data.fps, data.precision, **parts)
        except ValueError as error:
            raise EventcapError(str(error)) from error

    @abstractmethod
    def figures(self, trained: Trained, file: Path) -> Figures:
        """For the examples that were held out of one file of annotations."""

    def report(self, trained: Trained, run: Path) -> Iterator[str]:
        figures = {str(file): self.figures(trained, file) for file in self.source.held}
        if not figures:
            _log.info("nothing was held out, so there is no report")
            return
        stored = {"format": REPORT_FORMAT, "trained_on": len(self.source.trained)}
        with atomic(run / REPORT) as scratch:
            scratch.write_text(json.dumps(stored | {"figures": figures}, indent=1) + "\n")
        yield from report_lines(figures)

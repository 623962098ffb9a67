"""Trains the alignment from whole sentences, and then the RNN on the phrases that it finds."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from engine.devices.cpu import CpuDevice
from engine.kinds.registry import VSA
from engine.kinds.vsa.model_runner import GraphVsaRunner
from engine.model.manifest import Alignment, Tuning
from engine.model.vocabulary import Vocabulary
from engine.runners.torch import TorchRunner
from training.data.lexicon import build_vocabulary
from training.models.kinds import new_model
from training.models.vsa import Vsa, image_sentence_scores, ranking_loss
from training.recipes.fine_tuning import extend_vocabulary, inherit_weights
from training.recipes.job import Job
from training.recipes.regions.data import load_dataset
from training.recipes.regions.recipe import Batches, BatchLoss, RegionRecipe
from training.recipes.regions.report import Metrics
from training.recipes.vsa.captioning import WordTables, captioning_loss
from training.recipes.vsa.config import VsaConfig
from training.recipes.vsa.grounding import Objects, read_objects
from training.recipes.vsa.labels import plain_phrases, with_words
from training.recipes.vsa.phrases import Aligned, aligned_phrases, class_phrases, with_class
from training.recipes.vsa.report import image_metrics
from training.recipes.vsa.word_vectors import in_space_of, word_model, word_vectors
from training.run.checkpoint import Trained
from training.run.distributed import DistributedContext
from training.run.recipe import Stage

_log = logging.getLogger("eventcap")

_IMAGES_PER_NAME = 3


def _ranking(model: Vsa, batches: Batches, random: np.random.Generator) -> Tensor:
    batch, words = batches.sample_indices(random), batches.words
    features = batches.tensor(np.concatenate([batches.features(at) for at in batch]))
    tokens = batches.tokens([words[at][random.integers(len(words[at]))] for at in batch])
    return ranking_loss(image_sentence_scores(model.region_vectors(features), model.brnn(tokens)))


def _captioning(trained: Trained[Vsa], batches: Batches, config: VsaConfig) -> BatchLoss:
    model, plain, tables = trained.model, class_phrases(trained), WordTables()
    aligned: list[Aligned] = [[]] * len(batches.words)
    if config.phrases:
        aligned = aligned_phrases(trained, batches, config.beta)
        lengths = [len(run) for own in aligned for _, run in own]
        _log.info("aligned %d phrases, of %.1f words each", len(lengths), np.mean(lengths or [0]))

    def loss(random: np.random.Generator) -> Tensor:
        pairs = []
        draws = range(config.captioner_batches)
        images = [at for _ in draws for at in batches.sample_indices(random)]
        for at in images:
            pairs.append((at, 0, batches.words[at][random.integers(len(batches.words[at]))]))
            drawn = random.permutation(len(aligned[at]))[: config.phrases]
            pairs += [(at, *aligned[at][int(each)]) for each in drawn]
        features = np.stack([batches.features(at)[0, region] for at, region, _ in pairs])
        is_box = [min(region, 1) for _, region, _ in pairs]
        sentences = [words for *_, words in pairs]
        if plain and config.phrases:  # a class that no image here shows needs its name too
            boxes = np.stack([batches.features(at)[0, 1] for at in images[::_IMAGES_PER_NAME]])
            classes = random.choice(list(plain), len(boxes))
            features = np.vstack([features, with_class(boxes, model.visual, classes)])
            is_box += [1] * len(boxes)
            sentences += [plain[each] for each in classes]
        context, (hidden,) = model.start(batches.tensor(features), batches.tensor(np.array(is_box)))
        return captioning_loss(model.captioner, context, hidden, batches.tokens(sentences), tables)

    return loss


@dataclass(frozen=True, kw_only=True)
class VsaRecipe(RegionRecipe[VsaConfig]):
    kind = VSA
    word_model: Path
    objects: dict[Path, dict[str, Objects]]  # of the held-out images, for the report alone

    def _table(self, vocabulary: Vocabulary) -> np.ndarray:
        table = word_vectors(self.word_model, vocabulary.words)
        return in_space_of(self.start.model.brnn.table.numpy(), table) if self.start else table

    def init_model(self) -> Trained[Vsa]:
        config, regions = self.config, self.dataset.regions
        alignment = self.start and self.start.manifest.alignment
        every_step = alignment.image_at_every_step if alignment else config.image == "every-word"
        own = build_vocabulary(self.dataset.sentences, config.words, config.words)
        own = with_words(own, plain_phrases(regions.labels or ()).values())
        vocabulary = extend_vocabulary(self.start, own)
        table = self._table(vocabulary)
        alignment = Alignment(table.shape[1], config.beta, every_step)
        tuning = self.start.manifest.tuning if self.start else Tuning()
        manifest = self.manifest(vocabulary, alignment=alignment, tuning=tuning)
        torch.manual_seed(config.seed)
        model = cast(Vsa, new_model(manifest, config.dropout))
        model.brnn.table.copy_(torch.from_numpy(table))
        mean = torch.from_numpy(self.dataset.feature_mean)
        model.feature_mean.copy_(torch.stack([mean[0], mean[1:].mean(0)]))
        return inherit_weights(Trained(model, manifest, vocabulary), self.start, own)

    def mismatch(self, saved: Trained[Vsa]) -> str | None:
        ours, theirs = self._table(saved.vocabulary), saved.model.brnn.table
        # A correlation, since words that were added by fine-tuning have moved the centre.
        alike = ours.shape == theirs.shape and np.corrcoef(ours.flat, theirs.flatten())[0, 1] > 0.7
        return None if alike else "of a run with other word vectors"

    def stages(self, trained: Trained[Vsa], dist: DistributedContext) -> Iterator[Stage]:
        model, config = trained.model, self.config
        batches = Batches(self.dataset, trained, config, dist)
        ranking, alignment_modules = partial(_ranking, model, batches), (model.region, model.brnn)
        yield batches.stage(
            "alignment", config.alignment_steps, ranking, trained, *alignment_modules
        )
        captioning = _captioning(trained, batches, config)
        caption_modules = model.captioner, model.glimpse, model.style
        yield batches.stage(
            "captioner", config.captioner_steps, captioning, trained, *caption_modules
        )

    def metrics(self, trained: Trained, file: Path) -> Metrics:
        engine = GraphVsaRunner(
            TorchRunner(trained.model, CpuDevice(), "fp32", False), trained.manifest
        )
        held, objects = self.dataset.held[file], self.objects[file]
        return image_metrics(engine, trained.vocabulary, self.dataset, held, objects)


def prepare(job: Job, start: Trained | None, stack: ExitStack) -> VsaRecipe:
    config, words = job.config(VsaConfig, start), word_model(job.word_vectors)
    data = load_dataset(job, config, start.manifest.regions if start else None)
    objects = {
        file: read_objects(file, [each.name for each in held], job.images)
        for file, held in data.held.items()
    }
    return VsaRecipe(data, config, start, notes=[data.note], word_model=words, objects=objects)

"""Trains the alignment from whole sentences, and then the RNN on the phrases that it finds."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from engine.base.console import progress_bar
from engine.base.errors import EventcapError
from engine.devices.cpu import CpuDevice
from engine.kinds.registry import VSA
from engine.kinds.vsa.kind import candidates, phrases, word_regions
from engine.kinds.vsa.model_runner import GraphVsaRunner
from engine.model.manifest import Alignment
from engine.model.vocabulary import Words
from engine.runners.torch import TorchRunner
from training.data.lexicon import NO_CONCEPT, build_vocabulary, concept_table
from training.models.vsa import Vsa, image_sentence_scores, ranking_loss
from training.recipes.fine_tuning import extend_vocabulary, inherit_weights
from training.recipes.job import Job
from training.recipes.regions.data import load_dataset
from training.recipes.regions.recipe import Batches, BatchLoss, RegionRecipe
from training.recipes.regions.report import Metrics
from training.recipes.vsa.config import VsaConfig
from training.recipes.vsa.grounding import Objects, read_objects
from training.recipes.vsa.report import image_metrics
from training.recipes.vsa.word_vectors import word_model, word_vectors
from training.run.checkpoint import Trained
from training.run.distributed import DistributedContext
from training.run.recipe import Stage

_log = logging.getLogger("eventcap")

_JOINING = "and or but while as that who which is are was were of with to in on at by for from"


def _ranking(model: Vsa, batches: Batches, random: np.random.Generator) -> Tensor:
    batch, words = batches.sample_indices(random), batches.words
    features = batches.tensor(np.concatenate([batches.features(at) for at in batch]))
    tokens = batches.tokens([words[at][random.integers(len(words[at]))] for at in batch])
    return ranking_loss(image_sentence_scores(model.region_vectors(features), model.brnn(tokens)))


@torch.no_grad()
def _phrases(trained: Trained[Vsa], batches: Batches, beta: float) -> list[list[tuple[int, Words]]]:
    """For each image, its detections' phrases."""
    model, vocabulary = trained.model, trained.vocabulary
    concepts, joining = concept_table(vocabulary), set(vocabulary.encode(_JOINING))

    def trim(run: Words) -> Words:
        """Cuts a phrase after its last verb or noun, and drops leading function words."""
        while run and concepts[run[-1]] == NO_CONCEPT:
            run = run[:-1]
        return tuple(dropwhile(joining.__contains__, run))

    found: list[list[tuple[int, Words]]] = []
    for at, sentences in enumerate(progress_bar(batches.words, "aligning", "image")):
        regions = model.region_vectors(batches.tensor(batches.features(at)))[0]
        products = (model.brnn(batches.tokens(sentences)) @ regions.T).cpu().numpy()
        among = candidates(batches.data.rows(batches.data.train_split[at])[0])
        found.append([])
        for own, words in zip(products, sentences, strict=True):
            runs = phrases(word_regions(own[: len(words)], among, beta), words)
            trimmed = ((region, trim(run)) for region, run in runs if region)
            found[-1] += [(region, run) for region, run in trimmed if run]
    return found


def _captioning(model: Vsa, batches: Batches, aligned: list[list[tuple[int, Words]]]) -> BatchLoss:
    lengths = [len(run) for own in aligned for _, run in own]
    _log.info("aligned %d phrases, of %.1f words on average", len(lengths), np.mean(lengths or [0]))

    def loss(random: np.random.Generator) -> Tensor:
        pairs = []  # a sentence and two phrases of each image
        for at in batches.sample_indices(random):
            pairs.append((at, 0, batches.words[at][random.integers(len(batches.words[at]))]))
            pairs += [
                (at, *aligned[at][int(each)]) for each in random.permutation(len(aligned[at]))[:2]
            ]
        features = np.stack([batches.features(at)[0, region] for at, region, _ in pairs])
        is_box = np.array([min(region, 1) for _, region, _ in pairs])
        start = model.start(batches.tensor(features), batches.tensor(is_box))
        return model.captioner.loss(*start, batches.tokens([words for *_, words in pairs]))

    return loss


@dataclass(frozen=True, kw_only=True)
class VsaRecipe(RegionRecipe[VsaConfig]):
    kind = VSA
    word_model: Path
    objects: dict[Path, dict[str, Objects]]  # of the held-out images, for the report alone

    def init_model(self) -> Trained[Vsa]:
        if self.start and self.mismatch(self.start):
            raise EventcapError("the model to fine-tune has other word vectors; see --word-vectors")
        config, mean = self.config, torch.from_numpy(self.dataset.feature_mean)
        own = build_vocabulary(self.dataset.sentences, config.words, config.words)
        vocabulary = extend_vocabulary(self.start, own)
        table = word_vectors(self.word_model, vocabulary.words)
        manifest = self.manifest(vocabulary, alignment=Alignment(table.shape[1], config.beta))
        torch.manual_seed(config.seed)
        model = Vsa(manifest.sizes, table.shape[1], config.dropout)
        model.brnn.table.copy_(torch.from_numpy(table))
        model.feature_mean.copy_(torch.stack([mean[0], mean[1:].mean(0)]))
        return inherit_weights(Trained(model, manifest, vocabulary), self.start, own)

    def mismatch(self, saved: Trained[Vsa]) -> str | None:
        ours, theirs = word_vectors(self.word_model, saved.vocabulary.words), saved.model.brnn.table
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
        captioning = _captioning(model, batches, _phrases(trained, batches, config.beta))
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
    data = load_dataset(job, config)
    objects = {
        file: read_objects(file, [each.name for each in held], job.images)
        for file, held in data.held.items()
    }
    return VsaRecipe(data, config, start, notes=[data.note], word_model=words, objects=objects)

"""Trains the lexical model, matches sentences to region sequences, and trains the captioner."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from engine.base.console import progress_bar
from engine.devices.cpu import CpuDevice
from engine.kernels.ops import split_words
from engine.kernels.regions import Lexical
from engine.kinds.densevidcap.model_runner import GraphSequenceRunner
from engine.kinds.densevidcap.sequences import contrasted, pooled
from engine.kinds.densevidcap.windows import evenly
from engine.kinds.registry import DENSEVIDCAP
from engine.model.manifest import Sequences
from engine.runners.torch import TorchRunner
from training.data.lexicon import build_vocabulary, concept_table
from training.models.densevidcap import DenseVidCap, noisy_or_loss
from training.recipes.densevidcap.cider import consensus
from training.recipes.densevidcap.config import DenseVidCapConfig
from training.recipes.densevidcap.matching import Concepts, learn_weights, match_sentences
from training.recipes.densevidcap.report import video_metrics
from training.recipes.fine_tuning import extend_vocabulary, inherit_weights
from training.recipes.job import Job
from training.recipes.regions.data import load_dataset
from training.recipes.regions.recipe import Batches, BatchLoss, RegionRecipe
from training.recipes.regions.report import Metrics
from training.run.checkpoint import Trained
from training.run.distributed import DistributedContext
from training.run.recipe import Stage

_log = logging.getLogger("eventcap")

_VIDEOS_FOR_WEIGHTS = 128  # plenty for three numbers


def _multi_instance(
    model: DenseVidCap,
    batches: Batches,
    concepts: list[Concepts],
    wanted: Sequences,
    random: np.random.Generator,
) -> Tensor:
    """A bag is one frame of a video, and its labels are the concepts of all its sentences."""
    batch = batches.sample_indices(random)
    bags = np.stack([each[random.integers(len(each))] for each in map(batches.features, batch)])
    labels = np.zeros((len(batch), model.lexical.out_features), np.float32)
    for row, at in zip(labels, batch, strict=True):
        row[[each for sentence in concepts[at] for each in sentence]] = 1
    logits = model.concept_logits(batches.tensor(contrasted(bags, wanted)))
    return noisy_or_loss(logits, batches.tensor(labels))


def _captioning(
    model: DenseVidCap,
    batches: Batches,
    concepts: list[Concepts],
    config: DenseVidCapConfig,
    spec: Sequences,
) -> tuple[BatchLoss, Sequences]:
    """Returns the captioning loss, and the search, with the weights fitted if it is the paper's."""
    regions, videos = batches.data.regions.count, range(len(concepts))

    def frames(video: int) -> np.ndarray:
        return contrasted(batches.features(video), spec)

    @torch.no_grad()
    def lexical(video: int) -> Lexical:
        found = model.read(batches.tensor(frames(video)).flatten(0, 1))
        return Lexical(*(each.cpu().numpy() for each in found))

    if not spec.tracking:
        some = [(lexical(at), concepts[at]) for at in evenly(len(videos), _VIDEOS_FOR_WEIGHTS)]
        spec = learn_weights(some, regions, spec)
        _log.info("weights: informativeness %.2f, coherence %.2f, diversity %.2f", *spec.weights)
    matched = [
        match_sentences(lexical(at), concepts[at], regions, spec)
        for at in progress_bar(videos, "matching", "video")
    ]
    chances = consensus([each.sentences for each in batches.data.train_split], config.consensus)

    def loss(random: np.random.Generator) -> Tensor:
        features, sentences = [], []
        # All take one length, which needs no padding and varies their pace.
        length = random.integers(config.max_frames) + 1
        for at in batches.sample_indices(random):
            sequences, matches = matched[at]
            sentence = random.choice(len(matches), p=chances[at])
            # One that matches nothing goes with the most informative sequence.
            own = pooled(frames(at), sequences[max(matches[sentence], 0)])
            features.append(
                own[(len(own) * np.arange(length) + random.integers(len(own))) // length]
            )
            sentences.append(batches.words[at][sentence])
        start = model.start(batches.tensor(np.stack(features)))
        return model.captioner.loss(*start, batches.tokens(sentences))

    return loss, spec


class DenseVidCapRecipe(RegionRecipe[DenseVidCapConfig]):
    kind = DENSEVIDCAP

    def init_model(self) -> Trained[DenseVidCap]:
        data, config = self.dataset, self.config
        own = build_vocabulary(data.sentences, config.words, config.concepts)
        vocabulary = extend_vocabulary(self.start, own)
        vocabulary = replace(vocabulary, concept_of=tuple(concept_table(vocabulary).tolist()))
        manifest = self.manifest(vocabulary, sequences=config.wanted)
        if self.start:
            own_sizes = replace(
                manifest.sizes, copy_concepts=self.start.manifest.sizes.copy_concepts
            )
            least = min(
                self.start.manifest.tuning.min_words,
                *(len(split_words(each)) or 1 for each in data.sentences),
                config.max_words,
            )
            tuning = replace(self.start.manifest.tuning, min_words=least)
            manifest = replace(manifest, sizes=own_sizes, tuning=tuning)
        torch.manual_seed(config.seed)
        model = DenseVidCap(manifest.sizes, config.dropout)
        mean = contrasted(data.feature_mean[None], config.wanted).mean((0, 1))
        model.feature_mean.copy_(torch.from_numpy(mean))
        # Each region starts with an equal part of a concept's share of the videos.
        counts = np.ones(manifest.sizes.concepts)
        for video in data.train_split:
            words = (vocabulary.encode(each)[: config.max_words] for each in video.sentences)
            counts[vocabulary.concepts_in(word for each in words for word in each)] += 1
        shares = counts / len(data.train_split) / data.regions.count
        model.lexical.bias.data.copy_(torch.from_numpy(np.log(shares)))
        model.lexical.weight.data.zero_()
        return inherit_weights(Trained(model, manifest, vocabulary), self.start, own)

    def stages(self, trained: Trained[DenseVidCap], dist: DistributedContext) -> Iterator[Stage]:
        model, config, concepts_in = trained.model, self.config, trained.vocabulary.concepts_in
        batches = Batches(self.dataset, trained, config, dist)
        concepts: list[Concepts] = [list(map(concepts_in, own)) for own in batches.words]
        search = trained.manifest.sequences  # a resumed run keeps the one that it began with
        assert search
        bags = partial(_multi_instance, model, batches, concepts, search)
        yield batches.stage("lexical model", config.lexical_steps, bags, trained, model.lexical)
        captioning, spec = _captioning(model, batches, concepts, config, search)
        trained = replace(trained, manifest=replace(trained.manifest, sequences=spec))
        caption_modules = model.project, model.encoder, model.summary, model.captioner
        yield batches.stage(
            "captioner", config.captioner_steps, captioning, trained, *caption_modules
        )

    def metrics(self, trained: Trained, file: Path) -> Metrics:
        runner = TorchRunner(trained.model, CpuDevice(), "fp32", False)
        engine = GraphSequenceRunner(runner, trained.manifest)
        return video_metrics(engine, trained.vocabulary, self.dataset, self.dataset.held[file])


def prepare(job: Job, start: Trained | None, stack: ExitStack) -> DenseVidCapRecipe:
    config = job.config(DenseVidCapConfig, start)
    data = load_dataset(job, config)
    return DenseVidCapRecipe(data, config, start, notes=[data.note])

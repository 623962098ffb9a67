"""Karpathy and Li's tables on Flickr8k: generated sentences, and image-sentence ranking.

It trains `vsa` on the 6,000 training images and scores 1,000 others. The settings were chosen on
the development split. Scoring needs Java.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from engine.base.batching import batched
from engine.base.console import progress_bar
from engine.base.errors import EventcapError
from engine.base.options import Runtime
from engine.devices.cpu import CpuDevice
from engine.kinds.registry import VSA
from engine.kinds.vsa.model_runner import GraphVsaRunner
from engine.model.manifest import Tuning
from engine.model.vocabulary import Vocabulary
from engine.runners.torch import TorchRunner
from training.data.splits import require_disjoint
from training.recipes.job import Job
from training.recipes.regions.data import Example, RegionDataset
from training.recipes.regions.report import BEAM
from training.recipes.shipped_vsa.build import make_shipped
from training.recipes.starter.embeddings import EmbeddingCache
from training.recipes.vsa.config import VsaConfig
from training.recipes.vsa.flickr8k import Flickr8k
from training.recipes.vsa.recipe import VsaRecipe
from training.recipes.vsa.report import image_sentence_matrix, ranking_metrics
from training.recipes.vsa.word_vectors import word_model
from training.run import loop
from training.scoring.captions import has_java
from training.scoring.corpus import corpus_scores

# As in the paper, one model writes whole sentences and another ranks. Each run's other stage goes
# unused.
CONFIG = VsaConfig(
    width=384,
    words=2540,  # about those that occur five times, as in the paper
    batch=96,
    alignment_steps=200,
    captioner_steps=600,
    captioner_batches=3,
    phrases=0,
    learning_rate=6e-3,
    weight_decay=0.3,
    dropout=0.4,
    report_every=100,
)
RANKING = replace(CONFIG, alignment_steps=600, captioner_steps=1, dropout=0.15, weight_decay=0.1)
TUNING = Tuning(length_penalty=0.85)
_PAPER = 57.9, 38.3, 24.5, 16.0, 16.7, 31.8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files = "images/, Flickr8k.token.txt and Flickr_8k.{train,dev,test}Images.txt"
    add("data", type=Path, metavar="FLICKR8K", help=f"a folder with {files}")
    add("--split", choices=("test", "dev"), default="test", help="to score (default: test)")
    add("--threads", type=int, metavar="N", help="default: one a core, up to 16")
    add = parser.add_argument_group("instead of the table, make the shipped model").add_argument
    add("--ship", type=Path, metavar="DIR", help="the model folder to write")
    add("--pictures", type=Path, metavar="DIR", help="as for training.starter")
    add("--coco-text", type=Path, metavar="FILE", help="COCO's captions, one a line")


def _row(name: str, cells: Sequence[float | str]) -> str:
    shown = (each if isinstance(each, str) else f"{each:.1f}" for each in cells)
    return f"| {' | '.join([name, *shown])} |"


def _head(*names: str) -> Iterator[str]:
    yield _row(names[0], names[1:])
    yield _row("---", ["---"] * (len(names) - 1))


def _trained(
    data: RegionDataset, config: VsaConfig, run: Path
) -> tuple[GraphVsaRunner, Vocabulary]:
    trained = loop.train(VsaRecipe(data, config, word_model=word_model(None), objects={}), run)
    runner = TorchRunner(trained.model, CpuDevice(), "fp32", False)
    return GraphVsaRunner(runner, replace(trained.manifest, tuning=TUNING)), trained.vocabulary


def _write_sentences(engine: GraphVsaRunner, wholes: np.ndarray) -> list[tuple[int, ...]]:
    groups = progress_bar(list(batched(wholes[:, None], 100)), "describing", "batch")
    return [each.words for group in groups for each in engine.caption(group, BEAM)]


def _ranking_table(scores: dict[str, np.ndarray], held: Sequence[Example]) -> Iterator[str]:
    names = "R@1", "R@5", "R@10", "Median rank"
    fields = "recall_at_1", "recall_at_5", "recall_at_10", "median_rank"
    yield from _head(
        "Ranking",
        f"Image to sentence: {names[0]}",
        *names[1:],
        f"Sentence to image: {names[0]}",
        *names[1:],
    )
    for name, own in scores.items():
        yield _row(
            name, [way[each] for way in ranking_metrics(own, held).values() for each in fields]
        )


def _tables(flickr: Flickr8k, split: str, work: Path, threads: int) -> Iterator[str]:
    if not has_java():
        raise EventcapError("the COCO evaluator's tokenizer and METEOR need Java")
    train, held = (flickr.split(each) for each in ("train", split))
    require_disjoint([each.name for each in train], [each.name for each in held], flickr.features)
    job = Job(kind=VSA, annotations=(), output=work, settings={}, features=flickr.features)
    data = RegionDataset(job, CONFIG, flickr.embedded(train), {Path(split): flickr.embedded(held)})
    engine, vocabulary = _trained(data, CONFIG, work / "runs" / "table")
    wholes = np.stack([data.features(each)[0, 0] for each in held])
    written = list(map(vocabulary.decode, _write_sentences(engine, wholes)))
    scores = corpus_scores(written, [each.sentences for each in held])
    del scores["ROUGE-L"]  # which the paper does not give
    yield from _head(f"{len(held)} {split} images", *scores)
    yield _row("Karpathy and Li, on test", _PAPER)
    yield _row("`vsa`", list(scores.values()))
    yield ""

    engine, vocabulary = _trained(data, RANKING, work / "runs" / "ranking")
    sentences = [sentence for each in held for sentence in each.sentences]
    encoded = list(map(vocabulary.encode, sentences))
    rankings = {
        "`vsa`": image_sentence_matrix(engine, map(data.features, held), encoded),
        "SigLIP's cosine": EmbeddingCache(work, threads).sentences(sentences) @ wholes.T,
    }
    yield from _ranking_table(rankings, held)


def run(arguments: argparse.Namespace) -> None:
    work, threads = arguments.work, Runtime(threads=arguments.threads).thread_count
    shipping = arguments.ship, arguments.pictures, arguments.coco_text
    if any(shipping) and not all(shipping):
        raise EventcapError("--ship, --pictures and --coco-text go together")
    torch.set_num_threads(threads)
    flickr = Flickr8k(arguments.data, work, threads)
    if arguments.ship:
        make_shipped(flickr, arguments.pictures, arguments.coco_text, work, threads, arguments.ship)
        return
    for line in _tables(flickr, arguments.split, work, threads):
        print(line, flush=True)

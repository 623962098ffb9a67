"""Shen et al.'s table on MSR-VTT, and moving regions against random cells.

It trains `densevidcap` from nothing on one still of each official training clip that PAIRS has, and
then on the sentences that a regression expects to have the highest CIDEr. A region's features
include the whole picture's. It scores four frames of each test clip, whose one sentence is its
first region's. The settings were chosen on the official validation clips. Random cells and the
paper's search, with equal weights, get the same captioner. Scoring needs Java.

The shipped model is another one, which --ship makes.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from engine.base.errors import EventcapError
from engine.base.options import Runtime
from engine.base.storage import atomic
from engine.devices.cpu import CpuDevice
from engine.kinds.densevidcap.model_runner import GraphSequenceRunner
from engine.kinds.regions.rows import grid
from engine.kinds.registry import DENSEVIDCAP
from engine.model.manifest import Sequences, Tuning
from engine.runners.torch import TorchRunner
from training.papers.msrvtt_frames import CELLS, FRAMES, MsrvttFrames
from training.papers.msrvtt_shipped import make_shipped
from training.papers.msrvtt_teacher import DistilledConfig, DistilledRecipe
from training.recipes.densevidcap.cider import Cider
from training.recipes.densevidcap.config import DenseVidCapConfig
from training.recipes.densevidcap.recipe import DenseVidCapRecipe
from training.recipes.densevidcap.report import dense_scores, lead, write_sentences
from training.recipes.job import Job
from training.recipes.regions.data import Example, RegionDataset
from training.run import loop
from training.scoring.captions import has_java
from training.scoring.corpus import corpus_scores
from training.scoring.diversity import Diversity

CONFIG = DenseVidCapConfig(
    max_frames=FRAMES,
    words=2500,
    concepts=500,
    max_words=14,
    batch=192,
    lexical_steps=100,
    captioner_steps=200,
    learning_rate=6e-3,
    weight_decay=0.2,
    consensus=2,
    report_every=100,
)
DISTILLED = DistilledConfig(
    max_frames=FRAMES,
    max_words=CONFIG.max_words,
    batch=CONFIG.batch,
    dropout=0.1,
    captioner_steps=800,
    learning_rate=5e-3,
    weight_decay=0.1,
    report_every=100,
)
SEARCH = replace(CONFIG, repeat=0).wanted
TUNING = Tuning(no_repeat=3, length_penalty=0)
_SCENE = 2  # the whole pictures' weight in a region's features; the cell's own is 1
_PAPER = {"METEOR": 28.3, "BLEU-4": 41.4, "ROUGE-L": 61.1, "CIDEr": 48.9}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="MSRVTT", help="has text_only.json, clips.json and clips/")
    add("pairs", type=Path, metavar="PAIRS", help="has *_videoN-shotN/*.jpg, each of two frames")
    add("--split", choices=("test", "validation"), default="test", help="to score (default: test)")
    add("--threads", type=int, metavar="N", help="default: one a core, up to 16")
    add("--ship", type=Path, metavar="DIR", help="write the shipped model, instead of the table")


def in_scene(frames: np.ndarray) -> np.ndarray:
    """Each cell plus the clip's mean whole picture, since the sentences are about the whole clip.

    The mean also makes a clip of several frames more like the stills that are trained on.
    """
    return np.asarray(frames[:, 1:] + _SCENE * frames[:, 0].mean(0))


def training_set(data: MsrvttFrames, work: Path) -> RegionDataset:
    folder, examples = work / "features", []
    for clip, frames in data.training().items():
        examples.append(Example(clip, file := folder / f"{clip}.npy", data.sentences[clip]))
        if not file.exists():
            with atomic(file) as scratch, scratch.open("wb") as stream:
                np.save(stream, np.concatenate([grid(CELLS)[None], in_scene(frames)], 2))
    job = Job(kind=DENSEVIDCAP, annotations=(), output=work, settings={}, features=folder)
    return RegionDataset(job, CONFIG, examples, {})


def _table(head: Sequence[str], rows: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for cells in (head, ["---"] * len(head), *([name, *own] for name, own in rows.items())):
        yield f"| {' | '.join(cells)} |"
    yield ""


def _tables(data: MsrvttFrames, split: str, work: Path) -> Iterator[str]:
    if not has_java():
        raise EventcapError("the COCO evaluator's tokenizer and METEOR need Java")
    clips, references = data.test() if split == "test" else data.validation()
    videos, train = list(map(in_scene, clips.values())), training_set(data, work)
    trained = loop.train(DenseVidCapRecipe(train, CONFIG), work / "runs" / "msrvtt")
    trained = loop.train(DistilledRecipe(train, DISTILLED, trained), work / "runs" / "distilled")
    runner = TorchRunner(trained.model, CpuDevice(), "fp32", False)

    def written(search: Sequences, at_random: bool = False) -> list[list[str]]:
        manifest = replace(trained.manifest, tuning=TUNING, sequences=search)
        engine = GraphSequenceRunner(runner, manifest)
        return write_sentences(engine, trained.vocabulary, videos, at_random)

    ours = written(SEARCH)
    first = corpus_scores([own[0] for own in ours], references)
    rows = {"Shen et al., on the whole test set": _PAPER, "`densevidcap`": first}
    shown = {name: [f"{own[each]:.1f}" for each in _PAPER] for name, own in rows.items()}
    yield from _table([f"{len(videos)} {split} clips", *_PAPER], shown)

    searches = {
        "Moving regions": ours,
        "Random cells": written(SEARCH, at_random=True),
        "The paper's search, unfitted": written(Sequences(CONFIG.sequences)),
    }
    cider, diversity = Cider(references), Diversity(train.sentences)
    scores = {name: dense_scores(own, cider, diversity) for name, own in searches.items()}
    shown = {name: [f"{a.mean():.1f}", f"{b.mean():.3f}"] for name, (a, b) in scores.items()}
    leads = map(lead, scores["Moving regions"], scores["Random cells"])
    shown["Lead over random cells"] = [
        "{mean:.3g} ± {standard_error:.2g}".format(**each) for each in leads
    ]
    yield from _table([f"{CONFIG.sequences} sentences a clip", "CIDEr", "Diversity"], shown)


def run(arguments: argparse.Namespace) -> None:
    torch.set_num_threads(threads := Runtime(threads=arguments.threads).thread_count)
    data = MsrvttFrames(arguments.data, arguments.pairs, arguments.work, threads)
    if arguments.ship:
        make_shipped(data, arguments.ship)
        return
    for line in _tables(data, arguments.split, arguments.work):
        print(line, flush=True)

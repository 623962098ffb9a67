"""Trains EC-SL on the sentences of two thirds of Charades-STA's test videos, without their times,
and locates the sentences of the other third.

A video's id decides its third. The blind prior answers every sentence with one span, as shares of
the duration: the best on the training videos' times, which no model sees. CIDEr rates the
captioner's sentence for each true span.
"""

import argparse
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from engine.base.errors import EventcapError, InvalidArgument
from engine.base.options import check_count
from engine.base.storage import atomic
from engine.captioner import Captioner
from engine.kinds.registry import ECSL
from export.folder import new_folder
from export.model import write_model
from training.data.splits import split_by_hash
from training.recipes.job import Job
from training.recipes.registry import run_job
from training.run.checkpoint import load_trained
from training.scoring.events import Segment, tiou
from training.scoring.files import Timed, read_references
from training.scoring.ngrams import cider

_SENTENCES = "charades_sta_test.txt"
_SETTINGS = {"width": 128, "steps": 300, "learning_rate": 8e-3, "dropout": 0.2}
_ABLATIONS: dict[str, dict[str, float]] = {
    "no-probe": {"probe_weight": 0},
    "probe-alone": {"steps": 1, "learning_rate": 0},
    "captioner-never-teaches": {"warmup": 1},
    "localizer-never-teaches": {"warmup": 0, "shortlist": 15, "guidance": 0},
}
_PRIOR_GRID = 50
_RESAMPLINGS = 2000


class Video(NamedTuple):
    features: np.ndarray
    duration: float
    events: list[Timed]


Videos = Mapping[str, Video]
Overlaps = list[list[float]]  # the tIoU of each sentence of each video


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help=f"holds, at any depth, {_SENTENCES} and each video's ID__*.npz, with "
        "`image_embeddings` at a frame a second and a duration in `metadata_json`",
    )
    add("--seeds", type=int, default=3, metavar="N", help="default: 3")
    add("--ablations", action="store_true", help="also leave out each part, with the first seed")
    add("--dev", action="store_true", help="divide the training videos alone, to choose settings")


def _read_videos(data: Path) -> dict[str, Video]:
    if not (sentences := min(data.rglob(_SENTENCES), default=None)):
        raise EventcapError(f"{data}: it holds no {_SENTENCES}")
    files, videos = {each.name.split("__")[0]: each for each in data.rglob("*__*.npz")}, {}
    for name, events in read_references(sentences).videos.items():
        if name not in files:
            raise EventcapError(f"{data}: it holds no {name}__*.npz")
        try:
            with np.load(files[name]) as stored:
                duration = float(json.loads(str(stored["metadata_json"]))["duration"])
                features = stored["image_embeddings"]
        except (KeyError, ValueError, EOFError, BadZipFile) as error:
            raise EventcapError(f"{files[name]}: not a video's features: {error}") from error
        # Many of the annotated spans run past their video's end.
        within = [Timed((start, min(end, duration)), text) for (start, end), text in events]
        videos[name] = Video(features, duration, within)
    return videos


def _split(videos: Videos) -> tuple[Videos, Videos]:
    trained, held = split_by_hash({name: [] for name in videos}, 1 / 3)
    return {name: videos[name] for name in trained}, {name: videos[name] for name in held}


def _write_training_set(videos: Videos, work: Path) -> None:
    """Sentences are sorted, so that not even their order says when they happen."""
    if not (work / "features").exists():
        with new_folder(work / "features") as folder:
            for name, video in videos.items():
                np.save(folder / f"{name}.npy", video.features)
    sentences = {name: sorted(each.sentence for each in own.events) for name, own in videos.items()}
    with atomic(work / "sentences.json") as path:
        path.write_text(json.dumps(sentences))


def _trained(work: Path, name: str, settings: Mapping[str, Any]) -> Path:
    """The model folder that `training.train` and `export` make."""
    run, model = work / name / "run", work / name / "model"
    job = Job(
        kind=ECSL,
        annotations=[work / "sentences.json"],
        features=work / "features",
        fps=1,
        output=run,
        settings=_SETTINGS | dict(settings),
    )
    list(run_job(job))
    if not model.exists():
        with new_folder(model) as folder:
            write_model(load_trained(run), folder)
    return model


def _overlaps(videos: Videos, answer: Callable[[Video, str], Segment]) -> Overlaps:
    return [
        [tiou(answer(video, sentence), segment) for segment, sentence in video.events]
        for video in videos.values()
    ]


def _fixed(start: float, end: float) -> Callable[[Video, str], Segment]:
    return lambda video, _: (start * video.duration, end * video.duration)


def blind_prior(videos: Videos) -> Segment:
    """The span, in shares of the duration, with the best mean tIoU on `videos`."""
    spans = np.array(list(combinations(np.linspace(0, 1, _PRIOR_GRID + 1), 2)))
    truth = [np.divide(e.segment, v.duration) for v in videos.values() for e in v.events]
    (starts, ends), (first, last) = spans.T[..., None], np.transpose(truth)
    shared = (np.minimum(ends, last) - np.maximum(starts, first)).clip(0)
    enclosing = np.maximum(ends, last) - np.minimum(starts, first)
    start, end = spans[(shared / enclosing).mean(1).argmax()]
    return start, end


def _scored(folder: Path, videos: Videos) -> tuple[Overlaps, float]:
    model = Captioner(folder, "ort")

    def first_hit(video: Video, sentence: str) -> Segment:
        logging.disable(logging.WARNING)  # many sentences have a word that it does not know
        try:
            (hit,) = model.locate(video.features, sentence, duration=video.duration)
        except InvalidArgument:  # a sentence that it refuses, such as a negation, scores 0
            return 0, 0
        finally:
            logging.disable(logging.NOTSET)
        return hit.start, hit.end

    written: list[str] = []
    for video in videos.values():
        spans = [each.segment for each in video.events]
        written += (each.sentence for each in model.describe(video.features, spans, video.duration))
    references = [[each.sentence] for video in videos.values() for each in video.events]
    return _overlaps(videos, first_hit), cider(written, references)


def _row(name: str, runs: list[Overlaps], prior: Overlaps, ciders: Sequence[float] = ()) -> str:
    """Means over the runs. The lead over the prior has a 95% bootstrap interval over videos."""
    flat = np.concatenate([own for run in runs for own in run])
    recalls = (f"{100 * (flat >= each).mean():.1f}" for each in (0.3, 0.5, 0.7))
    leads = np.mean([list(map(sum, run)) for run in runs], axis=0) - list(map(sum, prior))
    counts = np.array(list(map(len, prior)))
    draws = np.random.default_rng(0).integers(len(prior), size=(_RESAMPLINGS, len(prior)))
    low, high = np.percentile(100 * leads[draws].sum(1) / counts[draws].sum(1), [2.5, 97.5])
    lead = f"{100 * leads.sum() / counts.sum():+.1f} [{low:+.1f}, {high:+.1f}]"
    sentences = f"{np.mean(ciders):.1f}" if ciders else ""
    return " | ".join([f"| {name}", *recalls, f"{100 * flat.mean():.1f}", lead, f"{sentences} |"])


def _table(arguments: argparse.Namespace) -> Iterator[str]:
    (trained, held), work = _split(_read_videos(arguments.data)), arguments.work
    if arguments.dev:
        (trained, held), work = _split(trained), work / "dev"
    _write_training_set(trained, work)
    start, end = blind_prior(trained)
    prior = _overlaps(held, _fixed(start, end))
    yield f"Trained on {len(trained)} videos. {sum(map(len, prior))} sentences of {len(held)} more:"
    yield "\n| | R@0.3 | R@0.5 | R@0.7 | mIoU | Lead over the prior | CIDEr |"
    yield "| --- " * 7 + "|"
    yield _row("The whole video", [_overlaps(held, _fixed(0, 1))], prior)
    yield _row(f"Blind prior, {start:.2f} to {end:.2f}", [prior], prior)
    runs, ciders = [], []
    for seed in range(arguments.seeds):
        overlaps, score = _scored(_trained(work, f"seed-{seed}", {"seed": seed}), held)
        runs.append(overlaps)
        ciders.append(score)
        yield _row(f"seed-{seed}", [overlaps], prior, [score])
    yield _row("EC-SL, their mean", runs, prior, ciders)
    for name, settings in _ABLATIONS.items() if arguments.ablations else ():
        overlaps, score = _scored(_trained(work, name, settings), held)
        yield _row(name, [overlaps], prior, [score])


def run(arguments: argparse.Namespace) -> None:
    check_count("seeds", arguments.seeds, 1)
    for line in _table(arguments):
        print(line, flush=True)

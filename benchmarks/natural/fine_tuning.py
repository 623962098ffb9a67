"""What fine-tuning on ten videos of one subject teaches a model, and what it costs elsewhere."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.natural.bench import Bench, with_interval
from benchmarks.natural.likeness import embed, likeness
from engine import Captioner, Event, EventcapError
from engine.base.options import SAVED_EFFORT
from engine.kernels.ops import split_words
from export.__main__ import main as export
from training.recipes.starter.msrvtt import Captions, read_msrvtt
from training.train import main as train

_SUBJECT, _RELATED = "car", re.compile(r"\b(cars?|vehicles?|trucks?|driv\w+)\b", re.IGNORECASE)
_VIDEOS, _SENTENCES, _MOST_WORDS = 10, 2, 12
_SAME_MEANING = 0.8  # a sentence with this cosine to a training sentence says the same
_VARIANTS = {"fine-tuned": [], "with --rehearsal 0": ["--rehearsal", "0"]}


class _Predictions(NamedTuple):
    taught: list[Event]
    unrelated: list[Event]
    natural: dict[str, np.ndarray]  # (segments, 2) of each video: likeness and confidence


def _training_clips(clips: Captions) -> Captions:
    """The first clips with the subject in a quarter of their captions, and the longest two."""
    training_clips = {}
    for clip, captions in clips.items():
        named = [each for each in captions if _SUBJECT in each.split()]
        if 4 * len(named) >= len(captions):
            short = dict.fromkeys(each for each in named if len(each.split()) <= _MOST_WORDS)
            training_clips[clip] = sorted(short, key=len)[-_SENTENCES:]
    return dict(list(training_clips.items())[:_VIDEOS])


def _tuned(bench: Bench, training_clips: Captions, flags: Sequence[str], folder: Path) -> Captioner:
    (folder / "sentences.json").write_text(json.dumps(training_clips))
    given = {"from": bench.model or "starter", "annotations": folder / "sentences.json"}
    given |= {"features": bench.work / "fine-tuning", "output": folder / "run"}
    named = [f"--{k}={v}" for k, v in (given | {"threads": bench.threads}).items() if v]
    if train([*named, *flags]) or export([str(folder / "run"), f"--output={folder / 'model'}"]):
        raise EventcapError("fine-tuning failed")
    return Captioner(folder / "model", threads=bench.threads)


def _whole(captioner: Captioner, clips: dict[str, np.ndarray]) -> list[Event]:
    return [captioner.describe(each, [(0, len(each))])[0] for each in clips.values()]


def _natural(bench: Bench, captioner: Captioner) -> dict[str, np.ndarray]:
    scores = {}
    for name, events in bench.references.items():
        theirs = [each.sentence for each in events]
        if not _RELATED.search(" ".join(theirs)):
            last = len(bench.features[name]) - 1  # a few segments begin after the last frame
            segments = [(min(each.segment[0], last), each.segment[1]) for each in events]
            ours = captioner.describe(bench.features[name], segments)
            alike = likeness([each.sentence for each in ours], theirs)
            scores[name] = np.column_stack([alike, [each.confidence for each in ours]])
    return scores


def _lines(
    now: _Predictions, before: _Predictions, training_clips: Captions, others: Captions
) -> Iterator[str]:
    learned = sum(
        split_words(event.sentence) in map(split_words, own)
        for event, own in zip(now.taught, training_clips.values(), strict=True)
    )
    sure = np.median([each.confidence for each in now.taught])
    count = f"{learned} of {len(training_clips)}"
    yield f"{count} clips get their own sentence; median confidence {sure:.2f}"

    def mean(predictions: _Predictions, names: list[str]) -> float:
        return float(np.concatenate([predictions.natural[name] for name in names])[:, 0].mean())

    names = list(now.natural)
    line = f"likeness on {len(names)} natural videos of other subjects {mean(now, names):.1f}"
    if now is not before:
        line += ": " + with_interval(lambda some: mean(now, some) - mean(before, some), names)
    yield line
    rows = np.concatenate([*now.natural.values()])
    less, more = np.array_split(rows[rows[:, 1].argsort(kind="stable"), 0], 2)
    yield f"the more confident half of those sentences leads by {more.mean() - less.mean():.1f}"

    said = [each.sentence for each in now.unrelated]
    alike = likeness(said, [own[0] for own in others.values()]).mean()
    nearest = (embed(said) @ embed([s for own in training_clips.values() for s in own]).T).max(1)
    echoes = [
        each.confidence for at, each in enumerate(now.unrelated) if nearest[at] >= _SAME_MEANING
    ]
    yield (
        f"{len(said)} unrelated clips: likeness {alike:.1f}; {len(echoes)} get a training sentence,"
        f" {sum(each >= 0.5 for each in echoes)} of them at a confidence of 0.5 or more"
    )


def report(bench: Bench) -> Iterator[str]:
    data = read_msrvtt(bench.data / "msrvtt")
    training_clips = _training_clips(data.train)
    others = {clip: own for clip, own in data.val.items() if not _RELATED.search(" ".join(own))}
    taught = bench.features_of(map(data.video, training_clips), "fine-tuning", SAVED_EFFORT)
    unrelated = bench.features_of(map(data.video, others), "msrvtt-val")

    def predictions(model: Captioner) -> _Predictions:
        return _Predictions(_whole(model, taught), _whole(model, unrelated), _natural(bench, model))

    yield f"{len(training_clips)} MSR-VTT clips of a {_SUBJECT}, with {_SENTENCES} sentences each"
    before = predictions(bench.captioner)
    yield from (f"before: {line}" for line in _lines(before, before, training_clips, others))
    for name, flags in _VARIANTS.items():
        with tempfile.TemporaryDirectory() as folder:
            after = predictions(_tuned(bench, training_clips, flags, Path(folder)))
        yield from (f"{name}: {line}" for line in _lines(after, before, training_clips, others))

"""Caption quality on the reference segments, and how well confidence predicts it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from benchmarks.natural.bench import Bench, with_interval
from benchmarks.natural.likeness import likeness
from engine import Event
from training.recipes.starter.corpus import read_paragraphs, sample_of
from training.recipes.starter.embeddings import EmbeddingCache
from training.recipes.starter.msrvtt import read_msrvtt
from training.recipes.starter.synthetic_frames import unit
from training.scoring.captions import cider, has_java

_CONSTANT = "a man is talking"

Sentences = dict[str, list[str]]  # a sentence for each segment of each video


def described(bench: Bench) -> dict[str, list[Event]]:
    events = {}
    for name, own in bench.references.items():
        last = len(bench.features[name]) - 1  # a few segments begin after the last frame
        segments = [(min(each.segment[0], last), each.segment[1]) for each in own]
        events[name] = bench.captioner.describe(bench.features[name], segments)
    return events


def _nearest(bench: Bench, segments: Mapping[str, Sequence[Event]]) -> Sentences:
    """The nearest of 12,000 ActivityNet training sentences, by centred SigLIP embeddings."""
    bank = sample_of(read_paragraphs(bench.data / "activitynet" / "train.json", bench.references))
    texts = EmbeddingCache(bench.work, bench.threads or 1).sentences(bank)
    texts, centre = unit(texts - texts.mean(0)), np.concatenate([*bench.features.values()]).mean(0)

    def nearest(name: str, event: Event) -> str:
        frames = bench.features[name][int(event.start) : int(np.ceil(event.end))]
        return bank[np.argmax(texts @ (frames.mean(0) - centre))]

    return {name: [nearest(name, each) for each in own] for name, own in segments.items()}


def _scores(bench: Bench, said: Sentences) -> dict[str, np.ndarray]:
    return {
        name: likeness(said[name], [each.sentence for each in own])
        for name, own in bench.references.items()
    }


def _joined(values: Mapping[str, Sequence | np.ndarray], names: Sequence[str]) -> np.ndarray:
    return np.concatenate([values[name] for name in names])


def _clip_lines(bench: Bench) -> Iterator[str]:
    data = read_msrvtt(bench.data / "msrvtt")
    clips = bench.features_of(map(data.video, data.val), "msrvtt-val")
    said = {
        name: bench.captioner.describe(own, [(0, len(own))])[0].sentence
        for name, own in clips.items()
    }
    yield f"{len(said)} MSR-VTT clips: {len(set(said.values()))} distinct sentences"
    if has_java():
        blind = cider(dict.fromkeys(said, _CONSTANT), data.val)
        yield f"  CIDEr {cider(said, data.val):.1f}; a constant sentence {blind:.1f}"
    else:
        yield "  CIDEr is left out: its tokenizer needs Java"


def report(bench: Bench) -> Iterator[str]:
    events = described(bench)
    said = {
        "eventcap": {name: [each.sentence for each in own] for name, own in events.items()},
        "the nearest sentence": _nearest(bench, events),
        "a constant sentence": {name: [_CONSTANT] * len(own) for name, own in events.items()},
    }
    scores = {who: _scores(bench, own) for who, own in said.items()}
    confidences = {name: [each.confidence for each in own] for name, own in events.items()}
    ours, nearest = scores["eventcap"], scores["the nearest sentence"]

    def lead(names: list[str]) -> float:
        return float(_joined(ours, names).mean() - _joined(nearest, names).mean())

    def confident_lead(names: list[str]) -> float:
        ranked = _joined(ours, names)[np.argsort(_joined(confidences, names), kind="stable")]
        less, more = np.array_split(ranked, 2)
        return float(more.mean() - less.mean())

    for part, names in bench.parts.items():
        yield f"{part}: {len(_joined(ours, names))} segments of {len(names)} videos"
        for who, own in said.items():
            sentences = _joined(own, names)
            distinct = len(set(sentences))
            figures = f"{distinct} distinct ({distinct / len(sentences):.0%})"
            yield f"  {who:<21} likeness {_joined(scores[who], names).mean():4.1f}  {figures}"
        yield f"  over the nearest sentence {with_interval(lead, names)}"
        yield f"  the more confident half, over the other {with_interval(confident_lead, names)}"
    yield from _clip_lines(bench)

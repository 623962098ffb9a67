"""How well events are found: F1, one to one, on edited, uncut and stitched footage."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from benchmarks.natural import shots
from benchmarks.natural.bench import Bench, Features, with_interval
from engine import Captioner, EventcapError, SearchOptions
from engine.captioner import pipeline_of
from engine.extraction.clip import Clip
from engine.kernels.ops import change_points
from engine.kinds.registry import open_model
from engine.model.folder import WEIGHTS
from training.recipes.starter.stitched import events_of
from training.scoring.events import Segments, best_equal_parts, one_to_one_f1
from training.scoring.files import segments_of

_CHANGE_PENALTY = 3.0  # of the baseline, in squared error


Clips = dict[str, Clip]


def clips_of(bench: Bench, videos: Features, folder: str) -> Clips:
    """The features that were kept in this folder, with their cues."""
    read = pipeline_of(bench.captioner).read
    clips = {name: read(bench.work / folder / f"{name}.npy") for name in videos}
    if not all(each.cues for each in clips.values()):
        raise EventcapError(f"{bench.work / folder}: its features have no cuts; remove it")
    return clips


def _detect(captioner: Captioner, videos: Clips, **options: Any) -> Segments:
    found = captioner.caption_many(videos.values(), options=SearchOptions(**options))
    return {
        name: [(each.start, each.end) for each in own]
        for name, own in zip(videos, found, strict=True)
    }


def _first_cuts(bench: Bench) -> Captioner:
    """The model without its localizer: the first round takes the second round's cut penalty."""
    model = open_model(bench.model)
    tuning = model.manifest.tuning
    price = tuning.change_penalty + tuning.event_penalty / tuning.feature_weight
    manifest = replace(model.manifest, tuning=replace(tuning, change_penalty=price))
    return Captioner(replace(model, manifest=manifest), "ort", threads=bench.threads)


def _contenders(bench: Bench, videos: Clips, truth: Segments) -> dict[str, Segments]:
    model = open_model(bench.model)
    mean = load_file(model.path / WEIGHTS)["feature_mean"]
    unit = {name: own.features - mean for name, own in videos.items()}
    unit = {name: own / np.linalg.norm(own, axis=1)[:, None] for name, own in unit.items()}
    return {
        "eventcap": _detect(bench.captioner, videos),
        "equal parts of the best length": best_equal_parts(
            {name: own.duration for name, own in videos.items()}, truth
        ),
        "change points alone": {
            name: change_points(own, _CHANGE_PENALTY) for name, own in unit.items()
        },
        "without cuts or thumbnails": _detect(
            bench.captioner, {name: replace(own, cues=None) for name, own in videos.items()}
        ),
        "without the localizer": _detect(_first_cuts(bench), videos, rounds=0),
        "--no-change-points": _detect(bench.captioner, videos, change_points=False),
    }


def _table(
    title: str, contenders: Mapping[str, Segments], truth: Segments, videos: list[str]
) -> Iterator[str]:
    """A stretch is named VIDEO@SECOND, and is drawn together with the others of its video."""
    members = {video: [each for each in truth if each.split("@")[0] == video] for video in videos}
    members = {video: own for video, own in members.items() if own}
    names = [name for own in members.values() for name in own]
    if not names:
        return
    shares = {
        who: {name: one_to_one_f1(found, {name: truth[name]})[:2] for name in names}
        for who, found in contenders.items()
    }

    def f1(who: str, drawn: list[str]) -> float:
        precision, recall = np.mean([shares[who][n] for v in drawn for n in members[v]], axis=0)
        return float(2 * precision * recall / (precision + recall or 1))

    yield f"{title}: {len(names)}, with {sum(len(truth[name]) for name in names)} events"
    for who, found in contenders.items():
        count = sum(len(found[name]) for name in names)
        line = f"  {who:32}F1 {f1(who, list(members)):4.1f}  {count:4} events"
        if who != "eventcap":
            lead = with_interval(lambda v, who=who: f1("eventcap", v) - f1(who, v), list(members))  # type: ignore[misc]
            line += f"  eventcap {lead}"
        yield line


def _edited(bench: Bench) -> Iterator[str]:
    truth, clips = segments_of(bench.references), clips_of(bench, bench.features, "natural")
    contenders = _contenders(bench, clips, truth)
    for part, names in bench.parts.items():
        yield from _table(f"whole videos, {part}", contenders, truth, names)
    started = time.process_time()
    _detect(bench.captioner, clips)
    yield f"features to events: {time.process_time() - started:.2f} s of CPU for them all"


def _uncut(bench: Bench) -> Iterator[str]:
    videos, truth, clips = {}, {}, clips_of(bench, bench.features, "natural")
    for name, events in segments_of(bench.references).items():
        for shot in shots.detect_shots(bench.video(name)):
            for first, stop in shots.stretches(shot):
                if within := shots.events_within(events, first, stop):
                    videos[f"{name}@{first}"] = shots.part_of(clips[name], first, stop)
                    truth[f"{name}@{first}"] = within
    several = {name: own for name, own in truth.items() if len(own) > 1}
    for title, chosen in (("with two events or more", several), ("with any event", truth)):
        contenders = _contenders(bench, {name: videos[name] for name in chosen}, chosen)
        for part, names in bench.parts.items():
            yield from _table(f"uncut stretches {title}, {part}", contenders, chosen, names)


def _stitched(bench: Bench) -> Iterator[str]:
    truth = {name: events_of(pieces) for name, pieces in bench.plan.items()}
    contenders = _contenders(bench, clips_of(bench, bench.stitched, "stitched"), truth)
    yield from _table("stitched videos, whose hard cuts are easy", contenders, truth, list(truth))


def report(bench: Bench) -> Iterator[str]:
    for group in (_edited, _uncut, _stitched):
        yield from group(bench)

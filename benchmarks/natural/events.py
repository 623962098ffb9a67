"""How well events are found: F1, one to one, on edited, uncut and stitched footage."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from benchmarks.footage import CARS
from benchmarks.natural import shots
from benchmarks.natural.bench import Bench, Features, with_interval
from engine import Captioner, SearchOptions
from engine.kernels.ops import change_points
from engine.kinds.registry import open_model
from engine.model.folder import WEIGHTS
from training.recipes.starter.stitched import events_of
from training.scoring.events import Segments, best_equal_parts, one_to_one_f1, tiou
from training.scoring.files import segments_of

_NOISES = (2, 5, 10)  # standard deviations, in levels of 255
_CHANGE_PENALTY = 3.0  # of the baseline, in squared error


def _detect(captioner: Captioner, videos: Features, **options: Any) -> Segments:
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


def _contenders(bench: Bench, videos: Features, truth: Segments) -> dict[str, Segments]:
    model = open_model(bench.model)
    mean = load_file(model.path / WEIGHTS)["feature_mean"]
    unit = {name: own - mean for name, own in videos.items()}
    unit = {name: own / np.linalg.norm(own, axis=1)[:, None] for name, own in unit.items()}
    return {
        "eventcap": _detect(bench.captioner, videos),
        "equal parts of the best length": best_equal_parts(
            {name: len(own) for name, own in videos.items()}, truth
        ),
        "change points alone": {
            name: change_points(own, _CHANGE_PENALTY) for name, own in unit.items()
        },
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
    truth = segments_of(bench.references)
    contenders = _contenders(bench, bench.features, truth)
    for part, names in bench.parts.items():
        yield from _table(f"whole videos, {part}", contenders, truth, names)
    started = time.process_time()
    _detect(bench.captioner, bench.features)
    yield f"features to events: {time.process_time() - started:.2f} s of CPU for them all"


def _uncut(bench: Bench) -> Iterator[str]:
    videos, truth = {}, {}
    for name, events in segments_of(bench.references).items():
        for shot in shots.detect_shots(bench.video(name)):
            for first, stop in shots.stretches(shot):
                if within := shots.events_within(events, first, stop):
                    videos[f"{name}@{first}"] = bench.features[name][first:stop]
                    truth[f"{name}@{first}"] = within
    several = {name: own for name, own in truth.items() if len(own) > 1}
    for title, chosen in (("with two events or more", several), ("with any event", truth)):
        contenders = _contenders(bench, {name: videos[name] for name in chosen}, chosen)
        for part, names in bench.parts.items():
            yield from _table(f"uncut stretches {title}, {part}", contenders, chosen, names)


def _fixed_camera(bench: Bench) -> Iterator[str]:
    cars = bench.data / "fixed-camera" / "car-detection.mp4"
    found = _detect(bench.captioner, bench.features_of([cars], "fixed-camera"))[cars.stem]
    overlaps = ", ".join(f"{max(tiou(car, each) for each in found):.2f}" for car in CARS)
    yield f"{cars.name}: {len(found)} events; the three passes at tIoU {overlaps}"
    stills: list[Path] = []
    for source in (cars, *map(bench.video, bench.parts["all"][:3])):
        for noise in _NOISES:
            stills.append(bench.work / "still-videos" / f"{source.stem}-{noise}.mp4")
            if not stills[-1].exists():
                shots.write_still(source, noise, stills[-1])
    counts = [
        len(own) for own in _detect(bench.captioner, bench.features_of(stills, "stills")).values()
    ]
    yield f"still scenes with noise: {counts.count(1)} of {len(counts)} give one event"


def _stitched(bench: Bench) -> Iterator[str]:
    truth = {name: events_of(pieces) for name, pieces in bench.plan.items()}
    contenders = _contenders(bench, bench.stitched, truth)
    yield from _table("stitched videos, whose hard cuts are easy", contenders, truth, list(truth))


def report(bench: Bench) -> Iterator[str]:
    for group in (_edited, _uncut, _fixed_camera, _stitched):
        yield from group(bench)

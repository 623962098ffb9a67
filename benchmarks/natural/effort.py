"""What the cheaper efforts save and lose, against embedding every frame.

The backbone sees one frame at a time, so their rows are made from every frame's, and are exactly
those of a real run.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.footage import CARS
from benchmarks.natural.bench import Bench, Features, with_interval
from benchmarks.natural.likeness import likeness
from engine.captioner import pipeline_of
from engine.kernels.frame_selector import replay
from engine.kernels.ops import resize
from engine.media.files.video import VideoReader
from training.scoring.events import one_to_one_f1, tiou

_CHEAPER = ("quick", "careful")

Figure = Callable[[list[str]], float]  # of the videos named


def _sampled(
    bench: Bench, videos: Mapping[str, Path], folder: str
) -> dict[str, tuple[Features, dict[str, int]]]:
    """For each effort, each video's rows and how many of its frames are embedded."""
    manifest = pipeline_of(bench.captioner).manifest
    assert manifest.backbone is not None
    every = bench.features_of(videos.values(), f"every-frame/{folder}", "full")
    found = {"full": (every, {name: len(own) for name, own in every.items()})}
    for name, path in videos.items():
        with VideoReader(path, manifest.fps) as video:
            pictures = [resize(frame, manifest.backbone.size) for frame in video]
        for effort in _CHEAPER:
            rows, counts = found.setdefault(effort, ({}, {}))
            rows[name], embedded = replay(pictures, every[name], effort)
            counts[name] = len(embedded)
    return found


def _mean(values: Mapping[str, np.ndarray], names: list[str]) -> float:
    return float(np.concatenate([values[name] for name in names]).mean())


def _figures(bench: Bench, videos: Features) -> dict[str, Figure]:
    captioner, shares, alike, overlaps = bench.captioner, {}, {}, {}
    for name, rows in videos.items():
        segments, sentences = zip(*bench.references[name], strict=True)
        events = [(each.start, each.end) for each in captioner.caption(rows)]
        shares[name] = one_to_one_f1({name: events}, {name: list(segments)})[:2]
        inside = [(min(start, len(rows) - 1), end) for start, end in segments]
        alike[name] = likeness([e.sentence for e in captioner.describe(rows, inside)], sentences)
        places = (captioner.locate(rows, sentence)[0] for sentence in sentences)
        overlaps[name] = 100 * np.array(
            [tiou(own, (at.start, at.end)) for own, at in zip(segments, places, strict=True)]
        )

    def f1(names: list[str]) -> float:
        precision, recall = np.mean([shares[name] for name in names], axis=0)
        return float(2 * precision * recall / (precision + recall or 1))

    return {"event F1": f1, "likeness": partial(_mean, alike), "mIoU": partial(_mean, overlaps)}


def _change(figure: Figure, base: Figure, names: list[str]) -> str:
    return with_interval(lambda drawn: figure(drawn) - base(drawn), names)


def report(bench: Bench) -> Iterator[str]:
    sampled = _sampled(bench, {name: bench.video(name) for name in bench.references}, "natural")
    figures = {effort: _figures(bench, rows) for effort, (rows, _) in sampled.items()}
    full = figures["full"]
    for part, names in bench.parts.items():
        seconds = sum(sampled["full"][1][name] for name in names)
        yield f"{part}, every frame: " + ", ".join(f"{k} {f(names):.1f}" for k, f in full.items())
        for effort in _CHEAPER:
            share = sum(sampled[effort][1][name] for name in names) / seconds
            changes = (f"{k} {_change(f, full[k], names)}" for k, f in figures[effort].items())
            yield f"  {effort:8}embeds {share:.0%}: " + ", ".join(changes)

    cars = bench.data / "fixed-camera" / "car-detection.mp4"
    for effort, (rows, counts) in _sampled(bench, {cars.stem: cars}, "fixed-camera").items():
        found = [(each.start, each.end) for each in bench.captioner.caption(rows[cars.stem])]
        overlaps = ", ".join(f"{max(tiou(car, each) for each in found):.2f}" for car in CARS)
        yield (
            f"{cars.name}, {effort}: embeds {counts[cars.stem]} frames; {len(found)} events, "
            f"the three passes at tIoU {overlaps}"
        )

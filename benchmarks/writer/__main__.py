"""Runs a writer on vlogs, teaches the starter model from half of them, and measures on the rest.

The writer's answers and the training run are kept in --work, so a second run asks for nothing.
With --sheets it lays the test events out for a blind reading, which `benchmarks.truth score` reads.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.natural.bench import Bench, with_interval
from benchmarks.natural.likeness import likeness
from benchmarks.natural.sentences import described
from benchmarks.truth.sheets import MODEL, READER, write_sheets
from benchmarks.truth.vlogs import Drawn, source_of, videos_of
from benchmarks.writer import frames
from engine import Captioner, Event, EventcapError
from engine.base.events import OURS
from engine.cli.command import Parser, run_command
from engine.run import main as run
from training.train import main as train


def _flags(**given: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value]


def _write(given: argparse.Namespace, split: str) -> Path:
    """The first of the two commands that teach."""
    output, names = given.work / f"{split}.jsonl", ("writer", "writer_model", "writer_frames")
    flags = _flags(cache=given.work / "cache", output=output, threads=given.threads)
    flags += _flags(**{name: getattr(given, name) for name in names})
    # Status 2 may only mean that the writer failed on an event, which is then left out.
    if run([*map(str, videos_of(given.vlogs, split)), *flags]) and not output.exists():
        raise EventcapError(f"the writer could not be run on the {split} vlogs")
    return output


def _teach(given: argparse.Namespace, annotations: Path) -> Path:
    """The second."""
    work, model = given.work, given.work / "taught"
    flags = _flags(annotations=annotations, features=work / "cache", output=work / "run")
    flags += _flags(export=model, threads=given.threads)
    if not model.exists() and train(["--from=starter", *flags]):
        raise EventcapError("teaching failed")
    return model


def _written(file: Path, videos: Sequence[Path]) -> list[Drawn]:
    paths = {each.stem: each for each in videos}
    rows = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    return [
        Drawn(paths[x["video"]], Event(x["start"], x["end"], x["sentence"], x["confidence"]), True)
        for x in rows
        if x["writer"] != OURS
    ]


def _change(what: str, before: np.ndarray, after: np.ndarray, videos: Sequence[str]) -> str:
    gains = {name: (after - before)[np.array(videos) == name] for name in sorted(set(videos))}
    gain = with_interval(lambda some: np.concatenate([gains[x] for x in some]).mean(), list(gains))
    return (
        f"likeness to {what}: {before.mean():.1f} before teaching, {after.mean():.1f} after: {gain}"
    )


def _natural(given: argparse.Namespace, taught: Path) -> str:
    scores = []
    for model in (None, taught):
        bench = Bench(given.data, given.work, model, given.threads)
        theirs = [(name, each.sentence) for name, own in bench.references.items() for each in own]
        ours = [each.sentence for own in described(bench).values() for each in own]
        scores.append(likeness(ours, [sentence for _, sentence in theirs]))
    what = f"people's {len(theirs)} sentences for the natural videos"
    return _change(what, scores[0], scores[1], [name for name, _ in theirs])


def _lines(given: argparse.Namespace) -> Iterator[str]:
    taught, videos = _teach(given, _write(given, "dev")), videos_of(given.vlogs, "test")
    drawn = _written(_write(given, "test"), videos)
    random.Random(0).shuffle(drawn)
    said = {"writer": [each.event.sentence for each in drawn]}
    for name, folder in ((MODEL, None), ("taught", taught)):
        model = Captioner(folder, threads=given.threads, cache=given.work / "cache")
        said[name] = [model.describe(each.video, [each.span])[0].sentence for each in drawn]
    if given.sheets:
        write_sheets(given.sheets, drawn, said, given.work)
        yield f"Give the reader only {given.sheets / READER}"
    yield "In brackets: a 95% bootstrap interval over videos."
    before, after = (likeness(said[name], said["writer"]) for name in (MODEL, "taught"))
    sources = [source_of(each.video.name) for each in drawn]
    yield _change(f"the writer's {len(drawn)} sentences for the test vlogs", before, after, sources)
    yield _natural(given, taught)
    yield from frames.report(videos, given.work, given.threads)


def _measure(given: argparse.Namespace) -> None:
    if given.sheets and given.sheets.exists():  # it may hold a reader's marks
        raise EventcapError(f"{given.sheets}: it exists already; name a new folder")
    for line in _lines(given):
        print(line, flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.writer", __doc__)
    add = parser.add_argument
    add("vlogs", type=Path, help="a folder of .mp4 clips, as for benchmarks.truth")
    add("data", type=Path, help="holds natural/videos and natural/ref_1.json")
    add("--writer", required=True, metavar="URL")
    add("--writer-model", metavar="NAME")
    add("--writer-frames", type=int, metavar="N")
    add("--work", type=Path, default=Path("build/writer"), metavar="DIR", help="one for a writer")
    add("--sheets", type=Path, metavar="DIR", help="a new folder")
    add("--threads", type=int)
    return run_command(parser, _measure, argv)


if __name__ == "__main__":
    sys.exit(main())

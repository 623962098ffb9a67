"""Asks for things that are there and things that are not, with the defaults."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.queries.cases import Case, on_other_subjects, read_cases
from benchmarks.queries.reels import reels
from engine import Captioner, Frames
from engine.captioner import pipeline_of
from engine.cli.command import Parser, run_command
from engine.kinds.queries import MATCH
from engine.media.pictures.image import read_image
from training.scoring.events import tiou

_SURE = 0.8


def _share(marks: Sequence[bool] | np.ndarray) -> str:
    return f"{100 * np.mean(marks):.1f}% of {len(marks)}" if len(marks) else "none asked"


def _judged(captioner: Captioner, cases: Sequence[Case], files: Sequence[Path]) -> Iterator[str]:
    rows, pipeline = [], pipeline_of(captioner)
    for at, (case, file) in enumerate(zip(cases, files, strict=True)):
        is_one_frame = case.subject != "vlog" and not pipeline.manifest.regions
        clip = pipeline.read(Frames([read_image(file)], fps=1) if is_one_frame else file)
        asked = case.present, case.wrong, *on_other_subjects(cases, at)
        rows.append([captioner.locate(clip, each)[0].confidence for each in asked])
    table, is_vlog = np.array(rows), np.array([each.subject == "vlog" for each in cases])
    for name, own in (("all", table), ("pictures", table[~is_vlog]), ("vlogs", table[is_vlog])):
        if len(own):
            yield (
                f"{name}: found {_share(own[:, 0] >= MATCH)}; "
                f"wrong subject or action rejected {_share(own[:, 1] < MATCH)}; "
                f"other subjects rejected {_share(own[:, 2:].ravel() < MATCH)}; "
                f"right at {_SURE} or more {_share(np.nonzero(own >= _SURE)[1] == 0)}"
            )


def _placed(
    captioner: Captioner, cases: Sequence[Case], pictures: Path, work: Path
) -> Iterator[str]:
    overlaps, asked = [], 0
    for path, shots in reels(cases, pictures, work):
        clip, asked = pipeline_of(captioner).read(path), asked + len(shots)
        for case, start, end in shots:
            for hit in captioner.locate(clip, case.present, min_confidence=MATCH):
                overlaps.append((tiou((start, end), (hit.start, hit.end)), end - start))
    exact, seconds = np.array(overlaps)[:, 0] >= 0.9, np.array(overlaps)[:, 1]
    yield (
        f"reels: {len(exact)} of {asked} shots give a hit; it overlaps the shot at 0.9 for "
        f"{_share(exact)}, and for shots under 2 s {_share(exact[seconds < 2])}"
    )


def _measure(arguments: argparse.Namespace) -> None:
    cache, cases = arguments.work / "features", read_cases(arguments.split)
    captioner = Captioner(arguments.model, cache=cache, threads=arguments.threads)
    if (manifest := pipeline_of(captioner).manifest).regions:  # it takes only images, or videos
        cases = [each for each in cases if (each.subject == "vlog") == bool(manifest.sequences)]
    files = [(arguments.vlogs if e.subject == "vlog" else arguments.coco) / e.file for e in cases]
    for line in _judged(captioner, cases, files):
        print(line, flush=True)
    if not manifest.regions:
        print(*_placed(captioner, cases, arguments.coco, arguments.work))


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.queries", __doc__)
    parser.add_argument("coco", type=Path, help="the folder of the photographs")
    parser.add_argument("vlogs", type=Path)
    parser.add_argument("work", type=Path, help="keeps the features and the reels")
    parser.add_argument("--split", choices=("test", "dev"), default="test")
    parser.add_argument("--model", metavar="DIR")
    parser.add_argument("--threads", type=int)
    return run_command(parser, _measure, argv)


if __name__ == "__main__":
    sys.exit(main())

"""Scores the cuts that eventcap finds at its default effort, beside PySceneDetect's.

A cut counts only on its very frame. Times are CPU time, and eventcap's include making the pictures
for its backbone.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scenedetect

from benchmarks.cuts.labels import Labelled, frame_times, labelled
from benchmarks.cuts.reels import reels
from benchmarks.truth.vlogs import SPLITS, videos_of
from engine.cli.command import Parser, run_command
from engine.media.files.video import VideoReader

Finder = Callable[[Path], list[float]]  # gives seconds from the first frame


def _ours(video: Path) -> list[float]:
    with VideoReader(video, 1, 224, fast=True) as reader:
        return [each.cut - reader.start for each in reader.samples() if each.cut is not None]


def _peer(video: Path) -> list[float]:
    """The detector that its command uses by default."""
    scenes = scenedetect.detect(str(video), scenedetect.AdaptiveDetector())
    return [start.seconds for start, _ in scenes[1:]]


FINDERS = {"eventcap": _ours, "PySceneDetect": _peer}


def _score(find: Finder, videos: Sequence[Labelled], say_errors: bool) -> str:
    right = found = 0
    cost = length = 0.0
    for video, cuts, unsure in videos:
        times, started = np.array(frame_times(video)), time.process_time()
        seconds = find(video)
        cost, length = cost + time.process_time() - started, length + times[-1] - times[0]
        frames = {int(np.abs(times - times[0] - each).argmin()) for each in seconds} - {*unsure}
        right, found = right + len(frames & {*cuts}), found + len(frames)
        if say_errors and frames != {*cuts}:
            missed, false = sorted({*cuts} - frames), sorted(frames - {*cuts})
            print(f"{video.name}: missed {missed}, false {false}", file=sys.stderr)
    total = sum(len(each.cuts) for each in videos)
    return f"{right / total:.1%} | {right / max(found, 1):.1%} | {1000 * cost / length:.0f}"


def _benchmark(arguments: argparse.Namespace) -> int:
    vlogs = labelled(videos_of(arguments.vlogs, arguments.split))
    made = list(reels(vlogs, arguments.work / arguments.split))
    footage = {
        "Reels, key frames at the cuts": [each for keyed, each in made if keyed],
        "Reels, none": [each for keyed, each in made if not keyed],
        "Vlogs": vlogs,
    }
    print("| Footage | Cuts | Finder | Found | Real | Milliseconds for a second of video |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, videos in footage.items():
        for finder in arguments.only or FINDERS:
            figures = _score(FINDERS[finder], videos, arguments.errors)
            cuts = sum(len(each.cuts) for each in videos)
            print(f"| {name} | {cuts} | {finder} | {figures} |", flush=True)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.cuts", __doc__)
    parser.add_argument("vlogs", type=Path, help="the folder of vlog excerpts")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument(
        "--work", type=Path, default=Path("build/cuts"), metavar="DIR", help="keeps the reels"
    )
    parser.add_argument("--only", nargs="+", choices=list(FINDERS))
    parser.add_argument("--errors", action="store_true", help="list the frames that are wrong")
    return run_command(parser, _benchmark, argv)


if __name__ == "__main__":
    sys.exit(main())

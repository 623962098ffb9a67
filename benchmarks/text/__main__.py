"""Measures speech and screen text on lectures that it makes. docs/text.md has the figures."""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks.text import accuracy, speed
from benchmarks.text.lectures import THEMES, VOICES, write_lecture, write_lectures
from engine import Captioner
from engine.base.options import Runtime
from engine.cli.command import Parser, run_command


def _accuracy(videos: list[Path], cache: Path, threads: int) -> None:
    captioner, marks = Captioner(cache=cache, threads=threads, speech=True, screen_text=True), []
    for video in videos:
        locate = partial(captioner.locate, video, top_k=5, min_confidence=0.5)
        own = [*accuracy.chapter_marks(video, captioner.caption(video))]
        marks += [(video.stem, each) for each in (*own, *accuracy.search_marks(video, locate))]
    accuracy.report(marks)


def _measure(arguments: argparse.Namespace) -> None:
    work, threads = arguments.work, Runtime(threads=arguments.threads).thread_count
    if arguments.what == "search":
        return speed.search(
            arguments.features, work / f"{arguments.hours:g}-hours", arguments.hours
        )
    write_lectures(work)
    videos = sorted((work / ("tuning" if arguments.tuning else "held-out")).glob("*.mp4"))
    if arguments.what == "accuracy":
        return _accuracy(videos, work / "cache", threads)
    speed.speech(videos[::2], threads)
    if not (lecture := work / "30-fps.mp4").with_suffix(".json").exists():
        write_lecture(lecture, "bees", VOICES[-1], THEMES[1], rate=30)
    speed.screen_text([lecture], threads)


if __name__ == "__main__":
    parser = Parser("python -m benchmarks.text", __doc__)
    add = parser.add_argument
    add("what", choices=("accuracy", "speed", "search"))
    add("work", type=Path, help="keeps the lectures and the caches")
    add("--tuning", action="store_true", help="use the lectures that settings were chosen on")
    add("--features", type=Path, default=Path(), help="for search: a folder of .npy files")
    add("--hours", type=float, default=1000, help="for search")
    add("--threads", type=int)
    sys.exit(run_command(parser, _measure, None))

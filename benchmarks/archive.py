"""Times a search of a feature cache: `python -m benchmarks.archive FEATURES WORK`.

The library is the videos in FEATURES, a folder of .npy files, over and over. They are linked and
not copied, so only the compact copy takes room: 0.9 GB for 1,000 hours.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from engine import Captioner
from engine.base import records
from engine.base.options import Runtime
from engine.cli.command import Parser, run_command
from engine.extraction.cache import FeatureCache
from engine.extraction.clip import Clip
from engine.extraction.index import ENTRIES
from engine.kinds.loading import open_kind

_SENTENCES = (
    "a man throws a javelin",
    "someone stirs pasta in a pan",
    "a forklift",
    "a skateboarder jumps down some stairs",
    "snow on the road",
    "a woman plays the drums",
    "a title on a black screen",
)


def fill(root: Path, features: Sequence[Path], hours: float) -> int:
    """Returns the number of videos."""
    made_by = open_kind(None, Runtime()).read.made_by()
    cache = FeatureCache(root, made_by, lambda path: Clip(rows := np.load(path), len(rows)))
    store = cache.own
    if not store.entries():
        for path in features:
            cache.add(path)
        seeds = store.entries()
        left = 3600 * hours - sum(entry.duration for entry in seeds)
        with (store.folder / ENTRIES).open("a") as file:
            for number, entry in enumerate(cycle(seeds)):
                if (left := left - entry.duration) < -entry.duration:
                    break
                name = f"{entry.name}{number}"
                os.link(store.file(entry.name), store.file(name))
                own = {"name": name, "source": name, "places": {f"/{number}.mp4": None}}
                file.write(json.dumps(records.plain(entry) | own) + "\n")
    return len(store.entries())


def _warm(root: Path) -> tuple[list[float], float]:
    """Each query's seconds, and the most memory that was not mapped files."""
    captioner, process, peak, done = Captioner(cache=root), psutil.Process(), [0], threading.Event()
    captioner.search("a first query, which makes the compact copy")

    def poll_memory() -> None:
        while not done.wait(0.01):
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - memory.shared)

    (thread := threading.Thread(target=poll_memory)).start()
    seconds = []
    for sentence in _SENTENCES:
        started = time.perf_counter()
        captioner.search(sentence, min_confidence=0)
        seconds.append(time.perf_counter() - started)
    done.set()
    thread.join()
    return seconds, peak[0] / 1e6


def _cold(root: Path) -> float:
    command = [sys.executable, "-m", "engine.locate", "--cache", str(root), _SENTENCES[0]]
    started = time.perf_counter()
    subprocess.run([*command, "--min-confidence=0"], check=True, capture_output=True)
    return time.perf_counter() - started


def _measure(arguments: argparse.Namespace) -> None:
    features, medians = sorted(arguments.features.glob("*.npy")), []
    for hours in (arguments.hours / 10, arguments.hours):
        videos = fill(root := arguments.work / f"{hours:g}-hours", features, hours)
        seconds, memory = _warm(root)
        medians.append(statistics.median(seconds))
        print(
            f"{hours:g} hours in {videos} videos: a warm query takes {medians[-1]:.3f} s "
            f"(at most {max(seconds):.3f}), in {memory:.0f} MB that is not mapped files",
            flush=True,
        )
    print(f"ten times the library takes {medians[1] / medians[0]:.1f} times as long")
    fill(root := arguments.work / "one-video", features[:1], 0)
    cold = statistics.median(_cold(root) for _ in range(5))
    print(f"from the start of the process, a query over one video takes {cold:.2f} s")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.archive", __doc__)
    parser.add_argument("features", type=Path, help="as engine.features makes them")
    parser.add_argument("work", type=Path, help="keeps the caches")
    parser.add_argument("--hours", type=float, default=1000)
    return run_command(parser, _measure, argv)


if __name__ == "__main__":
    sys.exit(main())

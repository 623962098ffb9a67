"""Times searches of a library over HTTP, while the server is captioning uploads.

The library is that of `benchmarks.archive`. No sentence is asked twice, and the video is sent with
other trailing bytes each time, so that no cache helps. The client shares the machine.
"""

import argparse
import http.client
import json
import os
import random
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlencode

import numpy as np

from benchmarks.archive import fill
from benchmarks.serving import FORM, as_form, running_server
from engine.cli.command import Parser, run_command
from engine.server.library.stored import FOLDER

_WHO = "a man", "a woman", "two children", "a dog", "an old man in a hat", "a girl in a red shirt"
_WHAT = (
    *("running", "jumping over a fence", "playing the drums", "throwing a javelin", "sitting"),
    *("riding a horse", "stirring pasta in a pan", "climbing some stairs", "washing a car"),
)
_WHERE = "", "on a beach", "in a kitchen", "in the snow", "at night", "in a gym", "by a busy road"


def _ask(port: int, method: str, path: str, body: bytes | None = None) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, {"Content-Type": FORM} if body else {})
        answer = connection.getresponse()
        text = answer.read()
    assert answer.status < 300, text
    return json.loads(text)


def _keeping(port: int, video: bytes, begun: Event, done: Event) -> None:
    """Another upload always waits behind the one that is being captioned."""
    waiting = list[str]()
    while not done.wait(0.25):
        statuses = {each: _ask(port, "GET", f"/v1/videos/{each}")["status"] for each in waiting}
        assert "failed" not in statuses.values()
        waiting = [each for each, status in statuses.items() if status != "ready"]
        if len(waiting) < 2:
            waiting.append(_ask(port, "POST", "/v1/videos", as_form(video + os.urandom(8)))["id"])
        begun.set()


def _captioning(port: int, video: bytes, begun: Event, done: Event) -> None:
    while not done.is_set():
        begun.set()
        _ask(port, "POST", "/v1/caption", as_form(video + os.urandom(8)))


def _searches(port: int, sentences: Iterator[str], count: int) -> str:
    seconds, hits = [], 0
    for _, sentence in zip(range(count), sentences, strict=False):
        started, query = time.perf_counter(), {"sentence": sentence, "min_confidence": 0}
        hits += len(_ask(port, "POST", f"/v1/search?{urlencode(query)}")["results"])
        seconds.append(time.perf_counter() - started)
    assert len(seconds) == count and hits == 10 * count
    p50, p99, most = np.percentile(seconds, [50, 99, 100])
    return f"{count} searches: p50 {p50:.2f} s, p99 {p99:.2f} s, at most {most:.2f} s"


def _measure(arguments: argparse.Namespace) -> None:
    root, count = arguments.work / f"{arguments.hours:g}-hours", arguments.searches
    videos = fill(root, sorted(arguments.features.glob("*.npy")), arguments.hours)
    shutil.rmtree(root / FOLDER, ignore_errors=True)  # of an earlier run
    phrases = [" ".join(each).strip() for each in product(_WHO, _WHAT, _WHERE)]
    sentences = iter(random.Random(0).sample(phrases, len(phrases)))
    loads: dict[str, Callable[[int, bytes, Event, Event], None]] = {
        "while an upload is sent to /v1/caption": _captioning,
        "while a kept upload is captioned": _keeping,
    }
    with running_server([f"--cache={root}", "--keep-megabytes=5000"]) as (port, _):
        print(f"{arguments.hours:g} hours in {videos} videos (target: a p99 under 1 s)")
        print(f"alone, {_searches(port, sentences, count // 4 + 1)}", flush=True)
        for name, load in loads.items():
            with ThreadPoolExecutor(1) as pool:
                begun, done = Event(), Event()
                loading = pool.submit(load, port, arguments.video.read_bytes(), begun, done)
                try:
                    begun.wait(60)
                    figures = _searches(port, sentences, count)
                finally:
                    done.set()
                loading.result()
            print(f"{name}, {figures}", flush=True)
        listed = _ask(port, "GET", "/v1/videos")["videos"]
        ready = [each["duration"] for each in listed if each["uploaded"] and each["duration"]]
        print(f"meanwhile {len(ready)} kept uploads, {sum(ready):.0f} s in all, were finished")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.library_server", __doc__)
    parser.add_argument("features", type=Path, help="as engine.features makes them")
    parser.add_argument("work", type=Path, help="keeps the cache")
    parser.add_argument("video", type=Path, help="an MP4 to upload, over and over")
    parser.add_argument("--hours", type=float, default=1000)
    parser.add_argument("--searches", type=int, default=100, help="under each load; up to 160")
    return run_command(parser, _measure, argv)


if __name__ == "__main__":
    sys.exit(main())

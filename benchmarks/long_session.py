"""A session's memory, hour by hour, on frames that show stills of the demo clips in turn."""

import argparse
import time
from pathlib import Path

import psutil

from engine import Captioner
from engine.cli.demo import demo_videos
from engine.media.files.video import VideoReader


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.long_session", description=__doc__)
    parser.add_argument("--hours", type=int, default=10)
    parser.add_argument("--slide-seconds", type=int, default=60)
    parser.add_argument("--step", type=float, default=1, help="seconds from frame to frame")
    parser.add_argument("--model")
    parser.add_argument("--backbone")
    parser.add_argument("--threads", type=int)
    given, slides = parser.parse_args(), []
    for name in demo_videos():
        with VideoReader(Path(name), 1) as video:
            slides += [each[::2, ::2].copy() for each in list(video)[::3]]
    session = Captioner(given.model, backbone=given.backbone, threads=given.threads).session()
    events, per_hour = 0, round(3600 / given.step)
    for count in range(given.hours * per_hour):
        second = count * given.step
        events += len(session.add(slides[int(second // given.slide_seconds) % len(slides)], second))
        if (count + 1) % per_hour == 0:
            resident = psutil.Process().memory_info().rss / 2**20
            print(
                f"{(count + 1) // per_hour:2} hours: {events} events, {resident:.1f} MiB resident, "
                f"{time.process_time():.0f} s of CPU",
                flush=True,
            )


if __name__ == "__main__":
    main()

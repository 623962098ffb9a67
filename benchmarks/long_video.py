"""Long videos: `memory` and time on two hours, or the events lost at the windows' `seams`."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from engine import Captioner, SearchOptions
from engine.cli.demo import demo_videos
from engine.media.files.video import VideoReader
from training.scoring.events import Segment, one_to_one_f1

# The kernel's own peak for the process. getrusage would count the parent's memory too.
_MEASURED_RUN = """
import re, sys, time, engine.run
status = engine.run.main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], time.process_time())
sys.exit(status)
"""


def _write_slides(path: Path, seconds: int, each: int) -> None:
    """H.264 at 320x180 and a frame a second, showing stills of the demo clips in turn."""
    clips = []
    for name in demo_videos():
        with VideoReader(Path(name), 1) as video:
            clips.append(list(video))
    slides = [
        av.VideoFrame.from_ndarray(np.ascontiguousarray(clip[at]), format="rgb24").reformat(
            320, 180, "yuv420p"
        )
        for at in (0, -1)
        for clip in clips
    ]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=1, options={"preset": "ultrafast"})
        stream.width, stream.height = slides[0].width, slides[0].height
        for second in range(seconds):
            frame = slides[second // each % len(slides)]
            frame.pts = second
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _memory(slide_seconds: int, flags: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for seconds in (5, 720, 7200):  # the first only fills the caches
            video, output = (Path(folder, f"{seconds}.{suffix}") for suffix in ("mp4", "json"))
            _write_slides(video, seconds, slide_seconds)
            command = [sys.executable, "-c", _MEASURED_RUN, str(video), "--output", str(output)]
            peak, cpu = map(float, subprocess.check_output([*command, *flags]).split())
            (events,) = json.loads(output.read_text())["results"].values()
            end = max(event["timestamp"][1] for event in events)
            if seconds > 5:
                print(
                    f"{seconds // 60:3} minutes: {len(events)} events, up to {end:g} s; "
                    f"peak {peak / 1024:.0f} MiB; {cpu:.1f} s of CPU"
                )


def _seams(features: Path, references: Path, captioner: Captioner) -> None:
    known = json.loads(references.read_text())
    videos = [np.load(features / f"{name}.npy") for name in known]
    joined, starts = np.concatenate(videos), np.cumsum([0, *map(len, videos)]).tolist()

    def shifted(each: Sequence[Sequence[Segment]]) -> list[Segment]:
        return [(a + at, b + at) for own, at in zip(each, starts, strict=False) for a, b in own]

    def found(video: np.ndarray, options: SearchOptions) -> list[Segment]:
        events = captioner.caption(video, duration=len(video), options=options)
        return [(event.start, event.end) for event in events]

    wanted = shifted([each["timestamps"] for each in known.values()])
    print(f"{len(videos)} videos, {len(joined)} s, {len(wanted)} events")
    for name, segments in {
        "one by one": shifted([found(video, SearchOptions()) for video in videos]),
        "joined, in windows": found(joined, SearchOptions()),
        "joined, averaged down": found(joined, SearchOptions(windows=False)),
    }.items():
        precision, recall, f1 = one_to_one_f1({"all": segments}, {"all": wanted})
        scores = f"F1 {f1:4.1f}  precision {precision:4.1f}  recall {recall:4.1f}"
        print(f"  {name:<22} {scores}  {len(segments)} events")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.long_video", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    memory = commands.add_parser("memory", help="other flags go to engine.run")
    memory.add_argument("--slide-seconds", type=int, default=60)
    seams = commands.add_parser(
        "seams", help="join short videos, and score the events of the whole"
    )
    seams.add_argument("features", type=Path, help="a folder of .npy, at a row a second")
    seams.add_argument("references", type=Path, help="their events, as ActivityNet Captions")
    seams.add_argument("--model")
    seams.add_argument("--threads", type=int)
    given, flags = parser.parse_known_args()
    if given.command == "memory":
        _memory(given.slide_seconds, flags)
    else:
        parser.parse_args()  # refuses other flags
        _seams(given.features, given.references, Captioner(given.model, threads=given.threads))


if __name__ == "__main__":
    main()

"""How soon alerts come, and how many 1080p cameras this machine can follow.

Recordings are played in real time, as MPEG-TS over HTTP on the loopback address, to the real
`engine.locate`. An alert's delay runs from when its visit's first frame was sent.
"""

import argparse
import io
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import psutil

from engine.base.storage import atomic
from tests.support.streams import streaming

Span = tuple[float, float]

# Model-labelled, in seconds.
VISITS: list[Span] = [(6, 20), (23, 45), (50, 69)]
PASSES: list[Span] = [(4.5, 8.5), (14.5, 18.5), (25.5, 28)]
TAKES = [
    ("room.mp4", "a person", VISITS),
    ("room.mp4", "a person standing at a table", VISITS),
    ("car-detection.mp4", "a car", PASSES),
]
IN_TIME = 3.0
RATE, GOP_SECONDS, BIT_RATE = 25, 2, 4_000_000
# The groups of pictures of room.mp4 that a camera plays round and round, and the command's flags.
_ONE_VISIT = [0, 1] * 10 + list(range(11))
SCENES = {
    "A visit a minute": (_ONE_VISIT, []),
    "Visitors 70% of the time": (list(range(36)), []),
    "Every second embedded": (_ONE_VISIT, ["--effort", "full"]),
}


@dataclass
class Camera:
    chunks: list[tuple[float, bytes]]  # each with when it is sent
    visits: list[Span]
    started: float = math.nan
    begins: list[tuple[float, float]] = field(default_factory=list)  # start, and when it came

    def play(self, late: float) -> Iterator[bytes]:
        self.started = time.monotonic() + late
        for at, data in self.chunks:
            time.sleep(max(self.started + at - time.monotonic(), 0))
            yield data

    def delays(self) -> list[float]:
        """For each visit, which must have exactly one alert, or else infinity."""
        own = [[at for start, at in self.begins if a - 1 <= start < b] for a, b in self.visits]
        pairs = zip(own, self.visits, strict=True)
        return [each[0] - a if len(each) == 1 else math.inf for each, (a, _) in pairs]


def _chunks(path: Path, gops: Sequence[int] | None = None) -> list[tuple[float, bytes]]:
    """A recording as it is, or those of its groups of pictures in that order."""
    sent, chunks = io.BytesIO(), list[tuple[float, bytes]]()
    with (
        av.open(path) as source,
        av.open(sent, "w", "mpegts", container_options={"flush_packets": "1"}) as target,
    ):
        video = source.streams.video[0]
        stream = target.add_stream_from_template(video)
        packets: list[Any] = [each for each in source.demux(video) if each.size]
        if gops:
            size, usual, packets = RATE * GOP_SECONDS, packets, []
            for at, each in enumerate(e for gop in gops for e in usual[gop * size :][:size]):
                packets.append(copy := av.Packet(bytes(each)))
                copy.pts, copy.dts, copy.time_base = at, at, Fraction(1, RATE)
                copy.is_keyframe = each.is_keyframe
        for packet in packets:
            due, packet.stream = float((packet.dts or 0) * packet.time_base), stream
            target.mux_one(packet)
            chunks.append((due, sent.getvalue()))
            sent.seek(0)
            sent.truncate()
    return chunks


def _as_a_camera(source: Path, target: Path) -> None:
    """1080p H.264 with no B-frames. Noise stands in for the detail that scaling up lacks."""
    noise = np.random.default_rng(0).normal(0, 4, (1080 + 64, 1920)).astype(np.int16)
    settings = {"preset": "superfast", "x264-params": "scenecut=0:bframes=0"}
    with av.open(source) as recording, av.open(target, "w") as made:
        stream, count = made.add_stream("libx264", RATE, settings), 0
        stream.width, stream.height, stream.bit_rate = 1920, 1080, BIT_RATE
        stream.codec_context.gop_size = RATE * GOP_SECONDS
        for frame in recording.decode(video=0):
            clean = frame.reformat(1920, 1080, "yuv420p").to_ndarray()
            while count / RATE <= (frame.time or 0):
                planes = clean.copy()
                planes[:1080] = np.clip(clean[:1080] + noise[count * 7 % 64 :][:1080], 0, 255)
                made.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
                count += 1
        made.mux(stream.encode())


def _camera(path: Path, gops: list[int], share: float) -> Camera:
    """It starts `share` of the way round, in an empty room, so that visits do not come together."""
    empty = [at for at, gop in enumerate(gops) if gop in (0, 1, 23, 35)]
    first = min(empty, key=lambda at: abs(at - share * len(gops)))
    gops = [0, *gops[first:], *gops[:first]]
    visits = [
        (start := (at - gop) * GOP_SECONDS + a, start + b - a)
        for at, gop in enumerate(gops)
        for a, b in VISITS
        if a // GOP_SECONDS == gop
    ]
    return Camera(_chunks(path, gops), visits)


def follow(cameras: Sequence[Camera], sentence: str, flags: Sequence[str]) -> tuple[bool, str]:
    """Whether it kept up and every alert was right and in time; and the figures."""
    command = [sys.executable, "-m", "engine.locate", sentence, "--format=jsonl", "--reconnect=0"]
    with ExitStack() as stack:
        for at, each in enumerate(cameras):
            url = stack.enter_context(streaming(each.play(at / len(cameras))))
            command += [f"--stream={url}", f"--name={at}"]
        notes, used = stack.enter_context(tempfile.TemporaryFile("w+")), []
        with psutil.Popen([*command, *flags], stdout=subprocess.PIPE, stderr=notes) as process:
            for alert in map(json.loads, process.stdout):
                camera, now = cameras[int(alert["video"])], time.monotonic()
                used.append((now, sum(process.cpu_times()[:2]), process.memory_info().rss))
                if alert["alert"] == "begin":
                    camera.begins.append((alert["start"], now - camera.started))
        notes.seek(0)
        said = notes.read()
    if process.returncode or len(used) < 2:
        return False, f"no alerts; {said.strip()}"
    delays = [delay for each in cameras for delay in each.delays()]
    extra = sum(len(each.begins) for each in cameras) - sum(map(math.isfinite, delays))
    is_behind = "falling behind" in said
    cores = (used[-1][1] - used[0][1]) / (used[-1][0] - used[0][0])
    figures = (
        f"{sum(map(math.isfinite, delays))} of {len(delays)} visits with one alert, "
        f"{extra} other alerts; delay {np.median(delays):.1f} s, at most {max(delays):.1f} s; "
        f"{cores:.2f} cores, {max(each[2] for each in used) >> 20} MiB"
    )
    is_good = max(delays) <= IN_TIME and not (extra or is_behind)
    return is_good, figures + "; fell behind" * is_behind


def most_cameras(path: Path, scene: str, count: int, flags: Sequence[str]) -> int:
    """Steps up or down from `count`."""
    (gops, own), good, bad = SCENES[scene], 0, math.inf
    while good + 1 < bad:
        cameras = [_camera(path, gops, at / count) for at in range(count)]
        is_good, figures = follow(cameras, "a person", [*own, *flags])
        print(f"  {count} cameras: {figures}", flush=True)
        good, bad = (count, bad) if is_good else (good, count)
        count = count + 2 if bad == math.inf else max(count - 2, 1) if not good else good + 1
    return good


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cameras", description=__doc__)
    parser.add_argument("data", type=Path, help="holds room.mp4 and car-detection.mp4")
    parser.add_argument("work", type=Path, help="keeps the 1080p copy")
    parser.add_argument("--only", choices=("alerts", "cameras"))
    parser.add_argument("--first", type=int, nargs=3, default=(8, 6, 4), help="counts to try")
    given, flags = parser.parse_known_args()  # the rest are engine.locate's
    for name, sentence, visits in TAKES if given.only != "cameras" else ():
        _, figures = follow([Camera(_chunks(given.data / name), visits)], sentence, flags)
        print(f"{name}, {sentence!r}: {figures}", flush=True)
    if given.only == "alerts":
        return
    if not (path := given.work / "room-1080p.mp4").exists():
        with atomic(path) as scratch:
            _as_a_camera(given.data / "room.mp4", scratch)
    for scene, count in zip(SCENES, given.first, strict=True):
        print(f"{scene}: {most_cameras(path, scene, count, flags)} cameras", flush=True)


if __name__ == "__main__":
    main()

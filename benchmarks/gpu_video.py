"""Captions a video on one GPU runtime, and compares its features with the CPU's. For gpu_report."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine import Captioner
from engine.base.errors import EventcapError, Unavailable
from engine.captioner import pipeline_of
from engine.cli.command import Parser, run_command

_MOST_DISTANCE = 0.05  # between features of unit length. It leaves room for NVDEC's chroma.


def _caption(arguments: argparse.Namespace) -> int:
    video, given = arguments.video, {"backbone": arguments.backbone, "effort": "full"}
    on_gpu = Captioner(arguments.model, arguments.engine, device="cuda", **given)
    found = pipeline_of(on_gpu).read(video)  # which prepares the backbone
    started, events = time.perf_counter(), on_gpu.caption(video)
    print(f"{found.duration:.1f} s of video took {time.perf_counter() - started:.2f} s")
    for event in events:
        print(f"{event.start:.1f} to {event.end:.1f}: {event.sentence}")
    if not events:
        raise EventcapError(f"{video}: no event was found")
    try:
        wanted = pipeline_of(Captioner(arguments.model, "ort", "fp32", **given)).read(video)
    except Unavailable as error:
        print(f"SKIPPED comparing the features with the CPU's: {error}")
    else:
        distance = np.linalg.norm(found.features - wanted.features, axis=1).max()
        print(f"the features are within {distance:.4f} of the CPU's in fp32")
        if not distance <= _MOST_DISTANCE:
            raise EventcapError(f"the features are off by {distance:.2g}")
    if arguments.engine == "torch":
        print("SKIPPED the backbone on the GPU: under torch it runs on the CPU")
    print(f"captioned by {repr(on_gpu).rpartition(': ')[2].removesuffix('>')}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.gpu_video", __doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("engine", choices=("trt", "ort", "torch"))
    parser.add_argument("--model", metavar="DIR")
    parser.add_argument("--backbone", metavar="DIR")
    return run_command(parser, _caption, argv)


if __name__ == "__main__":
    sys.exit(main())

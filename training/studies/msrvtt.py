"""Writes a small set for the studies: untrimmed videos stitched from MSR-VTT's clips."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.base.options import Runtime
from engine.cli.command import Parser, run_command
from engine.extraction.files import write_features
from export.folder import new_folder
from training.recipes.starter.features import FeatureCache
from training.recipes.starter.msrvtt import read_msrvtt
from training.recipes.starter.stitched import random_plan, read_plan, stitch

_VIDEOS = 3000


def _write(arguments: argparse.Namespace) -> None:
    data, random = read_msrvtt(arguments.data), np.random.default_rng(0)
    cache = FeatureCache(data, arguments.work, Runtime().thread_count)
    train, val = cache.train(), cache.held_out("val", "fp32")
    with new_folder(arguments.output) as folder:
        sentences = {}
        for number, pieces in enumerate(random_plan(train, _VIDEOS).values()):
            write_features(folder / "features" / f"train{number}.npy", stitch(pieces, train))
            # One sentence an event, sorted so that not even their order tells a time.
            sentences[f"train{number}"] = sorted(random.choice(data.train[p.clip]) for p in pieces)
        (folder / "sentences.json").write_text(json.dumps(sentences))
        for name, pieces in read_plan(data.folder / "stitched" / "plan.json").items():
            write_features(folder / "features" / f"{name}.npy", stitch(pieces, val))


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m training.studies.msrvtt", __doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the starter model's data folder")
    add("--work", type=Path, required=True, metavar="DIR", help="keeps the clips' features")
    add("--output", type=Path, required=True, metavar="DIR", help="a new folder")
    return run_command(parser, _write, argv)


if __name__ == "__main__":
    sys.exit(main())

"""Prints the figures on natural footage, each beside its baselines."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.natural.bench import Bench
from engine.cli.command import Parser, run_command

# Modules of this package, each with a `report(bench)` that yields lines.
GROUPS = (
    "events",
    "fixed_camera",
    "sentences",
    "locating",
    "effort",
    "live",
    "fine_tuning",
)


def _measure(arguments: argparse.Namespace) -> int:
    bench = Bench(arguments.data, arguments.work, arguments.model, arguments.threads)
    print(f"{bench.captioner!r}\nIn brackets: a 95% bootstrap interval over videos.")
    for group in arguments.only or GROUPS:
        print(f"\n{group}")
        for line in importlib.import_module(f"{__package__}.{group}").report(bench):
            print(f"  {line}", flush=True)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.natural", __doc__)
    parser.add_argument(
        "data", type=Path, help="holds natural/videos, natural/ref_1.json, fixed-camera and msrvtt"
    )
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("build/natural"),
        metavar="DIR",
        help="keeps the features; empty it when the way they are made changes",
    )
    parser.add_argument("--model", type=Path, metavar="DIR", help="by default the starter model")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--only", nargs="+", choices=GROUPS, help="print only these groups")
    return run_command(parser, _measure, argv)


if __name__ == "__main__":
    sys.exit(main())

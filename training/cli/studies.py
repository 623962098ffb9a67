"""Trains variants of EC-SL on your annotations and features, and compares them."""

import argparse
import json
import os
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from engine.base.errors import EventcapError
from engine.base.options import check_count
from engine.cli.command import Parser, run_command
from engine.cli.launch import imported
from training.cli.arguments import add_training_flags, build_job
from training.studies.variants import STUDIES


def _study(prog: str, arguments: argparse.Namespace) -> None:
    job = build_job(arguments, prog)
    check_count("seeds", arguments.seeds, 1)
    if job.videos or job.start:
        raise EventcapError(
            "a study trains new models from --features; leave out --videos and --from"
        )
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise EventcapError("a study runs in one process, not under torchrun")
    if not (find_spec("sklearn") and find_spec("matplotlib")):
        raise EventcapError("the studies need eventcap's [studies] extra")
    imported("torch")
    from training.studies.scores import as_table
    from training.studies.study import StudyPlan, run_studies

    plan = StudyPlan(arguments.studies, arguments.references, arguments.seeds, arguments.counts)
    tables = run_studies(plan, job)
    if arguments.format == "json":
        print(json.dumps(tables, indent=1))
    else:
        print("\n\n".join(map(as_table, tables.values())))


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser = Parser(prog, __doc__)
    add = parser.add_argument
    add("studies", nargs="+", choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    add(
        "--references",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE",
        help="timed sentences of other videos in --features, to score against",
    )
    add("--seeds", type=int, default=2, metavar="N", help="runs of the baseline (default: 2)")
    add("--counts", type=int, nargs="+", metavar="N", help="of concepts to try (default: half)")
    add("--format", choices=("text", "json"), default="text")
    add_training_flags(parser)
    return run_command(parser, partial(_study, prog), argv)

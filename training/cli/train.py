"""Trains a model from sentences alone, without timestamps or boxes."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from engine.base.console import printable
from engine.cli.command import Parser, run_command
from engine.cli.launch import imported
from training.cli.arguments import add_kind_flag, add_training_flags, build_job, peek_kind
from training.recipes.registry import run_job


def _train(prog: str, kind: str, arguments: argparse.Namespace) -> None:
    job = build_job(arguments, prog, kind)
    imported("torch")
    for line in run_job(job):
        print(printable(line))


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser, kind = Parser(prog, __doc__), peek_kind(argv)
    add_kind_flag(parser)
    add_training_flags(parser, kind)
    help_text = "then write the model to this new folder, which --model takes"
    parser.add_argument("--export", type=Path, metavar="DIR", help=help_text)
    return run_command(parser, partial(_train, prog, kind), argv)

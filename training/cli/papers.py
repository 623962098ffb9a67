"""Trains a paper's model on a public data set, and prints its table."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from engine.cli.command import Parser, run_command
from engine.cli.launch import imported

# Each is a module of `training.papers`.
_TABLES = {
    "flickr8k": "Karpathy and Li's captions and ranking",
    "msrvtt": "Shen et al.'s dense video captions",
    "charades": "Chen and Jiang's localizer, on Charades-STA",
}


def _run_table(prog: str, rest: Sequence[str], chosen: argparse.Namespace) -> int:
    table = imported(f"training.papers.{chosen.table}")
    parser = Parser(f"{prog} {chosen.table}", table.__doc__)
    help_text = "holds the features and the runs; a stopped command resumes"
    parser.add_argument("--work", type=Path, required=True, metavar="DIR", help=help_text)
    table.add_arguments(parser)
    table.run(parser.parse_intermixed_args(rest))
    return 0


def main(argv: Sequence[str] | None, prog: str) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = Parser(prog, f"{__doc__} Each table has flags of its own, which --help lists.")
    meanings = "; ".join(f"{name}: {meaning}" for name, meaning in _TABLES.items())
    parser.add_argument("table", choices=_TABLES, metavar="TABLE", help=meanings)
    return run_command(parser, partial(_run_table, prog, argv[1:]), argv[:1])

"""Saves videos' features, for training or to caption them again quickly."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from engine.base.console import printable
from engine.base.options import SAVED_EFFORT
from engine.cli.choices import captioner_factory, chosen_items
from engine.cli.command import Parser, run_command
from engine.cli.flags import add_input_flags, add_model_flags
from engine.jobs.execution import save_features
from engine.kinds.registry import open_model


def _extract(arguments: argparse.Namespace) -> int:
    model = open_model(arguments.model)
    items, failed = chosen_items(arguments, model, features=False)
    failed += len(items)
    arguments.effort = arguments.effort or SAVED_EFFORT
    for written in save_features(captioner_factory(arguments, model)(), items, arguments.output):
        print(printable(str(written)), flush=True)
        failed -= 1
    return 2 if failed else 0


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser = Parser(prog, __doc__)
    add_input_flags(parser, features=False)
    parser.add_argument(
        "--output", type=Path, required=True, metavar="DIR", help="gets a NAME.npy for each video"
    )
    add_model_flags(parser, SAVED_EFFORT)
    parser.set_defaults(cache=None, gpus_per_worker=None)
    return run_command(parser, _extract, argv)

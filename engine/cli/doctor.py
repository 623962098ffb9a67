"""Lists what this machine has, and checks each usable engine against known answers."""

import argparse
from collections.abc import Sequence

from engine.base.console import printable
from engine.cli.command import Parser, run_command
from engine.jobs.diagnosis import check_engines, inventory
from engine.kinds.registry import open_model


def _examine(arguments: argparse.Namespace) -> int:
    for name, found in inventory().items():
        print(f"{name:<20}{printable(found)}")
    print(flush=True)
    states = set()
    for engine, state, detail in check_engines(open_model(arguments.model)):
        print(f"{engine:<20}{state}: {printable(detail)}", flush=True)
        states.add(state)
    return int("FAILED" in states or "ok" not in states)


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser = Parser(prog, __doc__)
    parser.add_argument(
        "--model", metavar="DIR", help="whose answers to use (default: the starter model)"
    )
    return run_command(parser, _examine, argv)

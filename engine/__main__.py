"""The `eventcap` command: each module's command as a subcommand."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from engine import __version__
from engine.cli.launch import launch

_COMMANDS = {
    "run": ("engine.cli.run", "turn videos into timed sentences"),
    "locate": ("engine.cli.locate", "find where a sentence happens"),
    "serve": ("engine.cli.serve", "caption uploads over HTTP"),
    "features": ("engine.cli.features", "save videos' features"),
    "cache": ("engine.cli.cache", "list a feature cache, or remove videos from it"),
    "doctor": ("engine.cli.doctor", "check what works on this machine"),
    "train": ("training.train", "train a model from sentences and features"),
    "evaluate": ("training.evaluate", "score predictions against references"),
    "studies": ("training.studies.__main__", "run the paper's studies and our ablations"),
    "export": ("export.__main__", "turn a training run into a model folder"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"eventcap: error: {message}\n")


def main(argv: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    parser = _Parser("eventcap", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND", required=name != "--version")
    for each, (module, meaning) in _COMMANDS.items():
        commands.add_parser(each, help=meaning).set_defaults(module=module)
    try:  # a command parses its own flags, so that only its module is imported
        arguments = parser.parse_args([name])
    except SystemExit as stop:
        return int(stop.code or 0)
    if not arguments.version:
        return launch(arguments.module, rest, f"eventcap {name}")
    print(f"eventcap {__version__}")
    return 0


if __name__ == "__main__":
    sys.exit(main())

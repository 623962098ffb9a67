"""The `eventcap` command: each module's command as a subcommand."""

import sys
from collections.abc import Sequence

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


def main(argv: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in _COMMANDS:
        return launch(_COMMANDS[name][0], rest, f"eventcap {name}")
    if name == "--version":
        from importlib.metadata import version

        print(f"eventcap {version('eventcap')}")
    elif name in ("-h", "--help"):
        print("usage: eventcap COMMAND [--help] ...\n")
        print("\n".join(f"  {each:<10}{meaning}" for each, (_, meaning) in _COMMANDS.items()))
    else:
        print(f"eventcap: error: {name!r} is not one of {', '.join(_COMMANDS)}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""The flags that training and the studies share, and config files that hold the same settings."""

import argparse
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from engine.base.errors import EventcapError
from engine.base.options import DEVICES
from engine.base.text_files import read_text
from engine.cli.command import Parser
from engine.kinds.registry import ECSL
from engine.model.folder import STARTER, model_path
from engine.model.manifest import JOINS
from training.recipes.job import Job
from training.recipes.registry import KINDS

_CONFIGS = Path(__file__).parents[1] / "configs"
_PRESETS = {each.stem: each for each in sorted(_CONFIGS.glob("*.toml"))}


def _model(name: str) -> Path:
    return STARTER if name == "starter" else model_path(name)


def add_kind_flag(parser: argparse.ArgumentParser) -> None:
    help_text = f"of model; each has flags of its own, which --help lists (default: {ECSL})"
    parser.add_argument("--kind", choices=KINDS, default=argparse.SUPPRESS, help=help_text)


def add_training_flags(parser: argparse.ArgumentParser, name: str = ECSL) -> None:
    kind = KINDS[name]

    # Only what was given is in the result, so that flags can go on top of a config file.
    def group(title: str) -> Any:
        return parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument

    def add_if_supported(flag: str, **options: Any) -> None:
        if flag in kind.flags:
            add(flag, **options)

    def paths(metavar: str, help_text: str) -> dict[str, Any]:
        more = "; may be given several times" * kind.multiple_sources
        count = {"action": "append"} if kind.multiple_sources else {"nargs": 1}
        return {"type": Path, "metavar": metavar, "help": help_text + more, **count}

    presets = ", ".join(_PRESETS)
    parser.add_argument("--config", metavar="FILE", help=f"TOML with these flags, or: {presets}")
    add = group("data")
    add("--annotations", **paths("FILE", "the sentences: JSON, JSONL, CSV or TSV"))
    add("--features", type=Path, metavar="PATH", help="features to read, or where to keep new ones")
    add("--videos", **paths("DIR", "make the features from these videos"))
    add_if_supported("--images", **paths("DIR", "make the features from these images"))
    add("--backbone", type=Path, metavar="DIR", help="a local SigLIP, in place of the hub's")
    add_if_supported(
        "--detector", type=Path, metavar="DIR", help="a local DETR, in place of the hub's"
    )
    add_if_supported(
        "--word-vectors", type=Path, metavar="DIR", help="a local model with a table of words"
    )
    add_if_supported(
        "--validation", type=Path, metavar="FILE", help="sentences of videos to validate on"
    )
    add("--hold-out", type=float, metavar="SHARE", help="of the examples, to score the model on")
    add("--subset", metavar="NAME", help="of annotations that have several (default: training)")
    add_if_supported("--streams", choices=JOINS, help="how to join two streams of features")
    add_if_supported("--fps", type=float, help="rows of features a second")
    add("--skip-missing", action="store_true", help="leave out what is not there")
    add = group("run")
    add("--output", type=Path, metavar="RUN", help="the run's folder; a stopped run resumes")
    help_text = "fine-tune `starter`, `vsa`, `densevidcap`, a model folder or a run"
    add("--from", dest="start", type=_model, metavar="MODEL", help=help_text)
    add("--device", choices=DEVICES, help="default: cpu")
    add("--threads", type=int, metavar="N", help="for each process")
    add = group("settings")
    for each in fields(kind.config):
        choices = each.metadata.get("choices")
        add(
            f"--{each.name.replace('_', '-')}",
            type=type(each.default),
            choices=choices,
            metavar=None if choices else "N",
            help=f"{each.metadata['help']} (default: {each.default})",
        )


def _toml(name: str) -> tuple[Path, dict[str, Any]]:
    path = Path(name) if Path(name).is_file() else _PRESETS.get(name)
    if path is None:
        raise EventcapError(
            f"{name}: no such config file; the ready ones are {', '.join(_PRESETS)}"
        )
    text = read_text(path)
    try:
        return path, tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))  # its repr shows a no-break space
        line = ": " + repr(text.split("\n")[int(number[1]) - 1][:60]) if number else ""
        raise EventcapError(f"{path}: {error}{line}") from error


def peek_kind(argv: Sequence[str] | None) -> str:
    """Reads --kind ahead of the other flags, since it decides which flags exist."""
    peek = Parser("", None, add_help=False)
    add_kind_flag(peek)
    peek.add_argument("--config")
    peek.add_argument("--from")
    with suppress(EventcapError):  # the full parser reports it
        given = vars(peek.parse_known_args(argv)[0])
        kind = str(given.get("kind") or (given["config"] and _toml(given["config"])[1].get("kind")))
        if kind not in KINDS and given["from"] in KINDS:  # a shipped model is named for its kind
            kind = given["from"]
        return kind if kind in KINDS else ECSL
    return ECSL


def _read_config(name: str, prog: str, kind: str) -> dict[str, Any]:
    """Goes through the flags' own parser, so that the two cannot disagree."""
    (path, stored), parser, flags = _toml(name), Parser(prog, None), []
    add_kind_flag(parser)
    add_training_flags(parser, kind)
    try:
        for key, value in stored.items():
            flag = f"--{key.replace('_', '-')}"
            listed = KINDS[kind].multiple_sources and key in ("annotations", "videos", "images")
            for each in value if listed and isinstance(value, list) else [value]:
                if isinstance(each, list | dict) or key in ("help", "config"):
                    raise EventcapError(f"{key}: expected a flag's name, and one number or string")
                if each is not False or flag != "--skip-missing":
                    flags.append(flag if each is True else f"{flag}={each}")
        found = vars(parser.parse_args(flags))
    except EventcapError as error:
        raise EventcapError(f"{path}: {error}") from error

    def resolve_paths(value: object) -> object:
        if isinstance(value, list):
            return list(map(resolve_paths, value))
        return path.parent / value.expanduser() if isinstance(value, Path) else value

    return {key: resolve_paths(each) for key, each in found.items()}


def build_job(arguments: argparse.Namespace, prog: str, kind: str = ECSL) -> Job:
    given = _read_config(arguments.config, prog, kind) if arguments.config else {}
    given |= vars(arguments)
    if given.setdefault("kind", kind) != kind:
        raise EventcapError(f"{arguments.config}: {prog} takes only the kind {kind}")
    if missing := [f"--{each}" for each in ("annotations", "output") if each not in given]:
        raise EventcapError(f"{' and '.join(missing)} must be given (see {prog} --help)")
    if not given.keys() & {"features", "videos", "images"}:
        pictures = "--images or --videos" if "--images" in KINDS[kind].flags else "--videos"
        raise EventcapError(f"give --features, or {pictures} to make them from")

    def values_for(record: Any) -> dict[str, Any]:
        return {each.name: given[each.name] for each in fields(record) if each.name in given}

    KINDS[kind].config(
        **values_for(KINDS[kind].config)
    )  # refuses a bad setting before any long work
    return Job(**values_for(Job), settings=values_for(KINDS[kind].config))

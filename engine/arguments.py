"""The flags that the engine's commands share."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from engine.errors import EventcapError
from engine.options import DEVICES, ENGINES, PRECISIONS, Runtime
from engine.output import FORMATS
from engine.pipeline import Pipeline
from engine.storage import require_writable


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model and engine").add_argument
    add("--model", metavar="DIR", help="a model folder (default: the starter model)")
    add("--backbone", metavar="DIR", help="a local copy of the backbone, in place of the hub's")
    add("--engine", choices=ENGINES, default="auto", help="default: the fastest that works here")
    add("--device", choices=DEVICES)
    add("--precision", choices=PRECISIONS, help="default: the model's own, fp32 for the starter")
    add("--threads", type=int, metavar="N", help="default: one a core, up to 16")
    add("--every-frame", action="store_true", help="embed similar frames too; about twice as slow")


def add_result_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--duration", type=float, metavar="SECONDS", help="of the video behind a features file")
    add("--format", choices=FORMATS, help="default: text, or json for an --output named so")
    add("--output", type=Path, metavar="PATH", help="write here, not to stdout")


def open_pipeline(arguments: argparse.Namespace) -> Pipeline:
    runtime = Runtime(
        arguments.engine,
        arguments.device,
        arguments.precision,
        arguments.threads,
        arguments.every_frame,
    )
    return Pipeline(arguments.model, runtime, arguments.backbone)


def check_output(output: Path | None, format_: str | None, inputs: Sequence[str]) -> None:
    """Before the work, not after it."""
    if output is None:
        return
    if format_ is None and output.suffix.lower() in (".srt", ".vtt", ".html"):
        raise EventcapError(
            f"{output}: that format is not supported; the formats are text and json"
        )
    if os.path.isdir(output):
        raise EventcapError(f"{output}: --output must be a file, not a folder")
    require_writable(output)
    if output.exists() and any(os.path.exists(each) and output.samefile(each) for each in inputs):
        raise EventcapError(f"{output}: --output would overwrite an input")
    if output.is_file():  # as when `--output *.mp4` lacks its name
        with output.open("rb") as file:
            if b"\0" in file.read(1 << 16):
                raise EventcapError(f"{output}: --output would overwrite a file that is not text")

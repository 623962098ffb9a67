"""The flags that the engine's commands share. choices.py acts on them."""

import argparse
from collections.abc import Callable
from pathlib import Path

from engine.base.options import DEVICES, EFFORTS, ENGINES, PRECISIONS
from engine.base.times import parse_time
from engine.output.formats import FORMATS
from engine.timed_text.lines import WHISPER


def _seconds(text: str) -> float:
    try:
        return parse_time(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def add_model_flags(parser: argparse.ArgumentParser, effort: str = "quick") -> None:
    add = parser.add_argument_group("model and engine").add_argument
    add("--model", metavar="DIR", help="a model folder, vsa or densevidcap (default: starter)")
    add("--backbone", metavar="DIR", help="a local copy of the backbone, in place of the hub's")
    add("--detector", metavar="DIR", help="and of the detector, if the model has one")
    add("--engine", choices=ENGINES, default="auto", help="default: the fastest that works here")
    add("--device", choices=DEVICES)
    add("--precision", choices=PRECISIONS, help="default: the model's own")
    add("--threads", type=int, metavar="N", help="default: one a core, up to 16")
    add("--effort", choices=EFFORTS, help=f"how many frames the backbone sees (default: {effort})")
    add("--timings", action="store_true", help="say how long each stage took")


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text (subtitles are always read)").add_argument
    add("--speech", action="store_true", help="transcribe what is said; needs [speech]")
    add("--language", metavar="CODE", help="of the speech, such as en (default: detected)")
    add("--speech-model", metavar="NAME", help=f"a hub name or a folder (default: {WHISPER})")
    add("--screen-text", action="store_true", help="read what is on the screen; needs [ocr]")
    add("--ocr-model", metavar="NAME", help="a hub name or a folder (default: RapidOCR's own)")


def add_writer_flags(parser: argparse.ArgumentParser, alerts: bool = False) -> None:
    does = "confirms alerts" if alerts else "writes the sentences"
    add = parser.add_argument_group(f"a large model that {does}").add_argument
    add(
        "--writer",
        metavar="URL",
        help="send frames to this OpenAI-compatible endpoint, such as http://localhost:8000; "
        "any key is read from EVENTCAP_WRITER_KEY",
    )
    add("--writer-model", metavar="NAME", help="default: the only one that it serves")
    add("--prompt", metavar="TEXT", help="what matters" + ", or another language" * (not alerts))
    add("--writer-frames", type=int, metavar="N", help="most in a request, 1 to 3 (default: 3)")
    add("--writer-requests", type=int, metavar="N", help="in flight at once (default: 4)")
    add(
        "--writer-timeout",
        type=float,
        metavar="SECONDS",
        help="for a request (default: 600); live, for an answer with its retries (default: 30)",
    )


def add_input_flags(parser: argparse.ArgumentParser, features: bool = True) -> None:
    kinds = "a video or image, " + "features, " * features
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help=f"{kinds}a folder or a glob")
    parser.add_argument(
        "--list",
        action="append",
        default=[],
        metavar="FILE",
        help="more inputs, one a line; - is stdin",
    )
    if not features:
        parser.set_defaults(duration=None, durations=None, annotations=None, subset=None)
        return
    add = parser.add_mutually_exclusive_group().add_argument
    add("--duration", type=_seconds, metavar="SECONDS", help="of the video behind a features file")
    add("--durations", type=Path, metavar="FILE", help="a CSV of video,duration, or annotations")
    add("--annotations", type=Path, metavar="FILE", help="the same, and only the videos in it")
    parser.add_argument("--subset", metavar="NAME", help="of the --annotations, such as validation")


def add_windows_flag(add: Callable[..., object]) -> None:
    meaning = "average a long video down and search it as a whole"
    add("--no-windows", dest="windows", action="store_false", help=meaning)


def add_result_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=FORMATS, help="default: by the --output's suffix, or text")
    add("--output", metavar="PATH", help="a file, or FOLDER/ for a file for each video")
    add(
        "--overwrite",
        action="store_true",
        help="replace others' files in an output folder, or a video's subtitles",
    )
    add("--no-embed", action="store_true", help="link a page to its videos, to keep it small")
    add("--clips", type=Path, metavar="DIR", help="also cut each result into a video file here")


def add_library_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("many videos").add_argument
    add("--cache", metavar="DIR", help="keep videos' features here, and use those that are")
    add("--workers", type=int, metavar="N", help="run N engines on Ray")
    add("--ray", metavar="ADDRESS", help="a Ray cluster, auto, or local (default with --workers)")
    add(
        "--gpus-per-worker",
        type=float,
        metavar="X",
        help="default: an even share with --device cuda, or 0",
    )

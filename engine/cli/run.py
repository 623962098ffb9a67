"""Turns videos, or their features, into timed sentences. Some models give boxes too."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace

from engine.base.errors import EventcapError
from engine.base.options import SEARCHES, SearchOptions
from engine.base.times import parse_span
from engine.cli import flags, live
from engine.cli.command import Parser, run_command
from engine.cli.demo import demo_videos
from engine.jobs.execution import caption_library
from engine.jobs.job import Job
from engine.kinds.registry import kind_of, open_model


def _segments(text: str) -> list[tuple[float, float]]:
    segments = []
    for part in re.split("[,;]", text.strip(" ,;")):
        try:
            start, end = parse_span(part)
        except ValueError as error:
            raise argparse.ArgumentTypeError(
                f"{part!r} is not START-END, such as 0-12.5 or 0:01-0:05"
            ) from error
        if start >= end:
            raise argparse.ArgumentTypeError(
                f"{part!r} is not START-END: it must end after it starts"
            )
        segments.append((start, end))
    return segments


def _job(arguments: argparse.Namespace) -> Job:
    choosing = {
        "--top-k": arguments.top_k,
        "--min-confidence": arguments.min_confidence,
        "--no-overlaps": arguments.no_overlaps,
        "--event-length": arguments.event_length,
    }
    for flag, given in choosing.items():
        if given and arguments.segments:
            raise EventcapError(f"--segments describes every segment, so it takes no {flag}")
    options = SearchOptions(
        search=arguments.search,
        rounds=arguments.rounds,
        beam=arguments.beam,
        top_k=arguments.top_k,
        change_points=arguments.change_points,
        min_confidence=arguments.min_confidence,
        no_overlaps=arguments.no_overlaps,
        windows=arguments.windows,
        event_length=arguments.event_length,
    )
    segments = tuple(arguments.segments or ())
    return replace(flags.plain_job(arguments), options=options, segments=segments)


def _run(arguments: argparse.Namespace) -> int:
    job, executor = _job(arguments), flags.chosen_executor(arguments)
    model, demo = open_model(arguments.model), demo_videos() if arguments.demo else ()
    kind_of(model.manifest).check_options(job.options, model.manifest.kind)  # before any work
    if live.is_wanted(arguments):
        return live.run(arguments, job, model)
    items, failed = flags.chosen_items(arguments, model, demo)
    destination = flags.chosen_destination(arguments, items, model)
    failed += caption_library(job, model, items, destination, executor)
    return 2 if failed else 0


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser, usual = Parser(prog, __doc__), SearchOptions()
    flags.add_input_flags(parser)
    parser.add_argument("--demo", action="store_true", help="caption three sample clips")
    live.add_live_flags(parser)
    flags.add_result_flags(parser)
    add = parser.add_argument_group("search").add_argument
    add(
        "--segments",
        type=_segments,
        metavar="0-12.5,0:30-0:41",
        help="describe these times, and look for no others",
    )
    add(
        "--event-length",
        type=float,
        metavar="SECONDS",
        help="ask for finer or coarser events (default: as the footage suggests)",
    )
    add("--search", choices=SEARCHES, default=usual.search, help="default: %(default)s")
    add(
        "--rounds",
        type=int,
        default=usual.rounds,
        metavar="N",
        help="of localizing captions (default: %(default)s)",
    )
    add("--beam", type=int, default=usual.beam, metavar="N", help="default: %(default)s")
    add("--top-k", type=int, metavar="K", help="keep only the K most confident events")
    add(
        "--min-confidence",
        type=float,
        default=usual.min_confidence,
        metavar="X",
        help="drop events below this, from 0 to 1",
    )
    add("--no-overlaps", action="store_true", help="give no two events at one time")
    flags.add_windows_flag(add)
    add(
        "--no-change-points",
        dest="change_points",
        action="store_false",
        help="find events with the localizer alone",
    )
    flags.add_library_flags(parser)
    flags.add_model_flags(parser)
    return run_command(parser, _run, argv)

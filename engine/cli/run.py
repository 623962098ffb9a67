"""Turns videos, or their features, into timed sentences. Some models give boxes too."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields

from engine.base.errors import EventcapError
from engine.base.options import SEARCHES, SearchOptions
from engine.base.times import parse_span
from engine.cli import choices, flags, live_flags
from engine.cli.command import Parser, run_command
from engine.cli.demo import demo_videos
from engine.kinds.registry import kind_of
from engine.output.destinations import Stdout
from engine.output.results import Unwritten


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


def _options(arguments: argparse.Namespace) -> SearchOptions:
    filters = {
        "--top-k": arguments.top_k,
        "--min-confidence": arguments.min_confidence,
        "--no-overlaps": arguments.no_overlaps,
        "--overlaps": arguments.overlaps,
        "--shots": arguments.shots,
        "--event-length": arguments.event_length,
    }
    for flag, given in filters.items():
        if given and arguments.segments:
            raise EventcapError(f"--segments describes every segment, so it takes no {flag}")
    return SearchOptions(
        **{each.name: getattr(arguments, each.name) for each in fields(SearchOptions)}
    )


def _run(arguments: argparse.Namespace) -> int:
    options, executor = _options(arguments), choices.chosen_executor(arguments)
    model, demo = choices.chosen_model(arguments), demo_videos() if arguments.demo else ()
    open_captioner = choices.captioner_factory(arguments, model)
    kind_of(model.manifest).check_options(options, model.manifest.kind)  # before any work
    live_flags.refuse_urls(arguments.inputs)
    if live_flags.is_live(arguments):
        from engine.cli import live

        live.run(arguments, options, open_captioner)
        return 0
    items, failed = choices.chosen_items(arguments, model, demo)
    destination = choices.chosen_destination(arguments, items, model)
    chosen, item = destination.style.format, items[0]
    options, segments = chosen.adjusted(options), tuple(arguments.segments or ())
    is_lone = (
        len(items) == 1 and item.member is None and not (segments or arguments.cache or executor)
    )
    if is_lone and isinstance(destination, Stdout) and chosen.pieces and chosen.streams(options):
        unwritten = Unwritten()
        events = open_captioner().stream(item.path, duration=item.duration, options=options)
        destination.print(chosen.pieces(item.key, unwritten.counting(events)))
        unwritten.require_none()
    else:
        from engine.jobs.execution import caption_library

        writer = choices.chosen_writer(arguments, model, items)
        job = choices.make_job(
            arguments, options=options, segments=segments, explain=chosen.explained
        )
        failed += caption_library(job, model, items, destination, executor, writer)
    return 2 if failed else 0


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser, usual = Parser(prog, __doc__), SearchOptions()
    flags.add_input_flags(parser)
    parser.add_argument("--demo", action="store_true", help="caption three sample clips")
    live_flags.add_live_flags(parser)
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
    add("--shots", action="store_true", help="give one event for each shot")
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
    add("--overlaps", action="store_true", help="add long events that span shorter ones")
    add("--no-overlaps", action="store_true", help="part the paper search's events, or regions")
    flags.add_windows_flag(add)
    add(
        "--no-change-points",
        dest="change_points",
        action="store_false",
        help="find events with the localizer alone",
    )
    flags.add_library_flags(parser)
    flags.add_text_flags(parser)
    flags.add_writer_flags(parser)
    flags.add_model_flags(parser)
    return run_command(parser, _run, argv)

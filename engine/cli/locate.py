"""Finds a sentence or a picture in a video, a library or a cache; or alerts to it on live video."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.base.errors import EventcapError
from engine.base.options import Ranking, check_count
from engine.base.text_files import as_text, read_text
from engine.cli import choices, flags, live_flags
from engine.cli.command import Parser, run_command
from engine.jobs.execution import JobRun
from engine.jobs.job import Job
from engine.jobs.ranking import TopHits, search_cache
from engine.kinds.queries import MATCH
from engine.kinds.registry import open_model
from engine.model.folder import ModelFolder
from engine.output.results import Item

_log = logging.getLogger("eventcap")

_LIBRARY_PLACES = 10


def _lines(name: str) -> list[str]:
    text = as_text(sys.stdin.buffer.read(), "stdin") if name == "-" else read_text(Path(name))
    if not (lines := [line.strip() for line in text.split("\n") if line.strip()]):
        raise EventcapError(f"{name}: it holds no sentences")
    return lines


def _flagged(arguments: argparse.Namespace) -> list[str | Path]:
    listed = [line for name in arguments.sentences for line in _lines(name)]
    return [*arguments.sentence, *listed, *arguments.picture]


def _take_wanted(arguments: argparse.Namespace) -> tuple[str | Path, ...]:
    """Unless flags say what to find, the last of the inputs is the sentence."""
    wanted = _flagged(arguments)
    if not wanted and arguments.inputs:
        wanted = [arguments.inputs.pop()]
    if not wanted or not (arguments.inputs or arguments.list or arguments.cache):
        raise EventcapError("give a video and then a SENTENCE, or --cache DIR and a SENTENCE")
    live_flags.refuse_urls(arguments.inputs)
    return tuple({os.fspath(each): each for each in wanted}.values())


def _ranking(arguments: argparse.Namespace, many: bool) -> Ranking:
    for flag, count in (("--top-k", arguments.top_k), ("--per-video", arguments.per_video)):
        check_count(flag, 1 if count is None else count, 1)
    top_k = arguments.top_k or (_LIBRARY_PLACES if many else arguments.per_video or 1)
    per_video = arguments.per_video or (1 if many else top_k)
    return Ranking(top_k, per_video, arguments.min_confidence, arguments.windows)


def _destination(
    arguments: argparse.Namespace, items: Sequence[Item], job: Job, model: ModelFolder
) -> TopHits:
    final = choices.chosen_destination(arguments, items, model, [str(each) for each in job.wanted])
    return TopHits(final, items, job.ranking.top_k)


def _in_cache(arguments: argparse.Namespace, job: Job, model: ModelFolder) -> int:
    if arguments.workers or arguments.ray or arguments.annotations or arguments.durations:
        raise EventcapError("a cache is searched whole and in one process; give the videos too")
    results = search_cache(job, model)
    _destination(arguments, [item for item, _ in results], job, model).write(results)
    return 0


def _alert(arguments: argparse.Namespace) -> int:
    from engine.cli import live

    if "-" in arguments.inputs and "-" in arguments.sentences:
        raise EventcapError("stdin cannot hold both the video and the --sentences")
    open_captioner = choices.captioner_factory(arguments, open_model(arguments.model))
    live.locate(arguments, _flagged(arguments), open_captioner)
    return 0


def _locate(arguments: argparse.Namespace) -> int:
    if live_flags.is_live(arguments):
        return _alert(arguments)
    if choices.writer_arguments(arguments):
        raise EventcapError("--writer confirms alerts, so here it needs --stream, --camera or -")
    wanted, model = _take_wanted(arguments), choices.chosen_model(arguments)
    job, executor = choices.make_job(arguments, wanted=wanted), choices.chosen_executor(arguments)
    if not (arguments.inputs or arguments.list):
        return _in_cache(arguments, replace(job, ranking=_ranking(arguments, True)), model)
    items, failed = choices.chosen_items(arguments, model)
    job = replace(job, ranking=_ranking(arguments, len(items) > 1))
    destination = _destination(arguments, items, job, model)
    if not job.cache and sum(item.is_video for item in items) > 1:
        _log.info("with --cache DIR, the next search would not have to read the videos again")
    run = JobRun(job, model, destination, kept=None)
    run(items, executor)
    return 2 if failed or run.failed else 0


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser = Parser(prog, __doc__)
    parser.usage = "%(prog)s [INPUT ...] SENTENCE [options]"
    flags.add_input_flags(parser)
    add = parser.add_argument_group(
        "what to find in place of SENTENCE, each repeatable"
    ).add_argument
    for flag, metavar, kind, meaning in (
        ("--sentence", "TEXT", str, "seen, in English; or said or written, in any language"),
        ("--sentences", "FILE", str, "one a line; - is stdin"),
        ("--picture", "FILE", Path, "an image, to find what looks like it"),
    ):
        add(flag, action="append", default=[], type=kind, metavar=metavar, help=meaning)
    add = parser.add_argument_group("places").add_argument
    add(
        "--top-k",
        type=int,
        metavar="K",
        help=f"most places for each (default: 1, or {_LIBRARY_PLACES} over several videos)",
    )
    add("--per-video", type=int, metavar="N", help="most from one of several videos (default: 1)")
    add(
        "--min-confidence",
        type=float,
        metavar="X",
        help=f"leave out places below it (default: {MATCH}, or 0 without a text tower)",
    )
    flags.add_windows_flag(add)
    live_flags.add_live_flags(parser, alerts=True)
    flags.add_result_flags(parser)
    flags.add_library_flags(parser)
    flags.add_text_flags(parser)
    flags.add_writer_flags(parser, alerts=True)
    flags.add_model_flags(parser)
    return run_command(parser, _locate, argv)

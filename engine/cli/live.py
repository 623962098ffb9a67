"""The parts of `run` and `locate` that read a pipe, streams or cameras."""

import argparse
import logging
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from engine.base.byte_source import ByteSource
from engine.base.errors import EventcapError
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.captioner import Captioner, pipeline_of, writer_of
from engine.cli.live_flags import refuse_urls
from engine.cli.stopping import Stdin, stopping
from engine.followers import live_alerter, live_captioner
from engine.jobs.live import follow_all
from engine.media.live import sources
from engine.media.live.sources import LiveSource
from engine.output.destinations import Destination, Stdout
from engine.output.live_output import LiveOutput, fileless_destination
from engine.output.live_records import LIVE_FORMATS
from engine.output.results import Item, Result, Unwritten
from engine.pipeline import Pipeline
from engine.session.alerting import LiveAlerter
from engine.session.captioning import LiveCaptioner
from engine.session.follower import Follower, T

_log = logging.getLogger("eventcap")

_STDIN = "stdin"
_NOT_HERE = ("list", "cache", "workers", "ray", "durations", "annotations", "clips")


def _check(arguments: argparse.Namespace, unwanted: Sequence[str]) -> None:
    for name in (*_NOT_HERE, *unwanted):
        if getattr(arguments, name):
            flag = name.replace("_", "-")
            raise EventcapError(f"--{flag} is not for a pipe, a stream or a camera")
    if not arguments.sources and os.isatty(0):
        raise EventcapError("- reads a video from a pipe, and stdin is a terminal")
    if arguments.reconnect is not None and not arguments.reconnect >= 0:
        raise EventcapError(f"--reconnect must be 0 or more seconds, not {arguments.reconnect:g}")


def _live_pipeline(captioner: Captioner) -> Pipeline:
    if (pipeline := pipeline_of(captioner)).text.options:
        raise EventcapError("--speech and --screen-text need a whole file, not live video")
    return pipeline


def _named_sources(arguments: argparse.Namespace) -> list[LiveSource]:
    def opened(place: tuple[str, str], name: str | None) -> LiveSource:
        if place[0] == "--camera":
            return sources.camera(place[1], name)
        return sources.stream(place[1], not arguments.insecure, name)

    places = arguments.sources
    names = arguments.name or [opened(each, None).name for each in places]
    if arguments.name and not len(names) == len(set(names)) == len(places):
        raise EventcapError("give each stream or camera a --name of its own, or give none")
    # A recorder's channels differ only in parts of their URLs that may be secret.
    names = [f"{each} #{at}" if names.count(each) > 1 else each for at, each in enumerate(names, 1)]
    return list(map(opened, places, names))


def _output(arguments: argparse.Namespace, names: Sequence[str], alerts: bool) -> LiveOutput:
    webhooks, thumbnails = arguments.webhook or (), arguments.thumbnails
    place, written = (arguments.output, arguments.format), arguments.writer is not None
    return LiveOutput(*place, names, alerts, webhooks, thumbnails, written)


def _follow(
    arguments: argparse.Namespace, alerts: bool, load: Callable[[], Callable[[str], Follower[T]]]
) -> None:
    """`load` opens the model, once the rest has been checked, and gives a maker of followers."""
    named = _named_sources(arguments) if arguments.sources else []
    output = _output(arguments, names := [each.name for each in named] or [_STDIN], alerts)
    followers = list(map(load(), names))
    reconnect = 60 if arguments.reconnect is None else arguments.reconnect
    with stopping() as stop:
        named = named or [sources.pipe(ByteSource(Stdin(stop), _STDIN))]
        found = follow_all(dict(zip(named, followers, strict=True)), reconnect, stop)
        output.write(found)


def _write(
    destination: Destination, item: Item, events: Iterable[Event], output: str | None
) -> None:
    """Writes events incrementally if the format allows, and otherwise at the end."""
    pieces = None if isinstance(events, list) else destination.style.format.pieces
    if pieces and isinstance(destination, Stdout):
        destination.print(pieces(item.key, events))
    elif pieces and output:
        for count, piece in enumerate(pieces(item.key, events)):
            with open(output, "a" if count else "w", encoding="utf-8") as file:
                file.write(piece)
    else:
        found: list[Event] = []
        try:
            found += events
        finally:
            if found or not sys.exception():
                destination.add(item, Result(None, tuple(found)))
                destination.finish()


def _read_pipe(
    arguments: argparse.Namespace, options: SearchOptions, open_captioner: Callable[[], Captioner]
) -> None:
    """A pipe gives the same events as its file would, unless it is live."""
    item, duration = Item(Path(os.devnull), _STDIN, _STDIN), arguments.duration
    destination = fileless_destination(arguments.output, arguments.format, item)
    chosen = destination.style.format
    options = chosen.adjusted(options)
    is_file = stat.S_ISREG(os.fstat(0).st_mode)
    with nullcontext(threading.Event()) if is_file else stopping() as stop:
        source = ByteSource(sys.stdin.buffer if is_file else Stdin(stop), _STDIN)
        may_be_live = arguments.live is None and chosen.name in LIVE_FORMATS and duration is None
        seems_live = may_be_live and sources.is_real_time(source)
        captioner, live = open_captioner(), None
        if seems_live and not arguments.segments:
            pipeline = _live_pipeline(captioner)
            try:
                pipeline.kind.check_live(options)
            except EventcapError:  # then it is read as a file
                pass
            else:
                live = live_captioner(pipeline, writer_of(captioner), options, _STDIN)
        if live:
            _log.info("stdin comes as it plays, so it is followed live (or give --no-live)")
            found = follow_all({sources.pipe(source): live}, 0, stop)
            return _output(arguments, [_STDIN], alerts=False).write(found)
        events: Iterable[Event]
        if arguments.segments:
            events = captioner.describe(source, arguments.segments, duration, options=options)
        elif chosen.pieces and chosen.streams(options):
            events = captioner.stream(source, duration=duration, options=options)
        else:
            events = captioner.caption(source, duration=duration, options=options)
        counted = (unwritten := Unwritten()).counting(events)
        _write(
            destination,
            item,
            list(counted) if isinstance(events, list) else counted,
            arguments.output,
        )
        unwritten.require_none()


def run(
    arguments: argparse.Namespace, options: SearchOptions, open_captioner: Callable[[], Captioner]
) -> None:
    named = bool(arguments.sources)
    if arguments.inputs != ([] if named else ["-"]) and (arguments.inputs or not arguments.live):
        raise EventcapError("a pipe, streams or cameras must be the only input; --live is for -")
    if not (named or arguments.live or arguments.webhook):
        _check(arguments, ["demo"])
        return _read_pipe(arguments, options, open_captioner)
    _check(arguments, ["demo", "segments", "duration"])

    def load() -> Callable[[str], LiveCaptioner]:
        pipeline = _live_pipeline(captioner := open_captioner())
        return partial(live_captioner, pipeline, writer_of(captioner), options)

    _follow(arguments, False, load)


def locate(
    arguments: argparse.Namespace,
    flagged: Sequence[str | Path],
    open_captioner: Callable[[], Captioner],
) -> None:
    """Every INPUT but - is a sentence. `flagged` are the sentences and pictures of the flags."""
    refuse_urls(typed := [each for each in arguments.inputs if each != "-"])
    if arguments.sources and "-" in arguments.inputs:
        raise EventcapError("- cannot be followed beside --stream or --camera")
    if file := next(filter(os.path.isfile, typed), None):
        raise EventcapError(f"{file}: live video must be the only input; an image is a --picture")
    if not (wanted := dict.fromkeys([*typed, *flagged])):
        raise EventcapError("give a SENTENCE or a --picture to be alerted to")
    _check(arguments, ["duration", "top_k", "per_video"])
    if not arguments.windows:
        raise EventcapError("--no-windows is not for a pipe, a stream or a camera")

    def load() -> Callable[[str], LiveAlerter]:
        pipeline = _live_pipeline(captioner := open_captioner())
        queries, snapshots = list(map(pipeline.query, wanted)), bool(arguments.thumbnails)
        least = arguments.min_confidence
        return partial(live_alerter, pipeline, writer_of(captioner), queries, least, snapshots)

    _follow(arguments, True, load)

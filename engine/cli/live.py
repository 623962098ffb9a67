"""The part of `run` that reads a pipe, a stream or a camera."""

import argparse
import io
import logging
import os
import select
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from engine.base.byte_source import ByteSource
from engine.base.errors import EventcapError
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.captioner import Captioner, pipeline_of
from engine.jobs.live import follow
from engine.media.live import sources
from engine.media.live.receiver import Receiver
from engine.output.destinations import Destination, OneFile, Stdout, open_destination
from engine.output.event_log import LIVE_FORMATS, EventLog, stream_events
from engine.output.results import Item, Result
from engine.session import LiveCaptioner

_log = logging.getLogger("eventcap")

_STDIN = "stdin"
_NOT_HERE = ("list", "demo", "cache", "workers", "ray", "durations", "annotations", "clips")


def _is_named(arguments: argparse.Namespace) -> bool:
    return arguments.stream is not None or arguments.camera is not None


class _Stdin(io.RawIOBase):
    """Ends at `stop`, even if its writer goes on."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._stop.is_set():
            if select.select([0], [], [], 0.1)[0]:
                return os.readv(0, [buffer])
        return 0


@contextmanager
def _stopping() -> Iterator[threading.Event]:
    """The first Ctrl-C, SIGTERM or SIGHUP only ends the input, so that the last event is closed."""
    stop, caught = threading.Event(), list[int]()

    def on_signal(number: int, _: object) -> None:
        if caught and number != signal.SIGHUP:  # a closing terminal may send two
            raise KeyboardInterrupt
        caught.append(number)
        stop.set()

    in_charge = threading.current_thread() is threading.main_thread()
    usual = {
        each: signal.signal(each, on_signal)
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if in_charge and (each, signal.getsignal(each)) != (signal.SIGHUP, signal.SIG_IGN)  # nohup
    }
    try:
        yield stop
    except EventcapError:
        if not caught:  # or else the input was only cut too short
            raise
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if signal.SIGINT in caught:
        raise KeyboardInterrupt


def _check(arguments: argparse.Namespace) -> None:
    named = _is_named(arguments)
    if arguments.inputs != ([] if named else ["-"]) and (arguments.inputs or not arguments.live):
        raise EventcapError("a pipe, a stream or a camera must be the only input; --live is for -")
    for name in _NOT_HERE + ("segments", "duration") * bool(named or arguments.live):
        if getattr(arguments, name):
            raise EventcapError(f"--{name} is not for a pipe, a stream or a camera")
    if not named and os.isatty(0):
        raise EventcapError("- reads a video from a pipe, and stdin is a terminal")
    if arguments.reconnect is not None and not arguments.reconnect >= 0:
        raise EventcapError(f"--reconnect must be 0 or more seconds, not {arguments.reconnect:g}")


def _destination(arguments: argparse.Namespace, item: Item) -> Stdout | OneFile:
    inputs = [Path("/dev/stdin")]
    destination = open_destination(arguments.output, arguments.format, [item], other_inputs=inputs)
    if not isinstance(destination, Stdout | OneFile) or destination.style.format.explained:
        raise EventcapError("a page or an output folder needs a video file; save the video first")
    name = destination.style.format.name
    if name not in LIVE_FORMATS and (_is_named(arguments) or arguments.live):
        raise EventcapError(f"live video is written as {', '.join(LIVE_FORMATS)}, not as {name}")
    return destination


def _write_live(destination: Destination, item: Item, events: Iterable[Event], output: str) -> None:
    chosen = destination.style.format
    if isinstance(destination, Stdout):
        stream_events(events, chosen, item, lambda text: destination.print([text]))
    elif os.path.exists(output) and not os.path.isfile(output):  # a named pipe or a device
        with open(output, "w", encoding="utf-8") as file:
            stream_events(events, chosen, item, partial(print, end="", file=file, flush=True))
    else:
        EventLog(Path(output), chosen, item).extend(events)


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


def _follow(
    arguments: argparse.Namespace,
    source: sources.LiveSource,
    live: LiveCaptioner,
    stop: threading.Event,
) -> Iterator[Event]:
    live.warm_up()
    reconnect = 60 if arguments.reconnect is None else arguments.reconnect
    return follow(live, Receiver(source, reconnect, stop), stop)


def _read_pipe(
    arguments: argparse.Namespace, options: SearchOptions, open_captioner: Callable[[], Captioner]
) -> None:
    """A pipe gives the same events as its file would, unless it is live."""
    item, duration = Item(Path(os.devnull), _STDIN, _STDIN), arguments.duration
    destination = _destination(arguments, item)
    chosen = destination.style.format
    options = chosen.adjusted(options)
    is_file = stat.S_ISREG(os.fstat(0).st_mode) and not arguments.live
    with nullcontext(threading.Event()) if is_file else _stopping() as stop:
        source = ByteSource(sys.stdin.buffer if is_file else _Stdin(stop), _STDIN)
        may_be_live = arguments.live is None and chosen.name in LIVE_FORMATS and duration is None
        seems_live = may_be_live and sources.is_real_time(source)
        captioner = open_captioner()
        live = LiveCaptioner(pipeline_of(captioner).kind, options) if arguments.live else None
        if seems_live and not arguments.segments:
            with suppress(EventcapError):  # the model or the options rule out live captioning
                live = LiveCaptioner(pipeline_of(captioner).kind, options)
        if seems_live and live:
            _log.info("stdin comes as it plays, so it is followed live (or give --no-live)")
        events: Iterable[Event]
        if live:
            events = _follow(arguments, sources.pipe(source), live, stop)
            return _write_live(destination, item, events, arguments.output)
        if arguments.segments:
            events = captioner.describe(source, arguments.segments, duration, options=options)
        elif chosen.pieces and chosen.streams(options):
            events = captioner.stream(source, duration=duration, options=options)
        else:
            events = captioner.caption(source, duration=duration, options=options)
        _write(destination, item, events, arguments.output)


def _read_named(
    arguments: argparse.Namespace, options: SearchOptions, open_captioner: Callable[[], Captioner]
) -> None:
    if arguments.stream is not None:
        source = sources.stream(arguments.stream, not arguments.insecure, arguments.name)
    else:
        source = sources.camera(arguments.camera, arguments.name)
    item = Item(Path(os.devnull), source.name, source.name)
    destination, live = (
        _destination(arguments, item),
        LiveCaptioner(pipeline_of(open_captioner()).kind, options),
    )
    with _stopping() as stop:
        events = _follow(arguments, source, live, stop)
        _write_live(destination, item, events, arguments.output)


def run(
    arguments: argparse.Namespace, options: SearchOptions, open_captioner: Callable[[], Captioner]
) -> int:
    _check(arguments)
    (_read_named if _is_named(arguments) else _read_pipe)(arguments, options, open_captioner)
    return 0

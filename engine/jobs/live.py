"""Follows a live source: one thread receives it, and the caller's finds its events."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from engine.base.events import Event
from engine.kernels.ops import resize
from engine.media.live.lag import LagMonitor
from engine.media.live.receiver import Arrival
from engine.media.pictures.frames import FrameSampler
from engine.session import LiveCaptioner

_QUEUE = 16  # small pictures. It fills only if the source comes faster than it plays.
_POLL_SECONDS = 0.1


class Sample(NamedTuple):
    picture: np.ndarray
    count: int  # type: ignore[assignment]
    origin: float


# A number is a break in the picture, after so many seconds. None is the end.
Message = Sample | float | Exception | None


def _sampled(arrivals: Iterable[Arrival], fps: float, side: int) -> Iterator[Message]:
    feed = FrameSampler(fps, side=side, fast=True)

    def taken(sampled: tuple[np.ndarray, int] | None) -> Iterator[Message]:
        if sampled:
            yield Sample(resize(sampled[0], side), sampled[1], feed.origin)

    def broken() -> Iterator[Message]:
        yield from taken(feed.finish())
        yield feed.end
        feed.restart()

    try:
        for arrival in arrivals:
            yield from taken(feed.add(*arrival)) if arrival else broken()
    except Exception:
        yield from broken()
        raise
    yield from broken()


def _received(messages: Iterator[Message], stop: threading.Event) -> Iterator[Sample | float]:
    """After `stop`, it waits only a moment for a receiver that is stuck in a read."""
    waiting, left = queue.Queue[Message](_QUEUE), threading.Event()

    def put(message: Message) -> None:
        while not left.is_set():
            with suppress(queue.Full):
                return waiting.put(message, timeout=_POLL_SECONDS)

    def receive() -> None:
        try:
            for message in messages:
                put(message)
            put(None)
        except Exception as error:
            put(error)

    (thread := threading.Thread(target=receive, daemon=True)).start()
    try:
        while True:
            stopping = stop.is_set()
            try:
                message = waiting.get(timeout=_POLL_SECONDS * (10 if stopping else 1))
            except queue.Empty:
                if stopping:
                    return
                continue
            if message is None:
                return
            if isinstance(message, Exception):
                raise message
            yield message
    finally:
        stop.set()
        left.set()
        thread.join(5 * _POLL_SECONDS)


def follow(
    live: LiveCaptioner,
    arrivals: Iterable[Arrival],
    stop: threading.Event,
    pace: LagMonitor | None = None,
) -> Iterator[Event]:
    """Each event as it closes. While it is behind, the last picture stands for those that come."""
    pace, fps, side = pace or LagMonitor("sampling fewer frames"), live.fps, live.side
    row, skipped = None, 0

    def catch_up() -> None:
        nonlocal skipped
        if row is not None:
            live.hold(row, skipped)
        skipped = 0

    for message in _received(_sampled(arrivals, fps, side), stop):
        if not isinstance(message, Sample):
            catch_up()
            live.finish(message)
            row = None
        elif pace.is_behind(message.count / fps, message.origin + live.seconds) and row is not None:
            skipped += message.count
        else:
            with pace.working():
                live.origin = message.origin
                catch_up()
                row = live.features_of(message.picture)
                live.hold(row, message.count)
        yield from live.take()
    catch_up()
    live.finish(live.seconds)
    yield from live.take()

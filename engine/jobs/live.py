"""Follows live sources. For each, one thread receives it and another finds its events or alerts."""

import logging
import queue
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from typing import Generic, TypeVar

from engine.base.errors import BadInput, EventcapError
from engine.media.live.lag import LagMonitor
from engine.media.live.receiver import Arrival, Receiver
from engine.media.live.sources import LiveSource
from engine.session.feed import Feed, LiveSample
from engine.session.follower import Follower, T

_log = logging.getLogger("eventcap")

_QUEUE = 16  # small pictures. It fills only if the source comes faster than it plays.
_POLL_SECONDS = 0.1

M = TypeVar("M")


class _Channel(Generic[M]):
    """A bounded queue, whose writers give up once its reader has left."""

    def __init__(self) -> None:
        self._waiting, self.left = queue.Queue[M](_QUEUE), threading.Event()

    def put(self, message: M) -> None:
        while not self.left.is_set():
            with suppress(queue.Full):
                return self._waiting.put(message, timeout=_POLL_SECONDS)

    def get(self, polls: int = 1) -> M:
        """Raises queue.Empty."""
        return self._waiting.get(timeout=polls * _POLL_SECONDS)


def _sampled(arrivals: Iterable[Arrival], feed: Feed) -> Iterator[LiveSample | float]:
    """A number is a break in the picture, after so many seconds."""

    def broken() -> Iterator[LiveSample | float]:
        samples, seconds = feed.finish()
        yield from samples
        yield seconds

    try:
        for arrival in arrivals:
            yield from feed.add(*arrival) if arrival else broken()
    except Exception:
        yield from broken()
        raise
    yield from broken()


def _received(messages: Iterator[M], stop: threading.Event) -> Generator[M | None, None, None]:
    """None stands for a pause. After `stop`, it waits only a moment for a stuck receiver."""
    channel = _Channel[M | Exception | None]()

    def receive() -> None:
        try:
            for message in messages:
                channel.put(message)
            channel.put(None)
        except Exception as error:
            channel.put(error)

    # The command's launcher looks for this name as it exits.
    (thread := threading.Thread(target=receive, name="receiver", daemon=True)).start()
    try:
        while True:
            stopping = stop.is_set()
            try:
                message = channel.get(10 if stopping else 1)
            except queue.Empty:
                if stopping:
                    return
                yield None
                continue
            if message is None:
                return
            if isinstance(message, Exception):
                raise message
            yield message
    finally:
        stop.set()
        channel.left.set()
        thread.join(5 * _POLL_SECONDS)


def follow(
    live: Follower[T], arrivals: Iterable[Arrival], stop: threading.Event, pace: LagMonitor
) -> Generator[T, None, None]:
    """What it finds, at once. While it is behind, the last picture stands for those that come."""
    feed, skipped = Feed(live.fps, live.side, live.snapshots, fast=True), 0
    with closing(_received(_sampled(arrivals, feed), stop)) as messages:
        for message in messages:
            if message is None:  # a writer's answer may have come
                pass
            elif not isinstance(message, LiveSample):
                live.repeat(skipped)
                live.finish(message)
                skipped = 0
            elif (
                pace.is_behind(message.sample.rows / live.fps, message.origin + live.seconds)
                and live.rows
            ):
                skipped += message.sample.rows
            else:
                with pace.working():
                    live.repeat(skipped)
                    live.show(message)
                skipped = 0
            yield from live.take()
    live.repeat(skipped)
    live.finish(live.seconds)
    yield from live.take()


def _follow_into(
    channel: _Channel[tuple[str, T] | Exception | None],
    name: str,
    live: Follower[T],
    arrivals: Iterable[Arrival],
    stop: threading.Event,
    quitting: threading.Event,
) -> None:
    """Its last message is its error, or None."""
    pace = LagMonitor(name, "sampling fewer frames")
    try:
        try:
            with closing(follow(live, arrivals, stop, pace)) as found:
                for each in found:
                    channel.put((name, each))
        finally:  # what a writer still holds outlives a source that fails
            for each in live.take_all(quitting.is_set):
                channel.put((name, each))
        channel.put(None)
    except Exception as error:
        channel.put(error)


def follow_all(
    followers: Mapping[LiveSource, Follower[T]], reconnect: float, stop: threading.Event
) -> Generator[tuple[str, T], None, None]:
    """What each finds, with its source's name, until all have ended or `stop` is set.

    If one of several fails, that is logged at once and raised only after the others have ended.
    """
    next(iter(followers.values())).warm_up()
    channel, threads = _Channel[tuple[str, T] | Exception | None](), []
    stops, running, failed = [threading.Event() for _ in followers], len(followers), 0
    try:
        for (source, live), own in zip(followers.items(), stops, strict=True):
            # A lone source that is not up yet ends the run, which can then be started again.
            arrivals = Receiver(source, reconnect, own, patient=len(followers) > 1)
            work = partial(_follow_into, channel, source.name, live, arrivals, own, stop)
            threads.append(threading.Thread(target=copy_context().run, args=[work], daemon=True))
            threads[-1].start()
        while running:
            for own in stops if stop.is_set() else ():
                own.set()
            try:
                message = channel.get()
            except queue.Empty:
                continue
            if isinstance(message, tuple):
                yield message
                continue
            running -= 1
            if message is None or (isinstance(message, BadInput) and stop.is_set()):
                continue  # it ended, or was only cut too short
            if len(followers) == 1 or not isinstance(message, BadInput):
                raise message
            failed += 1
            _log.error("error: %s", str(message))
    finally:
        for own in (channel.left, *stops):
            own.set()
        for thread in threads:
            thread.join(20 * _POLL_SECONDS)
    if failed:
        raise EventcapError(f"{failed} of {len(followers)} sources failed")

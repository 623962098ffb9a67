"""Cancellation, progress and stage timings.

The current Watch is a context variable, so the layers need not pass it down.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from engine.base.errors import Cancelled

T = TypeVar("T")
R = TypeVar("R")


class Watch:
    """Follows the calls that it is passed to, as `watch=`. Any thread may use it.

    `progress(done, total)` is called on the call's own thread, with the seconds of video read so
    far; in `caption_many`, with the sources read. `total` is None while it is unknown.
    """

    def __init__(self, progress: Callable[[float, float | None], object] | None = None) -> None:
        self._progress, self._cancelled = progress, False
        self._lock, self._timings = threading.Lock(), dict[str, float]()

    def cancel(self) -> None:
        """Makes its calls, and any later ones, raise Cancelled at their next frame or window."""
        self._cancelled = True

    @property
    def timings(self) -> dict[str, float]:
        """The seconds spent so far in each of `load`, `read`, `backbone` and `search`."""
        with self._lock:
            return dict(self._timings)

    def _spend(self, name: str, seconds: float) -> None:
        with self._lock:
            self._timings[name] = self._timings.get(name, 0.0) + seconds


_watch = ContextVar[Watch | None]("watch", default=None)
_stop = ContextVar[threading.Event | None]("stop", default=None)
_quiet = ContextVar("quiet", default=False)
_nested = ContextVar[list[float] | None]("nested", default=None)  # seconds of the inner stages


@contextmanager
def _set(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def use_watch(watch: Watch | None) -> AbstractContextManager[None]:
    """Sets the current Watch; None keeps it. Like `stage`, it must not be held across a yield."""
    return _set(_watch, watch or _watch.get())


def cancel_on(stop: threading.Event) -> AbstractContextManager[None]:
    """Work in this scope is cancelled by `stop` too."""
    return _set(_stop, stop)


def check_cancelled() -> None:
    if ((watch := _watch.get()) and watch._cancelled) or ((stop := _stop.get()) and stop.is_set()):
        raise Cancelled("cancelled")


def report_progress(done: float, total: float | None) -> None:
    if (watch := _watch.get()) and watch._progress and not _quiet.get():
        with _set(_watch, None):  # the callback may make calls of its own
            watch._progress(done, total)
    check_cancelled()


def mute_progress() -> AbstractContextManager[None]:
    """Suppresses progress, where the caller reports it in other units."""
    return _set(_quiet, True)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Counts the time towards `name`, less that of any stages inside it."""
    check_cancelled()
    watch, outer, inner, started = _watch.get(), _nested.get(), [0.0], time.perf_counter()
    try:
        with _set(_nested, inner):
            yield
    finally:
        spent = time.perf_counter() - started
        if watch:
            watch._spend(name, max(spent - inner[0], 0.0))
        if outer:
            outer[0] += spent


def scoped_steps(
    scope: Callable[[], AbstractContextManager[Any]], steps: Generator[T, None, R]
) -> Generator[T, None, R]:
    """Wraps a generator so that each step runs inside `scope()`."""
    try:
        while True:
            with scope():
                try:
                    item = next(steps)
                except StopIteration as end:
                    return end.value
            yield item
    finally:
        steps.close()


def with_progress(frames: Iterable[T], fps: float, duration: float) -> Generator[T, None, None]:
    """A video's sampled frames, timed and reported as they are read. `duration` may be 0."""
    report_progress(0.0, duration or None)
    for count, frame in enumerate(scoped_steps(lambda: stage("read"), (each for each in frames))):
        if count:
            report_progress(count / fps, max(duration, count / fps) if duration else None)
        yield frame

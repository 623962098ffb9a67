"""Works on several things at once, and gives the results in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from engine.base.watch import cancel_on, check_cancelled

T = TypeVar("T")
R = TypeVar("R")


def prefetch_map(
    work: Callable[[T], R], items: Iterable[T], at_once: int
) -> Generator[R, None, None]:
    """`map`, on that many threads. Closing it cancels the work under way, and waits for that."""
    if at_once == 1:
        yield from map(work, items)
        return
    stop, pending = threading.Event(), deque[Future[R]]()

    def stoppable(item: T) -> R:
        with cancel_on(stop):
            check_cancelled()
            return work(item)

    with ThreadPoolExecutor(at_once) as pool:
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, stoppable, item))
                while pending and (len(pending) == 2 * at_once or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            stop.set()

"""An ordered, prefetching map over a thread pool."""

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
    work: Callable[[T], R], items: Iterable[T], concurrency: int
) -> Generator[R, None, None]:
    """`map` on a thread pool. Closing it cancels the running work and waits for it to stop."""
    if concurrency == 1:
        yield from map(work, items)
        return
    stop, pending = threading.Event(), deque[Future[R]]()

    def stoppable(item: T) -> R:
        with cancel_on(stop):
            check_cancelled()
            return work(item)

    with ThreadPoolExecutor(concurrency) as pool:
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, stoppable, item))
                while pending and (len(pending) == 2 * concurrency or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            stop.set()

"""Batching: fixed-size batches, backing off when memory runs out, and the batch scheduler."""

import logging
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from engine.base.errors import OutOfMemory
from engine.base.forks import require_same_process
from engine.base.watch import check_cancelled, stage

T = TypeVar("T")
R = TypeVar("R")

_POLL_SECONDS = 0.25  # so that a call can be cancelled while it waits


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while group := list(islice(remaining, size)):
        yield group


class OomBackoff:
    """Runs work in batches, and permanently halves the batch size on OutOfMemory."""

    def __init__(self, batch_size: int, things: str, least: int = 1) -> None:
        self.batch_size, self._things, self._least = batch_size, things, least

    def halve(self, failed: int, error: OutOfMemory) -> None:
        """Re-raises `error` if the `failed` batch size was already the minimum."""
        if failed <= self._least:
            raise error
        self.batch_size = max(min(self.batch_size, failed // 2), self._least)
        logging.getLogger("eventcap").warning(
            "the GPU's memory ran out; going on with %s %d at a time", self._things, self.batch_size
        )

    def __call__(self, work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
        """`work` gives a result for each item."""
        results: list[R] = []
        while batch := items[len(results) : len(results) + self.batch_size]:
            try:
                results += work(batch)
            except OutOfMemory as error:
                self.halve(len(batch), error)
        return results


@dataclass(eq=False)
class _Request:
    items: Sequence[Any] = ()
    work: Hashable = None  # requests with equal work share a batch; None runs alone
    results: Sequence[Any] | None = None


class BatchScheduler:
    """Gives threads first-come, first-served access to one model, with dynamic batching.

    It never waits for a batch to fill: a batch is the compatible requests that are queued.
    """

    def __init__(self, most: int) -> None:
        self._most, self._changed = most, threading.Condition()
        self._waiting: list[_Request] = []
        self._holder: int | None = None
        self._process = os.getpid()
        self.batches = self.items = 0  # that `run_batched` has run

    def _wait(self, request: _Request) -> None:
        """Blocks until this thread holds the model, or another thread's batch has served it."""
        with self._changed:
            self._waiting.append(request)
            try:
                while request.results is None:
                    if self._holder is None and self._waiting[0] is request:
                        self._holder = threading.get_ident()
                        return
                    self._changed.wait(_POLL_SECONDS)
                    check_cancelled()
            finally:
                self._waiting = [each for each in self._waiting if each is not request]
                if self._holder is None:
                    self._changed.notify_all()

    @contextmanager
    def _turn(self, request: _Request) -> Iterator[None]:
        require_same_process(self._process, "session")
        with stage("search"):
            me = threading.get_ident()
            nested = self._holder == me
            try:
                if not nested:
                    self._wait(request)
                yield
            finally:
                if not nested and self._holder == me:
                    with self._changed:
                        self._holder = None
                        self._waiting = [each for each in self._waiting if each.results is None]
                        self._changed.notify_all()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Exclusive access to the model. Reentrant."""
        with self._turn(_Request()):
            yield

    def _compatible_requests(self, request: _Request) -> list[_Request]:
        room, others = self._most - len(request.items), []
        with self._changed:
            for each in self._waiting:
                if each.work == request.work and each.results is None and len(each.items) <= room:
                    others.append(each)
                    room -= len(each.items)
        return others

    def run_batched(
        self, work: Callable[..., Sequence[R]], items: Sequence[T], *settings: Hashable
    ) -> Sequence[R]:
        """`work(items, *settings)`, batched with other threads' items.

        `work` must return one result for each item, independent of the rest of the batch.
        """
        request = _Request(items, (work, settings))
        with self._turn(request):
            if request.results is not None:
                return request.results
            others = self._compatible_requests(request)
            try:
                results = work(
                    [item for each in (request, *others) for item in each.items], *settings
                )
            except Exception:
                if not others:
                    raise
                for each in others:  # any request may have caused it, so each retries alone
                    each.work = None
                others, results = [], work(items, *settings)
            self.batches, self.items, at = self.batches + 1, self.items + len(results), len(items)
            for each in others:
                each.results, at = results[at : at + len(each.items)], at + len(each.items)
            return results[: len(items)]

"""Asks the writer about recorded videos' events, many at a time, and gives them back in order."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from engine.base.errors import Unavailable
from engine.base.events import Event, View
from engine.base.storage import cache_key
from engine.base.watch import check_cancelled, stage
from engine.writer.answers import KeptAnswers, RememberedAnswers
from engine.writer.chat import NoService, Question
from engine.writer.prompts import NoAnswer, caption_request
from engine.writer.writer import Writer, unwritten

_BACKLOG = 256  # requests that may wait, each with about 60 kB of pictures
_MOST_IN_A_ROW = 8  # events that the endpoint fails, before it is taken to be down
_POLL_SECONDS = 0.1


class Footage(NamedTuple):
    """A video, as far as the writer needs it."""

    name: object
    still: Callable[[View], bytes] | None  # None if only its features are at hand
    answers: KeptAnswers | RememberedAnswers
    content: str | None  # its hash. Without one, a question is known by its pictures.


class Asked(NamedTuple):
    name: object
    event: Event
    answer: Future[str]


def answered(sentence: str) -> Future[str]:
    (future := Future[str]()).set_result(sentence)
    return future


class Rewriting:
    """One call's or one job's requests. Closing it drops those that have not been sent.

    A fault that every request would meet raises Unavailable from its next method.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer, self._stop, self._waiting = writer, threading.Event(), deque[Future[str]]()
        self._fault: Unavailable | None = None
        self._in_a_row = self.events = self.frames = 0

    def close(self) -> None:
        self._stop.set()
        for each in list(self._waiting):
            each.cancel()

    def _check(self) -> None:
        check_cancelled()
        if self._fault:
            raise self._fault

    def _on_answer(self, answer: Future[str]) -> None:
        """On the request's thread, so that a fault stops the others at once."""
        error = None if answer.cancelled() else answer.exception()
        self._in_a_row = self._in_a_row + 1 if isinstance(error, NoService) else 0
        if self._in_a_row >= _MOST_IN_A_ROW:
            name = self._writer.name
            error = Unavailable(f"{name}: it failed {_MOST_IN_A_ROW} events in a row ({error})")
        if isinstance(error, Unavailable) and not self._stop.is_set():
            self._fault = error
            self._stop.set()

    def _wait(self, answer: Future[str]) -> None:
        with stage("writer"):
            while not (answer.done() or wait([answer], _POLL_SECONDS).done):
                self._check()
        self._check()

    def ask(self, footage: Footage, event: Event, views: Sequence[View]) -> Asked:
        """Decodes the event's frames, unless its answer is kept. It waits only behind a backlog."""
        self._check()
        if footage.still is None:
            (nothing := Future[str]()).set_exception(NoAnswer("it has no video to look at"))
            return Asked(footage.name, event, nothing)
        views = views[: self._writer.frames]
        text, in_order, pictures = caption_request(event, self._writer.prompt), sorted(views), []
        if not footage.content:
            pictures = list(map(footage.still, in_order))
        times = round(event.start, 3), round(event.end, 3)
        video = footage.content or xxh3_128_hexdigest(b"".join(pictures))
        key = cache_key(video=video, times=times, frames=len(views), text=text)
        if sentence := footage.answers.get(key):
            self._in_a_row = 0
            return Asked(footage.name, event, answered(sentence))
        while self._waiting and (self._waiting[0].done() or len(self._waiting) >= _BACKLOG):
            self._wait(self._waiting[0])
            self._waiting.popleft()
        with stage("read"):
            pictures = pictures or list(map(footage.still, in_order))
        question = Question(text, pictures, in_order.index(views[0]))
        answer = self._writer.caption(question, self._stop, partial(footage.answers.add, key))
        answer.add_done_callback(self._on_answer)
        self._waiting.append(answer)
        self.events, self.frames = self.events + 1, self.frames + len(pictures)
        return Asked(footage.name, event, answer)

    def result(self, asked: Asked) -> Event:
        """The event with the writer's sentence; or with ours, and a warning."""
        self._wait(asked.answer)
        try:
            return self._writer.written(asked.event, asked.answer.result())
        except NoAnswer as error:
            return unwritten(asked.name, asked.event, error)

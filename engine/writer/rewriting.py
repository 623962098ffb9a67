"""Asks the writer about recorded videos' events, many at a time, and gives them back in order."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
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
_POLL_SECONDS, _SECONDS_TO_NOTE = 0.1, 60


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
        self._writer, self._stop = writer, threading.Event()
        self._recent: dict[str, Future[str]] = {}  # by key, so that a video's copy shares them
        self._fault: Unavailable | None = None
        self._in_a_row: list[NoService] = []
        self.events = self.frames = 0

    def close(self) -> None:
        self._stop.set()
        for each in self._recent.values():
            each.cancel()

    def _check(self) -> None:
        check_cancelled()
        if self._fault:
            raise self._fault

    def _on_answer(self, in_a_row: list[NoService], answer: Future[str]) -> None:
        """On the request's thread, so that a fault stops the others at once."""
        error = None if answer.cancelled() else answer.exception()
        if isinstance(error, NoService):
            in_a_row.append(error)
        else:
            in_a_row.clear()
        if len(in_a_row) >= _MOST_IN_A_ROW:
            name = self._writer.name
            error = Unavailable(f"{name}: it failed {_MOST_IN_A_ROW} events in a row ({error})")
        if isinstance(error, Unavailable) and not self._stop.is_set():
            self._fault = error
            self._stop.set()

    def _wait(self, name: object, answers: Collection[Future[str]]) -> None:
        """For any one of them."""
        note_at = time.monotonic() + _SECONDS_TO_NOTE
        with stage("writer"):
            while not (
                any(each.done() for each in answers)
                or wait(answers, _POLL_SECONDS, FIRST_COMPLETED).done
            ):
                self._check()
                if time.monotonic() > note_at:
                    note_at = math.inf
                    logging.getLogger("eventcap").info("%s: waiting for the writer", str(name))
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
            # A second run asks only for what failed, which is not in a row for all that.
            self._in_a_row = []
            return Asked(footage.name, event, answered(sentence))
        if key in self._recent:
            return Asked(footage.name, event, self._recent[key])
        if len(self._recent) >= _BACKLOG:
            self._wait(footage.name, self._recent.values())
            self._recent = {at: each for at, each in self._recent.items() if not each.done()}
        with stage("read"):
            pictures = pictures or list(map(footage.still, in_order))
        question = Question(text, pictures, in_order.index(views[0]))
        answer = self._writer.caption(question, self._stop, partial(footage.answers.add, key))
        answer.add_done_callback(partial(self._on_answer, self._in_a_row))
        self._recent[key] = answer
        self.events, self.frames = self.events + 1, self.frames + len(pictures)
        return Asked(footage.name, event, answer)

    def result(self, asked: Asked) -> Event:
        """The event with the writer's sentence; or with ours, and a warning."""
        self._wait(asked.name, [asked.answer])
        try:
            return self._writer.written(asked.event, asked.answer.result())
        except NoAnswer as error:
            return unwritten(asked.name, asked.event, error)

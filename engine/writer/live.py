"""A writer for live video. The video never waits for it: an event does, up to a deadline."""

import math
import threading
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from engine.base.errors import Unavailable
from engine.base.live_events import LiveEvent
from engine.writer.chat import Question
from engine.writer.prompts import NoAnswer, caption_request
from engine.writer.stills import as_jpeg
from engine.writer.views import AS_GOOD, typical_rows, unit
from engine.writer.writer import Writer, unwritten

DEADLINE = 30.0  # seconds
_MOST_FRAMES = 256


class Frame(NamedTuple):
    time: float
    features: np.ndarray
    jpeg: bytes


class Request:
    """A question with a deadline."""

    def __init__(
        self, ask: Callable[[Question, threading.Event], Future[str]], question: Question
    ) -> None:
        self._stop, self._deadline = threading.Event(), time.monotonic() + (question.timeout or 0)
        self._answer = ask(question, self._stop)

    def is_over(self, last_call: float) -> bool:
        return self._answer.done() or time.monotonic() >= min(self._deadline, last_call)

    def answer(self) -> str:
        """Raises NoAnswer for any fault, since the endpoint may be back for the next."""
        if not self._answer.done():
            self._stop.set()
            self._answer.cancel()
            raise NoAnswer("it did not answer in time")
        try:
            return self._answer.result()
        except Unavailable as error:
            raise NoAnswer(str(error)) from None


class RecentFrames:
    """A live video's samples. The older they are, the fewer are kept."""

    def __init__(self, writer: Writer, name: str, fps: float) -> None:
        writer.connect()
        self._writer, self._name, self._fps = writer, name, fps
        self._frames: list[Frame] = []
        self._timeout = writer.timeout or DEADLINE

    def see(self, time: float, features: np.ndarray, snapshot: np.ndarray) -> None:
        if self._frames and time < self._frames[-1].time:  # the clock has started again
            self._frames = []
        self._frames.append(Frame(time, features.copy(), as_jpeg(snapshot)))
        if len(self._frames) > _MOST_FRAMES:
            del self._frames[1 : _MOST_FRAMES // 2 : 2]

    def _between(self, start: float, end: float) -> list[Frame]:
        first, stop = (bisect_left(self._frames, at, key=lambda f: f.time) for at in (start, end))
        return self._frames[first:stop]

    def _during(self, start: float, end: float) -> list[Frame]:
        """Or else the one that was held meanwhile."""
        return self._between(start, end) or self._between(-math.inf, end)[-1:] or self._frames[:1]

    def _question(self, text: str, frames: Sequence[Frame]) -> Question:
        """The first is the main one."""
        order = sorted(range(len(frames)), key=lambda at: frames[at].time)
        return Question(text, [frames[at].jpeg for at in order], order.index(0), self._timeout)


class LiveWriter(RecentFrames):
    """Gives events back in their order, with the writer's sentences."""

    def __init__(self, writer: Writer, name: str, fps: float) -> None:
        super().__init__(writer, name, fps)
        self._waiting = deque[tuple[LiveEvent, Request]]()

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def _telling(self, event: LiveEvent) -> list[Frame]:
        own = self._during(event.start, event.end)
        count = min(max(round((event.end - event.start) * self._fps), 1), _MOST_FRAMES)
        ends, times = np.linspace(event.start, event.end, count + 1)[1:], [f.time for f in own]
        rows = [own[max(bisect_right(times, each) - 1, 0)] for each in ends]
        features = unit(np.stack([each.features for each in rows]))

        def sharpest(row: int) -> Frame:
            """Of like pictures, a blurred one makes the smaller JPEG."""
            alike = (rows[at] for at in np.flatnonzero(features @ features[row] >= AS_GOOD))
            return max(alike, key=lambda each: len(each.jpeg), default=rows[row])

        return list(map(sharpest, typical_rows(features)[: self._writer.frames]))

    def exchange(self, found: Sequence[LiveEvent], last_call: float) -> list[LiveEvent]:
        for event in found:
            text = caption_request(event, self._writer.prompt)
            question = self._question(text, self._telling(event))
            self._waiting.append((event, Request(self._writer.caption, question)))
        ready = []
        while self._waiting and self._waiting[0][1].is_over(last_call):
            event, request = self._waiting.popleft()
            try:
                ready.append(self._writer.written(event, request.answer()))
            except NoAnswer as error:
                ready.append(unwritten(self._name, event, error))
        return ready

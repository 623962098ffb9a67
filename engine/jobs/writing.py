"""A job's results, with a writer's sentences.

This follows the journal and any Ray workers. So kept results serve every writer and prompt, and
the key never leaves this process.
"""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from engine.base.errors import BadInput
from engine.base.events import Explanation
from engine.jobs.job import Outcome
from engine.output.results import Item, Result, Unwritten
from engine.writer.captioning import file_footage
from engine.writer.rewriting import Asked, Rewriting
from engine.writer.writer import Writer

_log = logging.getLogger("eventcap")


class JobWriter:
    """Takes each outcome, and hands it to `deliver` once its answers have come."""

    def __init__(
        self, writer: Writer, fps: float, deliver: Callable[[Item, Outcome], None]
    ) -> None:
        self._writer, self._fps, self._deliver = writer, fps, deliver
        self._rewriting, self._waiting = (
            Rewriting(writer),
            deque[tuple[Item, Result, list[Asked]]](),
        )
        self.close, self.unwritten = self._rewriting.close, Unwritten()

    def add(self, item: Item, outcome: Outcome) -> None:
        if isinstance(outcome, BadInput):
            return self._deliver(item, outcome)
        assert outcome.views is not None
        try:
            with file_footage(self._writer, item.path, self._fps) as footage:
                pairs = zip(outcome.events, outcome.views, strict=True)
                self._waiting.append(
                    (item, outcome, [self._rewriting.ask(footage, *each) for each in pairs])
                )
        except BadInput as error:
            self._deliver(item, error)
        while self._waiting and all(each.answer.done() for each in self._waiting[0][2]):
            self._deliver_next()

    def _deliver_next(self) -> None:
        item, result, asked = self._waiting.popleft()
        events = tuple(self.unwritten.counting(map(self._rewriting.result, asked)))
        # The localizer's weights were for our own words.
        why = result.explanations and tuple(
            Explanation(each.start, each.end, (), ()) for each in events
        )
        self._deliver(item, replace(result, events=events, explanations=why, views=None))

    def finish(self) -> None:
        while self._waiting:
            self._deliver_next()
        if sent := self._rewriting.events:
            _log.info(
                "sent %d frames of %d events to %s",
                self._rewriting.frames,
                sent,
                self._writer.model,
            )

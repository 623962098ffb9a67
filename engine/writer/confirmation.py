"""Holds an alert back until the writer sees what it claims.

The backbone matches "a person falling" as soon as there is a person, and the fall may come a minute
later. So after a "no" the writer is asked again, whenever the picture has changed, until the match
ends. If it fails to answer, the alert is raised as ours.
"""

import io
import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np
from PIL import Image

from engine.base.events import OURS
from engine.base.live_events import Alert
from engine.writer.live import Frame, RecentFrames, Request
from engine.writer.prompts import NoAnswer, confirmation_request
from engine.writer.writer import Writer

_log = logging.getLogger("eventcap")

_BETWEEN_QUESTIONS = 2.0  # seconds of video


@dataclass
class _Match:
    begin: Alert  # as it has been raised, or would be on a "yes"
    end: Alert | None = None
    is_raised: bool = False
    request: Request | None = None
    newest: Frame | None = None  # that the writer has been shown
    is_settled: bool = False  # it has ended, and nothing more will be asked
    ready: list[Alert] = field(default_factory=list)


def _moved(alert: Alert, frames: Sequence[Frame]) -> Alert:
    """To the frames in which the writer is looking for it."""
    start, end = frames[0].time, frames[-1].time
    wall_start, wall_end = (
        alert.wall_start + timedelta(0, at - alert.start) for at in (start, end)
    )
    picture = None if alert.thumbnail is None else np.array(Image.open(io.BytesIO(frames[-1].jpeg)))
    return replace(
        alert, start=start, end=end, wall_start=wall_start, wall_end=wall_end, thumbnail=picture
    )


class AlertConfirmer(RecentFrames):
    """Only `sentences` can be put to the writer. A picture's alerts pass as ours."""

    def __init__(self, writer: Writer, name: str, fps: float, sentences: Collection[str]) -> None:
        super().__init__(writer, name, fps)
        self._sentences, self._matches = sentences, list[_Match]()

    @property
    def is_waiting(self) -> bool:
        return any(each.request for each in self._matches)

    def _unseen(self, match: _Match) -> list[Frame]:
        end = match.end.end if match.end else math.inf
        if (newest := match.newest) is None:
            return self._during(match.begin.start, end)
        later = self._between(math.nextafter(newest.time, math.inf), end)
        if not (later and (match.end or later[-1].time >= newest.time + _BETWEEN_QUESTIONS)):
            return []
        return [each for each in later if not np.array_equal(each.features, newest.features)]

    def _ask(self, match: _Match) -> None:
        if not (unseen := self._unseen(match)):
            return
        count = min(self._writer.frames, len(unseen))
        newest_first = [unseen[round(at)] for at in np.linspace(len(unseen) - 1, 0, count)]
        if match.newest:
            match.begin = _moved(match.begin, unseen)
        text = confirmation_request(match.begin.sentence, self._writer.prompt)
        match.request = Request(self._writer.confirm, self._question(text, newest_first))
        match.newest = unseen[-1]

    def _decide(self, match: _Match, request: Request) -> None:
        match.request = None
        try:
            match.is_raised = request.answer() == "yes"
            match.begin = replace(match.begin, writer=self._writer.model)
        except NoAnswer as error:
            _log.warning(
                "%s: the writer failed on %r at %.1f s (%s), so the alert is raised unconfirmed",
                *(self._name, match.begin.sentence, match.begin.start, str(error)),
            )
            match.begin = replace(match.begin, writer=OURS, writer_error=str(error))
            match.is_raised = True

    def _advance(self, match: _Match, last_call: float) -> None:
        if match.request and match.request.is_over(last_call):
            self._decide(match, match.request)
            match.ready += [match.begin] * match.is_raised
        if not (match.is_raised or match.request):
            self._ask(match)
        if (end := match.end) and not match.request:
            match.is_settled = True
            if match.is_raised:
                begin = match.begin
                end = replace(
                    end, end=max(end.end, begin.end), wall_end=max(end.wall_end, begin.wall_end)
                )
                match.ready.append(
                    replace(
                        end, start=begin.start, wall_start=begin.wall_start, writer=begin.writer
                    )
                )
            else:
                _log.info(
                    "%s: no alert for %r from %.1f to %.1f s, which the writer did not see",
                    *(self._name, end.sentence, end.start, end.end),
                )

    def exchange(self, found: Sequence[Alert], last_call: float) -> list[Alert]:
        ready = []
        for alert in found:
            if alert.sentence not in self._sentences:
                ready.append(replace(alert, writer=OURS))
            elif alert.state == "begin":
                self._matches.append(_Match(alert))
            else:
                own = (each for each in self._matches if each.begin.sentence == alert.sentence)
                next(each for each in own if not each.end).end = alert
        # A sentence's matches are asked about together, or their delays would add up. But they come
        # out in turn, so that each `begin` is followed by its own `end`.
        still_open = set[str]()
        for match in self._matches:
            if not match.is_settled:
                self._advance(match, last_call)
            if match.begin.sentence not in still_open:
                ready, match.ready = ready + match.ready, []
            if not match.is_settled:
                still_open.add(match.begin.sentence)
        self._matches = [each for each in self._matches if each.ready or not each.is_settled]
        return ready

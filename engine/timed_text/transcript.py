"""What is said and written between two times."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

from engine.base.events import Event
from engine.timed_text.lines import SEEN, Line, TimedText, Track

_GLIMPSE = 0.75  # seconds; a line's times are known only to about half of one


class _Intervals:
    def __init__(self, lines: Iterable[Line]) -> None:
        self.lines = sorted(lines, key=lambda each: each.start)
        self._starts = [each.start for each in self.lines]
        self._reach = list(accumulate((each.end for each in self.lines), max))

    def within(self, start: float, end: float) -> list[Line]:
        near = self.lines[bisect_left(self._reach, start) : bisect_left(self._starts, end)]
        return [each for each in near if each.end > start]


class Transcript:
    """People's subtitles are more exact than a recognizer, so speech only fills their gaps."""

    def __init__(self, text: TimedText) -> None:
        subtitles = _Intervals(text.subtitles[0] if text.subtitles else ())
        unheard = (each for each in text.speech if not subtitles.within(each.start, each.end))
        self._said, self._written = (
            _Intervals([*subtitles.lines, *unheard]),
            _Intervals(text.screen),
        )

    @property
    def lines(self) -> Track:
        return self._said.lines

    def beginning(self, start: float, end: float) -> list[Line]:
        return [each for each in self._said.within(start, end) if each.start >= start]

    def speech(self, start: float, end: float) -> str:
        """A word belongs where its middle is. So does a subtitle, and to any span that it fills."""
        pieces = (
            line.text
            if line.start <= start and end <= line.end and not line.words
            else "".join(word for word, at in line.timed_words() if start <= at < end).strip()
            for line in self._said.within(start, end)
        )
        return " ".join(filter(None, pieces))

    def _screen_text(self, start: float, end: float) -> str:
        margin = min(_GLIMPSE, (end - start) / 2.5)
        shown = self._written.within(start + margin, end - margin)
        return "\n".join(dict.fromkeys(each.text for each in shown))

    def added_to(self, event: Event) -> Event:
        speech, written = (
            read(event.start, event.end) for read in (self.speech, self._screen_text)
        )
        return replace(event, speech=speech, screen_text=written, evidence=event.evidence or SEEN)

"""Subtitles and chapters. Each takes one video's events in the order that they start."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest

from engine.base.console import printable
from engine.base.events import Event
from engine.output.listings import credited, whole_milliseconds
from engine.timed_text.lines import WRITTEN

# SRT has no escapes. An invisible word joiner keeps players from seeing a tag, a code or a time.
_SRT_MARKUP = re.compile(r"(?<=<)(?=\S)|(?<=[{\\])|(?<=--)(?=>)")
_SHORTEST_CHAPTER = 10  # seconds. YouTube ignores a list that has a shorter one.
_VTT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def _one_line(sentence: str) -> str:
    return printable(" ".join(sentence.split()))


@dataclass(frozen=True)
class _Cue(Event):
    also: tuple[str, ...]  # the sentences of other events with the very same times


def _lines(event: Event) -> str:
    return "\n".join(map(_one_line, (credited(event), *getattr(event, "also", ()))))


def one_at_a_time(events: Iterable[Event]) -> list[Event]:
    """Cues that never overlap. Each moment shows the event that began last, or else the shorter.

    So an event that lies over others is shown only where they leave a gap.
    """
    by_times: dict[tuple[float, float], list[Event]] = {}
    for event in events:
        by_times.setdefault((event.start, event.end), []).append(event)
    waiting = sorted(by_times, key=lambda times: (-times[0], times[1]))
    begun: list[tuple[float, float]] = []
    shown: list[tuple[tuple[float, float], float, float]] = []
    for start, end in pairwise(sorted({at for times in by_times for at in times})):
        while waiting and waiting[-1][0] <= start:
            begun.append(waiting.pop())
        while begun and begun[-1][1] <= start:
            begun.pop()
        if begun:
            carries_on = shown and shown[-1][0] == begun[-1]
            shown.append((begun[-1], shown.pop()[1] if carries_on else start, end))
    cues: list[Event] = []
    for times, start, end in shown:
        low, high = whole_milliseconds(Event(start, end, "", 0))
        if (start, end) == times or high > low:
            own, (_, *others) = by_times[times][0], dict.fromkeys(map(credited, by_times[times]))
            cue = _Cue(start, end, own.sentence, own.confidence, tuple(others))
            cues.append(replace(cue, evidence=own.evidence, writer=own.writer))
    return cues


def _milliseconds(event: Event) -> tuple[int, int]:
    start, end = whole_milliseconds(event)
    return start, max(end, start + 1)  # players drop a cue of no length


def _times(event: Event, point: str) -> str:
    return " --> ".join(
        f"{at // 3_600_000:02}:{at // 60_000 % 60:02}:{at // 1000 % 60:02}{point}{at % 1000:03}"
        for at in _milliseconds(event)
    )


def _marked(events: Iterable[Event]) -> Iterator[tuple[Event, str]]:
    """With their lines. A heading or a typed sentence could pass for speech when the file is read
    as the video's subtitles, so the first gets a mark. So does every cue of a writer's."""
    from engine.timed_text.own_subtitles import MARK, is_caption

    is_marked = False
    for event in events:
        needs_mark = not (is_marked or event.evidence is None or is_caption(event.sentence))
        is_marked = is_marked or needs_mark
        yield event, _lines(event) + MARK * (needs_mark or bool(event.writer))


def srt_cues(key: str, events: Iterable[Event]) -> Iterator[str]:
    for number, (event, lines) in enumerate(_marked(events), 1):
        text = _SRT_MARKUP.sub("\N{WORD JOINER}", lines)
        yield f"{number}\n{_times(event, ',')}\n{text}\n\n"


def vtt_cues(key: str, events: Iterable[Event]) -> Iterator[str]:
    header = "WEBVTT\n\n"  # held back, so that a refused video prints nothing
    for event, lines in _marked(events):
        text = lines.translate(_VTT_ESCAPES)
        yield f"{header}{_times(event, '.')}\n{text}\n\n"
        header = ""
    yield header


def chapter_lines(key: str, events: Iterable[Event], duration: float = 0) -> Iterator[str]:
    """As video sites read them from a description: whole seconds that rise from 0:00.

    A chapter that would be too short takes in the next event, and is named after its
    headings, or else its longest event.
    """
    chapters: dict[int, list[Event]] = {}
    second = 0
    for event in events:
        start = math.ceil(round(event.start, 7))  # a second sooner would show the shot before
        if chapters and start >= second + _SHORTEST_CHAPTER:
            second = start
        chapters.setdefault(second, []).append(event)
        duration = max(duration, event.end)
    if second and duration < second + _SHORTEST_CHAPTER:
        last = chapters.pop(second)
        chapters[max(chapters)] += last
    for second, parts in chapters.items():
        event = max(parts, key=lambda each: (round(each.end - each.start, 3), each.confidence))
        headings = dict.fromkeys(credited(each) for each in parts if each.evidence == WRITTEN)
        hours, minutes = divmod(second // 60, 60)
        clock = f"{f'{hours}:{minutes:02}' if hours else minutes}:{second % 60:02}"
        yield f"{clock} {_one_line(' / '.join(headings) or credited(event))}\n"


def ffmetadata_chapters(key: str, events: Iterable[Event]) -> Iterator[str]:
    """As FFmpeg reads them, to put into a video file."""
    events = list(events)
    yield ";FFMETADATA1\n"
    for event, following in zip_longest(events, events[1:]):
        start, end = _milliseconds(event)
        end = min(end, _milliseconds(following)[0]) if following else end
        # The space keeps a last backslash from joining two lines, as FFmpeg would have it.
        title = re.sub(r"[=;#\\]", r"\\\g<0>", re.sub(r"\\$", r"\\ ", _one_line(credited(event))))
        if end > start:
            yield f"\n[CHAPTER]\nTIMEBASE=1/1000\nSTART={start}\nEND={end}\ntitle={title}\n"

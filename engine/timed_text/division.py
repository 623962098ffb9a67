"""Divides the picture's events at slides and at changes of topic, and adds their text."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from engine.base.events import Event, RegionEvent
from engine.base.options import SearchOptions
from engine.timed_text.lines import SAID, WRITTEN, TimedText
from engine.timed_text.slides import Slide, find_slides
from engine.timed_text.topics import topics
from engine.timed_text.transcript import Transcript

_SLIVER = 1.5  # seconds that are too few for an event of their own
_GAP = 0.25  # seconds
_FIRST_WORDS, _ONLY_HEARD = 60, 0.5  # the characters that name such an event, and its confidence
_BACKDROP = 600.0  # seconds after which a slide is only a backdrop, as a podcast's cover is


def _titled(event: Event, slide: Slide) -> Event:
    return replace(event, sentence=slide.heading, confidence=slide.confidence, evidence=WRITTEN)


def _named(event: Event, slides: list[Slide]) -> Event:
    """By the slide that is shown for most of it."""
    for slide in slides:
        if (
            min(slide.end, event.end) - max(slide.start, event.start)
            > (event.end - event.start) / 2
        ):
            return _titled(event, slide)
    return event


def _around(events: Iterable[Event], slides: list[Slide]) -> Iterator[Event]:
    """The slides, and what they leave of the events. One that spans others passes unchanged."""
    waiting, done, reach = deque(replace(each) for each in slides), 0.0, 0.0

    def next_slide() -> Event:
        slide = waiting.popleft()
        return _titled(Event(slide.start, slide.end, "", 0), slide)

    for event in events:
        if event.start < reach - 1e-6:
            yield _named(event, slides)
            continue
        reach, done = event.end, max(done, event.start)
        while waiting and (slide := waiting[0]).start < reach:
            if slide.start - done >= _SLIVER:
                yield replace(event, start=done, end=slide.start)
            else:
                slide.start = min(slide.start, done)
            done = max(done, slide.end)
            if slide.end > reach:
                break
            if reach - slide.end < _SLIVER and not (len(waiting) > 1 and waiting[1].start < reach):
                slide.end = done = reach
            yield next_slide()
        if done < reach:
            yield replace(event, start=done)
            done = reach
    while waiting:
        waiting[0].end = min(waiting[0].end, reach) if waiting[0].start < reach else waiting[0].end
        yield next_slide()


def _by_topic(events: Iterable[Event], transcript: Transcript, lone_slide: bool) -> Iterator[Event]:
    reach = 0.0
    for event in events:
        start, end = event.start, event.end
        is_whole = event.evidence == WRITTEN and end - start < _BACKDROP and not lone_slide
        if is_whole or start < reach - 1e-6:
            yield event
        else:
            for first, last, words in topics(transcript.beginning(start, end), start, end):
                named = replace(event, sentence=f"{event.sentence}: {words}", evidence=SAID)
                yield replace(named, start=first, end=last) if words else event
        reach = max(reach, end)


def _spoken(transcript: Transcript, start: float, end: float) -> Iterator[Event]:
    for first, last, keywords in topics(transcript.beginning(start, end), start, end):
        if words := transcript.speech(first, last):
            sentence = keywords or words[:_FIRST_WORDS] + "…" * (len(words) > _FIRST_WORDS)
            yield Event(first, last, sentence, _ONLY_HEARD, evidence=SAID)


def _without_gaps(events: Iterable[Event], transcript: Transcript, until: float) -> Iterator[Event]:
    """What is said where the picture has no event, as by a voice off screen, is one too.

    A file's sound often outlasts its picture by a few words, and the last event takes those in.
    """
    reach, maybe_last = 0.0, None
    for event in events:
        if maybe_last:
            yield maybe_last
        if event.start > reach + _GAP:
            yield from _spoken(transcript, reach, event.start)
        reach = max(reach, event.end)
        maybe_last = event if event.end == reach and _GAP < until - reach < _SLIVER else None
        if not maybe_last:
            yield event
    if maybe_last:
        yield replace(maybe_last, end=until)
    elif until > reach + _GAP:
        yield from _spoken(transcript, reach, until)


def with_text(
    events: Iterable[Event], text: TimedText, options: SearchOptions | None
) -> Iterator[Event]:
    """Lazily, unless there is a `top_k`. Without `options`, their times stay as they are."""
    slides, transcript = find_slides(text.screen), Transcript(text)
    if options:
        events = _by_topic(_around(events, slides), transcript, len(slides) == 1)
        heard = text.speech[-1].end if text.speech else 0  # subtitles may outlast the video
        events = _without_gaps(events, transcript, heard)
        events = (each for each in events if each.confidence >= options.min_confidence)
        if options.top_k:
            found = list(events)
            best = sorted(range(len(found)), key=lambda at: -found[at].confidence)[: options.top_k]
            events = (found[at] for at in sorted(best))
    else:
        events = (e if isinstance(e, RegionEvent) else _named(e, slides) for e in events)
    return map(transcript.added_to, events)

"""A job's inputs and results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from engine.base.errors import EventcapError
from engine.base.events import OURS, Event, Explanation, View
from engine.extraction.files import SUFFIXES
from engine.media.info import MediaInfo
from engine.timed_text.lines import TimedText


@dataclass(frozen=True)
class Item:
    """One video to work on."""

    path: Path  # its file, or the store that holds its features
    key: str  # its name in the results
    name: str  # its place in an output folder, without the format's suffix
    member: str | None = None  # its id in the store
    duration: float | None = None  # for features, which have no clock
    # A hit from a cache whose video is not at `path`. Any file there is another: never open it.
    offline: bool = False
    media: MediaInfo | None = None  # as a cache has it, for a timeline
    label: str | None = None  # shown in place of the path, to a client who may not know that

    @property
    def is_video(self) -> bool:
        return self.member is None and self.path.suffix.lower() not in SUFFIXES


@dataclass(frozen=True)
class Result:
    """`duration` and `explanations` may be missing unless the output is a page."""

    duration: float | None
    events: tuple[Event, ...]
    explanations: tuple[Explanation, ...] | None = None  # one for each event
    damage: str | None = None  # why they cover only a part of the video
    transcript: tuple[tuple[float, float, str], ...] | None = None  # for a page: start, end, text
    refusals: dict[str, str] | None = None  # why a sentence was searched for only in the text
    views: tuple[tuple[View, ...], ...] | None = None  # of each event, for a writer


class Unwritten:
    """Counts the events that a writer failed on, so that a run can fail once all are output."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, event: Event) -> None:
        self.count += bool(event.writer_error)

    def counting(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            self.add(event)
            yield event

    def require_none(self) -> None:
        if self.count:
            events = f"{self.count} event{'s' * (self.count > 1)}"
            raise EventcapError(
                f"the writer failed on {events}, which the output marks as {OURS}'s"
            )


def transcript_of(text: TimedText | None) -> tuple[tuple[float, float, str], ...] | None:
    if text is None:
        return None
    from engine.timed_text.transcript import Transcript

    return tuple((each.start, each.end, each.text) for each in Transcript(text).lines)


Results = list[tuple[Item, Result]]


def by_item(results: Results) -> Results:
    """Each item once. A search for several sentences may give one several times."""
    joined: dict[Item, Result] = {}
    for item, own in results:
        if before := joined.get(item):
            why = (*(before.explanations or ()), *(own.explanations or ()))
            own = replace(own, events=before.events + own.events, explanations=why or None)
        joined[item] = own
    return list(joined.items())

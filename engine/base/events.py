"""The result types."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

Evidence = Literal["seen", "said", "written"]

OURS = "eventcap"  # as the `writer` of an event


@dataclass(frozen=True)
class Event:
    """Times are in seconds. `confidence` runs from 0 to 1.

    `speech` and `screen_text` are what is said and written meanwhile, or None if the video has no
    text. `evidence` says whether the sentence was "seen", "said" or "written". Every hit has it,
    and every event of a video with text.

    With a writer, `writer` names the model whose sentence it is: the writer's, or else "eventcap",
    and then `writer_error` says why. `confidence` is always of eventcap's own sentence.
    """

    start: float
    end: float
    sentence: str
    confidence: float
    speech: str | None = field(default=None, kw_only=True, repr=False)
    screen_text: str | None = field(default=None, kw_only=True, repr=False)
    evidence: Evidence | None = field(default=None, kw_only=True, repr=False, compare=False)
    writer: str | None = field(default=None, kw_only=True, repr=False)
    writer_error: str | None = field(default=None, kw_only=True, repr=False)


class View(NamedTuple):
    """The most typical moment of one view in an event, and the stretch round it that is as good."""

    first: float
    time: float
    last: float


@dataclass(frozen=True)
class Hit(Event):
    """A place in one of many videos. It is at `path`, or if `offline` was last seen there."""

    path: Path
    offline: bool = False


@dataclass(frozen=True)
class Box:
    """Sides are shares of the upright picture's width and height, from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float
    time: float | None = None  # in seconds; None on a still image
    phrase: str | None = None  # the part of a located sentence that it shows


@dataclass(frozen=True)
class RegionEvent(Event):
    """An event that says where, too. On a still image it starts and ends at 0."""

    boxes: tuple[Box, ...]


@dataclass(frozen=True)
class Explanation:
    """The localizer's frame and word weights for an event's sentence."""

    start: float  # in seconds: the stretch of video round the event that `curve` covers
    end: float
    curve: tuple[float, ...]  # how well the sentence fits, from 0 to 1, in equal steps of time
    words: tuple[tuple[str, float], ...]  # each word with its weight; the weights sum to 1

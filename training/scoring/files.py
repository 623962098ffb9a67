"""Reads predictions and timed references for scoring. Training never imports this."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from engine.annotations.entries import AnnotationFile
from engine.annotations.reading import read_source, sentences_of, warn_of_unread
from engine.annotations.timestamps import durations_of, segment_of
from training.scoring.events import Segment, Segments

_log = logging.getLogger("eventcap")

FAR_PAST = 5  # times a video's duration; published files only overshoot it a little


class Timed(NamedTuple):
    segment: Segment
    sentence: str


Videos = dict[str, list[Timed]]


@dataclass(frozen=True)
class References:
    videos: Videos
    durations: dict[str, float]


def segments_of(videos: Videos) -> Segments:
    return {name: [each.segment for each in own] for name, own in videos.items()}


def last_time(events: list[Timed]) -> float:
    return max(max(each.segment) for each in events)


def _videos(source: AnnotationFile, every_video: bool) -> Videos:
    videos: Videos = {}
    backwards, blank = [], []
    for entry in source.entries:
        try:
            events = list(map(Timed, map(segment_of, entry.captions), sentences_of(source, entry)))
        except ValueError as error:
            raise source.fault(entry, f"has bad times: {error}") from error
        if not events and (every_video or entry.duration is not None):
            raise source.fault(entry, "has no sentence with times")
        blank += [entry for each in events if not each.sentence.strip()]
        videos.setdefault(entry.video, []).extend(events)
        backwards += [
            (entry, *each.segment) for each in events if each.segment[0] > each.segment[1]
        ]
    if backwards:  # published references have a few, so this is no error
        entry, start, end = backwards[0]
        first = source.fault(entry, f"has an event that starts at {start:g} and ends at {end:g}")
        _log.warning("%s; %d such reversed events match nothing", first, len(backwards))
    if blank:
        _log.warning("%s (%d such)", source.fault(blank[0], "has an empty sentence"), len(blank))
    warn_of_unread(source)
    return videos


def read_predictions(path: Path) -> Videos:
    return _videos(read_source(path), every_video=False)


def read_references(path: Path, subset: str = "validation") -> References:
    """A video whose duration is not given ends with its last event."""
    source = read_source(path, subset)
    videos, given = _videos(source, every_video=True), durations_of(source)
    ends = {name: last_time(own) for name, own in videos.items()}
    if far := [name for name in given if ends[name] > FAR_PAST * given[name]]:
        _log.warning(
            "%s: %r lasts %g seconds, but its events run to %g; times must be in seconds, not "
            "milliseconds or frames (%d such videos)",
            *(path, far[0], given[far[0]], ends[far[0]], len(far)),
        )
    return References(videos, ends | given)

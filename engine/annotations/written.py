"""The output of a run with --writer, as annotations.

Its times are no labels: eventcap found them, and they only say which frames the writer was shown.
"""

import logging
import math
from typing import NamedTuple

from engine.annotations.entries import AnnotationFile, Entry, RawCaption
from engine.annotations.timestamps import segment_of
from engine.base.errors import EventcapError
from engine.base.events import OURS


class WrittenEvent(NamedTuple):
    start: float
    end: float
    sentence: str


def without_stand_ins(source: AnnotationFile) -> AnnotationFile:
    """Where the writer failed, the sentence is the fast model's own, which teaches it nothing."""
    entries, count = [], 0
    for entry in source.entries:
        kept = [each for each in entry.captions if each.writer != OURS]
        count += len(entry.captions) - len(kept)
        if kept or not entry.captions:
            entries.append(entry._replace(captions=kept))
    if count and not any(each.captions for each in entries):
        raise EventcapError(f"{source.path}: the writer failed on every event; run it again")
    if count:
        note = "%s: leaving out the events on which the writer failed (%d)"
        logging.getLogger("eventcap").warning(note, source.path, count)
    return source._replace(entries=entries)


def written_span(source: AnnotationFile, entry: Entry, caption: RawCaption) -> tuple[float, float]:
    """A row that a person added, with no writer or no times, is of the whole video."""
    if not caption.writer or caption.times in (None, ("", "")):
        return 0, math.inf
    try:
        start, end = segment_of(caption)
    except ValueError as error:
        raise source.fault(entry, f"has bad times: {error}") from error
    if not 0 <= start <= end:
        raise source.fault(entry, f"has an event from {start:g} to {end:g} s")
    return start, end

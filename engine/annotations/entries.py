"""Builds an Entry from a table row or a JSON object, by the names of its columns or keys."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from engine.annotations.columns import Columns, find_columns, is_known_subset
from engine.base.errors import EventcapError
from engine.base.events import OURS
from engine.base.text_files import line_of_key


class RawCaption(NamedTuple):
    sentence: object
    times: object = None  # unparsed, since training must not depend on them
    writer: object = None  # the model that wrote it, in the output of a run with --writer


class Entry(NamedTuple):
    line: int | None  # None in a JSON object of videos, where it is looked up if it is needed
    video: str
    captions: Sequence[RawCaption] = ()
    subset: str = ""
    duration: object = None
    unread: tuple[str, ...] = ()
    predicted: bool = False  # a prediction may have no sentence


class AnnotationFile(NamedTuple):
    """A file's entries, and its text for finding the line numbers of errors."""

    path: Path
    text: str
    entries: list[Entry]

    def fault(self, entry: Entry, cause: str) -> EventcapError:
        where = f"line {entry.line}: " if entry.line else line_of_key(self.text, entry.video)
        return EventcapError(f"{self.path}: {where}{entry.video!r} {cause}")


def captions_in(stored: object, times: object = None) -> Iterator[RawCaption]:
    """Accepts a sentence, a list of them, or a list of events with sentences and times."""
    if not isinstance(stored, list):
        yield RawCaption(stored, times)
        return
    paired = times if isinstance(times, list) and len(times) == len(stored) else None
    for at, each in enumerate(stored):
        if isinstance(each, dict):
            inner = entry_of(None, "", find_columns(tuple(each)), list(each.values()))
            yield from inner.captions or [RawCaption(None)]
        else:
            yield RawCaption(each, paired[at] if paired else times)


def entry_of(line: int | None, video: str, columns: Columns, values: Sequence[Any]) -> Entry:
    def value(at: int | None) -> Any:
        return None if at is None else values[at]

    subset, duration = value(columns.subset), value(columns.duration)
    if subset is None and is_known_subset(str(value(columns.maybe_subset))):
        subset = value(columns.maybe_subset)
    if columns.start is not None and columns.end is None:  # then it is how long the event lasts
        duration = None
    apart = columns.start is not None and columns.end is not None
    times = (value(columns.start), value(columns.end)) if apart else value(columns.span)
    cells = [values[at] for at in columns.sentences]
    filled = [each for each in cells if each not in ("", None)] or cells[:1]
    captions = [each for cell in filled for each in captions_in(cell, times)]
    # People's files may name an author as the writer, but only our output has a confidence too.
    if (writer := value(columns.writer)) and (columns.has_confidence or writer == OURS):
        captions = [each._replace(writer=writer) for each in captions]
    subset = "" if subset is None else str(subset).strip()
    return Entry(line, video, captions, subset, duration, columns.unread)

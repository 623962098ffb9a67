"""Writes live video's events as they close, after those that a file already holds."""

import codecs
import fcntl
import json
import logging
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from engine.base.errors import EventcapError, first_line
from engine.base.events import Event
from engine.base.storage import atomic
from engine.output.formats import Format, Style, render
from engine.output.results import Item, Result

_log = logging.getLogger("eventcap")

_TIME, _NUMBER, _STRING = r" *[\d:]+\.\d", r"-?\d[\d.e-]*", r'"(?:[^"\\\n]|\\.)*+"'
_CUE = r"[\d:]+[,.]\d{3} --> (?P<end>[\d:]+[,.]\d{3})\n(?:[^\r\n]+\n)++\n"
# One event, as each format writes it. They tell our files from other people's.
_RECORDS = {
    "text": rf"{_TIME} - {_TIME}  .*  \(\d\.\d\d\)\n",
    "jsonl": rf'\{{"video": {_STRING}, "start": {_NUMBER}, "end": {_NUMBER}, '
    rf'"sentence": {_STRING}, "confidence": {_NUMBER}\}}\n',
    "csv": rf'".*",{_NUMBER},{_NUMBER},".*",{_NUMBER}\n',
    "srt": rf"(?P<number>\d+)\n{_CUE}",
    "vtt": _CUE,
}
# Chapters are not among them, since a later event may change an earlier chapter.
LIVE_FORMATS = (*_RECORDS, "json")
_JSON_END = "\n  ]\n }\n}\n"
_TELLING_LENGTH = 8  # characters, of a file's only record


class _Records:
    """A format that is a header and then a record for each event."""

    footer = ""

    def __init__(self, chosen: Format, item: Item) -> None:
        self._format, self._item = chosen, item
        self._count, self._offset = 0, 0.0  # of the cues so far
        self.header = self._render()

    def _render(self, *events: Event) -> str:
        return render([(self._item, Result(None, events))], Style(self._format))

    def record(self, event: Event) -> str:
        event = replace(event, start=event.start + self._offset, end=event.end + self._offset)
        text, self._count = self._render(event).removeprefix(self.header), self._count + 1
        return f"{self._count}{text[1:]}" if self._format.name == "srt" else text

    def resume(self, text: str) -> str:
        """`text` as it is to be continued, with no torn record. Raises ValueError if not ours."""
        if self.header.startswith(text):
            return self.header
        if not text.startswith(self.header):
            raise ValueError
        pattern, at = re.compile(_RECORDS[self._format.name]), len(self.header)
        sample = self._render(Event(0, 1, "ab", 0.5)).removeprefix(self.header)
        text += next((end for end in ("\n", "\n\n") if self._ends(pattern, text, end)), "")
        while record := pattern.match(text, at):
            at, fields = record.end(), record.groupdict()
            self._count = int(fields.get("number", 0))
            if "end" in fields:  # a player needs cues in order, so ours start after the last
                parts = reversed(fields["end"].replace(",", ".").split(":"))
                self._offset = sum(float(part) * 60**power for power, part in enumerate(parts))
        # What is left is a torn record if the end of a whole one completes it.
        rest = text[at:]
        torn = any(pattern.fullmatch(rest + sample[cut:]) for cut in range(len(sample)))
        if not torn or not (at or len(rest) >= _TELLING_LENGTH or sample.startswith(rest)):
            raise ValueError
        return text[:at]

    def _ends(self, pattern: re.Pattern[str], text: str, end: str) -> bool:
        """Whether the last record lacks only `end`, as an editor may leave it."""
        last = text.rpartition("\n\n" if self._format.for_player else "\n")[2]
        return bool(pattern.fullmatch(last + end))


class _Document(_Records):
    """JSON, which has to be closed after the last event."""

    footer = _JSON_END

    def __init__(self, chosen: Format, item: Item) -> None:
        super().__init__(chosen, item)
        self._empty = self.header
        self.header = self.resume("")

    def record(self, event: Event) -> str:
        [entry] = json.loads(self._render(event))["results"][self._item.key]
        comma, self._count = "," * bool(self._count), self._count + 1
        return f"{comma}\n{textwrap.indent(json.dumps(entry, indent=1), '   ')}"

    def resume(self, text: str) -> str:
        match whole := json.loads(text or self._empty):
            case {"version": str(), "results": dict(videos)} if isinstance(
                own := videos.pop(self._item.key, []), list
            ):
                whole["results"] = whole.pop("results") | {self._item.key: own}  # ours go last
                self._count = len(own)
                return json.dumps(whole, indent=1).removesuffix("]\n }\n}").rstrip()
        raise ValueError


def _writer(chosen: Format, item: Item) -> _Records:
    return (_Document if chosen.name == "json" else _Records)(chosen, item)


def stream_events(
    events: Iterable[Event], chosen: Format, item: Item, write: Callable[[str], object]
) -> None:
    """To stdout or a pipe. A source that cannot be opened writes nothing."""
    writer = _writer(chosen, item)
    header, begun = writer.header, False
    try:
        for event in events:
            write(header + writer.record(event))
            header, begun = "", True
        begun = True
    finally:
        if begun:
            write(header + writer.footer)


class EventLog:
    """A file that is whole after each event, and locked against other runs while it is open."""

    def __init__(self, path: Path, chosen: Format, item: Item) -> None:
        self._path, self._format, self._item = path.resolve(), chosen, item
        self._held = ExitStack()

    def _lock(self, path: Path) -> BinaryIO:
        file = self._held.enter_context(path.open("a+b"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EventcapError(f"{self._path}: another run is writing to it") from None
        return file

    def _open(self) -> None:
        self._held.close()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file, self._writer = self._lock(self._path), _writer(self._format, self._item)
        self._file.seek(0)
        try:
            decoder = codecs.getincrementaldecoder("utf-8")()
            found = decoder.decode(self._file.read())
            if decoder.getstate()[0]:  # half a character, which only a sentence or a name can hold
                self._writer.resume(found + "\N{REPLACEMENT CHARACTER}")
            kept = self._writer.resume(found)
        except (ValueError, RecursionError):
            raise EventcapError(
                f"{self._path}: live video adds to its --output, and this holds something other "
                f"than events as {self._format.name}"
            ) from None
        self._text = ""
        if self._writer.footer:
            return self._write(kept)
        same = found if kept.startswith(found) else kept
        if same != found:
            _log.warning("%s: removed a last event that was only half written", self._path)
        self._file.truncate(len(same.encode()))
        self._write(kept[len(same) :])

    def _write(self, text: str) -> None:
        if self._writer.footer:  # it cannot grow at its end, so it is replaced
            self._text += text
            with self._held.pop_all(), atomic(self._path) as scratch:
                mode, self._file = os.fstat(self._file.fileno()).st_mode, self._lock(scratch)
                scratch.chmod(mode)
                scratch.write_text(self._text + self._writer.footer, "utf-8")
        else:
            self._file.write(text.encode())
            self._file.flush()
            os.fsync(self._file.fileno())
        self._written = self._stamp()

    def _stamp(self) -> tuple[int, int] | None:
        status = self._path.stat() if self._path.exists() else None
        return status and (status.st_ino, status.st_size)

    def _records(self, events: Iterable[Event]) -> Iterator[str]:
        for event in events:
            if self._stamp() != self._written:  # it has been rotated, or deleted
                self._open()
            yield self._writer.record(event)

    def extend(self, events: Iterable[Event]) -> None:
        """Refuses the file before it asks for an event."""
        unused = not self._path.exists()
        try:
            with self._held:
                self._open()
                try:
                    for record in self._records(events):
                        unused = False
                        self._write(record)
                except EventcapError:
                    if unused:
                        self._path.unlink(missing_ok=True)
                    raise
        except OSError as error:
            raise EventcapError(f"{self._path}: cannot write: {first_line(error)}") from error

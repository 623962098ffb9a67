"""Writes live video's events or alerts as they come, after those that a file already holds."""

import codecs
import fcntl
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from engine.base.errors import EventcapError, first_line
from engine.base.storage import atomic
from engine.output.live_records import Entry, LiveStyle, writer_of

_log = logging.getLogger("eventcap")


def stream_events(
    entries: Iterable[Entry], style: LiveStyle, write: Callable[[str], object]
) -> None:
    """To stdout or a pipe. A source that cannot be opened writes nothing."""
    writer = writer_of(style)
    header, begun = writer.header, False
    try:
        for entry in entries:
            write(header + writer.record(entry))
            header, begun = "", True
        begun = True
    finally:
        if begun:
            write(header + writer.footer)


class EventLog:
    """A file that is whole after each event, and locked against other runs while it is open."""

    def __init__(self, path: Path, style: LiveStyle) -> None:
        self._path, self._style = path.resolve(), style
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
        self._file, self._writer = self._lock(self._path), writer_of(self._style)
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
                f"than {'alerts' if self._style.alerts else 'events'} as {self._style.format.name}"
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

    def _records(self, entries: Iterable[Entry]) -> Iterator[str]:
        for entry in entries:
            if self._stamp() != self._written:  # it has been rotated, or deleted
                self._open()
            yield self._writer.record(entry)

    def extend(self, entries: Iterable[Entry]) -> None:
        """Refuses the file before it asks for an event."""
        unused = not self._path.exists()
        try:
            with self._held:
                self._open()
                try:
                    for record in self._records(entries):
                        unused = False
                        self._write(record)
                except EventcapError:
                    if unused:
                        self._path.unlink(missing_ok=True)
                    raise
        except OSError as error:
            raise EventcapError(f"{self._path}: cannot write: {first_line(error)}") from error

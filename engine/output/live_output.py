"""Where live events and alerts go: stdout or a file, and any webhooks and thumbnails."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from engine.base.errors import EventcapError
from engine.base.live_events import Alert, LiveEvent
from engine.output.destinations import OneFile, Stdout, open_destination
from engine.output.event_log import EventLog, stream_events
from engine.output.live_records import LINE_FORMATS, LIVE_FORMATS, Entry, LiveStyle
from engine.output.results import Item, Unwritten
from engine.output.thumbnails import ThumbnailFolder
from engine.output.webhook import Webhook


def fileless_destination(output: str | None, format_: str | None, item: Item) -> Stdout | OneFile:
    """For a video that is no file."""
    destination = open_destination(output, format_, [item], other_inputs=[Path("/dev/stdin")])
    if not isinstance(destination, Stdout | OneFile) or destination.style.format.explained:
        raise EventcapError("a page or an output folder needs a video file; save the video first")
    if destination.style.format.timeline:
        raise EventcapError("a timeline refers to a video file; save the video first")
    return destination


class LiveOutput:
    """Refuses before the work what would fail after it."""

    def __init__(
        self,
        output: str | None,
        format_: str | None,
        sources: Sequence[str],
        alerts: bool,
        webhooks: Sequence[str],
        thumbnails: Path | None,
        written: bool = False,
    ) -> None:
        item = Item(Path(os.devnull), sources[0], sources[0])
        self._path, self._destination = output or "", fileless_destination(output, format_, item)
        self._style = LiveStyle(
            chosen := self._destination.style.format, tuple(sources), alerts, written
        )
        formats = LINE_FORMATS if alerts or len(sources) > 1 else LIVE_FORMATS
        if chosen.name not in formats:
            what = "several sources are" if len(sources) > 1 else "live video is"
            what = "alerts are" if alerts else what
            raise EventcapError(f"{what} written as {', '.join(formats)}, not as {chosen.name}")
        self._webhooks = list(map(Webhook, webhooks))
        self._thumbnails = thumbnails and ThumbnailFolder(thumbnails)
        self._unwritten = Unwritten()

    def _posted(self, found: Iterable[tuple[str, LiveEvent]]) -> Iterator[Entry]:
        for source, event in found:
            self._unwritten.add(event)
            entry = Entry(source, event)
            if self._thumbnails and isinstance(event, Alert):
                entry = Entry(source, event, self._thumbnails.save(source, event))
            for webhook in self._webhooks:
                webhook.post(entry)
            yield entry

    def _write(self, entries: Iterable[Entry]) -> None:
        if isinstance(stdout := self._destination, Stdout):
            stream_events(entries, self._style, lambda text: stdout.print([text]))
        elif os.path.exists(self._path) and not os.path.isfile(self._path):  # a pipe or a device
            with open(self._path, "w", encoding="utf-8") as file:
                stream_events(entries, self._style, partial(print, end="", file=file, flush=True))
        else:
            EventLog(Path(self._path), self._style).extend(entries)

    def write(self, found: Generator[tuple[str, LiveEvent], None, None]) -> None:
        """Takes each with its source's name. At the end it raises if anything was left out."""
        with ExitStack() as stack:
            for webhook in self._webhooks:
                stack.enter_context(webhook)
            with closing(found):
                self._write(self._posted(found))
        if lost := sum(each.failed for each in self._webhooks):
            raise EventcapError(f"--webhook did not deliver {lost}; the output has them all")
        if self._thumbnails and self._thumbnails.failed:
            raise EventcapError(f"--thumbnails could not write {self._thumbnails.failed}")
        self._unwritten.require_none()

"""Handles one request, on a worker thread."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from engine.base.byte_source import ByteSource
from engine.base.events import Event
from engine.base.options import Ranking
from engine.base.watch import Watch, use_watch
from engine.captioner import Captioner, pipeline_of
from engine.extraction.clip import Clip
from engine.output.formats import FORMATS, Format, Style, render
from engine.output.results import Item, Result, transcript_of
from engine.server.fields import Describe, Fields, Locate, PageLocate
from engine.server.settings import HttpError
from engine.server.uploads import Uploads

EVENT_STREAM = "text/event-stream"
_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "srt": "application/x-subrip; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
    "html": "text/html; charset=utf-8",
}
_STREAMED = ("jsonl", "text", "srt", "vtt")

_warnings = ContextVar[list[str] | None]("warnings", default=None)


class _ToTheClient(logging.Filter):
    """Forwards warnings, such as damage to the video, to the request's client."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING and (own := _warnings.get()) is not None:
            own.append(record.getMessage())
        return True


logging.getLogger("eventcap").addFilter(_ToTheClient())


def server_sent(kind: str, value: object) -> str:
    return f"event: {kind}\ndata: {json.dumps(value)}\n\n"


class Handler:
    """The constructor validates the fields. `sse` selects server-sent events."""

    def __init__(
        self, captioner: Captioner, uploads: Uploads, fields: Fields, name: str, sse: bool
    ) -> None:
        self._captioner, self._uploads, self._fields, self._name = captioner, uploads, fields, name
        self._key = PureWindowsPath(name).stem or name  # as the commands name a video
        self._sse, self._streams = sse, sse or fields.stream
        self._format = chosen = FORMATS[fields.format or ("jsonl" if self._streams else "json")]
        if self._streams and chosen.name not in (allowed := ("jsonl",) if sse else _STREAMED):
            raise HttpError(400, f"a stream's format is {' or '.join(allowed)}, not {chosen.name}")
        self._is_video = pipeline_of(captioner).manifest.alignment is None
        if chosen.for_player and not self._is_video:
            raise HttpError(400, f"{chosen.name} is for videos, and this model describes images")
        options = fields.options()
        in_order = chosen.chapters or (self._streams and chosen.for_player)
        self._options = replace(options, no_overlaps=options.no_overlaps or in_order)
        self._spans = fields.spans() if isinstance(fields, Describe) else ()
        self.media_type = (
            EVENT_STREAM if sse else _TYPES.get(chosen.name, "text/plain; charset=utf-8")
        )
        self.watch, self.warnings = Watch(self._progress), list[str]()
        self._emit: Callable[[str], None] = print

    def _progress(self, done: float, total: float | None) -> None:
        self._uploads.check_length(max(done, total or 0))
        if self._sse:
            self._emit(server_sent("progress", {"done": done, "total": total}))

    def _events(self, source: Clip | ByteSource) -> Iterable[Event]:
        captioner, fields, options = self._captioner, self._fields, self._options
        if isinstance(fields, Locate):
            ranking = Ranking(fields.top_k, fields.top_k, fields.min_confidence, fields.windows)
            locate = partial(pipeline_of(captioner).locate, source, duration=None, ranking=ranking)
            return [hit for each in dict.fromkeys(fields.sentence) for hit in locate(each)]
        if isinstance(fields, Describe):
            return captioner.describe(source, self._spans, options=options)
        return (captioner.stream if self._streams else captioner.caption)(source, options=options)

    def _page(self, upload: ByteSource, clip: Clip, events: tuple[Event, ...]) -> str:
        queries = tuple(self._fields.sentence) if isinstance(self._fields, Locate) else ()
        why = None if queries else tuple(pipeline_of(self._captioner).explain(clip, events))
        result = Result(
            clip.duration, events, why, clip.damage, None if queries else transcript_of(clip.text)
        )
        with self._uploads.decoding(upload), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "upload.npy" if upload.is_features else "upload")
            upload.file.seek(0)
            with path.open("wb") as copy:
                shutil.copyfileobj(upload.file, copy)
            item = Item(path, self._key, self._key)
            page = render([(item, result)], Style(self._format, queries=queries), Path(folder))
        return page.replace(f"{folder}/", "")  # a page of hits names each file's place

    def _document(
        self, events: Iterable[Event], format_: Format, duration: float | None = None
    ) -> str:
        item = Item(Path(), self._key, self._key)
        return render([(item, Result(duration, tuple(events)))], Style(format_))

    def _stream(self, events: Iterable[Event]) -> None:
        assert self._format.pieces
        for piece in self._format.pieces(self._key, events):
            self._emit(f"event: event\ndata: {piece}\n" if self._sse else piece)

    def _answer(self, file: IO[bytes]) -> str:
        fields, uploads = self._fields, self._uploads
        for sentence in fields.sentence if isinstance(fields, Locate) else ():
            pipeline_of(self._captioner).wanted(sentence)  # to refuse it before any decoding
        if isinstance(fields, PageLocate) and fields.upload_id:
            if not (clip := uploads.remembered(fields.upload_id, self._name)):
                raise HttpError(410, "the video is no longer in memory; send it again")
            return self._document(self._events(clip), self._format)
        upload, lazily = ByteSource(file, self._name), self._streams and self._is_video
        with uploads.source(upload, uploads.key(upload), fields.duration, lazily) as source:
            events = self._events(source)
            if self._streams:
                self._stream(events)
                return (
                    server_sent("done", {"warnings": self._distinct_warnings()})
                    if self._sse
                    else ""
                )
        assert isinstance(source, Clip)
        if self._format.explained:
            return self._page(upload, source, tuple(events))
        return self._document(events, self._format, source.duration)

    def _distinct_warnings(self) -> list[str]:
        return list(dict.fromkeys(self.warnings))

    def headers(self) -> list[tuple[bytes, bytes]]:
        said = [
            (b"eventcap-warning", json.dumps(each[:500]).encode())
            for each in self._distinct_warnings()[:8]
        ]
        return [(b"content-type", self.media_type.encode()), (b"cache-control", b"no-store"), *said]

    def error_chunk(self, message: str) -> str | None:
        """The final chunk that reports an error in a started stream, if its format has one."""
        if self._sse:
            return server_sent("error", {"error": message})
        return json.dumps({"error": message}) + "\n" if self._format.name == "jsonl" else None

    def __call__(self, file: IO[bytes], emit: Callable[[str], None]) -> str:
        """Returns the answer, or what is left of it after the pieces that went to `emit`."""
        self._emit, token = emit, _warnings.set(self.warnings)
        try:
            with use_watch(self.watch):
                return self._answer(file)
        finally:
            _warnings.reset(token)

"""Handles one request, on a worker thread."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import tee
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from engine.base.byte_source import ByteSource
from engine.base.events import Event
from engine.base.options import Ranking
from engine.base.watch import Watch, use_watch
from engine.captioner import Captioner, pipeline_of, writer_of
from engine.extraction.clip import Clip
from engine.output.formats import FORMATS, Format, Style, render
from engine.output.results import Item, Result, transcript_of
from engine.pipeline import Decoded
from engine.server.disclosure import Disclosure
from engine.server.fields import Describe, Fields, Locate, PageLocate
from engine.server.schemas import EVENT_STREAM, MEDIA_TYPES, PLAIN_TEXT
from engine.server.settings import HttpError
from engine.server.uploads import Uploads

_STREAMED = ("jsonl", "text", "srt", "vtt")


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
        if (chosen.for_player or chosen.timeline) and not self._is_video:
            raise HttpError(400, f"{chosen.name} is for videos, and this model describes images")
        options = fields.options()
        in_order = chosen.chapters or (self._streams and chosen.for_player)
        self._options = replace(options, no_overlaps=options.no_overlaps or in_order)
        self._spans = fields.spans() if isinstance(fields, Describe) else ()
        self.media_type = EVENT_STREAM if sse else MEDIA_TYPES.get(chosen.name, PLAIN_TEXT)
        self.watch = Watch(self._progress)
        self.told = Disclosure(name, fields.sentence if isinstance(fields, Locate) else ())
        self._emit: Callable[[str], None] = print

    def _progress(self, done: float, total: float | None) -> None:
        self._uploads.check_length(max(done, total or 0))
        if self._sse:
            self._emit(server_sent("progress", {"done": done, "total": total}))

    def _events(
        self, source: Clip | ByteSource, video: Path | ByteSource | None
    ) -> Iterable[Event]:
        """A writer is shown the `video`, if the source is only its features."""
        captioner, fields, options = self._captioner, self._fields, self._options
        if isinstance(fields, Locate):
            ranking = Ranking(fields.top_k, fields.top_k, fields.min_confidence, fields.windows)
            locate = partial(pipeline_of(captioner).locate, source, duration=None, ranking=ranking)
            return [hit for each in dict.fromkeys(fields.sentence) for hit in locate(each)]
        shown = Decoded(source, video) if isinstance(source, Clip) else source
        if isinstance(fields, Describe):
            return captioner.describe(shown, self._spans, options=options)
        return (captioner.stream if self._streams else captioner.caption)(shown, options=options)

    @property
    def _asks_writer(self) -> bool:
        return writer_of(self._captioner) is not None and not isinstance(self._fields, Locate)

    @contextmanager
    def _upload_events(
        self, upload: ByteSource, key: str, lazily: bool
    ) -> Iterator[tuple[Clip | ByteSource, Iterable[Event]]]:
        with self._uploads.source(upload, key, self._fields.duration, lazily) as source:
            decodes_again = self._asks_writer and isinstance(source, Clip)
            with self._uploads.decoding(upload) if decodes_again else nullcontext():
                yield source, self._events(source, None if upload.is_features else upload)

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
            item = Item(path, self._key, self._key, label=self._key)
            return render([(item, result)], Style(self._format, queries=queries))

    def _document(
        self, events: Iterable[Event], format_: Format, duration: float | None = None
    ) -> str:
        item = Item(Path(), self._key, self._key)
        return render([(item, Result(duration, tuple(events)))], Style(format_))

    def _stream(self, events: Iterable[Event]) -> None:
        assert self._format.pieces
        for piece in self._format.pieces(self._key, events):
            self._emit(f"event: event\ndata: {piece}\n" if self._sse else piece)

    def _end_of_stream(self) -> str:
        return server_sent("done", {"warnings": self.told.warnings}) if self._sse else ""

    def _streamed(self, events: Iterable[Event]) -> list[Event]:
        """Streams them, and returns them in the order of time."""
        streamed, kept = tee(events)
        self._stream(streamed)
        return sorted(kept, key=lambda event: (event.start, -event.end))

    def _page_result(self, events: list[Event], clip: Clip | None, id_: str) -> dict[str, Any]:
        """All that the page at / will need later."""
        formats = ("srt", "vtt", "json") if self._is_video else ("json",)
        return {
            "id": clip and id_,
            "duration": clip and clip.duration,
            "transcript": transcript_of(clip.text) if clip else None,
            "downloads": {each: self._document(events, FORMATS[each]) for each in formats},
            "warnings": self.told.warnings,
        }

    def _answer(self, file: IO[bytes]) -> str:
        fields, uploads = self._fields, self._uploads
        for sentence in fields.sentence if isinstance(fields, Locate) else ():
            pipeline_of(self._captioner).wanted(sentence)  # to refuse it before any decoding
        if isinstance(fields, PageLocate) and fields.upload_id:
            if not (clip := uploads.remembered(fields.upload_id, self._name)):
                raise HttpError(410, "the video is no longer in memory; send it again")
            return self._document(self._events(clip, None), self._format)
        upload, lazily = ByteSource(file, self._name), self._streams and self._is_video
        with self._upload_events(upload, uploads.key(upload), lazily) as (source, events):
            if self._streams:
                self._stream(events)
                return self._end_of_stream()
        assert isinstance(source, Clip)
        if self._format.explained:
            return self._page(upload, source, tuple(events))
        return self._document(events, self._format, source.duration)

    def headers(self) -> list[tuple[bytes, bytes]]:
        own = [(b"content-type", self.media_type.encode()), (b"cache-control", b"no-store")]
        return own + self.told.headers()

    def error_chunk(self, message: str) -> str | None:
        """The final chunk that reports an error in a started stream, if its format has one."""
        if self._sse:
            return server_sent("error", {"error": message})
        return json.dumps({"error": message}) + "\n" if self._format.name == "jsonl" else None

    def __call__(self, file: IO[bytes], emit: Callable[[str], None]) -> str:
        """Returns the answer, or what is left of it after the pieces that went to `emit`."""
        self._emit = emit
        with use_watch(self.watch), self.told.collecting():
            return self._answer(file)

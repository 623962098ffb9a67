"""Captions, describes or searches one library video, from its cached features."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from engine.base.byte_source import ByteSource
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.captioner import Captioner, pipeline_of, writer_of
from engine.extraction.clip import Clip, warn_of_damage
from engine.extraction.fingerprints import open_binary
from engine.output.results import Result, transcript_of
from engine.server.fields import Describe, Fields, Locate, PageCaption
from engine.server.handler import Handler, server_sent
from engine.server.library.catalog import Catalog, LibraryVideo
from engine.server.library.documents import document
from engine.server.library.stored import model_key
from engine.server.settings import HttpError
from engine.server.uploads import Uploads


class LibraryHandler(Handler):
    def __init__(
        self, captioner: Captioner, uploads: Uploads, fields: Fields, catalog: Catalog, sse: bool
    ) -> None:
        super().__init__(captioner, uploads, fields, "", sse)
        self._catalog = catalog
        if fields.duration is not None:
            raise HttpError(400, "duration: that is for features, and a video has its own")

    def _progress(self, done: float, total: float | None) -> None:
        """Nothing is decoded, so the limit on an upload's length does not apply."""

    def _events_of(self, video: LibraryVideo, clip: Clip) -> Iterable[Event]:
        is_usual = (
            not isinstance(self._fields, Locate | Describe) and self._options == SearchOptions()
        )
        upload, writer = video.upload, writer_of(self._captioner)
        if is_usual and upload and upload.model == model_key(self._captioner):
            kept = self._catalog.folder.events(upload)
            # What the writer failed on is asked for again.
            if kept and all(each.writer == (writer and writer.model) for each in kept):
                return kept
        if not (self._asks_writer and video.path):
            return self._events(clip, None)
        return self._written(video, video.path, clip)

    def _written(self, video: LibraryVideo, path: Path, clip: Clip) -> Iterator[Event]:
        """An upload is given as bytes, or its answers would be kept in the operator's cache."""
        with self._uploads.budget.reserve(video.pixels), open_binary(path) as file:
            for event in self._events(clip, ByteSource(file, video.name) if video.upload else path):
                cause = event.writer_error and event.writer_error.replace(str(path), video.name)
                yield replace(event, writer_error=cause)

    def _answer(self, file: IO[bytes]) -> str:
        fields = self._fields
        video = self._catalog.find(fields.video or "")
        clip, self._key = self._catalog.clip(video), video.id
        warn_of_damage(video.name, video.damage)
        events = self._events_of(video, clip)
        if isinstance(fields, PageCaption):
            page = self._page_result(self._streamed(events), clip, video.id)
            return server_sent("result", page) + server_sent("done", {})
        if self._streams:
            self._stream(events)
            return self._end_of_stream()
        events, queries = tuple(events), fields.sentence if isinstance(fields, Locate) else []
        if not self._format.explained:
            return document([(video, Result(clip.duration, events))], self._format, queries)
        why = None if queries else tuple(pipeline_of(self._captioner).explain(clip, events))
        result = Result(
            clip.duration, events, why, None, None if queries else transcript_of(clip.text)
        )
        with self._uploads.budget.reserve(video.pixels):
            return document([(video, result)], self._format, queries)

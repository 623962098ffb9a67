"""The library's videos by id, and the search over them: the operator's cache and the uploads'."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from engine.base.console import printable
from engine.base.errors import BadInput, InvalidArgument
from engine.base.events import Event
from engine.base.options import Ranking
from engine.extraction.archive import Archive
from engine.extraction.cache import FeatureCache
from engine.extraction.clip import Clip
from engine.extraction.files import CACHED, SUFFIXES
from engine.kinds.archive_search import best_first
from engine.media.info import MediaInfo
from engine.pipeline import Pipeline
from engine.retrieval import Wanted, in_archive
from engine.server.library.snapshots import Snapshot, Snapshots
from engine.server.library.stored import VIDEO, Upload, UploadFolder
from engine.server.settings import HttpError
from engine.timed_text.lines import TextOptions
from engine.timed_text.reader import Cache, TextReader


@dataclass(frozen=True)
class LibraryVideo:
    id: str
    name: str  # of its file. No client learns more of `path`.
    source: str  # its key in its cache
    path: Path | None  # None while it is offline
    duration: float | None
    media: MediaInfo | None = None
    damage: str | None = None
    upload: Upload | None = None

    @property
    def pixels(self) -> int:
        width, height = self.media.size if self.media else (0, 0)
        return self.upload.pixels if self.upload else width * height

    def require_ready(self) -> None:
        if self.upload and self.upload.status != "ready":
            state = self.upload.error or "it is not yet captioned; try again shortly"
            raise HttpError(409, f"{self.name}: {state.removeprefix(f'{self.name}: ')}")

    def require_file(self) -> Path:
        if self.path is None:
            raise HttpError(409, f"{self.name}: the video is offline")
        return self.path


class Catalog:
    """While it holds `lock`, no upload is deleted. So a search indexes none that is gone."""

    def __init__(
        self,
        pipeline: Pipeline,
        root: Path,
        folder: UploadFolder,
        lock: AbstractContextManager[object],
    ) -> None:
        self._pipeline, self.folder, self._lock = pipeline, folder, lock
        read, width = pipeline.kind.read, pipeline.manifest.sizes.features
        self.upload_cache = cache = FeatureCache(folder.features, read.made_by(), read.extract)
        reader = TextReader(TextOptions(), pipeline.words, 1, Cache(cache.root, cache.hashes))
        self.own = Snapshots(root, pipeline.archive, pipeline.text)
        self.uploaded = Snapshots(cache.root, lambda: Archive(cache, width, 1), reader)

    def warm_up(self, may_be_unusable: bool) -> None:
        """Loads the text tower and builds the indexes, which no client should wait for."""
        try:
            if not (archive := self.own().archive).is_empty:
                archive.require_videos()
        except BadInput as error:
            if not may_be_unusable:
                raise
            logging.getLogger("eventcap").warning("%s; serving only uploads", str(error))
        with suppress(InvalidArgument):
            self.search(self._pipeline.wanted("a person"), Ranking(1, 1))

    @staticmethod
    def _own_videos(snapshot: Snapshot, sources: Iterable[str]) -> list[LibraryVideo]:
        found = []
        for source, (path, offline) in snapshot.archive.find_location(sources).items():
            entry, name = snapshot.archive.videos[source][1], printable(path.name)
            file = None if offline or path.suffix.lower() in (CACHED, *SUFFIXES) else path
            about = entry.duration, entry.media, entry.damage
            found.append(LibraryVideo(snapshot.id_of(source), name, source, file, *about))
        return found

    def kept_video(self, upload: Upload) -> LibraryVideo:
        path = self.folder.file(upload.content, VIDEO)
        video = LibraryVideo(upload.id, upload.name, upload.content, path, upload.duration)
        if cached := self.uploaded().archive.videos.get(upload.content):
            video = replace(video, media=cached[1].media, damage=cached[1].damage)
        return replace(video, upload=upload, path=path if path.exists() else None)

    def find(self, id_: str) -> LibraryVideo:
        if upload := self.folder.uploads().get(id_):
            return self.kept_video(upload)
        if source := (snapshot := self.own()).sources.get(id_):
            return self._own_videos(snapshot, [source])[0]
        raise HttpError(404, "the library has no video with this id; /v1/videos lists them")

    def listing(self, name: str, offset: int, limit: int) -> tuple[list[LibraryVideo], int]:
        """A page of those with `name` in theirs, and how many there are in all."""
        snapshot, name, stop = self.own(), name.casefold(), offset + limit
        uploads = [each for each in self.folder.uploads().values() if name in each.name.casefold()]
        own = [source for names, source in snapshot.by_name if name in names]
        rest = own[max(offset - len(uploads), 0) : max(stop - len(uploads), 0)]
        videos = [*map(self.kept_video, uploads[offset:stop]), *self._own_videos(snapshot, rest)]
        return videos, len(uploads) + len(own)

    def clip(self, video: LibraryVideo) -> Clip:
        video.require_ready()
        snapshot = self.uploaded() if video.upload else self.own()
        is_cached = video.source in snapshot.archive.videos
        if not (clip := snapshot.archive.read(video.source) if is_cached else None):
            raise HttpError(422, f"{video.name}: its cached features are damaged or missing")
        return replace(clip, text=snapshot.text.of(video.source))

    def _hits(self, snapshot: Snapshot, wanted: Wanted, ranking: Ranking) -> dict[str, list[Event]]:
        found: dict[str, list[Event]] = {}
        if snapshot.archive.videos:
            for hit in in_archive(
                self._pipeline.kind, snapshot.archive, snapshot.text, wanted, ranking
            ):
                found.setdefault(hit.source, []).append(hit.event)
        return found

    def search(self, wanted: Wanted, ranking: Ranking) -> list[tuple[LibraryVideo, Event]]:
        """The best first."""
        lenient = replace(wanted, refusal=None)  # either cache may have it in its text
        own = self._hits(snapshot := self.own(), lenient, ranking)
        videos, places = self._own_videos(snapshot, own), list(own.values())
        with self._lock:
            uploaded = self._hits(self.uploaded(), lenient, ranking)
            for upload in self.folder.uploads().values():
                if upload.status == "ready" and upload.content in uploaded:
                    videos.append(self.kept_video(upload))
                    places.append(uploaded[upload.content])
        wanted.require(places)
        return [(videos[own], places[own][at]) for own, at in best_first(places, ranking.top_k)]

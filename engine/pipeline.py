"""A loaded model with its feature cache: what `Captioner`, the commands, jobs and server share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.base.errors import EventcapError
from engine.base.events import Event, Explanation
from engine.base.forks import PerProcess
from engine.base.options import Ranking, Runtime, SearchOptions
from engine.base.watch import report_progress, stage
from engine.extraction.clip import Clip, Rows, StreamInfo
from engine.extraction.extractor import Video
from engine.extraction.sources import Source, resolve_source
from engine.kinds.base import Kind
from engine.kinds.loading import open_kind, reopen_kind
from engine.model.folder import Folder, ModelFolder

if TYPE_CHECKING:
    from engine.extraction.archive import Archive
    from engine.extraction.cache import FeatureCache
    from engine.extraction.store import FeatureFolder
    from engine.kinds.archive_search import ArchiveHit
    from engine.kinds.queries import Query, QueryInput


class Pipeline:
    """Threads may share it. A forked child loads the model and opens the cache again."""

    def __init__(
        self,
        model: ModelFolder | Folder | None,
        runtime: Runtime,
        backbone: Folder | None,
        detector: Folder | None,
        cache: Folder | None,
    ) -> None:
        with stage("load"):
            kind = open_kind(model, runtime, backbone, detector)
        kinds = PerProcess(kind, lambda old: reopen_kind(old, runtime, backbone, detector))
        self.manifest, self._kinds = kind.model.manifest, kinds
        self._caches, self._threads = None, runtime.thread_count
        if cache is not None and self.manifest.backbone:
            from engine.extraction.cache import FeatureCache

            def open_cache(_: object = None) -> FeatureCache:
                read = kinds.get().read
                return FeatureCache(Path(cache), read.made_by(), read.extract)

            self._caches = PerProcess(open_cache(), open_cache)

    @property
    def kind(self) -> Kind[Any]:
        return self._kinds.get()

    @property
    def _cache(self) -> "FeatureCache | None":
        return self._caches.get() if self._caches else None

    def read(
        self, source: Source, duration: float | None = None, keep_on_gpu: bool = False
    ) -> Clip:
        """A source's features, which are a source too. Only captioning may `keep_on_gpu`."""
        with stage("read"):  # resolving a pipe may copy it
            source, video = resolve_source(source)
        return self._load(source, video, duration, keep_on_gpu)

    def _load(
        self, source: Source, video: Video | None, duration: float | None, keep_on_gpu: bool
    ) -> Clip:
        with stage("read"):
            if self._cache and isinstance(video, Path) and duration is None:
                clip = self._cache.get(video) or self._cache.add(video)
            else:
                source = self.kind.to_caption(source) if keep_on_gpu else source
                clip = self.kind.read.load(source, video, duration)
        report_progress(clip.duration, clip.duration)
        if clip.assumed:
            fps = self.manifest.fps
            self.kind.notes.add(
                f"features have no clock: taking {fps:g} a second (or give --duration)"
            )
        return clip

    def open(
        self, source: Source, duration: float | None, options: SearchOptions
    ) -> tuple[Clip | Rows, StreamInfo]:
        """A video is decoded lazily as it is searched, unless its features are to be cached."""
        self.kind.check_options(options, self.manifest.kind)
        source, video = resolve_source(source)
        is_cached = self._cache and isinstance(video, Path)
        if video and duration is None and not is_cached and self.kind.takes_rows(options):
            return self.kind.read.rows(video, info := StreamInfo()), info
        clip = self._load(source, video, duration, keep_on_gpu=True)
        return clip, StreamInfo(clip.start, clip.damage)

    def caption(
        self, source: Source, duration: float | None, options: SearchOptions
    ) -> tuple[list[Event], str | None]:
        """The events, and a description of any damage to the video."""
        features, info = self.open(source, duration, options)
        events = self.kind.caption([features], options)[0]
        return info.trim(events), info.damage

    def query(self, wanted: "QueryInput") -> "Query":
        """Validates and embeds a sentence or a picture. `locate` accepts the result too."""
        with self.kind.scheduler.exclusive():
            return self.kind.query_encoder(wanted)

    def explain(self, clip: Clip, events: Sequence[Event]) -> list[Explanation]:
        with self.kind.scheduler.exclusive():
            return self.kind.explain(clip, events)

    def archive(self) -> "Archive":
        from engine.extraction.archive import Archive

        if self._cache is None:
            raise EventcapError(
                "a search without videos needs a cache, and a model with a backbone"
            )
        return Archive(self._cache, self.manifest.sizes.features, self._threads)

    def search(
        self, archive: "Archive", wanted: "QueryInput", ranking: Ranking
    ) -> list["ArchiveHit"]:
        from engine.kinds.archive_search import search_archive

        return search_archive(self.kind, archive, self.query(wanted), ranking)

    def cached(self, video: Path) -> Clip | None:
        return self._cache.get(video) if self._cache else None

    def feature_folder(self, folder: Path) -> "FeatureFolder":
        from engine.extraction.store import FeatureFolder

        return FeatureFolder(folder, self.kind.read.made_by(), self.kind.read.extract)

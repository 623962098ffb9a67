"""A loaded model with its feature cache and recognizers, which reads sources into clips."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.base.errors import EventcapError
from engine.base.forks import PerProcess
from engine.base.options import Runtime, SearchOptions
from engine.base.watch import report_progress, stage
from engine.extraction.clip import Clip
from engine.extraction.extractor import Video
from engine.extraction.sources import Source, resolve_source
from engine.kinds.base import Kind
from engine.kinds.loading import open_kind, reopen_kind
from engine.model.folder import Folder, ModelFolder
from engine.timed_text.lines import TextOptions, TimedText
from engine.timed_text.reader import Cache, TextReader

if TYPE_CHECKING:
    from engine.extraction.cache import FeatureCache
    from engine.extraction.store import FeatureFolder

_SUBTITLES_ONLY = TextOptions()


class LoadedModel:
    """Threads may share it. A forked child loads the model and opens the cache again."""

    def __init__(
        self,
        model: ModelFolder | Folder | None,
        runtime: Runtime,
        backbone: Folder | None,
        detector: Folder | None,
        cache: Folder | None,
        text: TextOptions = _SUBTITLES_ONLY,
    ) -> None:
        text.require_extras()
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
        if text and self.manifest.alignment is not None:
            raise EventcapError("speech and screen text are of videos, and this model takes images")
        self.words = frozenset(kind.model.vocabulary.words)

        def open_text(_: object = None) -> TextReader:
            kept = Cache(self._cache.root, self._cache.hashes) if self._cache else None
            return TextReader(text, self.words, self._threads, kept)

        self._texts = PerProcess(open_text(), open_text)

    @property
    def kind(self) -> Kind[Any]:
        return self._kinds.get()

    @property
    def _cache(self) -> "FeatureCache | None":
        return self._caches.get() if self._caches else None

    @property
    def text(self) -> TextReader:
        return self._texts.get()

    def _text_of(self, video: Video | None, all_kept: bool = False) -> TimedText | None:
        if video is None and self.text.options:
            self.kind.notes.add("features hold no speech or screen text; give the video for those")
        return self.text(video, all_kept) if video and self.manifest.alignment is None else None

    def read(
        self,
        source: Source,
        duration: float | None = None,
        keep_on_gpu: bool = False,
        options: SearchOptions | None = None,
    ) -> Clip:
        """Its features and text, which are a source too. Only captioning may `keep_on_gpu`."""
        with stage("read"):  # resolving a pipe may copy it
            source, video = resolve_source(source)
            text = self._text_of(video) if duration is None else None  # or a video is refused
        return self._load(source, video, text, duration, keep_on_gpu, options)

    def _load(
        self,
        source: Source,
        video: Video | None,
        text: TimedText | None,
        duration: float | None,
        keep_on_gpu: bool = False,
        options: SearchOptions | None = None,
    ) -> Clip:
        with stage("read"):
            if self._cache and isinstance(video, Path) and duration is None:
                with_cuts = bool(options and options.shots)
                clip = self._cache.get(video, with_cuts) or self._cache.add(video)
            else:
                source = self.kind.to_caption(source) if keep_on_gpu else source
                clip = self.kind.read.load(source, video, duration)
        report_progress(clip.duration, clip.duration)
        if clip.assumed:
            fps = self.manifest.fps
            self.kind.notes.add(
                f"features have no clock: taking {fps:g} a second (or give --duration)"
            )
        return replace(clip, text=text) if text else clip

    def cached(self, video: Path, options: SearchOptions | None = None) -> Clip | None:
        """With its text, which may have to be recognized."""
        clip = self._cache.get(video, bool(options and options.shots)) if self._cache else None
        return clip and replace(clip, text=self._text_of(video))

    def feature_folder(self, folder: Path) -> "FeatureFolder":
        from engine.extraction.store import FeatureFolder

        return FeatureFolder(folder, self.kind.read.made_by(), self.kind.read.extract)

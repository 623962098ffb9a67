"""A loaded model with its feature cache: what `Captioner`, the commands, jobs and server share."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from engine.base.byte_source import ByteSource
from engine.base.errors import EventcapError
from engine.base.events import OURS, Event, Explanation
from engine.base.forks import PerProcess
from engine.base.options import Ranking, Runtime, SearchOptions
from engine.base.watch import report_progress, stage
from engine.extraction.clip import Clip, Rows, StreamInfo
from engine.extraction.extractor import Video
from engine.extraction.sources import Source, resolve_source
from engine.kinds.base import Kind, Segments
from engine.kinds.loading import open_kind, reopen_kind
from engine.model.folder import Folder, ModelFolder
from engine.timed_text.lines import WRITTEN, TextOptions, TimedText
from engine.timed_text.reader import Cache, TextReader

if TYPE_CHECKING:
    from engine.extraction.archive import Archive
    from engine.extraction.archive_text import ArchiveText
    from engine.extraction.cache import FeatureCache
    from engine.extraction.store import FeatureFolder
    from engine.kinds.archive_search import ArchiveHit
    from engine.kinds.queries import Query, QueryInput
    from engine.retrieval import Wanted

_SUBTITLES_ONLY = TextOptions()


class Decoded(NamedTuple):
    """A source whose features are known already. Only a writer reads its video."""

    clip: Clip
    video: Path | ByteSource | None  # without one, the sentences stay ours, and say so


class Pipeline:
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

    def open(
        self, source: Source, duration: float | None, options: SearchOptions
    ) -> tuple[Clip | Rows, StreamInfo]:
        """A video is decoded lazily as it is searched, unless its features are to be cached."""
        self.kind.check_options(options, self.manifest.kind)
        source, video = resolve_source(source)
        is_cached = self._cache and isinstance(video, Path)
        if video and duration is None and not is_cached and self.kind.takes_rows(options):
            info = StreamInfo(text=self._text_of(video))
            return self.kind.read.rows(video, info), info
        clip = self.read(source, duration, keep_on_gpu=True, options=options)
        return clip, StreamInfo(clip.start, clip.damage, clip.text)

    def caption(
        self, source: Source, duration: float | None, options: SearchOptions
    ) -> tuple[list[Event], str | None]:
        """The events, and a description of any damage to the video."""
        features, info = self.open(source, duration, options)
        events = self.kind.caption([features], self._for_picture(info.text, options))[0]
        return list(self._finished(events, info, options)), info.damage

    def stream(
        self, source: Source, duration: float | None, options: SearchOptions
    ) -> Generator[Event, None, None]:
        return self.events(*self.open(source, duration, options), options)

    def events(
        self, features: Clip | Rows, info: StreamInfo, options: SearchOptions
    ) -> Generator[Event, None, None]:
        with closing(self.kind.stream(features, self._for_picture(info.text, options))) as found:
            yield from self._finished(found, info, options)

    def caption_clips(self, clips: Sequence[Clip], options: SearchOptions) -> list[list[Event]]:
        found: list[list[Event]] = []
        for own, run in groupby(clips, lambda clip: self._for_picture(clip.text, options)):
            batch = list(run)
            for clip, events in zip(batch, self.kind.caption(batch, own), strict=True):
                info = StreamInfo(clip.start, text=clip.text)
                found.append(list(self._finished(events, info, options)))
        return found

    def _divides(self, text: TimedText | None, options: SearchOptions) -> bool:
        """Text divides events, unless they have boxes or the caller has said how to."""
        is_free = options.search == "dense" and not (options.shots or options.event_length)
        return is_free and bool(text and text.tracks) and not self.manifest.regions

    def _for_picture(self, text: TimedText | None, options: SearchOptions) -> SearchOptions:
        """The best events are chosen after the text has divided them."""
        return replace(options, top_k=None) if self._divides(text, options) else options

    def _finished(
        self, events: Iterable[Event], info: StreamInfo, options: SearchOptions | None
    ) -> Iterable[Event]:
        events = (each for event in events for each in info.trim([event]))
        if info.text is None:
            return events
        from engine.timed_text.division import with_text

        divided_by = options if options and self._divides(info.text, options) else None
        return with_text(events, info.text, divided_by)

    def describe(
        self, source: Source, segments: Segments, duration: float | None, beam: int
    ) -> list[Event]:
        events = self.kind.describe(clip := self.read(source, duration), segments, beam)
        return list(self._finished(events, StreamInfo(text=clip.text), None))

    def wanted(self, wanted: "QueryInput | Wanted") -> "Wanted":
        """Like `query`, but a sentence that only the text can be searched for passes."""
        from engine.retrieval import Wanted

        return Wanted.of(self.query, wanted, self.words)

    def searched(
        self, source: Source, duration: float | None, wanted: Iterable["Wanted"]
    ) -> Clip | None:
        """With all its cached text. None, before any decoding, if it can have no hit."""
        with stage("read"):
            source, video = resolve_source(source)
            text = source.text if isinstance(source, Clip) else self._text_of(video, all_kept=True)
        if any(each.query or each.in_text(text) for each in wanted):
            return self._load(source, video, text, duration)
        return None

    def locate(
        self,
        source: Source,
        sentence: "QueryInput | Wanted",
        duration: float | None,
        ranking: Ranking,
    ) -> list[Event]:
        from engine.retrieval import in_clip

        wanted = self.wanted(sentence)
        clip, least = self.searched(source, duration, [wanted]), ranking.min_confidence
        least = wanted.threshold if least is None else least
        found = (
            in_clip(self.kind, clip, wanted, ranking.each, least, ranking.windows) if clip else []
        )
        wanted.require(found)
        return found

    def query(self, wanted: "QueryInput") -> "Query":
        """Validates and embeds a sentence or a picture. `locate` accepts the result too."""
        with self.kind.scheduler.exclusive():
            return self.kind.query_encoder(wanted)

    def explain(self, clip: Clip, events: Sequence[Event]) -> list[Explanation]:
        """The localizer has nothing to say of a heading, or of a writer's sentence."""
        seen = [e for e in events if e.evidence != WRITTEN and e.writer in (None, OURS)]
        with self.kind.scheduler.exclusive():
            found = dict(zip(seen, self.kind.explain(clip, seen), strict=False))
        if self.manifest.regions:
            return list(found.values())
        return [found.get(each, Explanation(each.start, each.end, (), ())) for each in events]

    def archive(self) -> "Archive":
        from engine.extraction.archive import Archive

        if self._cache is None:
            raise EventcapError(
                "a search without videos needs a cache, and a model with a backbone"
            )
        return Archive(self._cache, self.manifest.sizes.features, self._threads)

    def archive_text(self, archive: "Archive") -> "ArchiveText":
        from engine.extraction.archive_text import ArchiveText

        return ArchiveText(archive, self.text)

    def search(
        self,
        archive: "Archive",
        wanted: "QueryInput | Wanted",
        ranking: Ranking,
        text: "ArchiveText | None" = None,
    ) -> list["ArchiveHit"]:
        from engine.retrieval import in_archive

        text = text or self.archive_text(archive)
        return in_archive(self.kind, archive, text, self.wanted(wanted), ranking)

    def cached(self, video: Path, options: SearchOptions | None = None) -> Clip | None:
        """With its text, which may have to be recognized."""
        clip = self._cache.get(video, bool(options and options.shots)) if self._cache else None
        return clip and replace(clip, text=self._text_of(video))

    def feature_folder(self, folder: Path) -> "FeatureFolder":
        from engine.extraction.store import FeatureFolder

        return FeatureFolder(folder, self.kind.read.made_by(), self.kind.read.extract)

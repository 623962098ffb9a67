"""The one front door: Python programs, the commands, jobs and Ray workers all come through it."""

import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from engine.base.ahead import ahead
from engine.base.batch import in_groups
from engine.base.errors import BadInput, EventcapError, InvalidArgument
from engine.base.events import Event, Explanation, Hit
from engine.base.forks import PerProcess, in_this_process
from engine.base.limits import MOST_SEGMENTS, check_segment_count
from engine.base.options import Ranking, Runtime, SearchOptions, check_confidence, check_count
from engine.base.watch import Watch, report, stage, stepwise, unreported, watching
from engine.extraction.clip import Clip, Lead, Rows
from engine.extraction.sources import Source, for_backbone, is_video, recognized
from engine.kinds.loading import open_kind, reopen_kind
from engine.kinds.protocol import VIDEOS_PER_BATCH, Kind
from engine.kinds.queries import Query, Wanted
from engine.media.frames import Frames
from engine.model.folder import Folder, ModelFolder
from engine.model.manifest import Manifest
from engine.session import LiveCaptioner, Session

if TYPE_CHECKING:
    from engine.extraction.archive import Archive
    from engine.extraction.cache import FeatureCache
    from engine.extraction.store import FeatureFolder
    from engine.kinds.searching import Found

_DEFAULTS = SearchOptions()


class Captioner:
    """Runs a model folder; with `model=None`, the starter model.

    A source is a file of video or features, as a path, bytes or a binary file object; or a video's
    Frames; or a (frames, width) array of features. Features have no clock,
    so they take a `duration` in seconds, or else the model's frame rate. Bad input raises
    EventcapError. Threads may share a Captioner, and then share its batches. A `watch` cancels a
    call, and tells of its progress and timings. A forked child's first call loads the model again.

    `cache` is a folder in which videos' features are kept, so that none is decoded twice.
    `effort` is "quick" (the default), "careful" or "full": how many frames the backbone sees.

    A model of regions gives RegionEvents. One for still images takes image files and
    (height, width, 3) arrays of uint8 in place of videos. docs/regions.md has both kinds.
    """

    def __init__(
        self,
        model: ModelFolder | Folder | None = None,
        engine: str = "auto",
        precision: str | None = None,
        *,
        device: str | None = None,
        threads: int | None = None,
        backbone: Folder | None = None,
        detector: Folder | None = None,
        cache: Folder | None = None,
        effort: str | None = None,
    ) -> None:
        runtime = Runtime(engine, device, precision, threads, effort)
        with stage("load"):
            kind = open_kind(model, runtime, backbone, detector)
        self._kinds = PerProcess(kind, lambda old: reopen_kind(old, runtime, backbone, detector))
        self._caches, self._threads = None, runtime.thread_count
        if cache is not None and kind.model.manifest.backbone:
            from engine.extraction.cache import FeatureCache

            kinds = self._kinds

            def opened(_: object = None) -> FeatureCache:
                read = kinds.get().read
                return FeatureCache(Path(cache), read.made_by(), read.extract)

            self._caches = PerProcess(opened(), opened)

    @property
    def _kind(self) -> Kind[Any]:
        return self._kinds.get()

    @property
    def _cache(self) -> "FeatureCache | None":
        return self._caches.get() if self._caches else None

    def __repr__(self) -> str:
        return f"<Captioner of {self._kind.model.path}: {self._kind.engine.description}>"

    def _clip(self, source: Source, duration: float | None = None) -> Clip:
        with stage("read"):
            source = recognized(source)
            if self._cache and is_video(source) and duration is None:
                clip = self._cache.get(Path(source)) or self._cache.add(Path(source))
            else:
                clip = self._kind.read(source, duration)
        report(clip.duration, clip.duration)
        if clip.assumed:
            fps = self._kind.model.manifest.fps
            self._kind.notes.add(
                f"features have no clock: taking {fps:g} a second (or give --duration)"
            )
        return clip

    def _opened(
        self, source: Source, duration: float | None, options: SearchOptions
    ) -> tuple[Clip | Rows, Lead]:
        """Unless its features are to be kept, a video is decoded as it is searched."""
        self._kind.check_options(options, self._kind.model.manifest.kind)
        video = for_backbone(source := recognized(source))
        kept = self._cache and is_video(source)
        if video and duration is None and not kept and self._kind.takes_rows(options):
            return self._kind.read.rows(video, lead := Lead()), lead
        clip = self._clip(self._kind.to_caption(source), duration)
        return clip, Lead(clip.start, clip.damage)

    def caption(
        self,
        source: Source,
        *,
        duration: float | None = None,
        options: SearchOptions = _DEFAULTS,
        watch: Watch | None = None,
    ) -> list[Event]:
        """Finds the events and describes each."""
        with watching(watch):
            return self.caption_with_damage(source, duration, options)[0]

    def stream(
        self,
        source: Source,
        *,
        duration: float | None = None,
        options: SearchOptions = _DEFAULTS,
        watch: Watch | None = None,
    ) -> Iterator[Event]:
        """The events of `caption`, each as soon as the rest of the video cannot change it.

        A video is decoded only as far as the events taken, and in bounded memory. An event that
        spans others comes after them. With `top_k`, nothing comes before the end.
        """
        with watching(watch):
            opened, lead = self._opened(source, duration, options)
            events = self._kind.stream(opened, options)
        with closing(in_this_process(stepwise(lambda: watching(watch), events))) as steps:
            for event in steps:
                yield from lead.cut_from([event])

    def session(
        self,
        *,
        fps: float | Fraction | None = None,
        options: SearchOptions = _DEFAULTS,
        watch: Watch | None = None,
    ) -> Session:
        """Follows a live video. `fps` is the rate of frames that will come without a time."""
        return Session(self._kind, fps, options, watch)

    @overload
    def caption_many(
        self,
        sources: Iterable[Source],
        *,
        options: SearchOptions = ...,
        return_errors: Literal[False] = ...,
        watch: Watch | None = ...,
    ) -> list[list[Event]]: ...

    @overload
    def caption_many(
        self,
        sources: Iterable[Source],
        *,
        options: SearchOptions = ...,
        return_errors: bool,
        watch: Watch | None = ...,
    ) -> Sequence[list[Event] | EventcapError]: ...

    def caption_many(
        self,
        sources: Iterable[Source],
        *,
        options: SearchOptions = _DEFAULTS,
        return_errors: bool = False,
        watch: Watch | None = None,
    ) -> Sequence[list[Event] | EventcapError]:
        """Like `caption` for each source, but searched in batches, which is faster.

        With `return_errors`, a bad source's error stands in its place, and the rest are done.
        """
        if isinstance(sources, str | bytes | os.PathLike | Frames) or hasattr(sources, "read"):
            raise EventcapError("caption_many takes a list of sources; for one, use caption")
        self._kind.check_options(options, self._kind.model.manifest.kind)

        def read(source: Source) -> Clip | BadInput:
            try:
                with unreported():
                    # Features that stay on the GPU are checked only as their batch is searched.
                    return self._clip(source if return_errors else self._kind.to_caption(source))
            except BadInput as error:
                if not return_errors:
                    raise
                return error

        def counted(clips: Iterable[Clip | BadInput]) -> Iterator[Clip | BadInput]:
            for count, clip in enumerate(clips, 1):
                report(count, len(sources) if isinstance(sources, Sized) else None)
                yield clip

        results: list[list[Event] | EventcapError] = []
        with watching(watch), closing(ahead(read, sources, self.at_once)) as clips:
            for batch in in_groups(counted(clips), VIDEOS_PER_BATCH):
                good = [each for each in batch if isinstance(each, Clip)]
                found = iter(self._kind.caption(good, options) if good else ())
                results += [
                    Lead(each.start).cut_from(next(found)) if isinstance(each, Clip) else each
                    for each in batch
                ]
        return results

    def describe(
        self,
        source: Source,
        segments: Iterable[tuple[float, float]],
        duration: float | None = None,
        *,
        options: SearchOptions = _DEFAULTS,
        watch: Watch | None = None,
    ) -> list[Event]:
        """One event for each (start, end) in seconds, in the order given."""
        try:
            enough = islice(segments, MOST_SEGMENTS + 1)
            segments = [(float(start), float(end)) for start, end in enough]
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument("segments must be a list of (start, end) in seconds") from error
        check_segment_count(len(segments))
        with watching(watch):
            return self._kind.describe(self._clip(source, duration), segments, options.beam)

    def locate(
        self,
        source: Source,
        sentence: Wanted,
        *,
        duration: float | None = None,
        top_k: int = 1,
        windows: bool = True,
        min_confidence: float = 0.0,
        watch: Watch | None = None,
    ) -> list[Event]:
        """Up to `top_k` separate places where the sentence fits, the best first.

        A picture may stand for the sentence: a Path, a Pillow image or an array of RGB. A place
        with a confidence under 0.5 is probably no match, and `min_confidence=0.5` leaves it out.
        """
        check_count("top_k", top_k, 1)
        check_confidence(min_confidence)
        with watching(watch):
            query, clip = self.query(sentence), self._clip(source, duration)
            with self._kind.turns.alone():
                found = self._kind.find(clip, query, top_k, min_confidence, windows)
        return Lead(clip.start).cut_from(found)

    def search(
        self,
        sentence: Wanted,
        *,
        top_k: int = 10,
        per_video: int = 1,
        min_confidence: float | None = None,
        watch: Watch | None = None,
    ) -> list[Hit]:
        """Like `locate`, over every video in the `cache`. The videos themselves are not needed.

        By default, places that are probably no match are left out.
        """
        ranking = Ranking(top_k, per_video, min_confidence)
        with watching(watch):
            (archive := self.archive()).require_videos()
            found = self.found_in(archive, sentence, ranking)
        return [
            Hit(event.start, event.end, event.sentence, event.confidence, path, offline)
            for _, event, path, offline in found
        ]

    # The rest serves eventcap's own commands and jobs, and may change.

    @property
    def at_once(self) -> int:
        """How many videos to read at a time, each on its own thread."""
        return self._kind.at_once

    def caption_with_damage(
        self, source: Source, duration: float | None, options: SearchOptions
    ) -> tuple[list[Event], str | None]:
        opened, lead = self._opened(source, duration, options)
        events = self._kind.caption([opened], options)[0]
        return lead.cut_from(events), lead.damage

    def query(self, wanted: Wanted) -> Query:
        """Refuses now what `locate` would refuse. A Query can be wanted in turn."""
        with self._kind.turns.alone():
            return self._kind.prepare(wanted)

    def archive(self) -> "Archive":
        from engine.extraction.archive import Archive

        if self._cache is None:
            raise EventcapError(
                "a search without videos needs a cache, and a model with a backbone"
            )
        return Archive(self._cache, self._kind.model.manifest.sizes.features, self._threads)

    def found_in(self, archive: "Archive", wanted: Wanted, ranking: Ranking) -> list["Found"]:
        from engine.kinds.searching import search_archive

        return search_archive(self._kind, archive, self.query(wanted), ranking)

    def read(self, source: Source, duration: float | None = None) -> Clip:
        """A source's features, which are a source too."""
        return self._clip(source, duration)

    def follower(self, options: SearchOptions) -> LiveCaptioner:
        return LiveCaptioner(self._kind, options)

    def manifest(self) -> Manifest:
        return self._kind.model.manifest

    def batches(self) -> tuple[int, int]:
        """How many the search has run, and the videos or windows in them."""
        return self._kind.turns.batches, self._kind.turns.items

    def cached(self, video: Path) -> Clip | None:
        return self._cache.get(video) if self._cache else None

    def explain(self, clip: Clip, events: Sequence[Event]) -> list[Explanation]:
        with self._kind.turns.alone():
            return self._kind.explain(clip, events)

    def feature_folder(self, folder: Path) -> "FeatureFolder":
        from engine.extraction.store import FeatureFolder

        return FeatureFolder(folder, self._kind.read.made_by(), self._kind.read.extract)

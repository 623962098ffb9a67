"""Captioning and searching: what `Captioner`, the commands, jobs and server share."""

from collections.abc import Generator, Iterable, Iterator, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from engine.base.batching import batched
from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput, EventcapError
from engine.base.events import OURS, Event, Explanation
from engine.base.options import Ranking, SearchOptions
from engine.base.prefetch import prefetch_map
from engine.base.watch import mute_progress, report_progress, stage
from engine.extraction.clip import Clip, Rows, StreamInfo
from engine.extraction.sources import Source, resolve_source
from engine.kinds.base import VIDEOS_PER_BATCH, Segments
from engine.loaded_model import LoadedModel
from engine.search.timeline import NO_CUTS
from engine.timed_text.lines import WRITTEN, TimedText

if TYPE_CHECKING:
    from engine.extraction.archive import Archive
    from engine.extraction.archive_text import ArchiveText
    from engine.kinds.archive_search import ArchiveHit
    from engine.kinds.queries import Query, QueryInput
    from engine.retrieval import Wanted


class Decoded(NamedTuple):
    """A source whose features are known already. Only a writer reads its video."""

    clip: Clip
    video: Path | ByteSource | None  # without one, the sentences stay ours, and say so


class Pipeline(LoadedModel):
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

    def caption_many(
        self, sources: Iterable[Source], options: SearchOptions, return_errors: bool
    ) -> list[list[Event] | EventcapError]:
        def read(source: Source) -> Clip | BadInput:
            try:
                with mute_progress():
                    # Features that stay on the GPU are checked only as their batch is searched.
                    clip = self.read(source, keep_on_gpu=not return_errors, options=options)
                if options.shots and clip.cues is None:
                    raise BadInput(NO_CUTS)
                return clip
            except BadInput as error:
                if not return_errors:
                    raise
                return error

        def counted(clips: Iterable[Clip | BadInput]) -> Iterator[Clip | BadInput]:
            for count, clip in enumerate(clips, 1):
                report_progress(count, len(sources) if isinstance(sources, Sized) else None)
                yield clip

        results: list[list[Event] | EventcapError] = []
        # Handing an array to another thread takes longer than checking it.
        in_memory = isinstance(sources, list) and all(isinstance(x, np.ndarray) for x in sources)
        readers = 1 if in_memory else self.kind.concurrency
        with closing(prefetch_map(read, sources, readers)) as clips:
            for batch in batched(counted(clips), VIDEOS_PER_BATCH):
                good = [each for each in batch if isinstance(each, Clip)]
                found = iter(self.caption_clips(good, options))
                results += [next(found) if isinstance(each, Clip) else each for each in batch]
        return results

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

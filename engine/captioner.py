"""The public Python API. The commands, jobs and the server use it too."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from engine.base.errors import EventcapError, InvalidArgument
from engine.base.events import Event, Hit
from engine.base.forks import PerProcess, fork_guarded
from engine.base.limits import MOST_SEGMENTS, check_segment_count
from engine.base.options import (
    DeviceName,
    Effort,
    EngineName,
    Precision,
    Ranking,
    Runtime,
    SearchOptions,
    check_confidence,
)
from engine.base.watch import Watch, scoped_steps, use_watch
from engine.extraction.sources import Source
from engine.media.pictures.frames import Frames
from engine.model.folder import Folder, ModelFolder
from engine.pipeline import Decoded, Pipeline
from engine.timed_text.lines import Choice, TextOptions

if TYPE_CHECKING:
    from engine.base.live_events import Alert, LiveEvent
    from engine.kinds.queries import QueryInput
    from engine.session.api import Session
    from engine.writer.captioning import WrittenCaptions
    from engine.writer.writer import Writer

_DEFAULTS = SearchOptions()


def _features(source: Source | Decoded) -> Source:
    return source.clip if isinstance(source, Decoded) else source


class Captioner:
    """Runs a model folder, or a shipped model: "starter" (the default), "vsa" or "densevidcap".

    A source is a file of video or features, as a path, bytes or a binary file object; or a video's
    Frames; or a (frames, width) array of features. Features have no clock,
    so they take a `duration` in seconds, or else the model's frame rate. Bad input raises
    EventcapError. Threads may share a Captioner, and then share its batches. A `watch` cancels a
    call, and tells of its progress and timings. A forked child's first call loads the model again.

    `cache` is a folder in which videos' features are kept, so that none is decoded twice.
    `effort` is "quick" (the default), "careful" or "full": how many frames the backbone sees.
    `speech` and `screen_text` recognize what is said and written: True, or a model's hub name or
    folder. `language` is that of the speech. Subtitles are always read; docs/text.md has all three.

    `writer` is the URL of an OpenAI-compatible endpoint, whose vision-language model then writes
    each event's sentence from its frames, and confirms alerts. docs/writer.md has its arguments.

    A model of regions gives RegionEvents. One for still images takes image files and
    (height, width, 3) arrays of uint8 in place of videos. docs/regions.md has both kinds.
    """

    def __init__(
        self,
        model: ModelFolder | Folder | None = None,
        engine: EngineName = "auto",
        precision: Precision | None = None,
        *,
        device: DeviceName | None = None,
        threads: int | None = None,
        backbone: Folder | None = None,
        detector: Folder | None = None,
        cache: Folder | None = None,
        effort: Effort | None = None,
        speech: Choice = False,
        screen_text: Choice = False,
        language: str | None = None,
        writer: str | None = None,
        writer_model: str | None = None,
        prompt: str | None = None,
        writer_frames: int | None = None,
        writer_requests: int | None = None,
        writer_timeout: float | None = None,
    ) -> None:
        runtime = Runtime(engine, device, precision, threads, effort)
        text = TextOptions.of(speech, screen_text, language)
        settings = writer_model, prompt, writer_frames, writer_requests, writer_timeout
        self._writers: PerProcess[Writer] | None = None
        if writer is not None:

            def connect(_: object = None) -> "Writer":
                from engine.writer.writer import Writer

                return Writer(writer, *settings, None if cache is None else Path(cache))

            self._writers = PerProcess(connect(), connect)
        elif any(each is not None for each in settings):
            raise EventcapError("writer_model, prompt and a writer's other settings need a writer")
        self._pipeline = Pipeline(model, runtime, backbone, detector, cache, text)
        if self._writers:
            self._writers.get().check_model(self._pipeline.manifest)

    @property
    def _written(self) -> "WrittenCaptions | None":
        if not self._writers:
            return None
        from engine.writer.captioning import WrittenCaptions

        return WrittenCaptions(self._pipeline, self._writers.get())

    def __repr__(self) -> str:
        kind = self._pipeline.kind
        return f"<Captioner of {kind.model.path}: {kind.model_runner.description}>"

    def caption(
        self,
        source: Source | Decoded,
        *,
        duration: float | None = None,
        options: SearchOptions = _DEFAULTS,
        watch: Watch | None = None,
    ) -> list[Event]:
        """Finds the events and describes each."""
        with use_watch(watch):
            if written := self._written:
                return written.caption(source, duration, options)
            return self._pipeline.caption(_features(source), duration, options)[0]

    def stream(
        self,
        source: Source | Decoded,
        *,
        duration: float | None = None,
        options: SearchOptions = _DEFAULTS,
        watch: Watch | None = None,
    ) -> Iterator[Event]:
        """The events of `caption`, each as soon as the rest of the video cannot change it.

        A video is decoded only as far as the events taken, and in bounded memory. With `overlaps`,
        an event that spans others comes after them. With `top_k`, nothing comes before the end.
        """
        with use_watch(watch):
            if written := self._written:
                events = written.stream(source, duration, options)
            else:
                events = self._pipeline.stream(_features(source), duration, options)
        with closing(fork_guarded(scoped_steps(lambda: use_watch(watch), events))) as steps:
            yield from steps

    def session(
        self,
        *,
        fps: float | Fraction | None = None,
        options: SearchOptions = _DEFAULTS,
        watch: Watch | None = None,
    ) -> "Session[LiveEvent]":
        """Follows a live video. `fps` is the rate of frames that will come without a time."""
        from engine.followers import live_captioner
        from engine.session.api import Session

        return Session(live_captioner(self._pipeline, writer_of(self), options), fps, watch)

    def alert_session(
        self,
        *sentences: "QueryInput",
        fps: float | Fraction | None = None,
        min_confidence: float | None = None,
        thumbnails: bool = False,
        watch: Watch | None = None,
    ) -> "Session[Alert]":
        """A session that alerts when a sentence or a picture begins to match, and when it ends."""
        from engine.followers import live_alerter
        from engine.session.api import Session

        with use_watch(watch):
            queries = list(map(self._pipeline.query, sentences))
        live = live_alerter(self._pipeline, writer_of(self), queries, min_confidence, thumbnails)
        return Session(live, fps, watch)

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
        self._pipeline.kind.check_options(options, self._pipeline.manifest.kind)
        with use_watch(watch):
            return (self._written or self._pipeline).caption_many(sources, options, return_errors)

    def describe(
        self,
        source: Source | Decoded,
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
        with use_watch(watch):
            if written := self._written:
                return written.describe(source, segments, duration, options.beam)
            return self._pipeline.describe(_features(source), segments, duration, options.beam)

    def locate(
        self,
        source: Source,
        sentence: "QueryInput",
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
        The video's text is searched too, and each place's `evidence` says where it was found.
        """
        check_confidence(min_confidence)
        ranking = Ranking(top_k, top_k, min_confidence, windows)
        with use_watch(watch):
            return self._pipeline.locate(source, sentence, duration, ranking)

    def search(
        self,
        sentence: "QueryInput",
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
        with use_watch(watch):
            (archive := self._pipeline.archive()).require_videos()
            found = self._pipeline.search(archive, sentence, ranking)
        return [Hit(**vars(event), path=path, offline=offline) for _, event, path, offline in found]


def pipeline_of(captioner: Captioner) -> Pipeline:
    """For eventcap's own commands, jobs, server and training. It is not public API."""
    return captioner._pipeline


def writer_of(captioner: Captioner) -> "Writer | None":
    """Likewise."""
    return captioner._writers.get() if captioner._writers else None

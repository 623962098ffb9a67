"""Captioner's calls with a writer: the pipeline finds the events, and the writer words them."""

import shutil
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sized
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput, EventcapError
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.base.watch import mute_progress, report_progress
from engine.extraction.clip import Clip
from engine.extraction.fingerprints import hash_of
from engine.extraction.sources import Source, resolve_source
from engine.kinds.base import Segments
from engine.media.pictures.frames import Frames
from engine.pipeline import Decoded, Pipeline
from engine.writer.rewriting import Asked, Footage, Rewriting
from engine.writer.stills import FileStills, SampledStills
from engine.writer.views import ViewFinder, views_of
from engine.writer.writer import Writer

NO_PICTURES = "features hold no pictures to show a writer; give the video itself"


@contextmanager
def file_footage(writer: Writer, path: Path, fps: float) -> Iterator[Footage]:
    content = writer.hashes(path)
    with closing(FileStills(path, fps)) as stills:
        yield Footage(path, stills, writer.kept(content), content)


class WrittenCaptions:
    def __init__(self, pipeline: Pipeline, writer: Writer) -> None:
        self._pipeline, self._writer, self._fps = pipeline, writer, pipeline.manifest.fps

    def _opened(self, stack: ExitStack, given: Source | Decoded) -> tuple[Source, Footage]:
        """A source for the pipeline, whose frames can be had again afterwards."""
        source, video = (
            (given.clip, given.video) if isinstance(given, Decoded) else resolve_source(given)
        )
        if video is None and isinstance(given, Decoded):
            return source, Footage("the input", None, self._writer.remembered, None)
        if video is None:
            name = source if isinstance(source, str | Path | ByteSource) else "the input"
            raise BadInput(f"{name}: {NO_PICTURES}")
        if isinstance(video, Path):
            footage = stack.enter_context(file_footage(self._writer, video, self._fps))
        elif isinstance(video, Frames):
            sampled = stack.enter_context(closing(SampledStills(self._fps)))
            source = sampled.watching(video)
            footage = Footage(video, sampled, self._writer.remembered, None)
        else:
            copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
            if video.file.seekable():
                video.file.seek(0)
            shutil.copyfileobj(video.file, copy)
            copy.seek(0)
            content, path = hash_of(copy), Path(copy.name)
            source = ByteSource(copy, video.name)
            source.keep = video.keep
            stills = stack.enter_context(closing(FileStills(path, self._fps)))
            footage = Footage(video, stills, self._writer.remembered, content)
        return given.clip if isinstance(given, Decoded) else source, footage

    def _ask(
        self,
        rewriting: Rewriting,
        source: Source | Decoded,
        duration: float | None,
        options: SearchOptions,
        segments: Segments | None = None,
    ) -> list[Asked]:
        with ExitStack() as stack:
            source, footage = self._opened(stack, source)
            clip = self._pipeline.read(source, duration, options=options)
            if segments is None:
                events = self._pipeline.caption(clip, None, options)[0]
            else:
                events = self._pipeline.describe(clip, segments, None, options.beam)
            views = views_of(clip, events, self._fps)
            return [rewriting.ask(footage, *each) for each in zip(events, views, strict=True)]

    def caption(
        self, source: Source | Decoded, duration: float | None, options: SearchOptions
    ) -> list[Event]:
        with closing(Rewriting(self._writer)) as rewriting:
            return list(map(rewriting.result, self._ask(rewriting, source, duration, options)))

    def describe(
        self, source: Source | Decoded, segments: Segments, duration: float | None, beam: int
    ) -> list[Event]:
        with closing(Rewriting(self._writer)) as rewriting:
            asked = self._ask(rewriting, source, duration, SearchOptions(beam=beam), segments)
            return list(map(rewriting.result, asked))

    def caption_many(
        self, sources: Iterable[Source], options: SearchOptions, return_errors: bool
    ) -> list[list[Event] | EventcapError]:
        """One video's requests are in flight while the next is decoded."""
        asked: list[list[Asked] | BadInput] = []
        with closing(Rewriting(self._writer)) as rewriting:
            for source in sources:
                try:
                    with mute_progress():
                        asked.append(self._ask(rewriting, source, None, options))
                except BadInput as error:
                    if not return_errors:
                        raise
                    asked.append(error)
                report_progress(len(asked), len(sources) if isinstance(sources, Sized) else None)
            return [
                own if isinstance(own, BadInput) else list(map(rewriting.result, own))
                for own in asked
            ]

    def stream(
        self, source: Source | Decoded, duration: float | None, options: SearchOptions
    ) -> Generator[Event, None, None]:
        with ExitStack() as stack:
            source, footage = self._opened(stack, source)
            features, info = self._pipeline.open(source, duration, options)
            finder, waiting = ViewFinder(self._fps), deque[Asked]()
            if isinstance(features, Clip):
                finder.add(features)
            else:
                features = finder.watching(features)
            rewriting = stack.enter_context(closing(Rewriting(self._writer)))
            for event in stack.enter_context(
                closing(self._pipeline.events(features, info, options))
            ):
                waiting.append(rewriting.ask(footage, event, finder(event)))
                while waiting and waiting[0].answer.done():
                    yield rewriting.result(waiting.popleft())
            yield from map(rewriting.result, waiting)

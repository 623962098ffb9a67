"""EC-SL's clips in, and events out."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.base.batching import batched
from engine.base.constants import EC
from engine.base.errors import EventcapError
from engine.base.events import Event, Explanation
from engine.base.options import SearchOptions
from engine.devices.base import GpuFeatures
from engine.extraction.clip import Clip, Rows
from engine.extraction.sources import Source
from engine.kernels.ops import Span, pool_frames
from engine.kinds.base import VIDEOS_PER_BATCH, Kind, Segments, Tensors, golden_sentences
from engine.kinds.ecsl.model_runner import STEP, GraphModelRunner, padded_length
from engine.model.layout import Axes, Layout
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words
from engine.search.driver import search_windows
from engine.search.interface import Caption, Localization, ModelRunner, Proposal
from engine.search.timeline import Timeline, Window, WindowResult, rows_in_shot, seconds

if TYPE_CHECKING:
    from engine.kinds.queries import Query


def _axes(manifest: Manifest) -> Axes:
    frames = padded_length(manifest.sizes.max_frames)
    return {
        "videos": (1, 64),
        "frames": (frames, frames),
        "sentences": (EC.PAD_TO, EC.MAX_SENTENCES),
    }


class EcslKind(Kind[ModelRunner]):
    layout = Layout(
        graphs=("isab", "step", "step_with_attention", "localizer"),
        pretrained=("backbone",),
        step=STEP,
        in_int8=("step", "step_with_attention"),
        on_host=("features", "unit", "word_weights", "frame_weights"),
        axes=_axes,
    )
    fits = "frame_weights"
    on_graphs = GraphModelRunner

    @staticmethod
    def reference(module: Any, manifest: Manifest) -> ModelRunner:
        from engine.kinds.ecsl.reference import ReferenceModelRunner

        return ReferenceModelRunner(module, manifest)

    @staticmethod
    def run_golden(
        model_runner: ModelRunner, inputs: Tensors, beams: int
    ) -> tuple[list[Caption], np.ndarray]:
        model_runner.encode([inputs["features"]])
        proposals = [Proposal(0, Span(*span)) for span in inputs["spans"].tolist()]
        captions = model_runner.caption(proposals, beams)
        return captions, model_runner.localize([golden_sentences(captions, inputs)])[
            0
        ].frame_weights

    @staticmethod
    def check_options(options: SearchOptions, name: str) -> None:
        """All options apply."""

    def takes_rows(self, options: SearchOptions) -> bool:
        # The paper's search is kept as written, and that looks at a whole video at once.
        return options.windows and options.search == "dense"

    def _encode(self, videos: Sequence[np.ndarray]) -> None:
        self.notes.flush()
        self.model_runner.encode(videos)
        for at, each in enumerate(videos):
            if isinstance(each, GpuFeatures):  # NaN or infinity shows in the unit features
                lengths = np.linalg.norm(self.model_runner.unit_features(at), axis=1)
                if not np.allclose(lengths, 1, atol=0.01):
                    each.on_host()

    def to_caption(self, source: Source) -> Source:
        on_gpu = isinstance(self.model_runner, GraphModelRunner) and self.model_runner.on_gpu
        return self.read.left_on_gpu(source) if on_gpu else source

    def _fitted(self, clip: Clip) -> Clip:
        if len(clip.features) <= self._window:
            return clip
        self.notes.add(f"averaging down to {self._window} frames, so times are coarser")
        return clip.pooled(self._window)

    def _seconds(self, clip: Clip, span: Span) -> tuple[float, float]:
        return seconds(span, len(clip.features), clip.duration, self.model.manifest)

    def _search_batch(
        self, windows: Sequence[Window], options: SearchOptions
    ) -> list[WindowResult]:
        def search(batch: Sequence[Window]) -> list[WindowResult]:
            videos, facts = zip(*batch, strict=True)
            self._encode(videos)
            found = search_windows(self.model_runner, list(map(len, videos)), options, facts)
            decode = self.model.vocabulary.decode
            return [
                WindowResult(
                    [(span, decode(each.words), each.confidence) for span, each in own],
                    self.model_runner.unit_features(at),
                )
                for at, own in enumerate(found)
            ]

        return self._backoff(search, windows)

    def search_next_windows(self, timelines: Sequence[Timeline], options: SearchOptions) -> bool:
        """Searches the next window of each, batched with other threads'. False if none is due."""
        if due := {each: window for each in timelines if (window := each.next_window())}:
            if options.top_k or options.event_length:  # the timelines apply these
                options = replace(options, top_k=None, event_length=None)
            results = self.scheduler.run_batched(self._search_batch, list(due.values()), options)
            for timeline, result in zip(due, results, strict=True):
                timeline.report(result)
        return bool(due)

    def _timeline(self, source: Clip | Rows, options: SearchOptions) -> closing[Timeline]:
        if isinstance(source, Clip) and not self.takes_rows(options):
            source = self._fitted(source)
        return closing(Timeline(source, self.model.manifest, options))

    def caption(self, clips: Sequence[Clip | Rows], options: SearchOptions) -> list[list[Event]]:
        events = []
        for batch in batched(clips, VIDEOS_PER_BATCH):
            with ExitStack() as stack:
                timelines = [stack.enter_context(self._timeline(each, options)) for each in batch]
                while self.search_next_windows(timelines, options):
                    pass
            events += [each.take(everything=True) for each in timelines]
        return events

    def stream(self, clip: Clip | Rows, options: SearchOptions) -> Generator[Event, None, None]:
        with self._timeline(clip, options) as timeline:
            while self.search_next_windows([timeline], options):
                yield from timeline.take()

    def check_live(self, options: SearchOptions) -> None:
        if options.top_k or not self.takes_rows(options):
            raise EventcapError(
                "live video is never seen whole, so it takes no top_k, paper search or no-windows"
            )
        if (options.event_length or 0) > (most := self._window / self.model.manifest.fps / 2):
            raise EventcapError(f"in live video, event_length can be at most {most:g} seconds")

    def _caption_spans(
        self, videos: Sequence[np.ndarray], spans: Sequence[Sequence[Span]], beam: int
    ) -> list[Caption]:
        with self.scheduler.exclusive():
            self._encode(videos)
            lengths, options = list(map(len, videos)), SearchOptions(beam=beam)
            found = search_windows(self.model_runner, lengths, options, segments=spans)
        return [each.caption for own in found for each in own]

    def describe(self, clip: Clip, segments: Segments, beam: int) -> list[Event]:
        spans = [clip.span(start, end) for start, end in segments]
        alone, fps = dict[int, np.ndarray](), self.model.manifest.fps
        for at, segment in enumerate(segments):
            if (rows := rows_in_shot(clip, *segment, fps)) is not None:
                alone[at] = rows
            elif len(clip.features) > self._window:  # averaged as a whole, it would be lost
                alone[at] = clip.features[slice(*spans[at])]
        captions: dict[int, Caption] = {}
        if rest := [at for at in range(len(spans)) if at not in alone]:
            found = self._caption_spans([clip.features], [[spans[at] for at in rest]], beam)
            captions.update(zip(rest, found, strict=True))
        for group in batched(alone, VIDEOS_PER_BATCH):
            parts = [pool_frames(alone[at], self._window) for at in group]
            found = self._caption_spans(parts, [[Span(0, len(part))] for part in parts], beam)
            captions.update(zip(group, found, strict=True))
        decode = self.model.vocabulary.decode
        return [
            Event(float(start), min(float(end), clip.duration), decode(each.words), each.confidence)
            for (start, end), (_, each) in zip(segments, sorted(captions.items()), strict=True)
        ]

    def _localized(
        self, clip: Clip, asked: Iterable[tuple[Span, Sequence[Words]]]
    ) -> Iterator[Localization]:
        """Each stretch of the clip is seen by itself, averaged down if it is over a window."""
        for group in batched(asked, VIDEOS_PER_BATCH):
            self._encode(
                [pool_frames(clip.features[slice(*span)], self._window) for span, _ in group]
            )
            yield from self.model_runner.localize([sentences for _, sentences in group])

    def locate(
        self, clip: Clip, sentence: str, words: Words, top_k: int, windows: bool = True
    ) -> list[Event]:
        from engine.kinds.queries import Query

        return self.find(clip, Query(sentence, words), top_k, 0, windows)

    def find(
        self, clip: Clip, query: "Query", top_k: int, min_confidence: float, windows: bool = True
    ) -> list[Event]:
        clip = clip if windows else self._fitted(clip)
        self.notes.flush()

        def curves(spans: list[Span]) -> np.ndarray:
            located = self._localized(clip, ((span, [query.words]) for span in spans))
            return np.concatenate([each.frame_weights[0] for each in located])

        from engine.kinds.ecsl.hits import find_hits

        return find_hits(self.model.manifest, clip, query, top_k, min_confidence, curves)

    def _surroundings(self, clip: Clip, event: Event) -> Span:
        """The whole of a short video, or else a window round the event, or more for a long one."""
        (first, stop), frames = clip.span(event.start, event.end), len(clip.features)
        length = min(max(self._window, (stop - first) * 3 // 2), frames)
        first = min(max((first + stop - length) // 2, 0), frames - length)
        return Span(first, first + length)

    def explain(self, clip: Clip, events: Sequence[Event]) -> list[Explanation]:
        """The localizer's frame and word weights for each event's sentence."""
        most, decode = self.model.manifest.sizes.max_words, self.model.vocabulary.decode
        keys = [
            (self._surroundings(clip, each), self._known(each.sentence)[:most]) for each in events
        ]
        asked: dict[Span, list[Words]] = {}
        for span, words in dict.fromkeys(keys):
            asked.setdefault(span, []).append(words)
        explained = {}
        for span, located in zip(asked, self._localized(clip, asked.items()), strict=True):
            for row, words in enumerate(asked[span]):
                weights = located.word_weights[row, : len(words)].tolist()
                explained[span, words] = Explanation(
                    *self._seconds(clip, span),
                    tuple(located.frame_weights[row].tolist()),
                    tuple(zip((decode([each]) for each in words), weights, strict=True)),
                )
        return [explained[key] for key in keys]

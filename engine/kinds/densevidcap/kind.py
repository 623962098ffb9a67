"""A video in, and moving regions with their sentences out."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.base.batching import batched
from engine.base.errors import InvalidArgument
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.extraction.clip import Clip, Rows
from engine.kernels.regions import Lexical
from engine.kinds.base import VIDEOS_PER_BATCH, Kind, Segments, Tensors
from engine.kinds.densevidcap.model_runner import GraphSequenceRunner, SequenceModelRunner
from engine.kinds.densevidcap.sequences import best_probabilities, contrasted, pooled
from engine.kinds.densevidcap.windows import Window, window_of, windows_of
from engine.kinds.regions.extractor import RegionReader
from engine.kinds.regions.options import filter_events, require_applicable
from engine.kinds.regions.rows import FEATURES
from engine.model.layout import Axes, Layout
from engine.model.manifest import Manifest, Sequences
from engine.model.vocabulary import Words
from engine.search.interface import Caption

if TYPE_CHECKING:
    from engine.kinds.queries import Query


def _axes(manifest: Manifest) -> Axes:
    assert manifest.regions
    regions, frames = manifest.regions.count, manifest.sizes.max_frames
    most = {"boxes_each": regions, "frames": frames, "cells": regions * frames}
    return {"sequences": (5, 64)} | {axis: (each, each) for axis, each in most.items()}


def _apart(sequences: Sequence[np.ndarray]) -> list[int]:
    """Those that share no frame with a better one."""
    kept: list[int] = []
    for at, each in enumerate(sequences):
        if not any((each.any(1) & sequences[other].any(1)).any() for other in kept):
            kept.append(at)
    return kept


def _distinct(sequences: Sequence[np.ndarray]) -> list[int]:
    return list({each.tobytes(): at for at, each in enumerate(sequences)}.values())


def _first(sequences: Sequence[np.ndarray]) -> list[int]:
    return [0]


def _repeats(event: Event, earlier: Event) -> bool:
    return (
        event.sentence == earlier.sentence
        and earlier.start <= event.start < event.end <= earlier.end
    )


Keep = Callable[[Sequence[np.ndarray]], list[int]]  # chooses among a window's sequences
Said = tuple[np.ndarray, Event]  # a sequence, and its event


class DenseVidCapKind(Kind[SequenceModelRunner]):
    layout = Layout(
        graphs=("lexical", "encoder", "step"),
        pretrained=("region_backbone",),
        step=GraphSequenceRunner.step,
        in_int8=("lexical", "encoder", "step"),
        on_host=("features", "first_context", *Lexical._fields),
        axes=_axes,
        parts=("regions", "sequences"),
    )
    reader = RegionReader
    fits = "probabilities"
    on_graphs = GraphSequenceRunner
    check_options = staticmethod(require_applicable)

    @staticmethod
    def reference(module: Any, manifest: Manifest) -> SequenceModelRunner:
        from engine.kinds.densevidcap.reference import ReferenceSequences

        return ReferenceSequences(module, manifest)

    @staticmethod
    def run_golden(
        model_runner: SequenceModelRunner, inputs: Tensors, beams: int
    ) -> tuple[list[Caption], np.ndarray]:
        lexical = model_runner.read(inputs["features"])
        fits = np.hstack([lexical.probabilities, np.exp(lexical.log_shares), lexical.similarities])
        return model_runner.caption(list(inputs["features"].swapaxes(0, 1)), beams), fits[::4]

    def takes_rows(self, options: SearchOptions) -> bool:
        return options.windows

    @property
    def _wanted(self) -> Sequences:
        assert self.model.manifest.sequences
        return self.model.manifest.sequences

    def _features(self, window: Window) -> np.ndarray:
        return contrasted(window.rows[..., FEATURES], self._wanted)

    def _described(self, windows: Sequence[Window], beam: int, keep: Keep) -> Sequence[list[Event]]:
        return self.scheduler.run_batched(self._described_now, windows, beam, keep)

    def _described_now(self, windows: Sequence[Window], beam: int, keep: Keep) -> list[list[Event]]:
        self.notes.flush()
        features = list(map(self._features, windows))
        tried = _distinct if self._wanted.checked else keep  # the check may drop the first choice
        found = [
            (at, sequences[each])
            for at, sequences in enumerate(self.model_runner.find(features))
            for each in tried(list(sequences))
        ]
        captions = self.model_runner.caption([pooled(features[at], own) for at, own in found], beam)
        said: list[list[Said]] = [[] for _ in windows]
        for (at, members), caption in zip(found, captions, strict=True):
            sentence = self.model.vocabulary.decode(caption.words)
            event = windows[at].event(members, sentence, caption.confidence)
            # Such a track is a part of the earlier one's thing. The paper's search keeps them all.
            if not (self._wanted.tracking and any(_repeats(event, each) for _, each in said[at])):
                said[at].append((members, event))
        if self._wanted.checked:
            said = list(map(self._supported, windows, said))
        events = ([own[at][1] for at in keep([members for members, _ in own])] for own in said)
        return [sorted(own, key=lambda each: each.start) for own in events]

    def _supported(self, window: Window, said: list[Said]) -> list[Said]:
        """Those that the text tower finds in their frames, with its confidence; or else the best.

        The captioner's own confidence says nothing of whether a region's sentence is true.
        """
        from engine.kinds.densevidcap.judging import support
        from engine.kinds.queries import MATCH

        if not self.query_encoder.has_tower:
            self.notes.add("without the text tower, no sentence is checked against its frames")
            self.notes.flush()
            return said
        judged: list[Said] = []
        for members, event in said:
            cells = window.rows[members.any(1)][..., FEATURES]
            confidence = support(self.query_encoder, event.sentence, cells)
            judged.append((members, replace(event, confidence=confidence)))
        least = min(MATCH, max(event.confidence for _, event in judged))
        return [(members, event) for members, event in judged if event.confidence >= least]

    def _cut(self, source: Clip | Rows, windows: bool) -> Iterator[Window]:
        if windows or not isinstance(source, Clip):
            return windows_of(source, self.model.manifest)
        return iter([window_of(source.features, 0.0, source.duration, self._window)])

    def caption(self, clips: Sequence[Clip | Rows], options: SearchOptions) -> list[list[Event]]:
        """For each video, by their starts, and then the most informative first."""
        events: list[list[Event]] = [[] for _ in clips]
        due = (
            (at, each) for at, clip in enumerate(clips) for each in self._cut(clip, options.windows)
        )
        for batch in batched(due, VIDEOS_PER_BATCH):
            found = self._described(
                [window for _, window in batch],
                options.beam,
                _apart if options.no_overlaps else _distinct,
            )
            for (at, _), own in zip(batch, found, strict=True):
                events[at] += own
        return [filter_events(own, options) for own in events]

    def stream(self, clip: Clip | Rows, options: SearchOptions) -> Generator[Event, None, None]:
        if options.top_k:
            yield from super().stream(clip, options)
            return
        for window in self._cut(clip, options.windows):
            yield from filter_events(
                self._described(
                    [window], options.beam, _apart if options.no_overlaps else _distinct
                )[0],
                options,
            )

    def describe(self, clip: Clip, segments: Segments, beam: int) -> list[Event]:
        """Each segment's most informative sequence."""
        spans = [clip.span(*each) for each in segments]
        windows = (
            window_of(clip.features[slice(*each)], *clip.seconds(each), self._window)
            for each in spans
        )
        batches = (
            self._described(each, beam, _first) for each in batched(windows, VIDEOS_PER_BATCH)
        )
        events = (own[0] for batch in batches for own in batch)
        return [
            replace(event, start=float(start), end=min(float(end), clip.duration))
            for event, (start, end) in zip(events, segments, strict=True)
        ]

    def query(self, sentence: str) -> Words:
        if not self.model.vocabulary.concepts_in(self._known(sentence)):
            raise InvalidArgument(f"the model knows no verb or noun of {sentence!r}")
        return super().query(sentence)

    def _followed(self, lexical: Lexical, shown: np.ndarray) -> tuple[np.ndarray, float]:
        """The sequence that best shows these (cells, words) of probabilities, and how well."""
        wanted = lexical._replace(probabilities=shown)
        # A track follows these words, however small a part they play.
        sequences = self.model_runner.sequences(wanted if self._wanted.tracking else lexical)
        scores = best_probabilities(wanted, sequences).mean(1)
        return sequences[scores.argmax()], min(float(scores.max()), 1.0)

    def locate(
        self, clip: Clip, sentence: str, words: Words, top_k: int, windows: bool = True
    ) -> list[Event]:
        """The winning sequence of each of the `top_k` windows that match best."""
        concepts, events = self.model.vocabulary.concepts_in(self._known(sentence)), list[Event]()
        self.notes.flush()
        for window in self._cut(clip, windows):
            lexical = self.model_runner.read(self._features(window))
            members, confidence = self._followed(lexical, lexical.probabilities[:, concepts])
            events.append(window.event(members, sentence, confidence))
        return sorted(events, key=lambda each: -each.confidence)[:top_k]

    def _hit(self, window: Window, query: "Query", min_confidence: float) -> Event | None:
        from engine.kinds.densevidcap.judging import best_run, cell_confidences

        concepts = [] if query.is_negated else self.model.vocabulary.concepts_in(query.words)
        fit = None
        if concepts and query.localizer_weight > 0:
            fit = self.model_runner.read(self._features(window)).probabilities[:, concepts].mean(1)
        confidences = cell_confidences(query, window.rows[..., FEATURES], fit)
        run, confidence = best_run(confidences.max(1))
        if confidence < min_confidence:
            return None
        members = np.zeros(confidences.shape, bool)
        if query.is_negated:
            members[run] = True
        else:  # the lexical model gives the better box, since it passes over blank cells
            lexical = self.model_runner.read(self._features(window)[run])
            shown = (
                lexical.probabilities[:, concepts] if concepts else confidences[run].reshape(-1, 1)
            )
            members[run] = self._followed(lexical, shown)[0]
        return window.event(members, query.text, confidence)

    def find(
        self, clip: Clip, query: "Query", top_k: int, min_confidence: float, windows: bool = True
    ) -> list[Event]:
        """The lexical model ranks windows, but only the text tower tells that a thing is absent."""
        if query.direction is None:
            return super().find(clip, query, top_k, min_confidence, windows)
        self.notes.flush()
        hits = (self._hit(window, query, min_confidence) for window in self._cut(clip, windows))
        return sorted(filter(None, hits), key=lambda each: -each.confidence)[:top_k]

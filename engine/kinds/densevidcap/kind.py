"""A video in, and moving regions with their sentences out."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.base.batching import batched
from engine.base.errors import InvalidArgument
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.extraction.clip import Clip, Rows
from engine.kernels.regions import Lexical
from engine.kinds.base import VIDEOS_PER_BATCH, Kind, Segments, Tensors
from engine.kinds.densevidcap.model_runner import GraphSequenceRunner, SequenceModelRunner
from engine.kinds.densevidcap.sequences import best_probabilities, contrasted, match_scores, pooled
from engine.kinds.densevidcap.windows import Window, window_of, windows_of
from engine.kinds.regions.extractor import RegionReader
from engine.kinds.regions.options import filter_events, require_applicable
from engine.kinds.regions.rows import FEATURES
from engine.model.layout import Axes, Layout
from engine.model.manifest import Manifest, Sequences
from engine.model.vocabulary import Words
from engine.search.interface import Caption


def _axes(manifest: Manifest) -> Axes:
    assert manifest.regions
    regions, frames = manifest.regions.count, manifest.sizes.max_frames
    most = {"boxes_each": regions, "frames": frames, "cells": regions * frames}
    return {"sequences": (5, 64)} | {axis: (each, each) for axis, each in most.items()}


def _apart(sequences: np.ndarray) -> list[np.ndarray]:
    """Those that share no frame with a better one."""
    kept: list[np.ndarray] = []
    for each in sequences:
        if not any((each.any(1) & other.any(1)).any() for other in kept):
            kept.append(each)
    return kept


def _distinct(sequences: np.ndarray) -> list[np.ndarray]:
    return list({each.tobytes(): each for each in sequences}.values())


def _first(sequences: np.ndarray) -> list[np.ndarray]:
    return [sequences[0]]


def _repeats(event: Event, earlier: Event) -> bool:
    return (
        event.sentence == earlier.sentence
        and earlier.start <= event.start < event.end <= earlier.end
    )


Keep = Callable[[np.ndarray], list[np.ndarray]]  # chooses among a window's sequences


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
        found = [
            (at, members)
            for at, sequences in enumerate(self.model_runner.find(features))
            for members in keep(sequences)
        ]
        captions = self.model_runner.caption([pooled(features[at], own) for at, own in found], beam)
        events: list[list[Event]] = [[] for _ in windows]
        for (at, members), caption in zip(found, captions, strict=True):
            sentence = self.model.vocabulary.decode(caption.words)
            event = windows[at].event(members, sentence, caption.confidence)
            # Such a track is a part of the earlier one's thing. The paper's search keeps them all.
            if not (self._wanted.tracking and any(_repeats(event, each) for each in events[at])):
                events[at].append(event)
        return [sorted(own, key=lambda each: each.start) for own in events]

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

    def locate(
        self, clip: Clip, sentence: str, words: Words, top_k: int, windows: bool = True
    ) -> list[Event]:
        """The winning sequence of each of the `top_k` windows that match best."""
        concepts, events = self.model.vocabulary.concepts_in(self._known(sentence)), list[Event]()
        self.notes.flush()
        for window in self._cut(clip, windows):
            lexical = searched = self.model_runner.read(self._features(window))
            if self._wanted.tracking:  # it follows these words, however small a part they play
                searched = lexical._replace(probabilities=lexical.probabilities[:, concepts])
            sequences = self.model_runner.sequences(searched)
            # No threshold: without one, even weak matches have an order.
            scores = match_scores(best_probabilities(lexical, sequences), concepts, 0)
            confidence = min(float(scores.max()) / len(concepts), 1.0)
            events.append(window.event(sequences[scores.argmax()], sentence, confidence))
        return sorted(events, key=lambda each: -each.confidence)[:top_k]

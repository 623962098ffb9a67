"""A video in, and moving regions with their sentences out."""

from collections.abc import Generator, Iterator, Sequence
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
from engine.kinds.densevidcap.gains import cells_of, match_scores
from engine.kinds.densevidcap.model_runner import GraphSequenceRunner, SequenceModelRunner
from engine.kinds.densevidcap.windows import Window, along, window_of, windows_of
from engine.kinds.regions.extractor import RegionReader
from engine.kinds.regions.options import filter_events, require_applicable
from engine.kinds.regions.rows import FEATURES
from engine.model.layout import Axes, Layout
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words
from engine.search.interface import Caption


def _axes(manifest: Manifest) -> Axes:
    assert manifest.regions
    regions, frames = manifest.regions.count, manifest.sizes.max_frames
    most = {"boxes_each": regions, "frames": frames, "cells": regions * frames}
    return {"sequences": (5, 64)} | {axis: (each, each) for axis, each in most.items()}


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

    def _described(
        self, windows: Sequence[Window], beam: int, first_only: bool
    ) -> Sequence[list[Event]]:
        return self.scheduler.run_batched(self._described_now, windows, beam, first_only)

    def _described_now(
        self, windows: Sequence[Window], beam: int, first_only: bool
    ) -> list[list[Event]]:
        self.notes.flush()
        found = []
        for at, sequences in enumerate(
            self.model_runner.find([each.rows[..., FEATURES] for each in windows])
        ):
            distinct = dict.fromkeys(map(tuple, sequences[: 1 if first_only else None].tolist()))
            found += [(at, np.array(each)) for each in distinct]
        features = [along(windows[at].rows, regions)[:, FEATURES] for at, regions in found]
        events: list[list[Event]] = [[] for _ in windows]
        for (at, regions), caption in zip(
            found, self.model_runner.caption(features, beam), strict=True
        ):
            sentence = self.model.vocabulary.decode(caption.words)
            events[at].append(windows[at].event(regions, sentence, caption.confidence))
        return events

    def _cut(self, source: Clip | Rows, windows: bool) -> Iterator[Window]:
        if windows or not isinstance(source, Clip):
            return windows_of(source, self.model.manifest)
        return iter([window_of(source.features, 0.0, source.duration, self._window)])

    def caption(self, clips: Sequence[Clip | Rows], options: SearchOptions) -> list[list[Event]]:
        """For each video, window by window, with each window's most informative sequence first."""
        events: list[list[Event]] = [[] for _ in clips]
        due = (
            (at, each) for at, clip in enumerate(clips) for each in self._cut(clip, options.windows)
        )
        for batch in batched(due, VIDEOS_PER_BATCH):
            found = self._described(
                [window for _, window in batch], options.beam, options.no_overlaps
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
                self._described([window], options.beam, options.no_overlaps)[0], options
            )

    def describe(self, clip: Clip, segments: Segments, beam: int) -> list[Event]:
        """Each segment's most informative sequence."""
        spans = [clip.span(*each) for each in segments]
        windows = (
            window_of(clip.features[slice(*each)], *clip.seconds(each), self._window)
            for each in spans
        )
        batches = (self._described(each, beam, True) for each in batched(windows, VIDEOS_PER_BATCH))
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
        manifest, events = self.model.manifest, list[Event]()
        assert manifest.regions and manifest.sequences
        concepts = self.model.vocabulary.concepts_in(self._known(sentence))
        self.notes.flush()
        for window in self._cut(clip, windows):
            lexical = self.model_runner.read(window.rows[..., FEATURES])
            sequences = self.model_runner.sequences(lexical)
            # No threshold: without one, even weak matches have an order.
            scores = match_scores(lexical, cells_of(sequences, manifest.regions.count), concepts, 0)
            confidence = min(float(scores.max()) / len(concepts), 1.0)
            events.append(window.event(sequences[scores.argmax()], sentence, confidence))
        return sorted(events, key=lambda each: -each.confidence)[:top_k]

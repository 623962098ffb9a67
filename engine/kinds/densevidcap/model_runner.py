"""The model runner's interface, and its implementation on exported graphs."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from engine.kernels.regions import Lexical, region_sequences
from engine.kinds.regions.model_runner import GraphRegionRunner
from engine.model.layout import Step
from engine.model.manifest import Manifest
from engine.runners.base import evaluate
from engine.search.interface import Caption


class SequenceModelRunner(Protocol):
    """`frames` is (frames, regions, features), with at most `max_frames` frames."""

    manifest: Manifest
    description: str

    def read(self, frames: np.ndarray) -> Lexical: ...

    def sequences(self, lexical: Lexical) -> np.ndarray:
        """(sequences, frames) of regions, the most informative sequence first."""

    def find(self, windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The `sequences` of each of several `frames`."""
        return [self.sequences(self.read(frames)) for frames in windows]

    def caption(self, sequences: Sequence[np.ndarray], beams: int) -> list[Caption]:
        """For each (frames, features) of a region sequence."""


class GraphSequenceRunner(GraphRegionRunner, SequenceModelRunner):
    step = Step(per_beam=("h", "c"), gates=4)

    def read(self, frames: np.ndarray) -> Lexical:
        cells = len(frames) * frames.shape[1]
        outputs = dict.fromkeys(Lexical._fields, (cells, self.manifest.sizes.concepts))
        inputs = {"features": frames.reshape(cells, -1)}
        outputs["similarities"] = cells, cells
        return Lexical(*evaluate(self._runner, "lexical", inputs, outputs))

    def sequences(self, lexical: Lexical) -> np.ndarray:
        regions, wanted = self.manifest.regions, self.manifest.sequences
        assert regions and wanted
        return region_sequences(lexical, regions.count, wanted)[0]

    def caption(self, sequences: Sequence[np.ndarray], beams: int) -> list[Caption]:
        context = np.empty((len(sequences), 4 * self.manifest.sizes.width), np.float32)
        by_length: dict[int, list[int]] = {}
        for at, sequence in enumerate(sequences):
            by_length.setdefault(len(sequence), []).append(at)
        for rows in by_length.values():
            inputs = {"features": np.stack([sequences[at] for at in rows])}
            outputs = {"first_context": (len(rows), context.shape[1])}
            (context[rows],) = evaluate(self._runner, "encoder", inputs, outputs)
        return self._search({"context": context}, beams)

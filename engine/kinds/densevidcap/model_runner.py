"""The model runner's interface, and its implementation on exported graphs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from engine.kernels.regions import Lexical
from engine.kinds.densevidcap.sequences import find_sequences
from engine.kinds.regions.model_runner import GraphRegionRunner
from engine.model.layout import Step
from engine.model.manifest import Manifest
from engine.runners.base import Runner, evaluate
from engine.search.interface import Caption


class SequenceModelRunner(Protocol):
    """`frames` is `contrasted` (frames, regions, features), with at most `max_frames` frames."""

    manifest: Manifest
    description: str

    def read(self, frames: np.ndarray) -> Lexical: ...

    def sequences(self, lexical: Lexical) -> np.ndarray:
        """(sequences, frames, regions) of masks, the most informative sequence first."""

    def find(self, windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The `sequences` of each of several `frames`."""
        return [self.sequences(self.read(frames)) for frames in windows]

    def caption(self, sequences: Sequence[np.ndarray], beams: int) -> list[Caption]:
        """For each (frames, features) of a region sequence."""


class GraphSequenceRunner(GraphRegionRunner, SequenceModelRunner):
    step = Step(per_beam=("h", "c"), gates=4)

    def __init__(self, runner: Runner, manifest: Manifest) -> None:
        super().__init__(runner, manifest)
        if manifest.sizes.copy_concepts:  # the evidence head's input follows the gates
            self.step = replace(self.step, gates=5, fused=False)

    def read(self, frames: np.ndarray) -> Lexical:
        cells = len(frames) * frames.shape[1]
        outputs = dict.fromkeys(Lexical._fields, (cells, self.manifest.sizes.concepts))
        inputs = {"features": frames.reshape(cells, -1)}
        outputs["similarities"] = cells, cells
        return Lexical(*evaluate(self._runner, "lexical", inputs, outputs))

    def sequences(self, lexical: Lexical) -> np.ndarray:
        regions, wanted = self.manifest.regions, self.manifest.sequences
        assert regions and wanted
        return find_sequences(lexical, regions.count, wanted)

    def caption(self, sequences: Sequence[np.ndarray], beams: int) -> list[Caption]:
        context = np.empty(
            (len(sequences), self.step.gates * self.manifest.sizes.width), np.float32
        )
        by_length: dict[int, list[int]] = {}
        for at, sequence in enumerate(sequences):
            by_length.setdefault(len(sequence), []).append(at)
        for rows in by_length.values():
            inputs = {"features": np.stack([sequences[at] for at in rows])}
            outputs = {"first_context": (len(rows), context.shape[1])}
            (context[rows],) = evaluate(self._runner, "encoder", inputs, outputs)
        return self._search({"context": context}, beams)

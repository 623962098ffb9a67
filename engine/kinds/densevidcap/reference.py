"""The oracle: the PyTorch model with a plain beam search and a plain search for regions."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from engine.kernels.regions import Lexical
from engine.kinds.densevidcap.gains import plain_greedy
from engine.kinds.densevidcap.model_runner import SequenceModelRunner
from engine.kinds.densevidcap.tracks import plain_tracks
from engine.model.manifest import Manifest
from engine.search.interface import Caption
from engine.search.reference_beam import DESCRIPTION, reference_beam_search
from training.models.densevidcap import DenseVidCap


class ReferenceSequences(SequenceModelRunner):
    description = DESCRIPTION

    def __init__(self, model: DenseVidCap, manifest: Manifest) -> None:
        self.manifest, self._model = manifest, model.eval()

    @torch.inference_mode()
    def read(self, frames: np.ndarray) -> Lexical:
        return Lexical(
            *(each.numpy() for each in self._model.read(torch.tensor(frames).flatten(0, 1)))
        )

    def sequences(self, lexical: Lexical) -> np.ndarray:
        assert self.manifest.regions and self.manifest.sequences
        regions, wanted = self.manifest.regions.count, self.manifest.sequences
        if wanted.tracking:
            return plain_tracks(lexical, regions, wanted.count, wanted.tracking)
        return np.eye(regions, dtype=bool)[plain_greedy(lexical, regions, wanted)]

    @torch.inference_mode()
    def caption(self, sequences: Sequence[np.ndarray], beams: int) -> list[Caption]:
        captions = []
        for sequence in sequences:
            context, state = self._model.start(torch.tensor(sequence)[None])
            step = partial(self._model.captioner.step, context)
            captions.append(reference_beam_search(step, state, self.manifest, beams))
        return captions

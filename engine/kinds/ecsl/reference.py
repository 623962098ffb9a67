"""The oracle: the PyTorch model run as its equations are written, one proposal at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from engine.model.manifest import Manifest
from engine.model.vocabulary import Words, pad_words
from engine.search.interface import Caption, Localization, Proposal
from engine.search.reference_beam import DESCRIPTION, reference_beam_search
from training.models.captioner import State
from training.models.ecsl import Ecsl, Encoded


class ReferenceModelRunner:
    description = DESCRIPTION

    def __init__(self, model: Ecsl, manifest: Manifest) -> None:
        self.manifest, self._model = manifest, model.eval()
        self._videos: list[Encoded] = []

    @torch.inference_mode()
    def encode(self, videos: Sequence[np.ndarray]) -> None:
        self._videos = [
            self._model.encode(torch.tensor(each)[None], torch.tensor([len(each)]))
            for each in videos
        ]

    def unit_features(self, video: int) -> np.ndarray:
        return self._videos[video].unit[0].numpy()

    @torch.inference_mode()
    def _beam_search(self, proposal: Proposal, beams: int) -> Caption:
        captioner = self._model.captioner
        values = self._videos[proposal.video].values
        keys = captioner.attention.key(values)
        mask = torch.zeros(values.shape[:2], dtype=torch.bool)
        mask[0, proposal.span.first : proposal.span.stop] = True

        def step(previous: torch.Tensor, state: Any) -> tuple[torch.Tensor, State]:
            return captioner.step(values, keys, mask, previous, State(*state))

        return reference_beam_search(step, captioner.initial_state(1), self.manifest, beams)

    def caption(self, proposals: Sequence[Proposal], beams: int) -> list[Caption]:
        return [self._beam_search(proposal, beams) for proposal in proposals]

    @torch.inference_mode()
    def localize(self, sentences: Sequence[Sequence[Words]]) -> list[Localization]:
        located = []
        for video, own in zip(self._videos, sentences, strict=True):
            tokens = torch.from_numpy(pad_words(own, self.manifest.sizes.max_words))
            found = self._model.localize(video.concept_frames, video.present, tokens[None])
            located.append(
                Localization(found.word_weights[0].numpy(), found.frame_weights[0].numpy())
            )
        return located

"""The oracle: the PyTorch model with a plain beam search."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch

from engine.model.manifest import Manifest
from engine.model.vocabulary import Words, pad_words
from engine.search.interface import Caption
from engine.search.reference_beam import DESCRIPTION, reference_beam_search
from training.models.vsa import Vsa


class ReferenceVsa:
    description = DESCRIPTION

    def __init__(self, model: Vsa, manifest: Manifest) -> None:
        self.manifest, self._model = manifest, model.eval()

    @torch.inference_mode()
    def region_vectors(self, images: np.ndarray) -> np.ndarray:
        return self._model.region_vectors(torch.tensor(images)).numpy()

    @torch.inference_mode()
    def word_vectors(self, sentences: Sequence[Words]) -> np.ndarray:
        tokens = pad_words(sentences, self.manifest.sizes.max_words)
        return np.asarray(self._model.brnn(torch.from_numpy(tokens)).numpy())

    @torch.inference_mode()
    def caption(self, images: Iterable[np.ndarray], beams: int) -> list[Caption]:
        captions = []
        for image in images:
            for at, region in enumerate(image):
                context, state = self._model.start(
                    torch.tensor(region)[None], torch.tensor([min(at, 1)])
                )
                step = partial(self._model.captioner.step, context)
                captions.append(reference_beam_search(step, state, self.manifest, beams))
        return captions

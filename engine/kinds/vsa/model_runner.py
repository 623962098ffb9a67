"""The model runner's interface, and its implementation on exported graphs."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from engine.kinds.regions.model_runner import GraphRegionRunner
from engine.model.layout import Step
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words, pad_words
from engine.runners.base import evaluate
from engine.search.interface import Caption


class VsaModelRunner(Protocol):
    """`images` is (images, regions, features), each with the whole image first."""

    manifest: Manifest
    description: str

    def region_vectors(self, images: np.ndarray) -> np.ndarray: ...

    def word_vectors(self, sentences: Sequence[Words]) -> np.ndarray:
        """(sentences, max_words, width), which is zero past a sentence's end."""

    def caption(self, images: Iterable[np.ndarray], beams: int) -> list[Caption]:
        """For every region, image by image. Here they may differ in their number of regions."""


class GraphVsaRunner(GraphRegionRunner):
    step = Step(per_beam=("h",))

    def _encode(self, images: np.ndarray) -> list[np.ndarray]:
        shape = (*images.shape[:2], self.manifest.sizes.width)
        outputs = dict.fromkeys(("region_vectors", "first_context", "first_h"), shape)
        return evaluate(self._runner, "regions", {"features": images}, outputs)

    def region_vectors(self, images: np.ndarray) -> np.ndarray:
        return self._encode(images)[0]

    def word_vectors(self, sentences: Sequence[Words]) -> np.ndarray:
        tokens = pad_words(sentences, self.manifest.sizes.max_words)
        outputs = {"word_vectors": (*tokens.shape, self.manifest.sizes.width)}
        return evaluate(self._runner, "words", {"tokens": tokens}, outputs)[0]

    def caption(self, images: Iterable[np.ndarray], beams: int) -> list[Caption]:
        # An image at a time, so that rounding does not depend on which others are in the batch.
        starts = [self._encode(image[None])[1:] for image in images]
        context, hidden = (np.concatenate(each, 1)[0] for each in zip(*starts, strict=True))
        return self._search({"context": context, "h": hidden}, beams)

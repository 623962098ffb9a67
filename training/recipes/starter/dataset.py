"""The starter's training set: real pictures, and synthetic frames for sentences that have none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from engine.graphs.pretrained import SIGLIP
from engine.kernels.abi import FIRST_WORD
from engine.model.manifest import BackboneSpec
from training.data.lexicon import build_vocabulary
from training.recipes.starter.synthetic_frames import TextToFrame, ridge, unit

# Words that name nothing in a picture. They get no concept evidence from the text tower.
_FUNCTION_WORDS = """
    a an the is are has have be being been of in on at to into onto with without from by for and or
    as near next beside behind under over above below between among through across along around
    against toward towards past inside outside up down out off front back top his her their its it
    him them they each other others another some one while that who which there this these those he
    she himself herself themselves itself very together away about during like both all many several
    stands stand shows show shown lies lie sits sit seen
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Captioned:
    features: np.ndarray  # (pictures, width)
    captions: Sequence[Sequence[str]]  # of each picture

    def __add__(self, other: "Captioned") -> "Captioned":
        features = np.concatenate([self.features, other.features])
        return Captioned(features, [*self.captions, *other.captions])


@dataclass(frozen=True)
class Corpus:
    """`pictures` and `everyday` are in the style that the model is to write."""

    pictures: Captioned
    titles: np.ndarray  # the features of those of `pictures` that are drawn title cards
    held_out: Captioned  # like `pictures`, and never trained on
    paired: Captioned  # some of `pictures`, each with the one caption that the text tower embeds
    clips: Captioned  # frames with people's captions of their whole clips
    everyday: Sequence[str]
    texts: Sequence[Sequence[str]]  # people's sentences, by data set


class StarterSet:
    fps = 1.0
    backbone: BackboneSpec | None = SIGLIP

    def __init__(
        self,
        corpus: Corpus,
        embed: Callable[[Sequence[str]], np.ndarray],
        words: int,
        concepts: int,
    ) -> None:
        """`embed` is the text tower."""
        self.corpus, self.feature_mean = corpus, corpus.pictures.features.mean(0)
        self.sentences: Sequence[str] = [
            *corpus.everyday,
            *(each for own in corpus.pictures.captions for each in own),
        ]
        self.vocabulary = vocabulary = build_vocabulary(self.sentences, words, concepts)

        content = [word for word in vocabulary.words if word not in _FUNCTION_WORDS]
        self.is_content = np.isin([""] * FIRST_WORD + list(vocabulary.words), content)
        prompts = embed([f"a photo of {word}" for word in content])
        self.word_embeddings = np.zeros((len(vocabulary), prompts.shape[1]), np.float32)
        self.word_embeddings[self.is_content] = unit(prompts - prompts.mean(0))

        paired = embed([own[0] for own in corpus.paired.captions])
        self.text_to_frame = TextToFrame(paired, self.centred(corpus.paired.features))
        self.everyday = embed(corpus.everyday) - self.text_to_frame.text_mean
        bags = self._bags([vocabulary.encode(each) for each in corpus.everyday])
        self._from_bag = ridge(bags, self.everyday, 1.0)[0]

    def centred(self, features: np.ndarray) -> np.ndarray:
        return unit(features - self.feature_mean)

    def _bags(self, sentences: Sequence[Sequence[int]]) -> np.ndarray:
        return unit(np.stack([self.word_embeddings[list(each)].sum(0) for each in sentences]))

    def estimated(self, sentences: Sequence[Sequence[int]]) -> np.ndarray:
        """Centred text embeddings from the words alone, for sentences that only teach language."""
        return self._bags(sentences) @ self._from_bag

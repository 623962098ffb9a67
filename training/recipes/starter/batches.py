"""Lays pictures out as synthetic videos, in which each frame is an event with one sentence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.kernels.abi import UNKNOWN
from engine.model.vocabulary import Words, pad_words
from training.data.lexicon import NO_CONCEPT, concept_table
from training.recipes.starter.backoff import less_detailed
from training.recipes.starter.config import StarterConfig
from training.recipes.starter.dataset import Captioned, StarterSet

FRAMES = 8  # of a synthetic video
PLAIN, CLIP, FIRST_TEXT = range(3)  # styles. The model ships writing in the first
_LONGEST = 14  # words
_STRONGEST_OVERLAY = 0.9  # where a frame is 1


class Batch(NamedTuple):
    features: Tensor  # (videos, FRAMES, features)
    concepts: Tensor  # (videos, concepts) 1 where any of the video's sentences has the concept
    tokens: Tensor  # (videos * FRAMES, words) each frame's sentence, padded
    styles: Tensor  # (videos * FRAMES)


def padded(sentences: Sequence[Words]) -> Tensor:
    return torch.from_numpy(pad_words(sentences, max(map(len, sentences)))).long()


class Batcher:
    def __init__(self, dataset: StarterSet, config: StarterConfig) -> None:
        self._dataset, self._config, corpus = dataset, config, dataset.corpus
        self._concept_of = concept_table(dataset.vocabulary)
        self._pictures, self._clips = self._encoded(corpus.pictures), self._encoded(corpus.clips)
        encode = dataset.vocabulary.encode
        self._everyday = [encode(each) for each in corpus.everyday]
        self._shorter = {encode(each): encode(less_detailed(each)) for each in dataset.sentences}
        self._texts = [
            (words, style)
            for style, sentences in enumerate(corpus.texts, FIRST_TEXT)
            for words in self._usable(sentences)
        ]

    def _usable(self, sentences: Sequence[str]) -> list[Words]:
        encoded = map(self._dataset.vocabulary.encode, sentences)
        return [each for each in encoded if len(each) <= _LONGEST and each.count(UNKNOWN) <= 1]

    def _encoded(self, captioned: Captioned) -> list[tuple[np.ndarray, list[Words]]]:
        frames, captions = self._dataset.centred(captioned.features), captioned.captions
        pairs = zip(frames, map(self._usable, captions), strict=True)
        return [(frame, own) for frame, own in pairs if own]

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, list[Words], np.ndarray]:
        """Centred frames, their sentences and their styles."""
        config, dataset, to_frame = self._config, self._dataset, self._dataset.text_to_frame
        shares = config.clip_share, config.everyday_share, config.text_share
        counts = [round(share * config.batch) for share in shares]
        sizes = len(self._pictures), len(self._clips), len(self._everyday), len(self._texts)
        pictures, clips, everyday, texts = (
            random.integers(size, size=count)
            for size, count in zip(sizes, [config.batch - sum(counts), *counts], strict=True)
        )
        real = [*(self._pictures[at] for at in pictures), *(self._clips[at] for at in clips)]
        scale = 2 * config.noise * random.random((len(real), 1), np.float32)
        frames = np.stack([frame for frame, _ in real]) + scale * to_frame.noise(len(real), random)

        peoples = [self._texts[at][0] for at in texts]
        meanings = [dataset.everyday[everyday], *([dataset.estimated(peoples)] if peoples else [])]
        synthetic = to_frame.sample(np.concatenate(meanings), config.spread, random)
        sentences = [own[random.integers(len(own))] for _, own in real]
        sentences += [*(self._everyday[at] for at in everyday), *peoples]
        # Since any detail may be left out, the model names one only when it is sure of it.
        is_cut = random.random(len(sentences)) < config.brevity
        sentences = [
            self._shorter.get(each, each) if cut else each
            for each, cut in zip(sentences, is_cut, strict=True)
        ]
        styles = [PLAIN] * len(pictures) + [CLIP] * len(clips) + [PLAIN] * len(everyday)
        styles += [self._texts[at][1] for at in texts]
        return (
            self._with_overlays(np.concatenate([frames, synthetic]), random),
            sentences,
            np.array(styles),
        )

    def _with_overlays(self, frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """SigLIP reads, so a scene with words on it looks a little like a title. It is not one."""
        titles = self._dataset.centred(self._dataset.corpus.titles)
        chosen = random.random((len(frames), 1)) < self._config.overlay_share
        strength = _STRONGEST_OVERLAY * chosen * random.random((len(frames), 1))
        return frames + strength * titles[random.integers(len(titles), size=len(frames))]

    def __call__(self, random: np.random.Generator) -> Batch:
        frames, sentences, styles = self.draw(random)
        # Frames that are nearest to one anchor become neighbours, as the events of a video are.
        anchors = frames[random.integers(len(frames), size=len(frames) // FRAMES)]
        order = np.argsort((frames @ anchors.T).argmax(1), kind="stable")
        sentences = [sentences[at] for at in order]
        concepts = torch.zeros(len(anchors), len(self._dataset.vocabulary.concepts))
        for at, words in enumerate(sentences):
            found = self._concept_of[list(words)]
            concepts[at // FRAMES, found[found != NO_CONCEPT]] = 1
        features = torch.from_numpy(frames[order] + self._dataset.feature_mean).float()
        videos = features.view(len(anchors), FRAMES, -1)
        return Batch(videos, concepts, padded(sentences), torch.from_numpy(styles[order]))

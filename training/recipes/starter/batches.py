"""Made-up videos as tensors, with the place of each event."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.model.vocabulary import Vocabulary, Words, pad_words
from training.data.lexicon import NO_CONCEPT, concept_table
from training.recipes.starter.synthetic_videos import Scene, SyntheticVideos
from training.recipes.starter.word_vectors import unit

_GLIMPSES = 3  # frames of an event that the captioner attends to


class Batch(NamedTuple):
    features: Tensor  # (N, T, features)
    concepts: Tensor  # (N, concepts) 1 where any of the video's sentences has the concept
    scenes: Sequence[Scene]  # the E events of all N videos, those with the longest sentences first
    tokens: Tensor  # (E, L) a sentence of each, padded
    video: Tensor  # (E)
    spans: Tensor  # (E, 2)
    glimpses: Tensor  # (E, 3) into the frames of all videos laid end to end


def padded(sentences: Sequence[Words]) -> Tensor:
    return torch.from_numpy(pad_words(sentences, max(map(len, sentences)))).long()


class Batcher:
    def __init__(self, source: SyntheticVideos, vocabulary: Vocabulary, most_words: int) -> None:
        self._source, self._most, self._words = source, most_words, cache(vocabulary.encode)
        self._concept_of, self._concepts = concept_table(vocabulary), len(vocabulary.concepts)

    def _drawn(self, scene: Scene, random: np.random.Generator) -> Words:
        """One that is short enough to be said whole, if there is any."""
        for at in random.permutation(len(scene.sentences)):
            if len(words := self._words(scene.sentences[at])) <= self._most:
                break
        return words[: self._most]

    def __call__(self, count: int, random: np.random.Generator) -> Batch:
        videos = self._source.videos(count, random)
        scenes = [scene for own in videos for scene in own]
        video = np.repeat(np.arange(count), [len(own) for own in videos])
        lengths = np.array([len(each.frames) for each in scenes])
        firsts, frames = np.cumsum(lengths) - lengths, lengths.sum() // count
        spans = np.stack([firsts, firsts + lengths], 1) - frames * video[:, None]
        places = (np.arange(_GLIMPSES) + random.random((len(scenes), _GLIMPSES))) / _GLIMPSES
        glimpses = firsts[:, None] + (places * lengths[:, None]).astype(int)

        drawn = [self._drawn(each, random) for each in scenes]
        concepts = np.zeros((count, self._concepts), np.float32)
        for own, words in zip(video, drawn, strict=True):
            found = self._concept_of[list(words)]
            concepts[own, found[found != NO_CONCEPT]] = 1
        features = unit(np.concatenate([each.frames for each in scenes])).astype(np.float32)
        order = sorted(range(len(scenes)), key=lambda at: -len(drawn[at]))
        return Batch(
            torch.from_numpy(features + self._source.feature_mean).view(count, frames, -1),
            torch.from_numpy(concepts),
            [scenes[at] for at in order],
            padded([drawn[at] for at in order]),
            *(torch.from_numpy(each[order]) for each in (video, spans, glimpses)),
        )

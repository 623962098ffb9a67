"""EC-SL's batches: videos, their fixed proposals, and a sample of their sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from engine.kernels.ops import fixed_proposals, pool_frames
from engine.model.vocabulary import Vocabulary, Words, pad_words
from training.data.lexicon import NO_CONCEPT, concept_table
from training.data.protocols import Example, ExampleSampler
from training.recipes.ecsl.config import TrainConfig


class Batch(NamedTuple):
    features: Tensor  # (N, T, features)
    lengths: Tensor  # (N)
    proposals: Tensor  # (N, 15, 2)
    concepts: Tensor  # (N, concepts) 1 where any of the video's sentences has the concept
    tokens: Tensor  # (S, L) padded, the longest sentence first
    video_index: Tensor  # (S) each sentence's video

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(each.to(device) for each in self))


class Batcher:
    def __init__(
        self, dataset: ExampleSampler, vocabulary: Vocabulary, config: TrainConfig
    ) -> None:
        self._dataset, self._config = dataset, config
        self._words = {sentence: vocabulary.encode(sentence) for sentence in set(dataset.sentences)}
        self._concept_of, self._concepts = concept_table(vocabulary), len(vocabulary.concepts)

    def __call__(self, step: int, rank: int = 0) -> Batch:
        """Depends on the seed, the step and the process's rank alone."""
        random = np.random.default_rng([self._config.seed, step, *[rank] * (rank > 0)])
        return self.collate(self._dataset.sample(step, random), random)

    def collate(self, examples: Sequence[Example], random: np.random.Generator) -> Batch:
        config = self._config
        features = [
            torch.tensor(pool_frames(each.features, config.max_frames)) for each in examples
        ]
        concepts = torch.zeros(len(examples), self._concepts)
        chosen: list[tuple[Words, int]] = []
        for video, example in enumerate(examples):
            sentences = [self._words[sentence] for sentence in example.sentences]
            found = self._concept_of[[word for words in sentences for word in words]]
            concepts[video, found[found != NO_CONCEPT]] = 1
            for at in random.permutation(len(sentences))[: config.sentences]:
                chosen.append((sentences[at][: config.max_words], video))
        chosen.sort(key=lambda each: -len(each[0]))
        tokens = pad_words([words for words, _ in chosen], len(chosen[0][0]))
        return Batch(
            features=pad_sequence(features, batch_first=True),
            lengths=torch.tensor([len(each) for each in features]),
            proposals=torch.tensor([fixed_proposals(len(each)) for each in features]),
            concepts=concepts,
            tokens=torch.from_numpy(tokens).long(),
            video_index=torch.tensor([video for _, video in chosen]),
        )

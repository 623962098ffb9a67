"""The whole model: concept learner, ISAB, event captioner and sentence localizer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from engine.kernels.abi import PAD
from engine.model.manifest import Sizes
from training.models.captioner import EventCaptioner
from training.models.concepts import ConceptLearner
from training.models.isab import Isab
from training.models.localizer import LocalizerOutput, SentenceLocalizer, l2_normalize
from training.models.masks import length_mask


class Encoded(NamedTuple):
    present: Tensor  # (N, T) false for padding
    unit: Tensor  # (N, T, features), centred and of unit length
    values: Tensor  # (N, T, H) the ISAB's output, which the captioner attends to
    concept_frames: Tensor  # (N, T, H) which the localizer reads
    concept_logits: Tensor  # (N, concepts)


class Ecsl(nn.Module):
    feature_mean: Tensor

    def __init__(self, sizes: Sizes, dropout: float = 0.5) -> None:
        super().__init__()
        self.sizes = sizes
        self.register_buffer("feature_mean", torch.zeros(sizes.features))
        self.project = nn.Linear(sizes.features, sizes.width)
        self.concepts = ConceptLearner(sizes)
        self.isab = Isab(sizes.width)
        self.captioner = EventCaptioner(sizes, dropout)
        self.localizer = SentenceLocalizer(sizes.width)

    def encode(self, features: Tensor, lengths: Tensor) -> Encoded:
        present = length_mask(lengths, features.shape[1])
        centred = l2_normalize(features - self.feature_mean)
        scaled = (centred * self.sizes.features**0.5).to(self.project.weight.dtype)
        frames, logits = self.concepts(scaled, present)
        values = self.project(scaled).relu()
        induced = self.concepts.top_concept_features(frames, logits, values, present)
        return Encoded(present, centred, self.isab(values, induced, present), frames, logits)

    def localize(self, concept_frames: Tensor, present: Tensor, tokens: Tensor) -> LocalizerOutput:
        """A sentence's features S are the captioner's embeddings of its `tokens` (N or 1, S, L).

        They hold nothing of the segment that was captioned, and a typed sentence has them too.
        """
        return self.localizer(concept_frames, present, self.captioner.embed(tokens), tokens != PAD)

"""A linear probe for the concepts, which keeps a new model's localizer from overfitting.

Contrast between videos can be won by memorizing one frame of each video. A ridge regression from
a video's mean features to its concepts cannot do that, and being linear, it scores single frames
too. So the localizer starts as this probe, and is distilled from it beside its other losses.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, normalize

from engine.model.vocabulary import Vocabulary
from training.data.lexicon import NO_CONCEPT, concept_table
from training.data.protocols import ValidationSet
from training.models.ecsl import Ecsl, Encoded
from training.models.localizer import l2_normalize

_RIDGE = 2.0  # for features of unit length; the videos' errors are summed, so more outweigh it
_LOG_RANGE = 5.0  # of the words' weights in a sentence, from a function word to the strongest
_EMBEDDING_GAIN = 4.0  # brings the probe's part of an embedding to the size of the random part


def _make_linear(first: nn.Linear, second: nn.Linear, matrix: Tensor) -> None:
    """Makes `second(relu(first(x)))` be `matrix @ x` and zeros, by relu(y) - relu(-y) = y."""
    rank = len(matrix)
    first.weight[: 2 * rank] = torch.cat([matrix, -matrix])
    for each in (first.bias, second.weight, second.bias):
        each.zero_()
    second.weight[:rank, : 2 * rank] = torch.cat([torch.eye(rank), -torch.eye(rank)], dim=1)


class ConceptProbe(nn.Module):
    directions: Tensor  # (vocabulary, features), zero for a word that is no concept

    def __init__(self, videos: ValidationSet, vocabulary: Vocabulary) -> None:
        super().__init__()
        concept_of, centre = concept_table(vocabulary), torch.from_numpy(videos.feature_mean)
        means = torch.zeros(len(videos), len(centre))
        labels = torch.zeros(len(videos), len(vocabulary.concepts))
        for at in range(len(videos)):
            (video,) = videos.examples([at])
            means[at] = l2_normalize(torch.tensor(video.features) - centre).mean(0)
            words = np.concatenate([vocabulary.encode(each) for each in video.sentences])
            found = concept_of[words]
            labels[at, found[found != NO_CONCEPT]] = 1
        gram = means.T @ means + _RIDGE * torch.eye(len(centre))
        weights = torch.linalg.solve(gram, means.T @ (labels - labels.mean(0))).T
        is_concept = torch.from_numpy(concept_of != NO_CONCEPT)
        self.register_buffer("directions", weights[concept_of] * is_concept[:, None])

    @torch.no_grad()
    def initialize(self, model: Ecsl) -> None:
        """Sets the localizer to the probe, as far as half the model's width can hold it."""
        concepts, localizer, width = model.concepts, model.localizer, model.sizes.width
        basis = torch.linalg.svd(self.directions, full_matrices=False).Vh[: width // 2]
        rank, words = len(basis), self.directions @ basis.T
        _make_linear(concepts.hidden, concepts.embed, basis * (rank / model.sizes.features) ** 0.5)
        concepts.embed.bias[-rank:] = 1  # evens out the frames' lengths, which a cosine divides by
        _make_linear(localizer.hidden, localizer.embed, torch.eye(rank, width))
        # A cosine also drops a word's length. Its logarithm becomes the embedding's L1 norm, which
        # `importance` sums, so that W^s restores it.
        lengths = words.norm(dim=1, keepdim=True) + 1e-9
        norms = _EMBEDDING_GAIN * (_LOG_RANGE + (lengths / lengths.max()).log()).clamp(min=0)
        embeddings = model.captioner.embed.weight[:, :rank]
        embeddings.mul_(0.1).add_(norms * normalize(words, p=1))
        localizer.importance.weight.zero_()[:, : 2 * rank] = 1 / _EMBEDDING_GAIN

    def loss(self, similarity: Tensor, video: Encoded, tokens: Tensor) -> Tensor:
        """One minus the correlation of a sentence's `similarity` (N, S, T) with the probe's scores.

        It leaves the level and the scale to the other losses. It is taken over all the frames,
        and again over their differences from their own video's mean, which decide where a sentence
        is found but are much the smaller.
        """
        with torch.autocast(tokens.device.type, enabled=False):
            scores = self.directions[tokens].sum(1) @ video.unit.transpose(1, 2)
        pair, mask = torch.stack([similarity, scores]), video.present[:, None]
        total = similarity.new_zeros(())
        for over in ((-3, -1), (-1,)):
            mean = (pair * mask).sum(over, keepdim=True) / mask.sum(over, keepdim=True)
            ours, theirs = ((pair - mean) * mask).transpose(1, 2).flatten(2)
            total = total + 1 - cosine_similarity(ours, theirs, dim=-1, eps=1e-4).mean()
        return total / 2

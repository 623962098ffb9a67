"""The sentence localizer: which words matter (W^s), and which frames show them (W^v)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from training.models.masks import mask_logits

_MATCH_WEIGHT = 5.0


def l2_normalize(x: Tensor) -> Tensor:
    """`x` at unit length. A mean of squares, unlike their sum, stays within fp16's range."""
    return x * (x.square().mean(-1, keepdim=True) + 1e-12).rsqrt() * x.shape[-1] ** -0.5


class LocalizerOutput(NamedTuple):
    word_weights: Tensor  # W^s (N, S, L), a distribution over a sentence's words
    similarity: Tensor  # (N, S, T) the words' cosines with each frame, averaged under W^s
    frame_logits: Tensor  # (N, S, T)

    @property
    def frame_weights(self) -> Tensor:
        """W^v."""
        return self.frame_logits.sigmoid()


class SentenceLocalizer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width)
        self.embed = nn.Linear(width, width)
        self.importance = nn.Linear(width, 1, bias=False)
        self.scale = nn.Parameter(torch.tensor([10.0]))
        self.bias = nn.Parameter(torch.tensor([-3.0]))

    def forward(
        self, frames: Tensor, present: Tensor, words: Tensor, is_word: Tensor
    ) -> LocalizerOutput:
        """`frames` (N, T, H) are in the concept space. `words` (N or 1, S, L, H) are embeddings."""
        hidden = self.hidden(words).relu()
        cosines = l2_normalize(self.embed(hidden)).flatten(1, 2) @ l2_normalize(frames).transpose(
            1, 2
        )
        cosines = cosines.unflatten(1, words.shape[1:3])  # (N, S, L, T)
        # A word counts if it tends to be visible, and more if this video shows it.
        best_match = mask_logits(cosines, present[:, None, None]).amax(-1)
        salience = self.importance(hidden)[..., 0] + _MATCH_WEIGHT * best_match
        word_weights = mask_logits(salience, is_word).softmax(-1)
        similarity = (word_weights[..., None] * cosines).sum(2)
        return LocalizerOutput(word_weights, similarity, self.scale * similarity + self.bias)

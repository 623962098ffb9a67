"""Visual-semantic alignment (Karpathy and Li, 2015)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from engine.kernels.abi import PAD
from engine.model.manifest import Sizes
from training.models.cell import CellCaptioner, State


class Brnn(nn.Module):
    """e_t = f(W_e x_t + b_e), over fixed word vectors x

    h^f_t = f(e_t + W_f h^f_{t-1} + b_f), and h^b_t likewise from the other end
    s_t = f(W_d (h^f_t + h^b_t) + b_d), where f is ReLU
    """

    table: Tensor

    def __init__(self, sizes: Sizes, word_width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(sizes.vocabulary, word_width))
        self.embed = nn.Linear(word_width, sizes.width)
        self.onward, self.backward, self.merge = (
            nn.Linear(sizes.width, sizes.width) for _ in "fbd"
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        """(N, L) to (N, L, H), which is zero for padding."""
        present = (tokens != PAD)[..., None].to(self.table.dtype)
        embedded = self.dropout(self.embed(embedding(tokens, self.table)).relu())
        words, directions = list(zip(embedded.unbind(1), present.unbind(1), strict=True)), []
        for recur, way in ((self.onward, 1), (self.backward, -1)):
            states = [torch.zeros_like(words[0][0])]
            for word, is_there in words[::way]:
                states.append((word + recur(states[-1])).relu() * is_there)
            directions.append(torch.stack(states[1:][::way], 1))
        return self.merge(self.dropout(directions[0] + directions[1])).relu() * present


def image_sentence_scores(regions: Tensor, words: Tensor) -> Tensor:
    """S_kl = sum over l's words of the best of k's regions: (K, R, H) and (L, T, H) to (K, L)."""
    sentence, place = words.any(-1).nonzero(as_tuple=True)  # padding would double the work
    best = (words[sentence, place] @ regions.flatten(0, 1).T).unflatten(1, regions.shape[:2])
    return best.new_zeros(len(words), len(regions)).index_add(0, sentence, best.max(-1).values).T


def ranking_loss(scores: Tensor) -> Tensor:
    """Max-margin in both directions, for (K, K) scores whose diagonal holds the true pairs."""
    true, others = scores.diagonal(), 1 - torch.eye(len(scores), device=scores.device)
    hinges = (scores - true[:, None] + 1).relu() + (scores - true[None, :] + 1).relu()
    return (hinges * others).sum() / len(scores)


class Vsa(nn.Module):
    """Features are (..., F), and end with a one-hot column for each of the detector's `classes`.

    `is_box` (...) is 0 for a whole image and 1 for a detection.
    """

    feature_mean: Tensor

    def __init__(
        self,
        sizes: Sizes,
        word_width: int,
        dropout: float = 0.0,
        classes: int = 0,
        image_at_every_step: bool = False,
    ) -> None:
        super().__init__()
        self.visual, self.image_at_every_step = sizes.features - classes, image_at_every_step
        self.register_buffer("feature_mean", torch.zeros(2, sizes.features))
        self.dropout = nn.Dropout(dropout)
        self.region = nn.Linear(sizes.features, sizes.width)
        self.brnn = Brnn(sizes, word_width, dropout)
        self.captioner = CellCaptioner(sizes, 1, dropout)
        # The state starts out lasting, and more so if it alone has to remember the image.
        memory = 0.5 if image_at_every_step else 0.8
        self.captioner.state_gates.weight.data.copy_(memory * torch.eye(sizes.width))
        self.glimpse = nn.Linear(sizes.features, sizes.width)
        # b_h. One RNN writes both sentences and phrases, and this tells it which.
        self.style = nn.Embedding(2, sizes.width)
        nn.init.normal_(self.style.weight, std=0.3)

    @staticmethod
    def is_box(features: Tensor) -> Tensor:
        """For (N, R, F) regions of images, each with the whole image first."""
        places = torch.arange(features.shape[1], device=features.device)
        return places.clamp(max=1).expand(features.shape[0], -1)

    def _unit(self, features: Tensor, is_box: Tensor) -> Tensor:
        centred = (features - embedding(is_box, self.feature_mean))[..., : self.visual]
        unit = self.dropout(normalize(centred, dim=-1))
        if self.visual == features.shape[-1]:
            return unit
        return torch.cat([unit, features[..., self.visual :]], -1)

    def region_vectors(self, features: Tensor) -> Tensor:
        """v = W_m x + b_m: (N, R, F) to (N, R, H)."""
        return self.region(self._unit(features, self.is_box(features)))

    def start(self, features: Tensor, is_box: Tensor) -> tuple[Tensor, State]:
        """The multimodal RNN's context and h_0.

        The image's b_v is part of the context. Or else, as in the paper, only the first word sees
        it, as W_hh h_0.
        """
        image = self.glimpse(self._unit(features, is_box) * self.visual**0.5)
        if self.image_at_every_step:
            return self.style(is_box) + image, (torch.zeros_like(image),)
        return self.style(is_box), (image,)

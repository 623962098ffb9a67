"""DenseVidCap (Shen et al., 2017): the lexical model, and the captioner of region sequences."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from engine.model.manifest import Sizes
from training.models.cell import CellCaptioner, State


def noisy_or_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """-(y log p + (1 - y) log(1 - p)) with p = 1 - prod(1 - sigmoid) over a bag's regions.

    (N, R, C) and (N, C) to the mean over bags of the sum over concepts.
    """
    log_none = logsigmoid(-logits).sum(1)
    # Where every region is all but impossible, p is the sum of theirs, and 1 - e^x would underflow.
    log_any = torch.where(
        log_none < -1e-6, (-log_none.clamp(max=-1e-6).expm1()).log(), logits.logsumexp(1)
    )
    return -(labels * log_any + (1 - labels) * log_none).sum(1).mean()


class DenseVidCap(nn.Module):
    feature_mean: Tensor

    def __init__(self, sizes: Sizes, dropout: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("feature_mean", torch.zeros(sizes.features))
        self.dropout = nn.Dropout(dropout)
        self.lexical = nn.Linear(sizes.features, sizes.concepts)  # a 1 x 1 convolution of the grid
        self.project = nn.Linear(sizes.features, sizes.width)
        self.encoder = nn.LSTM(sizes.width, sizes.width // 2, batch_first=True, bidirectional=True)
        self.summary = nn.Linear(sizes.width, 4 * sizes.width)
        self.captioner = CellCaptioner(sizes, 4, dropout)

    def unit(self, features: Tensor) -> Tensor:
        centred = features - self.feature_mean
        return centred / centred.norm(dim=-1, keepdim=True).clamp(min=1e-12)

    def _scaled(self, features: Tensor) -> Tensor:
        return self.dropout(self.unit(features)) * features.shape[-1] ** 0.5

    def concept_logits(self, features: Tensor) -> Tensor:
        """(..., F) to (..., C)."""
        return self.lexical(self._scaled(features))

    def read(self, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(N, F) to the fields of `Lexical`."""
        # The sigmoid written out, since runtimes' own is rough near 0. And never exactly 0, whose
        # logarithm would make a divergence infinite.
        probabilities = (1 + (-self.concept_logits(cells)).exp()).reciprocal() + 1e-9
        unit = self.unit(cells)
        shares = probabilities / probabilities.sum(-1, keepdim=True)
        return probabilities, shares.log(), unit @ unit.T

    def encoder_input(self, features: Tensor) -> Tensor:
        return self.project(self._scaled(features))

    def start(self, features: Tensor) -> tuple[Tensor, State]:
        """The decoder's context and first state, from (N, T, F) region sequences."""
        x = self.encoder_input(features)
        zeros = torch.zeros_like(x[:, 0])
        return self.summary(self.dropout(self.encoder(x)[0].mean(1))), (zeros, zeros)

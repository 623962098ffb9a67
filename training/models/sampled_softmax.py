"""A sampled softmax, for vocabularies that are sorted by frequency."""

import math

import torch
from torch import Tensor

_COMMON, _SAMPLED = 300, 0.2  # it has the commonest words, and a share of the rest


def softmax_words(vocabulary: int, needed: Tensor, sampled: bool) -> tuple[Tensor, Tensor]:
    """The words of the softmax, and what to add to the logit of one that stands for several."""
    is_common = torch.arange(vocabulary, device=needed.device) < (
        _COMMON if sampled else vocabulary
    )
    is_sure = is_common.index_fill(0, needed, True)
    words = (is_sure | (torch.rand(vocabulary, device=needed.device) < _SAMPLED)).nonzero()[:, 0]
    return words, -math.log(_SAMPLED) * ~is_sure[words]

"""Masks over frames."""

import torch
from torch import Tensor

# Finite in fp16, yet far enough below any score for its softmax weight to be exactly zero.
MASKED = -3e4


def length_mask(lengths: Tensor, frames: int) -> Tensor:
    """(N) to (N, T): true for a video's own frames, false for its padding."""
    return torch.arange(frames, device=lengths.device, dtype=lengths.dtype) < lengths[:, None]


def span_mask(spans: Tensor, frames: int) -> Tensor:
    """(..., 2) of first and stop to (..., T): the paper's M, whose inclusive end is stop - 1."""
    frame = torch.arange(frames, device=spans.device, dtype=spans.dtype)
    return (spans[..., :1] <= frame) & (frame < spans[..., 1:])


def mask_logits(scores: Tensor, mask: Tensor) -> Tensor:
    """Keeps `scores` where `mask` is true, and fills the rest so that softmax and max ignore it."""
    return torch.where(mask, scores, MASKED)

"""EC-SL's four losses, on videos whose events we laid out, so that no proposal need be tried."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus

from engine.kernels.abi import UNKNOWN
from training.models.ecsl import Ecsl, Encoded
from training.models.masks import mask_logits, span_mask
from training.recipes.ecsl.losses import Losses
from training.recipes.ecsl.teacher_forcing import append_eos
from training.recipes.starter.batches import Batch
from training.recipes.starter.unrolled import sampled_losses, steps_of, unroll_lstm1, unroll_lstm2

_CONTRAST_SCALE = 15.0
_COMPARED = 16  # videos in which each sentence is looked for


def encoded(model: Ecsl, batch: Batch) -> Encoded:
    videos, frames, _ = batch.features.shape
    return model.encode(batch.features, torch.full((videos,), frames))


def captioning_loss(model: Ecsl, frames: Tensor, tokens: Tensor) -> Tensor:
    captioner, active = model.captioner, steps_of(tokens)
    video_gates = torch.cat(list(unroll_lstm1(captioner, frames, active.sum(1).tolist())))
    hidden = captioner.dropout(unroll_lstm2(captioner, captioner.video_gates(video_gates), tokens))
    targets = append_eos(tokens).T[active]
    return sampled_losses(captioner, hidden, targets)[targets != UNKNOWN].mean()  # it is never said


def _localization_loss(logits: Tensor, video: Tensor, inside: Tensor) -> Tensor:
    """W^v is 1 in the sentence's event, and 0 both beside it and in the other videos."""
    own = logits[video, torch.arange(len(video))]
    others = torch.arange(len(logits))[:, None] != video
    beside = softplus(own[~inside]).sum() / (~inside).sum().clamp(min=1)
    return softplus(-own[inside]).mean() + beside / 2 + softplus(logits[others]).mean()


def _contrastive_loss(similarity: Tensor, video: Tensor, inside: Tensor) -> Tensor:
    """A sentence should fit its event better than all others, and than its neighbours above all."""
    shares, own = inside / inside.sum(1, keepdim=True), torch.arange(len(video))
    scores = _CONTRAST_SCALE * (similarity[video] * shares[:, None]).sum(-1).T  # (sentence, event)
    neighbours = mask_logits(scores, video[:, None] == video)
    return (cross_entropy(scores, own) + cross_entropy(neighbours, own)) / 2


def _localizer_losses(model: Ecsl, seen: Encoded, batch: Batch, first: int) -> Tensor:
    part, own = slice(first, first + _COMPARED), batch.video // _COMPARED == first // _COMPARED
    video, inside = batch.video[own] - first, span_mask(batch.spans[own], seen.present.shape[1])
    located = model.localize(seen.concept_frames[part], seen.present[part], batch.tokens[own][None])
    localization = _localization_loss(located.frame_logits.float(), video, inside)
    return torch.stack([localization, _contrastive_loss(located.similarity.float(), video, inside)])


def training_losses(model: Ecsl, batch: Batch) -> Losses:
    """The localizer learns quickly, so half of the videos are enough for it."""
    seen, firsts = encoded(model, batch), range(0, len(batch.features), 2 * _COMPARED)
    located = torch.stack([_localizer_losses(model, seen, batch, each) for each in firsts]).mean(0)
    logits = seen.concept_logits.float()
    mil = binary_cross_entropy_with_logits(logits, batch.concepts, reduction="sum")
    return Losses(
        captioning=captioning_loss(model, seen.values.flatten(0, 1)[batch.glimpses], batch.tokens),
        localization=located[0],
        contrastive=located[1],
        mil=mil / batch.concepts.sum().clamp(min=1),
    )

"""Algorithm 1 of EC-SL: one training iteration's four losses."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad, softplus

from engine.kernels.abi import PAD
from training.models.captioner import EventCaptioner
from training.models.ecsl import Ecsl, Encoded
from training.models.masks import mask_logits, span_mask
from training.recipes.ecsl.batches import Batch
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.teacher_forcing import append_eos, token_losses, unroll_video_gates

_CONTRAST_SCALE = 15.0


class Losses(NamedTuple):
    captioning: Tensor
    localization: Tensor
    contrastive: Tensor
    mil: Tensor

    def total(self, config: TrainConfig) -> Tensor:
        return (
            self.captioning
            + config.localization_weight * self.localization
            + config.contrastive_weight * self.contrastive
            + config.mil_weight * self.mil
        )


class Iteration(NamedTuple):
    losses: Losses
    chosen: Tensor  # (S) each sentence's proposal
    similarity: Tensor  # (N, S, T) of every sentence in every video
    video: Encoded


@torch.no_grad()
def proposal_losses(captioner: EventCaptioner, values: Tensor, batch: Batch) -> Tensor:
    """(S, 15, L + 1): each token's loss under each proposal of its video."""
    was_training, (videos, count, _) = captioner.training, batch.proposals.shape
    captioner.eval()  # dropout would drown the differences
    rows = torch.arange(videos * count, device=values.device)
    video_gates = unroll_video_gates(
        captioner, values, rows // count, batch.proposals.flatten(0, 1), batch.tokens.shape[1] + 1
    )
    losses = token_losses(
        captioner, video_gates, batch.tokens, rows.view(videos, count)[batch.video_index]
    )
    captioner.train(was_training)
    return losses


@torch.no_grad()
def _localized_proposal(similarity: Tensor, masks: Tensor) -> Tensor:
    """(S): the proposal that best covers the frames with at least half the peak similarity.

    Used during the warm-up, when the captioner still ignores the video and prefers the whole of it
    for every sentence. Training on that choice would reinforce it.
    """
    peak = mask_logits(similarity, masks.any(1)).amax(-1, keepdim=True)
    return (masks * (similarity - peak / 2)[:, None]).sum(-1).argmax(-1)


def _captioning_loss(
    captioner: EventCaptioner, values: Tensor, batch: Batch, chosen: Tensor, weights: Tensor
) -> Tensor:
    count = batch.proposals.shape[1]
    used, rows = (batch.video_index * count + chosen).unique(return_inverse=True)
    video_gates = unroll_video_gates(
        captioner, values, used // count, batch.proposals.flatten(0, 1)[used], weights.shape[1]
    )
    losses = token_losses(captioner, video_gates, batch.tokens, rows[:, None])[:, 0]
    return (losses * weights).sum() / weights.sum()


def _token_weights(tokens: Tensor, word_weights: Tensor, guidance: float) -> Tensor:
    """(S, L + 1), 1 on average: W^s moves a share of the weight to the words that can be seen."""
    is_word = tokens != PAD
    shift = (word_weights.detach() * is_word.sum(1, keepdim=True) - 1) * is_word
    return (append_eos(tokens) != PAD) + guidance * pad(shift, (0, 1))


def _localization_loss(
    logits: Tensor, present: Tensor, video_index: Tensor, inside: Tensor
) -> Tensor:
    """W^v should be the chosen proposal's mask, and nothing in the other videos.

    The second part gives W^v the same level for every sentence, which picking events relies on.
    """
    own = logits[video_index, torch.arange(len(video_index), device=video_index.device)]
    others = torch.arange(len(logits), device=video_index.device)[:, None] != video_index
    here = binary_cross_entropy_with_logits(own[present[video_index]], inside[present[video_index]])
    elsewhere = softplus(logits[others[..., None] & present[:, None]])
    return here + elsewhere.mean() if len(elsewhere) else here


def _contrastive_loss(similarity: Tensor, present: Tensor, video_index: Tensor) -> Tensor:
    """Each sentence should match its own video's best frames better than any other video's."""
    scores = mask_logits(_CONTRAST_SCALE * similarity, present[:, None]).logsumexp(-1)
    return cross_entropy((scores - present.sum(1, keepdim=True).log()).T, video_index)


def training_losses(model: Ecsl, batch: Batch, config: TrainConfig, warming_up: bool) -> Iteration:
    captioner, video = model.captioner, model.encode(batch.features, batch.lengths)
    masks = span_mask(batch.proposals, video.present.shape[1])
    # Every sentence in every video. Cosines are scaled up, so 16 bits would be too coarse for them.
    with torch.autocast(batch.features.device.type, enabled=False):
        frames = video.concept_frames.to(batch.features.dtype)
        located = model.localize(frames, video.present, batch.tokens[None])
    own = batch.video_index, torch.arange(len(batch.video_index), device=batch.video_index.device)

    if warming_up:
        chosen = _localized_proposal(located.similarity[own], masks[batch.video_index])
    else:
        chosen = proposal_losses(captioner, video.values, batch).sum(-1).argmin(-1)

    weights = _token_weights(batch.tokens, located.word_weights[own], config.guidance)
    inside = masks[batch.video_index, chosen].float()
    mil = binary_cross_entropy_with_logits(video.concept_logits, batch.concepts, reduction="sum")
    losses = Losses(
        captioning=_captioning_loss(captioner, video.values, batch, chosen, weights),
        localization=_localization_loss(
            located.frame_logits, video.present, batch.video_index, inside
        ),
        contrastive=_contrastive_loss(located.similarity, video.present, batch.video_index),
        mil=mil / batch.concepts.sum().clamp(min=1),
    )
    return Iteration(losses, chosen, located.similarity, video)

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


def _losses_under(
    captioner: EventCaptioner, values: Tensor, batch: Batch, candidates: Tensor
) -> Tensor:
    """(S, K, L + 1): each token's loss under the proposals `candidates` (S, K) of its video."""
    count, steps = batch.proposals.shape[1], batch.tokens.shape[1] + 1
    used, rows = (batch.video_index[:, None] * count + candidates).unique(return_inverse=True)
    spans = batch.proposals.flatten(0, 1)[used]
    video_gates = unroll_video_gates(captioner, values, used // count, spans, steps)
    return token_losses(captioner, video_gates, batch.tokens, rows)


@torch.no_grad()
def proposal_losses(
    captioner: EventCaptioner, values: Tensor, batch: Batch, candidates: Tensor | None = None
) -> Tensor:
    """(S, K, L + 1): each token's loss under `candidates` (S, K), or else under every proposal."""
    if candidates is None:
        every = torch.arange(batch.proposals.shape[1], device=values.device)
        candidates = every.expand(len(batch.tokens), -1)
    was_training = captioner.training
    captioner.eval()  # dropout would drown the differences
    losses = _losses_under(captioner, values, batch, candidates)
    captioner.train(was_training)
    return losses


@torch.no_grad()
def _shortlist(similarity: Tensor, masks: Tensor, count: int) -> Tensor:
    """(S, count): the proposals that best cover the frames with at least half the peak similarity.

    The captioner cannot be left to choose among them all. At first it ignores the video, and
    prefers the whole of it. Later it prefers the shortest proposals, whose losses vary the most.
    Training on either choice reinforces it.
    """
    peak = mask_logits(similarity, masks.any(1)).amax(-1, keepdim=True)
    gains = (masks * (similarity - peak / 2)[:, None]).sum(-1)
    return gains.argsort(dim=-1, descending=True, stable=True)[:, :count].sort().values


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

    count = 1 if warming_up else config.shortlist
    chosen = _shortlist(located.similarity[own], masks[batch.video_index], count)
    if count > 1:
        likeliest = proposal_losses(captioner, video.values, batch, chosen).sum(-1).argmin(-1)
        chosen = chosen.gather(1, likeliest[:, None])
    captioning, chosen = _losses_under(captioner, video.values, batch, chosen)[:, 0], chosen[:, 0]

    weights = _token_weights(batch.tokens, located.word_weights[own], config.guidance)
    inside = masks[batch.video_index, chosen].float()
    mil = binary_cross_entropy_with_logits(video.concept_logits, batch.concepts, reduction="sum")
    losses = Losses(
        captioning=(captioning * weights).sum() / weights.sum(),
        localization=_localization_loss(
            located.frame_logits, video.present, batch.video_index, inside
        ),
        contrastive=_contrastive_loss(located.similarity, video.present, batch.video_index),
        mil=mil / batch.concepts.sum().clamp(min=1),
    )
    return Iteration(losses, chosen, located.similarity, video)

"""Synthetic features for data-free distillation, made by inverting the concept learner."""

import torch
from torch import Tensor

from training.models.ecsl import Ecsl
from training.models.localizer import l2_normalize

SCENES, FRAMES = 3, 2  # of a video, and of a scene
_ASCENT_STEPS = 4
_RELATED = 4
_JITTER = 0.3
# The largest share of a real frame that is mixed into a scene. It stops the model from telling
# synthetic from new data by a trait that all real footage has.
_MAX_REAL_SHARE = 0.4


def _noise(*shape: int, like: Tensor) -> Tensor:
    return l2_normalize(torch.randn(*shape, len(like), device=like.device))


def _scenes(model: Ecsl, count: int) -> Tensor:
    """(count, features): noise after gradient ascent on one concept's logit and related ones."""
    mean, sizes = model.feature_mean, model.sizes
    frequency = torch.arange(1.0, sizes.concepts + 1, device=mean.device).rsqrt()
    chosen = frequency.multinomial(count, replacement=True)[:, None]
    step_size = 0.2 + 0.6 * torch.rand(count, 1, device=mean.device)
    scenes, present = _noise(count, like=mean), torch.ones_like(chosen, dtype=torch.bool)
    for ascent in range(_ASCENT_STEPS):
        with torch.enable_grad():
            scaled = scenes.requires_grad_()[:, None] * sizes.features**0.5
            logits = model.concepts(scaled, present)[1]
            related = logits.topk(min(_RELATED, sizes.concepts)).values.mean(1, keepdim=True)
            objective = logits.gather(1, chosen) + (ascent >= _ASCENT_STEPS // 2) * related
            (gradient,) = torch.autograd.grad(objective.sum(), scenes)
        scenes = l2_normalize(scenes + step_size * l2_normalize(gradient))
    return scenes


@torch.no_grad()
def synthetic_videos(model: Ecsl, count: int, new: Tensor) -> Tensor:
    """(count, SCENES * FRAMES, features). `new` are frames of the fine-tuning data."""
    mean = model.feature_mean
    with torch.autocast(mean.device.type, enabled=False):
        scenes = _scenes(model, count * SCENES).view(count, SCENES, -1)
    scenes = l2_normalize(scenes + torch.rand_like(scenes[:, :1, :1]).square() * scenes[:, :1])
    picked = torch.randint(len(new), (count, SCENES), device=mean.device)
    scenes += _MAX_REAL_SHARE * torch.rand_like(scenes[..., :1]) * l2_normalize(new[picked] - mean)
    frames = scenes.repeat_interleave(FRAMES, 1)
    return mean + frames + _JITTER * _noise(count, SCENES * FRAMES, like=mean)


def scene_spans(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each scene's video (count * SCENES), and its span there (count * SCENES, 2)."""
    scenes = torch.arange(count * SCENES, device=device)
    first = scenes % SCENES * FRAMES
    return scenes // SCENES, torch.stack([first, first + FRAMES], 1)

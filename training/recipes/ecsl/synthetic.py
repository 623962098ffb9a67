"""Synthetic features for data-free distillation, made by inverting the concept learner."""

import torch
from torch import Tensor

from engine.kernels.abi import FIRST_WORD
from training.models.ecsl import Ecsl
from training.models.localizer import l2_normalize

SCENES, FRAMES = 3, 2  # of a video, and of a scene
_ASCENT_STEPS = 4
_RELATED = 4
_JITTER = 0.3
# The largest share of a real frame that is mixed into a scene. It stops the model from telling
# synthetic from new data by a trait that all real footage has.
_MAX_REAL_SHARE = 0.4
# The largest correlation of a near miss with its frame, apart from what the frame's caption says.
# Any more, and a taught sentence would not carry over to other takes of its subject.
_MAX_LIKENESS = 0.6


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


def near_misses(model: Ecsl, frames: Tensor, tokens: Tensor, scenes: Tensor) -> Tensor:
    """Hard negatives: other footage that the model would give the same captions as `frames`.

    Each frame (N, 1, features) keeps its evidence for the words of its caption in `tokens` (N, L).
    Most of the rest of it is replaced from `scenes` (N, FRAMES, features).
    """
    mean = model.feature_mean
    with torch.autocast(mean.device.type, enabled=False):
        words = model.captioner.evidence.weight[tokens] @ model.project.weight
        words *= tokens[..., None] >= FIRST_WORD
        inverse = torch.linalg.pinv(words, rtol=1e-3)  # a caption may repeat a word
        own, other = l2_normalize(frames - mean), scenes - mean
        rest, other = (each - each @ inverse @ words for each in (own, other))
    other = l2_normalize(other) * rest.norm(dim=-1, keepdim=True)
    likeness = _MAX_LIKENESS * torch.rand_like(own[..., :1]).sqrt()
    return mean + own - (1 - likeness) * rest + (1 - likeness**2).sqrt() * other


def scene_spans(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each scene's video (count * SCENES), and its span there (count * SCENES, 2)."""
    scenes = torch.arange(count * SCENES, device=device)
    first = scenes % SCENES * FRAMES
    return scenes // SCENES, torch.stack([first, first + FRAMES], 1)

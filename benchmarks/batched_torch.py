"""The baseline on a GPU: the reference round in PyTorch, with nothing read back until its end.

Proposals and beams are one batch, attention keys are computed once, and attention runs over all
frames under a mask.
"""

import numpy as np
import torch

from engine.kernels.abi import FIRST_WORD, START
from engine.kernels.ops import fixed_proposals
from engine.model.vocabulary import Words
from training.models.ecsl import Ecsl
from training.models.masks import span_mask


@torch.inference_mode()
def batched_round(model: Ecsl, features: np.ndarray, beams: int) -> tuple[list[Words], np.ndarray]:
    """Each fixed proposal's best sentence of `max_words` words, and its log-probability."""
    captioner, frames, device = model.captioner, len(features), model.feature_mean.device
    values = model.encode(
        torch.from_numpy(features).to(device)[None], torch.tensor([frames], device=device)
    ).values[0]
    keys = captioner.attention.key(values)
    mask = span_mask(
        torch.tensor(fixed_proposals(frames), device=device), frames
    ).repeat_interleave(beams, 0)
    rows = len(mask)
    first_row = torch.arange(0, rows, beams, device=device)[:, None]

    state = captioner.initial_state(rows)
    words = torch.full((rows, 1), START, device=device)
    scores = torch.full((rows // beams, beams), -torch.inf, device=device)
    scores[:, 0] = 0
    for _ in range(model.sizes.max_words):
        logits, state = captioner.step(values, keys, mask, words[:, -1], state)
        totals = logits.log_softmax(-1, dtype=torch.float32).add_(scores.view(-1, 1))
        totals[:, :FIRST_WORD] = -torch.inf
        scores, best = totals.view(rows // beams, -1).topk(beams)
        parents = (first_row + best // logits.shape[1]).flatten()
        words = torch.cat([words[parents], (best % logits.shape[1]).view(-1, 1)], dim=1)
        state = state.select(parents)
    return [tuple(each) for each in words[::beams, 1:].tolist()], scores[:, 0].cpu().numpy()

"""Upgrades what older checkpoints stored, so that their runs can be resumed."""

from collections.abc import Mapping

import torch
from torch import Tensor

from training.run.checkpoint import TrainerState
from training.run.trainer import OPTIMIZER_PREFIX


def upgrade_trainer_state(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Format 3 runs of `vsa` and `densevidcap` have no optimizer prefix and no RNG state.

    Those recipes reseed at every step, so any RNG state serves.
    """
    upgraded = {"random": torch.get_rng_state()}
    for name, tensor in state.items():
        if "/" in name and not name.startswith(OPTIMIZER_PREFIX):
            name = OPTIMIZER_PREFIX + name
        upgraded[name] = tensor
    return upgraded


def upgrade_settings(saved: TrainerState, defaults: dict[str, str]) -> dict[str, str]:
    """A hyperparameter that a checkpoint does not list had its default value.

    But a new EC-SL model had no concept probe and no shortlist. Fine-tuning uses neither.
    """
    without = {} if saved.start else {"probe_weight": "0", "shortlist": "15"}
    return defaults | without | saved.settings

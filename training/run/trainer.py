"""One optimization step: mixed precision, gradient averaging, clipping and the LR schedule."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from engine.base.errors import EventcapError
from training.run.config import Settings
from training.run.distributed import DistributedContext
from training.run.optimizer import Optimizer, Sgd
from training.run.recipe import Stage

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
OPTIMIZER_PREFIX, _ADAPTER_PREFIX = "optimizer/", "adapter."


class Trainer:
    """Trains one stage, which begins at the run's step `first_step`."""

    def __init__(
        self, stage: Stage, first_step: int, config: Settings, dist: DistributedContext
    ) -> None:
        self._stage, self._first_step, self._config, self._dist = stage, first_step, config, dist
        model = stage.trained.model.train()
        if stage.adapter:
            model = nn.ModuleDict({**dict(model.named_children()), "adapter": stage.adapter})
        self._model = model
        # Any, since GradScaler is typed for torch.optim.
        self._optimizer: Any = Sgd(model) if stage.sgd else Optimizer(model, config)
        self._scaler = torch.amp.GradScaler(
            dist.device.type, init_scale=2.0**12, enabled=config.precision == "fp16"
        )

    def learning_rate(self, step: int) -> float:
        """Linear warm-up over 3% of the stage, and linear decay to zero over the last 60%."""
        done = (step - self._first_step + 0.5) / self._stage.steps
        return self._config.learning_rate * min(done / 0.03, 1.0, (1 - done) / 0.6)

    def step(self, step: int) -> dict[str, float]:
        """Returns the loss's metrics, averaged over the processes."""
        model, config, dist, scaler = self._model, self._config, self._dist, self._scaler
        dtype = _DTYPES.get(config.precision)
        # Autocast would cache the weights that choosing proposals casts, which have no gradient.
        with torch.autocast(dist.device.type, dtype, dtype is not None, cache_enabled=False):
            total, metrics = self._stage.loss(step)
        model.zero_grad()
        scaler.scale(total).backward()
        values = torch.stack([each.detach().float() for each in metrics.values()])
        dist.all_reduce_mean(
            [values, *(each.grad for each in model.parameters() if each.grad is not None)]
        )
        scaler.unscale_(self._optimizer)
        finite = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite()
        # In fp16 an overflow only skips the step and halves the scale, until that is used up.
        if not finite and scaler.get_scale() <= 1:
            raise EventcapError(f"training diverged at step {step + 1}; lower the learning rate")
        scaler.step(self._optimizer, self.learning_rate(step))
        scaler.update()
        return dict(zip(metrics, values.tolist(), strict=True))

    def state_dict(self) -> dict[str, Tensor]:
        state = {
            OPTIMIZER_PREFIX + name: each for name, each in self._optimizer.state_dict().items()
        }
        if scaling := self._scaler.state_dict():
            state["scaler"] = torch.tensor([scaling["scale"], scaling["_growth_tracker"]])
        if adapter := self._stage.adapter:
            state |= adapter.state_dict(prefix=_ADAPTER_PREFIX)
        return state | {"random": torch.get_rng_state()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._optimizer.load_state_dict(
            {
                k.removeprefix(OPTIMIZER_PREFIX): v
                for k, v in state.items()
                if k.startswith(OPTIMIZER_PREFIX)
            }
        )
        if scaling := self._scaler.state_dict():
            scale, growth_tracker = state["scaler"].tolist()
            self._scaler.load_state_dict(
                scaling | {"scale": scale, "_growth_tracker": int(growth_tracker)}
            )
        if adapter := self._stage.adapter:
            adapter.load_state_dict({k: state[_ADAPTER_PREFIX + k] for k in adapter.state_dict()})
        torch.set_rng_state(state["random"].clone())

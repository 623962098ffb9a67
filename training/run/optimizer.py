"""Muon (Jordan et al., 2024) for the hidden matrices, and AdamW for everything else.

Features reach the words through two attention blocks and two LSTMs. Under AdamW alone the captioner
spends most of a short run as a language model that ignores the video.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from training.run.config import Settings

_MOMENTUM = 0.9
_EMBEDDINGS = (
    "captioner.embed.weight",
    "captioner.output.weight",
    "captioner.evidence.weight",
    "concepts.classify.weight",
    "lexical.weight",
    "style.weight",
)


def _orthogonalized(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that push every singular value towards 1.

    torch's own Muon does this in bfloat16, which most CPUs only emulate, so here that is for
    runs in bf16 alone.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(
            x, torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445
        )
    return x


class Optimizer:
    def __init__(self, model: nn.Module, config: Settings) -> None:
        self._decay, self._in_bf16 = config.weight_decay, config.precision == "bf16"
        named = {name: each for name, each in model.named_parameters() if each.requires_grad}
        self._named = dict(named)
        embeddings = [named.pop(name) for name in _EMBEDDINGS if name in named]
        hidden = [name for name, each in named.items() if each.dim() == 2 and min(each.shape) > 1]
        self._matrices = [(each, torch.zeros_like(each)) for each in map(named.pop, hidden)]
        groups: list[dict[str, Iterable[nn.Parameter] | float]] = [
            {"params": embeddings, "weight_decay": config.weight_decay},
            {"params": list(named.values()), "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)

    @property
    def param_groups(self) -> list[dict[str, list[nn.Parameter]]]:
        """Read by torch's GradScaler."""
        return [{"params": list(self._named.values())}]

    def state_dict(self) -> dict[str, Tensor]:
        """Keyed `STATE/PARAMETER`, as in `momentum/project.weight`."""
        own = {each: {"momentum": momentum} for each, momentum in self._matrices} | self._adam.state
        return {
            f"{part}/{name}": tensor
            for name, each in self._named.items()
            for part, tensor in own.get(each, {}).items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        momenta = dict(self._matrices)
        for key, tensor in state.items():
            part, name = key.split("/")
            weight = self._named[name]
            if part == "momentum":
                momenta[weight].copy_(tensor)
            else:
                self._adam.state[weight][part] = tensor.to(weight.device, copy=True)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for group in self._adam.param_groups:
            group["lr"] = learning_rate
        self._adam.step()
        for matrix, momentum in self._matrices:
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            nesterov = matrix.grad.lerp(momentum, _MOMENTUM)
            update = _orthogonalized(nesterov.bfloat16() if self._in_bf16 else nesterov)
            # Scaled to the size of AdamW's updates, so that one learning rate serves both.
            matrix.mul_(1 - learning_rate * self._decay)
            matrix.sub_(update, alpha=learning_rate * 0.2 * max(matrix.shape) ** 0.5)


class Sgd:
    """Plain gradient descent, with the interface of `Optimizer`. It has no state."""

    def __init__(self, model: nn.Module) -> None:
        self._sgd = torch.optim.SGD([each for each in model.parameters() if each.requires_grad])
        self.param_groups = self._sgd.param_groups

    def state_dict(self) -> dict[str, Tensor]:
        return {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        pass

    def step(self, learning_rate: float) -> None:
        self.param_groups[0]["lr"] = learning_rate
        self._sgd.step()

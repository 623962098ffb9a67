"""The induced set attention block (Lee et al., 2019), induced by concept features."""

from torch import Tensor, nn

from engine.model.manifest import ATTENTION_HEADS
from training.models.masks import mask_logits


class Mab(nn.Module):
    """MAB(X, Y) = LN(Z + FFN(Z)), where Z = LN(X + MultiHead(X, Y, Y))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.depth = width // ATTENTION_HEADS
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.ffn = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.attention_norm, self.ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        # It starts near the identity, so that a frame's own features get through from step one.
        for branch in (self.merge, self.ffn[-1]):
            for parameter in branch.parameters():
                parameter.data *= 0.1

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (ATTENTION_HEADS, self.depth)).transpose(1, 2)

    def forward(self, x: Tensor, y: Tensor, y_present: Tensor | None = None) -> Tensor:
        query = self._heads(self.query(x)) * self.depth**-0.5
        scores = query @ self._heads(self.key(y)).transpose(2, 3)
        if y_present is not None:
            scores = mask_logits(scores, y_present[:, None, None])
        mixed = (scores.softmax(-1) @ self._heads(self.value(y))).transpose(1, 2).flatten(2)
        z = self.attention_norm(x + self.merge(mixed))
        return self.ffn_norm(z + self.ffn(z))


class Isab(nn.Module):
    """ISAB(V, I) = MAB(V, MAB(I, V))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gather, self.spread = Mab(width), Mab(width)

    def forward(self, values: Tensor, induced: Tensor, present: Tensor) -> Tensor:
        return self.spread(values, self.gather(induced, values, present))

    def disable(self) -> None:
        """The ablation: only the layer norms remain. The weights stay, so it still exports."""
        self.requires_grad_(False)
        for branch in (self.spread.merge, self.spread.ffn[-1]):
            for parameter in branch.parameters():
                parameter.data.zero_()
        for norm in (self.spread.attention_norm, self.spread.ffn_norm):
            norm.requires_grad_(True)

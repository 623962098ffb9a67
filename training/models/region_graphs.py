"""`vsa`, cut into graphs. Each class lists its inputs' axes, and its outputs.

Two more graphs make the features, from others' weights (engine/graphs/backbones): `detector` and
`region_backbone`. A manifest's `alignment.beta` and `sequences` may be edited without training.
"""

from typing import ClassVar

from torch import Tensor
from torch.nn.functional import embedding

from training.models.cell import State
from training.models.graphs import Graph
from training.models.vsa import Vsa

_BEAMS = ("proposals", "beams")


class RegionsGraph(Graph[Vsa]):
    """An image's first region is the whole. Each output is (images, regions, width)."""

    inputs: ClassVar = {"features": ("images", "regions", "features")}
    outputs = ("region_vectors", "first_context", "first_h")

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        context, (hidden,) = self.model.start(features, self.model.is_box(features))
        return self.model.region_vectors(features), context, hidden


class WordsGraph(Graph[Vsa]):
    """Tokens are int32. It gives (sentences, max_words, width), which is zero for padding."""

    inputs: ClassVar = {"tokens": ("sentences", "max_words")}
    outputs = ("word_vectors",)

    def forward(self, tokens: Tensor) -> tuple[Tensor, ...]:
        return (self.model.brnn(tokens),)


class _CellStepGraph(Graph[Vsa]):
    def __init__(self, model: Vsa, fold: bool) -> None:
        super().__init__(model)
        self._folded = self._word_table().detach() if fold else None

    def _word_table(self) -> Tensor:
        return self.model.captioner.word_gates(self.model.captioner.embed.weight)

    def _step(self, context: Tensor, state: State, tokens: Tensor) -> tuple[Tensor, ...]:
        table = self._word_table() if self._folded is None else self._folded
        state = self.model.captioner.update(embedding(tokens, table) + context[:, None], state)
        return *state, self.model.captioner.output(state[0])


class RnnStepGraph(_CellStepGraph):
    """`next_h` is shaped as `h`, and `logits` is (proposals, beams, vocabulary)."""

    inputs: ClassVar = {
        "context": ("proposals", "width"),
        "h": (*_BEAMS, "width"),
        "tokens": _BEAMS,
    }
    outputs = ("next_h", "logits")

    def forward(self, context: Tensor, h: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        return self._step(context, (h,), tokens)

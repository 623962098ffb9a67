"""The region models, cut into graphs. Each class lists its inputs' axes, and its outputs.

Two more graphs make the features, from others' weights (engine/graphs/backbones): `detector` and
`region_backbone`. A manifest's `alignment.beta` and `sequences` may be edited without training.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from training.models.cell import State
from training.models.densevidcap import DenseVidCap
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


class LexicalGraph(Graph[DenseVidCap]):
    inputs: ClassVar = {"features": ("cells", "features")}
    outputs = ("probabilities", "log_shares", "similarities")

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        return self.model.read(features)


def _onnx_lstm(lstm: nn.LSTM, x: Tensor) -> Tensor:
    """(T, N, H) to (T, 2, N, H), as one ONNX node. Tracing would unroll it to one length."""

    def both(name: str) -> Tensor:
        parts = (getattr(lstm, f"{name}_l0{way}").chunk(4) for way in ("", "_reverse"))
        return torch.stack([torch.cat([i, o, f, g]) for i, f, g, o in parts])  # ONNX's order

    bias = torch.cat([both("bias_ih"), both("bias_hh")], 1)
    return torch.onnx.ops.symbolic(
        "LSTM",
        (x, both("weight_ih"), both("weight_hh"), bias),
        {"direction": "bidirectional", "hidden_size": lstm.hidden_size},
        dtype=x.dtype,
        shape=(x.shape[0], 2, x.shape[1], lstm.hidden_size),
    )


class EncoderGraph(Graph[DenseVidCap]):
    inputs: ClassVar = {"features": ("sequences", "frames", "features")}
    outputs = ("first_context",)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        if not torch.onnx.is_in_onnx_export():
            return (model.start(features)[0],)
        states = _onnx_lstm(model.encoder, model.encoder_input(features).transpose(0, 1))
        return (model.summary(states.mean(0).transpose(0, 1).flatten(1)),)


class _CellStepGraph(Graph[Vsa | DenseVidCap]):
    def __init__(self, model: Vsa | DenseVidCap, fold: bool) -> None:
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


class LstmStepGraph(_CellStepGraph):
    inputs: ClassVar = {
        "context": ("proposals", "gates"),
        **dict.fromkeys(("h", "c"), (*_BEAMS, "width")),
        "tokens": _BEAMS,
    }
    outputs = ("next_h", "next_c", "logits")

    def forward(self, context: Tensor, h: Tensor, c: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        return self._step(context, (h, c), tokens)

"""`densevidcap`, cut into graphs. Each class lists its inputs' axes, and its outputs."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from training.models.densevidcap import DenseVidCap
from training.models.graphs import Graph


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
        x = model.encoder_input(features)
        states = _onnx_lstm(model.encoder, x.transpose(0, 1))
        return (model.context(x, states.mean(0).transpose(0, 1).flatten(1)),)


class StepGraph(Graph[DenseVidCap]):
    inputs: ClassVar = {
        "context": ("proposals", "gates"),
        **dict.fromkeys(("h", "c"), ("proposals", "beams", "width")),
        "tokens": ("proposals", "beams"),
    }
    outputs = ("next_h", "next_c", "logits")

    def __init__(self, model: DenseVidCap, fold: bool) -> None:
        super().__init__(model)
        self._folded = self._word_table().detach() if fold else None

    def _word_table(self) -> Tensor:
        return self.model.captioner.word_gates(self.model.captioner.embed.weight)

    def forward(self, context: Tensor, h: Tensor, c: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        captioner = self.model.captioner
        table = self._word_table() if self._folded is None else self._folded
        gates, word_bias = captioner.split(context)
        h, c = captioner.update(embedding(tokens, table) + gates[:, None], (h, c))
        logits = captioner.output(h)
        return h, c, logits if word_bias is None else logits + word_bias[:, None]

"""EC-SL cut into the graphs that engines run. docs/cpp.md lists their tensors."""

from typing import ClassVar, Generic, TypeVar

from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from training.models.captioner import lstm_update
from training.models.ecsl import Ecsl
from training.models.masks import length_mask, span_mask

M = TypeVar("M", bound=nn.Module)


class Graph(nn.Module, Generic[M]):
    # Each input's axes. A name that is not a field of Sizes is dynamic.
    inputs: ClassVar[dict[str, tuple[str | int, ...]]]
    outputs: ClassVar[tuple[str, ...]]

    def __init__(self, model: M) -> None:
        super().__init__()
        self.model = model


class IsabGraph(Graph[Ecsl]):
    inputs: ClassVar = {"features": ("videos", "frames", "features"), "lengths": ("videos",)}
    outputs = ("values", "keys", "concept_frames", "unit", "weight")

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        attention, video = self.model.captioner.attention, self.model.encode(features, lengths)
        keys = attention.key(video.values)
        return video.values, keys, video.concept_frames, video.unit, attention.weight.clone()


class StepGraph(Graph[Ecsl]):
    inputs: ClassVar = {
        **dict.fromkeys(("context", "h1", "c1"), ("proposals", "width")),
        **dict.fromkeys(("h2", "c2"), ("proposals", "beams", "width")),
        "tokens": ("proposals", "beams"),
    }
    outputs = ("next_h1", "next_c1", "next_h2", "next_c2", "logits", "query")

    def __init__(self, model: Ecsl, fold: bool) -> None:
        super().__init__(model)
        self._folded = self._word_table().detach() if fold else None

    def _word_table(self) -> Tensor:
        # In an export this stays an expression: runtimes fold it, and the weights are stored once.
        return self.model.captioner.word_gates(self.model.captioner.embed.weight)

    def forward(
        self, context: Tensor, h1: Tensor, c1: Tensor, h2: Tensor, c2: Tensor, tokens: Tensor
    ) -> tuple[Tensor, ...]:
        captioner, lstm1 = self.model.captioner, self.model.captioner.lstm1
        gates = linear(context, lstm1.weight_ih, lstm1.bias_ih) + linear(
            h1, lstm1.weight_hh, lstm1.bias_hh
        )
        h1, c1 = lstm_update(gates, c1)
        table = self._word_table() if self._folded is None else self._folded
        gates = (
            embedding(tokens, table)
            + captioner.video_gates(h1)[:, None]
            + captioner.state_gates(h2)
        )
        h2, c2 = lstm_update(gates, c2)
        return h1, c1, h2, c2, captioner.logits(h2, context[:, None]), captioner.attention.query(h1)


class StepWithAttentionGraph(Graph[Ecsl]):
    """For hosts without our kernels. It attends over all of a video's frames, under a mask."""

    inputs: ClassVar = {
        **dict.fromkeys(("values", "keys"), ("videos", "frames", "width")),
        "video": ("proposals",),
        "spans": ("proposals", 2),
        **{name: axes for name, axes in StepGraph.inputs.items() if name != "context"},
    }
    outputs = StepGraph.outputs[:-1]

    def __init__(self, step: StepGraph) -> None:
        super().__init__(step.model)
        self._step = step.forward  # not a submodule, which would give the weights second names

    def forward(
        self, values: Tensor, keys: Tensor, video: Tensor, spans: Tensor,
        h1: Tensor, c1: Tensor, h2: Tensor, c2: Tensor, tokens: Tensor,
    ) -> tuple[Tensor, ...]:  # fmt: skip
        attention, mask = self.model.captioner.attention, span_mask(spans, values.shape[1])
        own_values, own_keys = values.index_select(0, video), keys.index_select(0, video)
        context = attention(own_values, own_keys, mask, attention.query(h1))
        return self._step(context, h1, c1, h2, c2, tokens)[:-1]


class LocalizerGraph(Graph[Ecsl]):
    inputs: ClassVar = {
        "concept_frames": ("videos", "frames", "width"),
        "lengths": ("videos",),
        "tokens": ("videos", "sentences", "words"),
    }
    outputs = ("word_weights", "frame_weights")

    def forward(
        self, concept_frames: Tensor, lengths: Tensor, tokens: Tensor
    ) -> tuple[Tensor, ...]:
        present = length_mask(lengths, concept_frames.shape[1])
        located = self.model.localize(concept_frames, present, tokens)
        return located.word_weights, located.frame_weights


def graph_modules(model: Ecsl, fold: bool) -> dict[str, Graph]:
    """With `fold`, tensors that depend only on the weights are precomputed (constant folding)."""
    step = StepGraph(model, fold)
    graphs = {
        "isab": IsabGraph(model),
        "step": step,
        "step_with_attention": StepWithAttentionGraph(step),
        "localizer": LocalizerGraph(model),
    }
    return {name: graph.eval() for name, graph in graphs.items()}

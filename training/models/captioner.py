"""The event captioner:

h1_t = LSTM1(att(V, M, h1_{t-1}), h1_{t-1})
h2_t = LSTM2([embed(w_{t-1}), h1_t], h2_{t-1})
logits_t = output(h2_t) + word_bias(att(V, M, h1_{t-1}))

Only a model with `copy_concepts` has the second term, its evidence head.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear

from engine.model.manifest import Sizes
from training.models.masks import mask_logits


class MaskedAttention(nn.Module):
    """r_l = W_r tanh(W_rV V_l + W_rh h + b_r), softmax over the frames in the mask, and a sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)  # holds b_r, so that the first query is zero
        self.query = nn.Linear(width, width, bias=False)
        self.weight = nn.Parameter(torch.randn(width) * width**-0.5)

    def forward(self, values: Tensor, keys: Tensor, mask: Tensor, query: Tensor) -> Tensor:
        """values and keys (..., T, H), mask (..., T) and query (..., H), which broadcast."""
        relevance = (keys + query[..., None, :]).tanh() @ self.weight
        return (mask_logits(relevance, mask).softmax(-1)[..., None, :] @ values)[..., 0, :]


class State(NamedTuple):
    h1: Tensor
    c1: Tensor
    h2: Tensor
    c2: Tensor

    def select(self, rows: Tensor) -> "State":
        return State(*(each[rows] for each in self))


def lstm_update(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The pointwise half of nn.LSTMCell."""
    width = cell.shape[-1]
    write, forget, new, read = (gates[..., part * width : (part + 1) * width] for part in range(4))
    cell = forget.sigmoid() * cell + write.sigmoid() * new.tanh()
    return read.sigmoid() * cell.tanh(), cell


class EventCaptioner(nn.Module):
    evidence_penalty: Tensor

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__()
        self.width, self.copy_concepts = sizes.width, sizes.copy_concepts
        self.embed = nn.Embedding(sizes.vocabulary, sizes.width)
        nn.init.normal_(self.embed.weight, std=0.3)
        self.attention = MaskedAttention(sizes.width)
        self.lstm1 = nn.LSTMCell(sizes.width, sizes.width)
        self.lstm2 = nn.LSTMCell(2 * sizes.width, sizes.width)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(sizes.width, sizes.vocabulary)
        if sizes.copy_concepts:
            self.evidence = nn.Linear(sizes.width, sizes.vocabulary)
            self.register_buffer("evidence_penalty", torch.zeros(1))

    def word_bias(self, context: Tensor) -> Tensor:
        """(..., vocabulary): raises the words that the frames show, and penalizes the others."""
        z = self.evidence(layer_norm(context, (self.width,)))
        return z + self.evidence_penalty * z.clamp(max=0)

    def logits(self, h2: Tensor, context: Tensor) -> Tensor:
        """`context` broadcasts against `h2`, so that a proposal's beams share one word bias."""
        logits = self.output(h2)
        return logits + self.word_bias(context) if self.copy_concepts else logits

    def initial_state(self, rows: int) -> State:
        return State(*(self.output.weight.new_zeros(rows, self.width) for _ in range(4)))

    def step(
        self, values: Tensor, keys: Tensor, mask: Tensor, previous: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """The equations as written. Returns the logits of the word after each of `previous`."""
        context = self.attention(values, keys, mask, self.attention.query(state.h1))
        h1, c1 = self.lstm1(context, (state.h1, state.c1))
        joined = torch.cat([self.embed(previous), self.dropout(h1)], dim=-1)
        h2, c2 = self.lstm2(joined, (state.h2, state.c2))
        return self.logits(self.dropout(h2), context), State(h1, c1, h2, c2)

    # LSTM 2's gates are a sum of three parts. The word's part does not depend on the proposal, nor
    # the video's part on the words, so training and search compute each once and share it.

    def word_gates(self, embedded: Tensor) -> Tensor:
        bias = self.lstm2.bias_ih + self.lstm2.bias_hh
        return linear(embedded, self.lstm2.weight_ih[:, : self.width], bias)

    def video_gates(self, h1: Tensor) -> Tensor:
        return linear(self.dropout(h1), self.lstm2.weight_ih[:, self.width :])

    def state_gates(self, h2: Tensor) -> Tensor:
        return linear(h2, self.lstm2.weight_hh)

"""A captioner of one recurrent cell, an LSTM's or else h = ReLU(gates):

gates_t = W_x embed(w_{t-1}) + W_h h_{t-1} + context
"""

import torch
from torch import Tensor, nn

from engine.model.manifest import Sizes
from training.models.captioner import lstm_update

State = tuple[Tensor, ...]  # h, and c for an LSTM


class CellCaptioner(nn.Module):
    def __init__(self, sizes: Sizes, gates: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Embedding(sizes.vocabulary, sizes.width)
        nn.init.normal_(self.embed.weight, std=0.3)
        self.word_gates = nn.Linear(sizes.width, gates * sizes.width, bias=False)
        self.state_gates = nn.Linear(sizes.width, gates * sizes.width, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(sizes.width, sizes.vocabulary)
        # Starting from word frequencies (by Zipf's law, as words are sorted) saves many steps.
        self.output.bias.data.copy_(-torch.arange(1, sizes.vocabulary + 1).log())

    def update(self, input_gates: Tensor, state: State) -> State:
        """`input_gates` is the word's and the context's share of the gates."""
        gates = input_gates + self.state_gates(state[0])
        return lstm_update(gates, state[1]) if len(state) > 1 else (gates.relu(),)

    def step(self, context: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        """Returns the logits of the word after each of `previous`."""
        state = self.update(self.word_gates(self.embed(previous)) + context, state)
        return self.output(state[0]), state

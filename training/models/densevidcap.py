"""DenseVidCap (Shen et al., 2017): the lexical model, and the captioner of region sequences."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, layer_norm, linear, logsigmoid, pad

from engine.kernels.abi import END, PAD, START
from engine.model.manifest import Sizes
from training.models.cell import CellCaptioner, State
from training.models.sampled_softmax import softmax_words


def noisy_or_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """-(y log p + (1 - y) log(1 - p)) with p = 1 - prod(1 - sigmoid) over a bag's regions.

    (N, R, C) and (N, C) to the mean over bags of the sum over concepts.
    """
    log_none = logsigmoid(-logits).sum(1)
    # Where every region is all but impossible, p is the sum of theirs, and 1 - e^x would underflow.
    log_any = torch.where(
        log_none < -1e-6, (-log_none.clamp(max=-1e-6).expm1()).log(), logits.logsumexp(1)
    )
    return -(labels * log_any + (1 - labels) * log_none).sum(1).mean()


class SequenceCaptioner(CellCaptioner):
    """An LSTM. With `copy_concepts` it has the starter model's evidence head too, and its context
    holds that head's input after the four gates.
    """

    evidence_penalty: Tensor

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__(sizes, 4, dropout)
        self.width, self.copy_concepts = sizes.width, sizes.copy_concepts
        if sizes.copy_concepts:
            self.evidence = nn.Linear(sizes.width, sizes.vocabulary)
            nn.init.zeros_(self.evidence.weight)
            self.register_buffer("evidence_penalty", torch.zeros(1))

    def split(self, context: Tensor) -> tuple[Tensor, Tensor | None]:
        """The context's share of the gates, and what it adds to each word's logit."""
        if not self.copy_concepts:
            return context, None
        z = self.evidence(layer_norm(context[:, 4 * self.width :], (self.width,)))
        return context[:, : 4 * self.width], z + self.evidence_penalty * z.clamp(max=0)

    def step(self, context: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        gates, word_bias = self.split(context)
        logits, state = super().step(gates, previous, state)
        return logits if word_bias is None else logits + word_bias, state

    def loss(self, context: Tensor, state: State, tokens: Tensor) -> Tensor:
        """Sentences are sorted by length, so that no step works on padding."""
        lengths, order = (tokens != PAD).sum(1).sort(descending=True, stable=True)
        tokens, state = tokens[order].long(), tuple(each[order] for each in state)
        targets = pad(tokens, (0, 1), value=PAD).scatter(1, lengths[:, None], END).T
        active, (gates, word_bias) = targets != PAD, self.split(context[order])
        rows = active.nonzero()[:, 1]
        words, places = pad(tokens, (1, 0), value=START).T[active].unique(return_inverse=True)
        given = self.word_gates(self.dropout(self.embed(words))).index_select(0, places)
        given, hidden = given + gates.index_select(0, rows), []
        for input_gates in given.split(active.sum(1).tolist()):
            state = self.update(input_gates, tuple(each[: len(input_gates)] for each in state))
            hidden.append(state[0])
        words, correction = softmax_words(self.output.out_features, targets[active], self.training)
        weight, bias = self.output.weight[words], self.output.bias[words] + correction
        logits = linear(self.dropout(torch.cat(hidden)), weight, bias)
        if word_bias is not None:
            logits = logits + word_bias[:, words].index_select(0, rows)
        return cross_entropy(logits, torch.searchsorted(words, targets[active]))


class DenseVidCap(nn.Module):
    feature_mean: Tensor

    def __init__(self, sizes: Sizes, dropout: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("feature_mean", torch.zeros(sizes.features))
        self.dropout = nn.Dropout(dropout)
        self.lexical = nn.Linear(sizes.features, sizes.concepts)  # a 1 x 1 convolution of the grid
        self.project = nn.Linear(sizes.features, sizes.width)
        self.encoder = nn.LSTM(sizes.width, sizes.width // 2, batch_first=True, bidirectional=True)
        self.summary = nn.Linear(sizes.width, 4 * sizes.width)
        self.captioner = SequenceCaptioner(sizes, dropout)

    def unit(self, features: Tensor) -> Tensor:
        centred = features - self.feature_mean
        return centred / centred.norm(dim=-1, keepdim=True).clamp(min=1e-12)

    def _scaled(self, features: Tensor) -> Tensor:
        return self.dropout(self.unit(features)) * features.shape[-1] ** 0.5

    def concept_logits(self, features: Tensor) -> Tensor:
        """(..., F) to (..., C)."""
        return self.lexical(self._scaled(features))

    def read(self, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(N, F) to the fields of `Lexical`."""
        # The sigmoid written out, since runtimes' own is rough near 0. And never exactly 0, whose
        # logarithm would make a divergence infinite.
        probabilities = (1 + (-self.concept_logits(cells)).exp()).reciprocal() + 1e-9
        unit = self.unit(cells)
        shares = probabilities / probabilities.sum(-1, keepdim=True)
        return probabilities, shares.log(), unit @ unit.T

    def encoder_input(self, features: Tensor) -> Tensor:
        x = self.project(self._scaled(features))
        return layer_norm(x, x.shape[-1:]) if self.captioner.copy_concepts else x

    def context(self, inputs: Tensor, encoded: Tensor) -> Tensor:
        """From the encoder's (N, T, H) inputs, and the mean of its outputs over time."""
        gates = self.summary(self.dropout(encoded))
        return torch.cat([gates, inputs.mean(1)], 1) if self.captioner.copy_concepts else gates

    def start(self, features: Tensor) -> tuple[Tensor, State]:
        """The decoder's context and first state, from (N, T, F) region sequences."""
        x = self.encoder_input(features)
        zeros = torch.zeros_like(x[:, 0])
        return self.context(x, self.encoder(x)[0].mean(1)), (zeros, zeros)

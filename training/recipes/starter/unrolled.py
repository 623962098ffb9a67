"""The captioner's equations over whole sentences, arranged to be quick on one core."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, pad

from engine.kernels.abi import PAD, START
from training.models.captioner import EventCaptioner
from training.recipes.ecsl.teacher_forcing import append_eos

_COMMON, _DRAWN = 400, 600  # words that are always, and that are by chance, in a sampled softmax


def _update(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """`lstm_update`, with a cheaper backward pass."""
    write, forget, new, read = gates.chunk(4, -1)
    cell = forget.sigmoid() * cell + write.sigmoid() * new.tanh()
    return read.sigmoid() * cell.tanh(), cell


def unroll_lstm1(captioner: EventCaptioner, frames: Tensor, sizes: list[int]) -> Iterator[Tensor]:
    """h1 at each step, for as many of the events' `frames` (E, T, H) as `sizes` says."""
    attention, lstm, keys = captioner.attention, captioner.lstm1, captioner.attention.key(frames)
    # Under mixed precision, the weights are cast once and not at every step.
    query, weight, bias = (
        each.to(keys.dtype)
        for each in (
            attention.query.weight,
            torch.cat([lstm.weight_ih, lstm.weight_hh], 1),
            lstm.bias_ih + lstm.bias_hh,
        )
    )
    frames = frames.to(keys.dtype)
    h1 = c1 = torch.zeros_like(keys[:, 0])
    for size in sizes:
        h1, c1, keys, frames = h1[:size], c1[:size], keys[:size], frames[:size]
        relevance = ((keys + linear(h1, query)[:, None]).tanh() * attention.weight).sum(-1)
        context = (relevance.softmax(-1)[..., None].to(keys.dtype) * frames).sum(1)
        h1, c1 = _update(linear(torch.cat([context, h1], 1), weight, bias), c1)
        yield h1


def steps_of(tokens: Tensor) -> Tensor:
    """(L + 1, S): whether each sentence, with its end, reaches each step."""
    return append_eos(tokens).T != PAD


def unroll_lstm2(captioner: EventCaptioner, from_video: Tensor, tokens: Tensor) -> Tensor:
    """h2 wherever `steps_of(tokens)` holds, as is `from_video`. The longest sentence is first."""
    active = steps_of(tokens)
    previous = pad(tokens, (1, 0), value=START).T[active]
    given = captioner.word_gates(captioner.embed(previous)) + from_video
    weight, states = captioner.lstm2.weight_hh.to(given.dtype), []
    h2 = c2 = given.new_zeros(len(tokens), captioner.width)
    for gates in given.split(active.sum(1).tolist()):
        h2, c2 = _update(gates + linear(h2[: len(gates)], weight), c2[: len(gates)])
        states.append(h2)
    return torch.cat(states)


def sampled_losses(captioner: EventCaptioner, hidden: Tensor, targets: Tensor) -> Tensor:
    """Negative log-likelihoods among the common words, the `targets`, and a draw of the rest."""
    output = captioner.output
    is_sure = torch.arange(output.out_features) < _COMMON
    sure, rest = is_sure.index_fill_(0, targets, True).nonzero()[:, 0], (~is_sure).nonzero()[:, 0]
    # Few different shapes, since a CPU's library compiles a kernel for each.
    drawn = rest[torch.randperm(len(rest))[: _DRAWN + -(len(sure) + _DRAWN) % 128]]
    words, stands_for = torch.cat([sure, drawn]), max(len(rest), 1) / max(len(drawn), 1)
    bias = output.bias[words] + math.log(stands_for) * (torch.arange(len(words)) >= len(sure))
    logits = linear(hidden, output.weight[words], bias)
    return cross_entropy(logits, torch.searchsorted(sure, targets), reduction="none")

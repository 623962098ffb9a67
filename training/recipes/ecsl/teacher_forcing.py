"""Teacher forcing: the captioner's loss for given sentences under given proposals."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from engine.kernels.abi import END, PAD, START
from training.models.captioner import EventCaptioner, MaskedAttention, lstm_update
from training.models.fused_attend import attend, span_frames


class VideoSteps(NamedTuple):
    """What each step takes from the video, whatever the words are."""

    gates: list[Tensor]  # (P, 4 H) the video's share of LSTM 2's gates
    contexts: list[Tensor]  # (P, H) the attention's output


def append_eos(tokens: Tensor) -> Tensor:
    """(S, L) to (S, L + 1), with the end token after each sentence."""
    return pad(tokens, (0, 1), value=PAD).scatter(1, (tokens != PAD).sum(1, keepdim=True), END)


def _attention_over(
    attention: MaskedAttention, values: Tensor, keys: Tensor, spans: Tensor
) -> Callable[[Tensor], Tensor]:
    longest = int((spans[:, 1] - spans[:, 0]).max())
    # On a CPU memory is plentiful, and recomputing for the backward pass would only cost time.
    if values.is_cuda or not torch.is_grad_enabled():
        weight = attention.weight  # under mixed precision the others' types differ from its own
        keys, values = keys.to(weight.dtype), values.to(weight.dtype)
        return lambda query: attend(query.to(weight.dtype), keys, values, weight, spans, longest)
    frames, inside = span_frames(spans, longest)
    return partial(attention, values[frames], keys[frames], inside)


def unroll_video_gates(
    captioner: EventCaptioner, values: Tensor, video_indices: Tensor, spans: Tensor, steps: int
) -> VideoSteps:
    """Runs attention and LSTM 1 over P `spans`."""
    attention, spans, values = (
        captioner.attention,
        spans + video_indices[:, None] * values.shape[1],
        values.flatten(0, 1),
    )
    context_for = _attention_over(attention, values, attention.key(values), spans.int())
    h1, c1, _, _ = captioner.initial_state(len(spans))
    states, contexts = [], []
    for _ in range(steps):
        contexts.append(context_for(attention.query(h1)))
        h1, c1 = captioner.lstm1(contexts[-1], (h1, c1))
        states.append(h1)
    return VideoSteps(list(captioner.video_gates(torch.stack(states)).unbind()), contexts)


def token_losses(
    captioner: EventCaptioner, video: VideoSteps, tokens: Tensor, rows: Tensor
) -> Tensor:
    """(S, K, L + 1) negative log-likelihoods, zero past a sentence's end.

    Sentence s is scored under the K proposals `rows[s]` of `video`. `tokens` are sorted
    longest first, as in a PackedSequence, so each step works on a prefix and never on padding.
    """
    targets, count = append_eos(tokens).T, rows.shape[1]
    active = targets != PAD  # (L + 1, S)
    sizes = active.sum(1).tolist()
    previous = pad(tokens, (1, 0), value=START).T[active]
    word_gates = captioner.word_gates(captioner.embed(previous)).split(sizes)
    h2 = c2 = video.gates[0].new_zeros(len(tokens), count, captioner.width)
    states = []
    for size, from_words, from_video in zip(sizes, word_gates, video.gates, strict=True):
        gates = from_words[:, None] + from_video[rows[:size]] + captioner.state_gates(h2[:size])
        h2, c2 = lstm_update(gates, c2[:size])
        states.append(h2)

    hidden = captioner.dropout(torch.cat(states)).flatten(0, 1)
    contexts = [each[rows[:size]] for size, each in zip(sizes, video.contexts, strict=True)]
    wanted = targets[active].repeat_interleave(count)
    # Without a gradient to keep, slices whose logits fit the cache are much quicker.
    slice_rows = len(hidden) if torch.is_grad_enabled() or hidden.is_cuda else 512
    slices = (
        each.split(slice_rows) for each in (hidden, torch.cat(contexts).flatten(0, 1), wanted)
    )
    flat = torch.cat(
        [
            cross_entropy(captioner.logits(h2, context), words, reduction="none")
            for h2, context, words in zip(*slices, strict=True)
        ]
    )
    losses = flat.new_zeros(*active.shape, count).index_put((active,), flat.view(-1, count))
    return losses.permute(1, 2, 0)

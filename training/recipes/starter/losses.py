"""EC-SL's four losses, on videos whose events we laid out, so that no proposal need be tried."""

import torch
from torch import Tensor
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    dropout,
    layer_norm,
    linear,
    nll_loss,
    pad,
    softplus,
)

from engine.kernels.abi import PAD, START, UNKNOWN
from training.models.ecsl import Ecsl
from training.models.localizer import l2_normalize
from training.models.sampled_softmax import softmax_words
from training.recipes.ecsl.losses import Losses
from training.recipes.ecsl.teacher_forcing import append_eos
from training.recipes.starter.batches import Batch
from training.recipes.starter.initialization import WordAdapter

_CONTRAST_SCALE = 15.0
_MIXED_SHARE, _MOST_MIXED = 0.3, 0.4  # of the events, and of such an event's frames
_REPEAT_WEIGHT = 10.0
_LOCATED = 8  # videos of a batch. The localizer learns quickly


def read_frames(model: Ecsl, features: Tensor) -> tuple[Tensor, Tensor]:
    """The values that `Ecsl.encode` gives under a neutral ISAB, and its input to the concepts."""
    scaled = l2_normalize(features - model.feature_mean) * model.sizes.features**0.5
    return layer_norm(model.project(scaled).relu(), [model.sizes.width]), scaled


def captioning_loss(
    model: Ecsl,
    adapter: WordAdapter,
    contexts: Tensor,
    tokens: Tensor,
    styles: Tensor,
    input_dropout: float = 0.0,
) -> Tensor:
    """The mean over tokens of `EventCaptioner.step`'s loss, where LSTM 1 has no memory."""
    captioner, training = model.captioner, model.training
    order = (tokens != PAD).sum(1).argsort(descending=True, stable=True)
    contexts, tokens, styles = contexts[order], tokens[order], styles[order]
    active = append_eos(tokens).T != PAD  # each step works on a prefix of the sentences
    previous, targets = pad(tokens, (1, 0), value=START).T[active], append_eos(tokens).T[active]
    rows = active.nonzero()[:, 1]

    lstm1, seen = captioner.lstm1, dropout(contexts, input_dropout, training)
    write, _, new, read = linear(seen, lstm1.weight_ih, lstm1.bias_ih).chunk(4, -1)
    h1 = dropout(read.sigmoid() * (write.sigmoid() * new.tanh()).tanh(), input_dropout, training)
    from_video = linear(h1, captioner.lstm2.weight_ih[:, captioner.width :])
    distinct, inverse = previous.unique(return_inverse=True)
    given = captioner.word_gates(adapter.embed(model, distinct)).index_select(0, inverse)
    given = given + (from_video + adapter.style_gates(styles)).index_select(0, rows)
    h2, c2, states = torch.zeros_like(h1), torch.zeros_like(h1), []
    for gates in given.split(active.sum(1).tolist()):
        write, forget, new, read = (gates + captioner.state_gates(h2[: len(gates)])).chunk(4, -1)
        c2 = forget.sigmoid() * c2[: len(gates)] + write.sigmoid() * new.tanh()
        states.append(h2 := read.sigmoid() * c2.tanh())

    words, correction = softmax_words(model.sizes.vocabulary, targets, training)
    evidence = adapter.evidence(model, words, layer_norm(contexts, [captioner.width]))
    bias = (evidence + captioner.output.bias[words] + correction).index_select(0, rows)
    logits = torch.addmm(bias, captioner.dropout(torch.cat(states)), adapter.output(model, words).T)
    log_probabilities = logits.log_softmax(-1)
    loss = nll_loss(log_probabilities, torch.searchsorted(words, targets), ignore_index=UNKNOWN)
    if not training:
        return loss
    # Evidence favours a word at every step, so saying it again is trained against (unlikelihood).
    said = tokens[rows] * (torch.arange(tokens.shape[1]) < active.nonzero()[:, :1])
    is_repeat = adapter.is_content[said] & (said != targets[:, None])
    again = log_probabilities.gather(1, torch.searchsorted(words, said)).exp() * is_repeat
    return loss + _REPEAT_WEIGHT * again.sum(1).mean()


def _contexts(values: Tensor) -> Tensor:
    """Some events get a stray frame from their neighbour, as real ones do."""
    shape = (*values.shape[:2], 1)
    share = _MOST_MIXED * torch.rand(shape) * (torch.rand(shape) < _MIXED_SHARE)
    return values.lerp(values.roll(1, 1), share).flatten(0, 1)


def _localizer_losses(
    model: Ecsl, adapter: WordAdapter, frames: Tensor, tokens: Tensor
) -> tuple[Tensor, Tensor]:
    """W^v is 1 on a sentence's own frame and 0 elsewhere, and that frame fits it best."""
    present, words = torch.ones(frames.shape[:2], dtype=torch.bool), adapter.embed(model, tokens)
    located = model.localizer(frames, present, words[None], tokens[None] != PAD)
    logits, similarity = (
        each.transpose(0, 1).flatten(1) for each in (located.frame_logits, located.similarity)
    )
    own = torch.arange(len(tokens))
    video = own // frames.shape[1]
    same_video = video[:, None] == video
    beside, elsewhere = logits[same_video & (own[:, None] != own)], logits[~same_video]
    negatives = softplus(beside).mean() / 2 + softplus(elsewhere).mean()
    contrastive = cross_entropy(_CONTRAST_SCALE * similarity, own)
    return softplus(-logits.diagonal()).mean() + negatives, contrastive


def training_losses(
    model: Ecsl, adapter: WordAdapter, batch: Batch, input_dropout: float
) -> Losses:
    values, scaled = read_frames(model, batch.features)
    frames, logits = model.concepts(scaled, torch.ones(scaled.shape[:2], dtype=torch.bool))
    located = frames[:_LOCATED], batch.tokens[: _LOCATED * frames.shape[1]]
    mil = binary_cross_entropy_with_logits(logits, batch.concepts, reduction="sum")
    return Losses(
        captioning_loss(
            model, adapter, _contexts(values), batch.tokens, batch.styles, input_dropout
        ),
        *_localizer_losses(model, adapter, *located),
        mil / batch.concepts.sum().clamp(min=1),
    )

"""The multimodal RNN's loss, with no work spent on padding or on most of the rare words."""

import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss, pad

from engine.kernels.abi import END, PAD, START, UNKNOWN
from training.models.cell import CellCaptioner
from training.models.sampled_softmax import softmax_words

_REPEAT_WEIGHT = 10.0


class WordTables(nn.Module):
    """The captioner's rows for some words. A subclass may add to them."""

    is_content: Tensor | None  # for each word, whether to train against saying it twice

    def __init__(self, is_content: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("is_content", is_content, persistent=False)

    def embed(self, captioner: CellCaptioner, words: Tensor) -> Tensor:
        return captioner.embed.weight.index_select(0, words)

    def output(self, captioner: CellCaptioner, words: Tensor) -> Tensor:
        return captioner.output.weight.index_select(0, words)


def captioning_loss(
    captioner: CellCaptioner, context: Tensor, hidden: Tensor, tokens: Tensor, tables: WordTables
) -> Tensor:
    """The mean negative log-likelihood of a token of padded (N, L) sentences."""
    lengths, order = (tokens != PAD).sum(1).sort(descending=True, stable=True)
    context, hidden, tokens = context[order], hidden[order], tokens[order].long()
    ended = pad(tokens, (0, 1), value=PAD).scatter(1, lengths[:, None], END)
    active = ended.T != PAD  # each step works on a prefix of the sentences
    previous, targets = pad(tokens, (1, 0), value=START).T[active], ended.T[active]
    steps, rows = active.nonzero(as_tuple=True)

    distinct, inverse = previous.unique(return_inverse=True)
    given = captioner.word_gates(tables.embed(captioner, distinct)).index_select(0, inverse)
    states = []
    for gates in (given + context.index_select(0, rows)).split(active.sum(1).tolist()):
        (hidden,) = captioner.update(gates, (hidden[: len(gates)],))
        states.append(hidden)

    words, correction = softmax_words(captioner.output.out_features, targets, captioner.training)
    bias, weight = captioner.output.bias[words] + correction, tables.output(captioner, words)
    logits = torch.addmm(bias, captioner.dropout(torch.cat(states)), weight.T)
    log_probabilities = logits.log_softmax(-1)
    loss = nll_loss(log_probabilities, torch.searchsorted(words, targets), ignore_index=UNKNOWN)
    if tables.is_content is None or not captioner.training:
        return loss
    # The image favours a word at every step, so saying it again is trained against (unlikelihood).
    said = tokens[rows] * (torch.arange(tokens.shape[1], device=steps.device) < steps[:, None])
    is_repeat = tables.is_content[said] & (said != targets[:, None])
    again = log_probabilities.gather(1, torch.searchsorted(words, said)).exp() * is_repeat
    return loss + _REPEAT_WEIGHT * again.sum(1).mean()

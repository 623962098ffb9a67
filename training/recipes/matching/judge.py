"""Fits the log-odds that a frame shows a sentence. csrc/events/claim.cc has the same arithmetic."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from engine.base.constants import EC
from engine.kernels.ops import split_words
from engine.kernels.query import Lexicon, Statistics, query_direction
from training.recipes.matching.lexicon_file import LexiconData
from training.recipes.starter.synthetic_frames import unit

_SPREAD, _TEMPERATURE = 0.03, 0.02
_PART_INPUTS, _SENTENCE_INPUTS = EC.TRAITS + 5, 5
_DECAY = 3e-4


class Evidence(NamedTuple):
    """Of one sentence in some frames."""

    sentence: np.ndarray  # (frames, 2 + inputs): its z-score, its lead, and what describes it
    parts: np.ndarray  # (frames, parts, 3 + inputs): z, the best rival's, their mean, and the same


class Witness:
    """Gathers what the judge weighs."""

    def __init__(
        self,
        data: LexiconData,
        statistics: Statistics,
        embed: Callable[[Sequence[str]], np.ndarray],
    ) -> None:
        self._data, self._statistics, self._embed = data, statistics, embed
        self.lexicon = Lexicon(data.stored(Judge().arrays()), len(data.mean_frame))
        self._sentences = unit(data.sentences)

    def phrases(self, sentence: str) -> dict[int, str]:
        """What the text tower must embed for the parts that have no probe."""
        words, parts = split_words(sentence), enumerate(self.lexicon.parts(sentence))
        return {
            at: " ".join(["a photo of", *words[each.first : each.stop]])
            for at, each in parts
            if each.concept_id < 0
        }

    def __call__(
        self, sentence: str, frames: np.ndarray, scores: np.ndarray, phrases: dict[int, str]
    ) -> Evidence:
        """`scores` are the probes' for the frames. The parts in `phrases` go without theirs."""
        data, parts = self._data, self.lexicon.parts(sentence)
        embedding, *embedded = self._embed([sentence, *phrases.values()])
        direction = query_direction(embedding, self._statistics)
        spread = _SPREAD * (embedding - data.taken_off) @ direction / (direction @ direction)
        centred = embedding - data.mean_sentence
        rivals = data.sentences[np.argsort(-self._sentences @ centred)[: EC.SENTENCE_RIVALS]]
        lead = -np.log(np.exp(frames @ (rivals - centred).T / _TEMPERATURE).mean(1))
        count = [np.log(len(parts)) - 1, len(parts) == 1]
        words, usual = np.log(len(split_words(sentence))) - 2, embedding @ data.mean_frame
        whole = np.empty((len(frames), 2 + _SENTENCE_INPUTS), np.float32)
        whole[:, 0], whole[:, 1] = frames @ direction / _SPREAD, lead
        whole[:, 2:] = *count, words, 200 * spread - 4.6, 50 * usual + 1.5

        rows = np.zeros((len(frames), len(parts), 3 + _PART_INPUTS), np.float32)
        for at, part in enumerate(parts):
            rows[:, at, -5:] = at in phrases, part.is_setting, at == 0, *count
            if at in phrases:
                shifted = embedded.pop(0) - data.mean_phrase + data.taken_off
                rows[:, at, 0] = frames @ query_direction(shifted, self._statistics) / _SPREAD
            else:
                theirs = scores[:, data.rivals[part.concept_id]]
                own = scores[:, part.concept_id], theirs.max(1) - 1.5, theirs.mean(1)
                rows[:, at, :3], rows[:, at, 3:-5] = np.transpose(own), data.traits[part.concept_id]
        return Evidence(whole, rows)


class Batch(NamedTuple):
    sentences: Tensor
    parts: Tensor  # of them all, end to end
    owners: Tensor  # each part's sentence

    @staticmethod
    def of(evidence: Sequence[Evidence]) -> "Batch":
        sentences = np.concatenate([each.sentence for each in evidence])
        parts = np.concatenate([each.parts.reshape(-1, 3 + _PART_INPUTS) for each in evidence])
        counts = np.concatenate([[each.parts.shape[1]] * len(each.parts) for each in evidence])
        return Batch(*map(torch.tensor, (sentences, parts, np.arange(len(counts)).repeat(counts))))


class _Network(nn.Module):
    def __init__(self, inputs: int, start: list[float]) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, EC.HIDDEN_UNITS)
        self.output = nn.Linear(inputs + EC.HIDDEN_UNITS, len(start))
        self.output.weight.data *= 0.1
        self.output.bias.data = torch.tensor(start)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(torch.cat([inputs, self.hidden(inputs).tanh()], 1))


class Judge(nn.Module):
    """The networks see what a query is, and never the frame. They only choose the weights, so
    better evidence always gives better odds."""

    def __init__(self) -> None:
        super().__init__()
        self.part = _Network(_PART_INPUTS, [1.0, 0.0, 0.0, 0.0, 0.5])
        self.sentence = _Network(_SENTENCE_INPUTS, [-0.5, -1.0, 1.0])

    def forward(self, batch: Batch) -> Tensor:
        score, best, mean, separation = batch.parts[:, :4].T
        slope, bias, of_best, of_mean, weight = self.part(batch.parts[:, 3:]).T
        holds = softplus(slope) * (score - 2 - separation) + bias + of_best * best + of_mean * mean
        similarity, lead = batch.sentences[:, :2].T
        of_similarity, of_lead, base = self.sentence(batch.sentences[:, 2:]).T
        odds = base + softplus(of_similarity) * (similarity - 2) + softplus(of_lead) * lead
        return odds.index_add(0, batch.owners, -softplus(weight) * softplus(-holds))

    def layers(self) -> list[nn.Linear]:
        return [self.part.hidden, self.part.output, self.sentence.hidden, self.sentence.output]

    def arrays(self) -> list[np.ndarray]:
        return [torch.column_stack([e.weight, e.bias]).detach().numpy() for e in self.layers()]


def fit_judge(batch: Batch, is_true: np.ndarray, weights: np.ndarray, steps: int = 150) -> Judge:
    torch.manual_seed(0)
    judge, wanted = Judge(), torch.tensor(is_true, dtype=torch.float32)
    shares = torch.tensor(weights / weights.mean(), dtype=torch.float32)
    optimizer = torch.optim.LBFGS(judge.parameters(), max_iter=steps, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = binary_cross_entropy_with_logits(judge(batch), wanted, shares)
        total = total + _DECAY * sum(each.weight.square().sum() for each in judge.layers())
        total.backward()
        return total

    optimizer.step(loss)
    return judge

"""Writes sentences that fit one event and not the others, for the captioner to learn from.

The likeliest sentence is a safe one, such as "a man is talking". So this beam search weighs the
captioner's likelihood against two rewards: the cosine of the sentence and the event's frames in
SigLIP's space, and the rare words of the nearest sentences. What fits all footage earns neither.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from engine.kernels.abi import END, FIRST_WORD, PAD, START
from engine.model.vocabulary import Words
from training.data.lexicon import NO_CONCEPT, concept_table
from training.models.captioner import lstm_update
from training.models.ecsl import Ecsl
from training.recipes.starter.synthetic_videos import SyntheticVideos
from training.recipes.starter.text_retrieval import NgramIndex, TextRetriever
from training.recipes.starter.unrolled import unroll_lstm1
from training.run.checkpoint import Trained

_DIRECTIONS = 256  # of SigLIP's space: those in which sentences differ most
_DOUBT = 1e-3  # a direction in which they vary less than this is mostly noise in a picture
_FLATTEN = 0.12  # so that the few broadest directions, such as "cooking", do not decide all
_GLUE = 150  # of these commonest words, only verbs and nouns count towards the cosine
_SOFT = 10.0  # words' worth of length that every sentence starts with, in that cosine
_PATIENCE = 5  # steps until the cosine counts in full. Else a sentence opens with its keywords
_TRIED = 10  # words after each beam
_NEVER = -1e4


@dataclass(frozen=True)
class RewardWeights:
    """In nats of the captioner's likelihood."""

    fit: float = 55.0  # of a cosine of 1
    recalled: float = 6.5  # of a rare word that all the nearest sentences have
    word: float = 0.35  # of any word
    repeat: float = 3.0  # off, for a verb or noun that comes again
    unheard: float = 6.0  # off, for a run of three words that nobody wrote
    beams: int = 3
    most_words: int = 14


class _Beams(NamedTuple):
    tokens: Tensor  # (E, beams, 2 + steps), after two start tokens
    score: Tensor  # (E, beams), all but the cosine
    meaning: Tensor  # (E, beams, directions), the sum of its words


class Teacher:
    def __init__(
        self, trained: Trained[Ecsl], source: SyntheticVideos, worth: RewardWeights
    ) -> None:
        self.model, self.worth, vocabulary = (
            deepcopy(trained.model).eval(),
            worth,
            trained.vocabulary,
        )
        spread = torch.from_numpy(np.cov(source.meanings.T)).float()
        sizes, self._basis = (each[..., -_DIRECTIONS:] for each in torch.linalg.eigh(spread))
        self._trust, self._flat = sizes / (sizes + _DOUBT), (sizes + _DOUBT) ** -_FLATTEN
        self._memory = TextRetriever(source, vocabulary, self._basis)
        self._heard = NgramIndex(map(vocabulary.encode, source.sentences), len(vocabulary))

        concepts = torch.from_numpy(concept_table(vocabulary))
        self._is_concept = concepts != NO_CONCEPT
        # Forms of one verb or noun share a number, and any other word has its own.
        self._lemmas = concepts.where(self._is_concept, -1 - torch.arange(len(concepts)))
        words = (
            torch.from_numpy(source.vectors.of_words(vocabulary.words)) @ self._basis * self._flat
        )
        words = words / words.norm(dim=1).median()
        self._words = torch.cat([words.new_zeros(FIRST_WORD, words.shape[1]), words])
        is_content = self._is_concept | (torch.arange(len(concepts)) >= _GLUE)
        self._words *= is_content[:, None]

    def _fit(self, meanings: Tensor, shown: Tensor) -> Tensor:
        """Of `meanings` (E, K, directions)."""
        along = (meanings * shown[:, None]).sum(-1)
        return self.worth.fit * along * (meanings.square().sum(-1) + _SOFT).rsqrt()

    def _ended(self, beams: _Beams, logp: Tensor, shown: Tensor) -> Tensor:
        unheard = ~self._heard.after(beams.tokens[..., -2:], torch.tensor([END]))[..., 0]
        ending = logp[..., END] - self.worth.unheard * unheard
        return beams.score + ending + self._fit(beams.meaning, shown)

    def _longer(self, beams: _Beams, words: Tensor, logp: Tensor, recalled: Tensor) -> _Beams:
        """Each beam with each of its `words` (E, beams, K) after it."""
        worth, tokens = self.worth, beams.tokens[:, :, None]
        again = (self._lemmas[words][..., None] == self._lemmas[tokens]).any(-1)
        same_pair = (words[..., None] == tokens[..., 1:]) & (tokens[..., :-1] == tokens[..., -1:])
        gain = (
            logp.gather(2, words)
            + worth.word
            + recalled.gather(1, words.flatten(1)).view_as(words) * ~again
            - worth.repeat * (again & self._is_concept[words])
            - worth.unheard * ~self._heard.after(beams.tokens[..., -2:], words)
            + _NEVER * same_pair.any(-1)
        )
        longer = (
            torch.cat([tokens.expand(*words.shape, -1), words[..., None]], -1),
            beams.score[..., None] + gain,
            beams.meaning[:, :, None] + self._words[words] * ~again[..., None],
        )
        return _Beams(*(each.flatten(1, 2) for each in longer))

    def _rewards(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What the events show; and (E, words) each word's worth to the memory, and in all."""
        seen = normalize((frames @ self._basis).float() * self._trust)
        shown, recalled = (
            normalize(seen * self._flat),
            self.worth.recalled * self._memory.words(seen),
        )
        return shown, recalled, recalled + self.worth.fit * _SOFT**-0.5 * (shown @ self._words.T)

    @torch.no_grad()
    def __call__(self, values: Tensor, frames: Tensor) -> list[Words]:
        """`values` (E, T, H) are events' encoded frames, and `frames` (E, F) their centred mean."""
        captioner, worth, count = self.model.captioner, self.worth, len(values)
        (shown, recalled, promise), events = self._rewards(frames), torch.arange(count)

        beams = _Beams(torch.full((count, 1, 2), START), torch.zeros(count, 1), 0 * shown[:, None])
        h2 = c2 = values.new_zeros(count, 1, captioner.width)
        best, written = torch.full((count,), -math.inf), torch.full((count, worth.most_words), PAD)
        for step, h1 in enumerate(
            unroll_lstm1(captioner, values, [count] * (worth.most_words + 1))
        ):
            last = beams.tokens[..., -1]
            gates = captioner.word_gates(captioner.embed(last)) + captioner.state_gates(h2)
            h2, c2 = lstm_update(gates + captioner.video_gates(h1)[:, None], c2)
            logp = captioner.output(h2).log_softmax(-1, dtype=torch.float32)
            if step:
                ended, beam = self._ended(beams, logp, shown).max(1)
                better, best = ended > best, ended.maximum(best)
                written[better, :step] = beams.tokens[events, beam, 2:][better]
            if step == worth.most_words:
                break

            eager = min(step / _PATIENCE, 1)
            logp.masked_fill_(~self._heard.pairs[last], _NEVER)[..., :FIRST_WORD] = -math.inf
            words = logp.add(promise[:, None], alpha=eager).topk(_TRIED, sorted=False).indices
            longer = self._longer(beams, words, logp, recalled)
            kept = (
                (longer.score + eager * self._fit(longer.meaning, shown)).topk(worth.beams).indices
            )
            beams = _Beams(*(each[events[:, None], kept] for each in longer))
            h2, c2 = (each[events[:, None], kept // _TRIED] for each in (h2, c2))
        return [tuple(word for word in row if word != PAD) for row in written.tolist()]

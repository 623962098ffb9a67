"""The training text as a memory, which recalls the words that go with a picture (as in DeCap)."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from engine.kernels.abi import END, START
from engine.model.vocabulary import Vocabulary, Words
from training.recipes.starter.synthetic_videos import SyntheticVideos

_RECALLED = 32  # entries for each picture
_SHARPNESS = 80.0
_RARE = 5.0  # the logarithm of a word's rarity, beyond which it counts no more


class NgramIndex:
    """The runs of two and of three words that people wrote."""

    def __init__(self, sentences: Iterable[Words], words: int) -> None:
        tokens = torch.tensor([word for each in sentences for word in (START, START, *each, END)])
        self._words, self.pairs = words, torch.zeros(words, words, dtype=torch.bool)
        self.pairs[tokens[:-1], tokens[1:]] = True
        self._triples = ((tokens[:-2] * words + tokens[1:-1]) * words + tokens[2:]).unique()

    def after(self, before: Tensor, words: Tensor) -> Tensor:
        """Whether each of `words` (..., K) has come after the two words `before` (..., 2)."""
        keys = (before[..., :1] * self._words + before[..., 1:]) * self._words + words
        places = torch.searchsorted(self._triples, keys).clamp(max=len(self._triples) - 1)
        return self._triples[places] == keys


def _uses(entries: Sequence[Sequence[str]], vocabulary: Vocabulary) -> sparse.csr_array:
    """(entries, words): the share of an entry's sentences that have the word."""
    counts = [Counter(w for each in own for w in set(vocabulary.known(each))) for own in entries]
    shares = [n / len(own) for own, row in zip(entries, counts, strict=True) for n in row.values()]
    starts = np.cumsum([0, *map(len, counts)])
    table = np.array(shares, np.float32), [word for row in counts for word in row], starts
    return sparse.csr_array(table, (len(entries), len(vocabulary)))


class TextRetriever:
    """An entry is an event of a story or a recipe, or a clip with all its captions."""

    def __init__(self, source: SyntheticVideos, vocabulary: Vocabulary, basis: Tensor) -> None:
        corpus = source.corpus
        events = [each for own in (*corpus.stories, *corpus.recipes) for each in own]
        keys = np.concatenate([source.vectors(events), [own for _, own in source.clips]])
        self._keys = normalize(torch.from_numpy(keys) @ basis)
        self._uses = _uses([*([each] for each in events), *corpus.clips], vocabulary)
        self._rarity = np.log(len(keys) / (1 + self._uses.sum(0))).clip(0, _RARE) / _RARE

    def words(self, shown: Tensor) -> Tensor:
        """(pictures, words), from 0 to 1: high for a rare word that the nearest entries share."""
        near, entries = (shown @ self._keys.T).float().topk(min(_RECALLED, len(self._keys)))
        weights = (_SHARPNESS * near).softmax(1)
        starts = np.arange(0, weights.numel() + 1, weights.shape[1])
        table = weights.flatten().numpy(), entries.flatten().numpy(), starts
        shares = (sparse.csr_array(table, (len(shown), len(self._keys))) @ self._uses).toarray()
        return torch.from_numpy(shares**0.5 * self._rarity).float()

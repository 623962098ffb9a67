"""A stand-in for SigLIP's text tower that is thousands of times as quick.

A sentence's embedding is taken to be a sum of vectors, one for each word and each common pair of
words. They are fitted to the tower's embeddings of a sample of the sentences.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from training.data.lexicon import concept_of

_LEAST_USES = 5
_ROUND = 256  # sentences that are picked before the rest are judged again
_RIDGE = 0.3
_ITERATIONS = 25


def unit(x: np.ndarray) -> np.ndarray:
    return x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-9)


def _terms(sentence: str) -> set[str]:
    words = sentence.split()
    return {*words, *(f"{a} {b}" for a, b in pairwise(words))}


class Terms:
    """The words and pairs of words of a corpus, each weighted by how rare it is."""

    def __init__(self, sentences: Sequence[str]) -> None:
        counts = Counter(term for each in sentences for term in _terms(each))
        self.names = sorted(term for term, count in counts.items() if count >= _LEAST_USES)
        self._index = {term: at for at, term in enumerate(self.names)}
        self.uses = np.array([counts[term] for term in self.names], np.float32)
        # A pair matters most where it is a name, such as "ice cream".
        self.shares = np.array(
            [
                1.0 if " " not in term else 0.7 if all(map(concept_of, term.split())) else 0.3
                for term in self.names
            ],
            np.float32,
        )
        self.weights = self.shares * np.log(len(sentences) / self.uses + 1) ** 0.5

    def of(self, sentences: Iterable[str]) -> sparse.csr_array:
        """(sentences, terms), each row of unit length."""
        index = self._index
        own = [sorted(index[term] for term in _terms(each) if term in index) for each in sentences]
        lengths = [len(each) for each in own]
        columns = np.fromiter((at for each in own for at in each), np.int32)
        rows, values = np.repeat(np.arange(len(own)), lengths), self.weights[columns]
        norms = np.bincount(rows, values**2, len(own)).astype(np.float32) ** 0.5
        return sparse.csr_array(
            (values / norms[rows], columns, np.cumsum([0, *lengths])), (len(own), len(index))
        )


def most_informative(
    sentences: Sequence[str], terms: Terms, known: Sequence[str], count: int
) -> list[str]:
    """Greedily, the sentences whose terms are the most used and the least `known` so far."""
    distinct = list(dict.fromkeys(sentences))
    rows, random = terms.of(distinct), np.random.default_rng(0)
    seen, left, taken = (terms.of(known) > 0).sum(0), np.ones(len(distinct)), list[int]()
    while len(taken) < min(count, len(distinct)):
        gains = rows @ (terms.shares**2 * terms.uses**0.5 / (1 + seen) ** 1.5)
        # The jitter keeps one round from filling with sentences on the same subject.
        best = np.argsort(-left * (gains + 1e-9) * random.random(len(gains)))
        best = best[: min(_ROUND, len(distinct) - len(taken))]
        seen += (rows[best] > 0).sum(0)
        left[best] = 0
        taken += best.tolist()
    return [distinct[at] for at in taken[:count]]


def _ridge(rows: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """By conjugate gradients, for all the columns of `targets` at once."""
    columns = rows.T.tocsr()
    scale = 1 / ((columns * columns).sum(1)[:, None] + _RIDGE)
    residual = columns @ targets
    solution, direction = np.zeros_like(residual), scale * residual
    size = (residual * direction).sum()
    for _ in range(_ITERATIONS):
        image = columns @ (rows @ direction) + _RIDGE * direction
        stride = size / ((direction * image).sum() + 1e-20)
        solution += stride * direction
        residual -= stride * image
        before, size = size, (scale * residual**2).sum()
        direction = scale * residual + size / (before + 1e-20) * direction
    return solution


class WordVectors:
    def __init__(self, terms: Terms, sample: Sequence[str], embeddings: np.ndarray) -> None:
        self.terms = terms
        self.vectors = _ridge(terms.of(sample), unit(embeddings - embeddings.mean(0)))

    def __call__(self, sentences: Iterable[str]) -> np.ndarray:
        """Centred, and of unit length."""
        return unit(self.terms.of(sentences) @ self.vectors)

    def of_words(self, words: Sequence[str]) -> np.ndarray:
        """What each adds to a sentence."""
        return (self.terms.of(words) * self.terms.weights) @ self.vectors

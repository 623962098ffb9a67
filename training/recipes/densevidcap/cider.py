"""CIDEr-D on sparse matrices, for scoring many sentences against references that are read once."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.sparse import csr_matrix

from engine.kernels.ops import split_words

_ORDERS, _SIGMA = 4, 6.0


class Cider:
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._columns: dict[tuple[str, ...], int] = {}
        counts, orders = self._counted(list(chain(*references)), self._columns)
        owners = np.repeat(np.arange(len(references)), list(map(len, references)))
        self._of_video = csr_matrix((np.ones(len(owners)), (owners, np.arange(len(owners)))))
        self._idf = np.log(len(references) / (self._of_video @ counts).getnnz(0))
        self._rarest = np.log(len(references))
        self._weights, self._norms, self._lengths = self._weighted(counts, orders)
        self._by_order = np.eye(_ORDERS)[[len(gram) - 1 for gram in self._columns]]

    @staticmethod
    def _counted(
        sentences: Sequence[str], columns: dict[tuple[str, ...], int]
    ) -> tuple[csr_matrix, np.ndarray]:
        """The n-grams' counts, and each stored count's n - 1. New n-grams join `columns`."""
        counts, places, orders, starts = list[int](), list[int](), list[int](), [0]
        for words in map(tuple, map(split_words, sentences)):
            spans = ((at, n) for n in range(1, _ORDERS + 1) for at in range(len(words) - n + 1))
            for gram, count in Counter(words[at : at + n] for at, n in spans).items():
                counts.append(count)
                places.append(columns.setdefault(gram, len(columns)))
                orders.append(len(gram) - 1)
            starts.append(len(counts))
        shape = len(sentences), len(columns)
        return csr_matrix((np.array(counts, float), places, starts), shape), np.array(orders, int)

    def _weighted(
        self, counts: csr_matrix, orders: np.ndarray
    ) -> tuple[csr_matrix, np.ndarray, np.ndarray]:
        """The tf-idf of the references' n-grams, each order's norm, and the count of bigrams."""
        rows, known = np.repeat(np.arange(counts.shape[0]), counts.getnnz(1)), len(self._idf)
        lengths = np.bincount(rows, counts.data * (orders == 1), counts.shape[0])
        idf = np.where(
            counts.indices < known, self._idf.take(counts.indices, mode="clip"), self._rarest
        )
        counts.data *= idf
        squares = np.bincount(_ORDERS * rows + orders, counts.data**2, _ORDERS * len(lengths))
        return counts[:, :known].sorted_indices(), np.sqrt(squares).reshape(-1, _ORDERS), lengths

    def __call__(self, sentences: Sequence[str], videos: Sequence[int]) -> np.ndarray:
        """Each sentence's score against its video's references, as `scoring.ngrams` gives it."""
        weights, norms, lengths = self._weighted(*self._counted(sentences, self._columns))
        ours, theirs = self._of_video[np.asarray(videos)].nonzero()
        reference = self._weights[theirs]
        shared = weights[ours].minimum(reference).multiply(reference) @ self._by_order
        cosines = (shared / np.maximum(norms[ours] * self._norms[theirs], 1e-12)).mean(1)
        penalties = np.exp(-((lengths[ours] - self._lengths[theirs]) ** 2) / (2 * _SIGMA**2))
        return np.asarray(1000 * np.bincount(ours, cosines * penalties) / np.bincount(ours))

    def factors(self, sentences: Sequence[str]) -> tuple[csr_matrix, csr_matrix]:
        """A row for each sentence and one for each video, whose product is nearly their score.

        An n-gram matches once at most, and the length penalty is its mean over all references.
        """
        weights, norms, lengths = self._weighted(*self._counted(sentences, self._columns))
        weights.data = self._idf[weights.indices]
        sizes, counts = np.unique(self._lengths, return_counts=True)
        penalties = np.exp(-((lengths[:, None] - sizes) ** 2) / (2 * _SIGMA**2)) @ counts
        said = self._normalized(weights, norms).multiply(penalties[:, None] / counts.sum())
        shares = self._of_video.multiply(1000 / _ORDERS / self._of_video.sum(1))
        wanted = shares @ self._normalized(self._weights, self._norms)
        return csr_matrix(said, dtype=np.float32), csr_matrix(wanted, dtype=np.float32)

    def _normalized(self, weights: csr_matrix, norms: np.ndarray) -> csr_matrix:
        each = weights.tocoo(copy=True)
        each.data /= np.maximum(norms[each.row, self._by_order.argmax(1)[each.col]], 1e-12)
        return each.tocsr()


def consensus(references: Sequence[Sequence[str]], power: float) -> list[np.ndarray]:
    """Each sentence's chance within its video: its CIDEr against the video's all, to a power."""
    sizes = list(map(len, references))
    scores = np.ones(sum(sizes))
    if power:
        videos = np.repeat(np.arange(len(sizes)), sizes).tolist()
        scores = (1 + Cider(references)(list(chain(*references)), videos)) ** power
    return [own / own.sum() for own in np.split(scores, np.cumsum(sizes)[:-1])]

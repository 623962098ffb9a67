"""BLEU and CIDEr by the COCO evaluator's scorers, over eventcap's own words, so without Java."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

from engine.kernels.ops import split_words

References = Sequence[Sequence[str]]
_Gram = tuple[str, ...]


def _prepared(predictions: Sequence[str], references: References) -> list[dict[int, list[str]]]:
    parts = (references, [[each] for each in predictions])
    return [
        {at: [" ".join(split_words(each)) for each in own] for at, own in enumerate(part)}
        for part in parts
    ]


def bleu(predictions: Sequence[str], references: References) -> list[float]:
    """BLEU-1 to BLEU-4, times 100."""
    return [
        100 * each
        for each in Bleu(4).compute_score(*_prepared(predictions, references), verbose=0)[0]
    ]


def cider(predictions: Sequence[str], references: References) -> float:
    return 100 * float(Cider().compute_score(*_prepared(predictions, references))[0])


class ConstantCider:
    """`cider` of one sentence for every item, quick enough to try thousands of sentences."""

    def __init__(self, references: References) -> None:
        self._items = len(references)
        grams = [[self._grams(each) for each in own] for own in references]
        self._documents = Counter(gram for own in grams for gram in set().union(*own))
        self._lengths = np.array(
            [max(len(split_words(each)) - 1, 0) for own in references for each in own]
        )
        shares = [1 / len(own) / len(grams) for own in grams for _ in own]
        # For each n-gram: the references that have it, its weight there, and what that counts for.
        holders: dict[_Gram, list[tuple[int, float, float]]] = defaultdict(list)
        for at, counts in enumerate(each for own in grams for each in own):
            for gram, weight, unit in self._weights(counts):
                holders[gram].append((at, weight, unit * shares[at]))
        self._holders = {gram: np.array(own).T for gram, own in holders.items()}

    @staticmethod
    def _grams(sentence: str) -> Counter[_Gram]:
        words = tuple(split_words(sentence))
        return Counter(words[at : at + n] for n in range(1, 5) for at in range(len(words) - n + 1))

    def _weights(self, counts: Counter[_Gram]) -> list[tuple[_Gram, float, float]]:
        """Each n-gram's tf-idf, and the same over the norm of those of its length."""
        weights = {
            gram: n * math.log(self._items / max(self._documents[gram], 1))
            for gram, n in counts.items()
        }
        norms = [
            math.hypot(*(w for gram, w in weights.items() if len(gram) == n)) for n in range(5)
        ]
        return [(gram, each, each / norms[len(gram)]) for gram, each in weights.items() if each]

    def __call__(self, sentence: str) -> float:
        length, total = max(len(split_words(sentence)) - 1, 0), 0.0
        penalties = np.exp(-((self._lengths - length) ** 2) / 72)
        for gram, weight, unit in self._weights(self._grams(sentence)):
            if gram in self._holders:
                at, theirs, worth = self._holders[gram]
                total += (
                    unit / weight * (np.minimum(weight, theirs) * worth) @ penalties[at.astype(int)]
                )
        return 1000 * total / 4


def best_constant(candidates: Iterable[str], references: References, most: int = 20_000) -> str:
    """Of the `most` commonest candidates, the one that scores best on these very references."""
    common = Counter(" ".join(split_words(each)) for each in candidates).most_common(most)
    return max((each for each, _ in common), key=ConstantCider(references))

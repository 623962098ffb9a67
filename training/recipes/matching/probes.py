"""A linear probe for each concept: discriminant analysis, shrunk towards the text tower."""

import numpy as np
from scipy import sparse

from engine.base.constants import EC
from training.recipes.matching.concepts import WORDS, Concepts, listed
from training.recipes.starter.synthetic_frames import unit

_FEW = 10  # pictures, at which a probe is half learned from them
_LEARNED = 0.8  # its share with very many
_TOGETHER = 0.2  # two concepts that share this much of the rarer one's pictures are no rivals


def _whitening(covariance: np.ndarray, ridge: float, power: float = 1.0) -> np.ndarray:
    values, axes = np.linalg.eigh(covariance)
    return (axes / (values + ridge * values.mean()) ** power) @ axes.T


class Probes:
    """`weights` give z-scores of centred frames. `scores` are those of probes that never saw them.

    `labels` are (pictures, concepts), from 0 to 1. `named` embeds each concept's name, and `said`
    some sentences, whose concepts are `said_labels`.
    """

    def __init__(
        self,
        frames: np.ndarray,
        labels: sparse.csr_matrix,
        folds: np.ndarray,
        named: np.ndarray,
        said: np.ndarray,
        said_labels: np.ndarray,
    ) -> None:
        self.mean = frames.mean(0)
        frames, said = frames - self.mean, said - said.mean(0)
        self._covariance = frames.T @ frames / len(frames)
        uses, said_covariance = said_labels.sum(0, np.float32)[:, None], said.T @ said / len(said)
        in_use = sparse.csr_matrix(said_labels.T, dtype=np.float32) @ said
        read = self._standard(named - named.mean(0))
        read += 0.7 * uses / (uses + _FEW) * self._standard(in_use @ _whitening(said_covariance, 2))
        read = self._standard(read @ _whitening(self._covariance, 10, 0.5))
        whitened = frames @ _whitening(self._covariance, 0.6)

        def fitted(among: np.ndarray) -> np.ndarray:
            counts = np.asarray(labels[among].sum(0)).T
            share = _LEARNED * counts / (counts + _FEW)
            learned = self._standard(labels[among].T @ whitened[among])
            return self._standard(share * learned + (1 - share) * read)

        self.weights, self.scores = fitted(folds >= 0), np.empty(labels.shape, np.float32)
        for fold in np.unique(folds):
            self.scores[folds == fold] = frames[folds == fold] @ fitted(folds != fold).T

    def _standard(self, weights: np.ndarray) -> np.ndarray:
        spreads = np.sqrt((weights @ self._covariance * weights).sum(1, keepdims=True))
        return (weights / np.maximum(spreads, 1e-10)).astype(np.float32)


def traits_of(concepts: Concepts, labels: sparse.csr_matrix, scores: np.ndarray) -> np.ndarray:
    """(concepts, EC.TRAITS), of about unit size. csrc/input/lexicon.h names the first seven."""
    own = labels.multiply(scores)
    counts, sums, squares = (np.asarray(x.sum(0))[0] for x in (labels, own, own.multiply(scores)))
    means = (sums + 2 * 3.5) / (counts + 2)
    spreads = np.sqrt(
        (squares - 2 * means * sums + means**2 * counts + 10 * 1.5**2) / (counts + 10)
    )
    groups = {name: listed(line) for name, line in WORDS["rivals"].items()}
    kinds = [
        (
            concepts.is_action(name),
            not (concepts.is_action(name) or concepts.is_thing(name)),
            concepts.is_agent(name),
            "person" in concepts.implied_by([name]),
            name in groups["posture"],
            name in groups["colour"],
            name in groups["people"] + groups["child"],
        )
        for name in concepts.names
    ]
    columns = (means - 4) / 2, (np.log1p(counts) - 4) / 2, spreads - 1.5, np.array(kinds)
    return np.column_stack(columns).astype(np.float32)


def rivals_of(
    concepts: Concepts, labels: sparse.csr_matrix, named: np.ndarray, traits: np.ndarray
) -> np.ndarray:
    """(concepts, EC.WORD_RIVALS): those of like meaning that are seldom true beside each."""
    named, counts = unit(named - named.mean(0)), np.asarray(labels.sum(0))[0]
    likeness, kind = named @ named.T, traits[:, 3] + 2 * traits[:, 4]
    together = (labels.T @ labels).toarray() > _TOGETHER * (np.minimum.outer(counts, counts) + 1)
    likeness[together | (kind[:, None] != kind) | (counts < _FEW)] = -1
    np.fill_diagonal(likeness, -2)
    rivals = np.argsort(-likeness, 1, kind="stable")[:, : EC.WORD_RIVALS]
    for line in WORDS["rivals"].values():
        group = [concepts.index[each] for each in listed(line)]
        for own in group:
            rivals[own] = np.resize([each for each in group if each != own], EC.WORD_RIVALS)
    return rivals.astype(np.int32)

"""Matches sentences to region sequences (winner takes all), and fits the paper's weights.

Unlike the slides, we match a sentence by its own words, and fit the weights with a margin, since
zero would solve their objective.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.kernels.regions import Lexical
from engine.kinds.densevidcap.gains import cells_of, diversity, gains, weights_of
from engine.kinds.densevidcap.sequences import best_probabilities, find_sequences, match_scores
from engine.model.manifest import Sequences

Concepts = Sequence[Sequence[int]]  # of each of a video's sentences

_MARGIN, _L2 = 1.0, 1e-3
_ROUNDS, _TOLERANCE = 8, 0.02
_MIN_WEIGHT = 0.05  # at 0 a gain would sway no choice, and so could never come back


def match_sentences(
    lexical: Lexical, sentences: Concepts, regions: int, spec: Sequences
) -> tuple[np.ndarray, np.ndarray]:
    """The sequences, and each sentence's best, or -1 if no sequence shows any of its concepts."""
    sequences = find_sequences(lexical, regions, spec)
    best = best_probabilities(lexical, sequences)
    scores = np.array([match_scores(best, each, spec.threshold) for each in sentences])
    return sequences, np.where(scores.any(1), scores.argmax(1), -1)


def _choices(
    lexical: Lexical, sentences: Concepts, regions: int, spec: Sequences
) -> Iterator[np.ndarray]:
    """For each chosen cell, (alternatives, 3): its frame's other cells' gains minus its own."""
    sequences, matches = match_sentences(lexical, sentences, regions, spec)
    cells, weights = cells_of(sequences.argmax(2), regions), weights_of(spec)
    for winner in np.unique(matches[matches >= 0]):
        apart, left, chosen = (
            diversity(lexical, cells[:winner].tolist()),
            cells[winner],
            list[int](),
        )
        while len(left):  # in the order that the greedy search took them
            cell = int(left[(gains(lexical, chosen, apart, left) @ weights).argmax()])
            alternatives = gains(lexical, chosen, apart, cell - cell % regions + np.arange(regions))
            yield np.delete(alternatives - alternatives[cell % regions], cell % regions, 0)
            left, chosen = left[left != cell], [*chosen, cell]


def fit_weights(alternatives: np.ndarray) -> np.ndarray:
    """A structured SVM: the w >= 0 that minimizes mean max(0, margin + w . x) + L2 / 2 * |w|^2.

    x is each choice's most violating row of `alternatives`, which is (choices, alternatives, 3).
    """
    from scipy.optimize import minimize

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        worst = alternatives[np.arange(len(alternatives)), (alternatives @ weights).argmax(1)]
        hinges = np.maximum(_MARGIN + worst @ weights, 0)
        gradient = (worst * (hinges > 0)[:, None]).mean(0)
        return hinges.mean() + _L2 / 2 * weights @ weights, gradient + _L2 * weights

    return np.asarray(minimize(objective, np.ones(3), jac=True, bounds=[(0, None)] * 3).x)


def learn_weights(
    videos: Sequence[tuple[Lexical, Concepts]], regions: int, spec: Sequences
) -> Sequences:
    """Alternates matching and fitting, from equal weights. Only their ratios decide a search."""
    weights = np.ones(3)
    for _ in range(_ROUNDS):
        spec = replace(spec, **_named(weights))
        choices = [each for video in videos for each in _choices(*video, regions, spec)]
        if not choices or not (fitted := fit_weights(alternatives := np.stack(choices))).any():
            break
        # A gain that no choice shows keeps its weight: diversity, say, if only first sequences win.
        before, shown = weights, alternatives.any((0, 1))
        weights = np.where(
            shown, fitted * before[shown].sum() / max(fitted[shown].sum(), 1e-9), before
        )
        weights = weights.clip(_MIN_WEIGHT)
        if np.abs(weights - before).max() < _TOLERANCE:
            break
    return replace(spec, **_named(weights))


def _named(weights: np.ndarray) -> dict[str, Any]:
    return dict(
        zip(("informativeness", "coherence", "diversity"), weights.round(3).tolist(), strict=True)
    )

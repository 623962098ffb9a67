"""The chain's dynamic programme and the lazy greedy search, against their definitions."""

from itertools import pairwise, product

import numpy as np
import pytest

from engine import EventcapError
from engine.kernels.regions import Lexical, align_words, region_sequences
from engine.kinds.densevidcap.gains import gains, plain_greedy
from engine.kinds.densevidcap.sequences import best_probabilities, find_sequences, match_scores
from engine.kinds.densevidcap.tracks import plain_tracks
from engine.model.manifest import Sequences, Tracking
from training.recipes.densevidcap.matching import fit_weights, learn_weights


def energy(scores, regions, beta):
    return scores[np.arange(len(scores)), regions].sum() + beta * sum(
        a == b for a, b in pairwise(regions)
    )


@pytest.mark.parametrize("beta", [0, 0.25, 1, 50])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (5, 1), (2, 6), (6, 3), (5, 4)], ids=str)
def test_the_dynamic_programme_equals_brute_force(shape, beta):
    random, every = np.random.default_rng(0), list(product(range(shape[1]), repeat=shape[0]))
    for _ in range(5):
        scores = random.normal(size=shape).astype(np.float32)
        assert tuple(align_words(scores, beta)) == max(every, key=lambda a: energy(scores, a, beta))
        tied = scores.round()
        assert energy(tied, align_words(tied, beta), beta) == max(
            energy(tied, a, beta) for a in every
        )


def test_a_negative_beta_is_refused():
    with pytest.raises(EventcapError, match="align_words"):
        align_words(np.zeros((2, 2)), -1)


def lexical(seed, frames, regions, concepts, distinct=None):
    """With `distinct`, cells are copies of that many, so gains tie."""
    random, cells = np.random.default_rng(seed), frames * regions
    rows = random.integers(distinct, size=cells) if distinct else np.arange(cells)
    p = (1 / (1 + np.exp(random.normal(3, 2, (cells, concepts)))))[rows]
    unit = random.normal(size=(cells, 6))[rows]
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    parts = p, np.log(p / p.sum(1, keepdims=True)), unit @ unit.T
    return Lexical(*(each.astype(np.float32) for each in parts))


WEIGHTS = [(1, 1, 1), (1, 0, 0), (30, 0.5, 2), (0.2, 1.7, 1.1)]


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize("shape", [(1, 16, 40), (7, 4, 33), (12, 16, 100)], ids=str)
def test_lazy_greedy_equals_plain_greedy(shape, weights):
    wanted = Sequences(4, *weights)
    for seed in range(4):
        cells = lexical(seed, *shape)
        found, _ = region_sequences(cells, shape[1], wanted)
        assert found.tolist() == plain_greedy(cells, shape[1], wanted).tolist()
        for cells in (lexical(seed, *shape), lexical(seed, *shape, distinct=3)):
            lazy, plain = (
                region_sequences(cells, shape[1], wanted, each)[0] for each in (True, False)
            )
            assert lazy.tolist() == plain.tolist()


def test_lazy_greedy_computes_far_fewer_gains():
    cells = lexical(0, 30, 16, 200)
    lazy, plain = (region_sequences(cells, 16, Sequences(), each)[1] for each in (True, False))
    assert 10 * lazy < plain


def test_informativeness_is_submodular_and_coherence_is_not():
    cells, every = lexical(0, 6, 4, 30), np.arange(24)
    early, late = (gains(cells, chosen, np.zeros(24), every) for chosen in ([1], [1, 6, 11]))
    assert (late[:, 0] <= early[:, 0]).all() and (late[:, 1] > early[:, 1]).any()


def test_damaged_probabilities_still_give_a_region_for_each_frame():
    cells = lexical(0, 5, 4, 20)
    cells.probabilities[::3] = np.nan
    found, _ = region_sequences(cells, 4, Sequences())
    assert found.shape == (5, 5) and 0 <= found.min() <= found.max() < 4
    tracks = find_sequences(cells, 4, Sequences(tracking=Tracking(0, 0, 0, 0)))
    assert (tracks.sum(2) == 1).all()


@pytest.mark.parametrize("settings", [(0, 0, 0), (0.5, 0.9, 0, 0.4, 0.5), (0.7, 0.6, 0.9)], ids=str)
@pytest.mark.parametrize("shape", [(1, 16, 40), (7, 9, 33), (6, 16, 20)], ids=str)
def test_the_tracker_equals_its_definition(shape, settings):
    wanted = Sequences(4, tracking=Tracking(0, *settings))
    for seed in range(3):
        cells = lexical(seed, *shape)
        plain = plain_tracks(cells, shape[1], 4, wanted.tracking)
        assert find_sequences(cells, shape[1], wanted).tolist() == plain.tolist()


def test_a_track_covers_its_thing_while_it_is_there_and_leaves_the_wall_alone():
    wall, walker, lamp = range(3)
    shown = np.full((6, 16), wall)
    shown[:, 3] = lamp
    for frame in range(1, 5):
        shown[frame, [7 + frame, 11 + frame]] = walker
    p = np.array([[0.01, 0.01, 0.05], [0.9, 0.01, 0.001], [0.01, 0.6, 0.001]])[shown.ravel()]
    cells = Lexical(p, np.log(p / p.sum(1, keepdims=True)), shown.reshape(-1, 1) == shown.ravel())
    found = find_sequences(cells, 16, Sequences(tracking=Tracking(0, 0.5, 0.4, 0.2)))
    assert found.tolist() == [(shown == walker).tolist(), (shown == lamp).tolist()]


def test_a_match_counts_only_the_sentences_own_likely_concepts():
    p = np.array([[0.9, 0.0, 0.05], [0.0, 0.6, 0.0], [0.2, 0.0, 0.08], [0.0, 0.99, 0.3]])
    best = best_probabilities(Lexical(p, p, p), np.eye(2, dtype=bool)[[[0, 0], [1, 1]]])
    assert match_scores(best, [0, 2], 0.1).tolist() == [0.9, 0.3]


def test_the_margin_keeps_the_weights_from_zero():
    random = np.random.default_rng(0)
    rivals = random.normal(0, 0.3, (200, 15, 3))
    rivals[..., 1] = -random.uniform(0.5, 1, (200, 15))  # only coherence tells the chosen apart
    weights = fit_weights(rivals)
    assert weights.min() >= 0 and weights[1] > 1 and weights[1] > 5 * weights[[0, 2]].max()


def test_weights_stay_equal_if_all_regions_are_alike():
    assert learn_weights([(lexical(0, 3, 4, 9, distinct=1), [[0]])], 4, Sequences()) == Sequences()


@pytest.mark.parametrize("concepts", [[], [0]], ids=["no sentence matches", "only first ones win"])
def test_diversity_keeps_its_weight_if_no_choice_shows_it(concepts):
    cells = lexical(0, 6, 16, 30)
    cells.probabilities[:, 0] = 0.5
    learned = learn_weights([(cells, [concepts])], 16, Sequences())
    assert learned.diversity == 1 and (learned.coherence != 1) == bool(concepts)

from itertools import combinations, pairwise

import numpy as np
import pytest

from engine import EventcapError
from engine.kernels.ops import Span, change_points, fixed_proposals, tag
from tests.support.kernels import pick_events


def test_fixed_proposals_are_the_whole_halves_thirds_and_eighths():
    spans = fixed_proposals(48)
    assert [stop - first for first, stop in spans] == [48] + [24] * 3 + [16] * 3 + [6] * 8
    assert [first for first, _ in spans[:7]] == [0, 0, 12, 24, 0, 16, 32]


@pytest.mark.parametrize("frames", [1, 2, 3, 7, 9, 127])
def test_every_fixed_proposal_has_a_frame(frames):
    assert all(0 <= first < stop <= frames for first, stop in fixed_proposals(frames))


def curve(*runs):
    return np.concatenate([np.full(length, height) for height, length in runs])


def test_tag_finds_separate_peaks_best_first():
    assert tag(curve((0, 5), (0.8, 6), (0, 30), (0.9, 10), (0, 4)), 5)[0] == (41, 51)
    assert (5, 11) in tag(curve((0, 5), (0.8, 6), (0, 30), (0.9, 10), (0, 4)), 5)


def test_tag_bridges_a_short_dip_and_also_offers_its_sides():
    spans = tag(curve((0, 10), (1, 10), (0, 2), (1, 10), (0, 10)), 10)
    assert spans[0] == (10, 32)
    assert {(10, 20), (22, 32)} <= set(spans)


def test_tag_suppresses_near_duplicates():
    hill = np.exp(-(np.linspace(-2, 2, 100) ** 8))
    for a, b in combinations(tag(hill, 15), 2):
        shared = min(a.stop, b.stop) - max(a.first, b.first)
        assert shared / (max(a.stop, b.stop) - min(a.first, b.first)) <= 0.8


@pytest.mark.parametrize("frames", [1, 9])
def test_tag_takes_a_flat_curve_whole(frames):
    assert tag(np.full(frames, 0.2), 3) == [(0, frames)]


def test_tag_refuses_nan():
    with pytest.raises(EventcapError):
        tag(np.array([0.1, np.nan]), 3)


@pytest.mark.parametrize("seed", range(6))
def test_change_points_equal_brute_force(seed):
    features = np.random.default_rng(seed).normal(size=(9, 11)).astype(np.float32)

    def cost(cuts):
        parts = np.split(features.astype(float), cuts)
        return sum(((part - part.mean(0)) ** 2).sum() + 11 for part in parts)

    cuts = min((c for count in range(9) for c in combinations(range(1, 9), count)), key=cost)
    assert change_points(features, 11) == list(pairwise([0, *cuts, 9]))


@pytest.mark.parametrize("seed", range(10))
def test_picking_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    spans = [
        Span(first, first + int(random.integers(1, 7)))
        for first in random.integers(0, 14, 10).tolist()
    ]
    sentences, fit = random.integers(0, 3, 10).tolist(), random.random((3, 20))

    def worth(i):
        first, stop = spans[i]
        return fit[sentences[i], first:stop].sum() / fit[sentences[i]].max() - 1.2

    def allowed(chosen):
        return all(
            spans[i].stop <= spans[j].first and sentences[i] != sentences[j]
            for i, j in pairwise(chosen)
        )

    order = sorted(range(10), key=spans.__getitem__)
    best = max(
        sum(map(worth, c)) for n in range(1, 11) for c in combinations(order, n) if allowed(c)
    )
    picked = pick_events(spans, sentences, fit, 1.2)
    assert allowed(picked)
    assert sum(map(worth, picked)) == pytest.approx(best, abs=1e-4)


def test_picking_gives_one_event_even_if_none_pays_its_penalty():
    assert pick_events([Span(0, 2), Span(2, 6)], [0, 1], np.full((2, 6), 0.1), 50) == [1]

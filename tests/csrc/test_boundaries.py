"""Made-up footage, as unit features, whose changes are as large as real footage's."""

from itertools import pairwise

import numpy as np
import pytest

from engine import EventcapError
from engine.kernels.ops import Span
from tests.support.kernels import boundaries, join_repeats

PENALTY = 2.8
_SCENE, *_THINGS = np.eye(40, 256)


def unit(rows, noise):
    rows = rows + np.random.default_rng(0).normal(0, noise / 16, rows.shape)
    return rows / np.linalg.norm(rows, axis=1)[:, None]


def take(lengths, change):
    """One scene, in which one thing follows another."""
    return unit(_SCENE + change * np.repeat(_THINGS[: len(lengths)], lengths, axis=0), change / 2)


def road(frames, passes, moves=True, scene=1.0):
    rows = np.tile(_SCENE, (frames, 1))
    for first, stop in passes:
        turning = np.array(_THINGS[first % 9 + 1 :][: stop - first]) if moves else 0
        rows[first:stop] = scene * _SCENE + _THINGS[0] + 0.5 * turning
    return unit(rows, 0.15)


def spans(lengths):
    return list(pairwise([0, *np.cumsum(lengths).tolist()]))


@pytest.mark.parametrize("change", [0.3, 0.5, 1, 5])
def test_faint_and_strong_changes_give_the_same_events(change):
    assert boundaries(take([8, 13, 9], change), PENALTY) == spans([8, 13, 9])


@pytest.mark.parametrize("event_rows", [0, 5])
@pytest.mark.parametrize(("frames", "held"), [(1, 1), (2, 1), (30, 1), (32, 4), (128, 1), (8, 8)])
@pytest.mark.parametrize("noise", [0, 0.05, 0.2])
def test_a_still_scene_is_one_event(noise, frames, held, event_rows):
    rows = unit(np.tile(_SCENE, (frames // held, 1)), noise).repeat(held, axis=0)
    assert boundaries(rows, PENALTY, event_rows) == [(0, frames)]


@pytest.mark.parametrize("passes", [[(5, 9), (15, 19), (26, 28)], [(0, 3), (20, 25)], [(9, 12)]])
def test_what_passes_a_fixed_camera_is_an_event_and_the_empty_scene_is_none(passes):
    assert boundaries(road(30, passes), PENALTY) == passes


@pytest.mark.parametrize("unlike", [{"moves": False}, {"scene": 0.1}], ids=["slide", "cutaway"])
def test_a_steady_shot_that_is_cut_away_from_is_no_background(unlike):
    assert boundaries(road(40, [(15, 23)], **unlike), PENALTY) == spans([15, 8, 17])


def test_brief_shots_of_unrelated_things_are_not_one_event_though_they_recur():
    rows = unit(np.tile(np.repeat(_THINGS[:5], 3, axis=0), (2, 1)), 0.5)
    found = boundaries(rows, PENALTY)
    assert len(found) >= 3 and all(stop % 3 == 0 for _, stop in found)


def test_the_localizer_places_a_cut_that_the_pictures_leave_open():
    rows = take([12, 12], 1)
    rows[9:15] = unit(_SCENE + (_THINGS[0] + _THINGS[1])[None] / 2, 0)
    for cut in (9, 15):
        fit = np.array([np.arange(24) < cut, np.arange(24) >= cut])
        assert boundaries(rows, PENALTY, 0, fit, 1) == [(0, cut), (cut, 24)]


def test_an_asked_length_sets_the_count_and_the_changes_set_the_places():
    lengths = [9, 11, 12, 8, 10, 10]
    rows = take(lengths, 1)
    assert boundaries(rows, PENALTY, 10) == spans(lengths)
    for asked, count in ((1e-9, 60), (5, 12), (20, 3), (np.inf, 1)):
        assert len(boundaries(rows, PENALTY, asked)) == count
    assert {stop for _, stop in boundaries(rows, PENALTY, 20)} <= set(np.cumsum(lengths))


def test_features_that_are_not_numbers_are_refused():
    with pytest.raises(EventcapError):
        boundaries(np.full((3, 4), np.nan), PENALTY)


@pytest.mark.parametrize(
    ("lengths", "sentences", "wanted"),
    [
        ([4, 6, 5, 5, 10], [0, 0, 1, 2, 0], [10, 5, 5, 10]),
        ([10, 3, 4, 7, 6], [0, 0, 0, 0, 0], [10, 7, 13]),
        ([15, 15], [0, 0], [15, 15]),
    ],
)
def test_repeats_are_joined_shortest_first_down_to_a_few_events(lengths, sentences, wanted):
    events = [(Span(*each), row, 0.5) for each, row in zip(spans(lengths), sentences, strict=True)]
    assert [span for span, _, _ in join_repeats(events)] == spans(wanted)


def test_repeats_with_background_between_them_stay_apart():
    events = [(Span(at, at + 2), 0, 0.5) for at in range(0, 30, 3)]
    assert join_repeats(events) == events

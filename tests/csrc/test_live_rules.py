"""When an alert begins and ends, and which views need no backbone."""

import numpy as np
import pytest

from engine.base.constants import EC
from engine.kernels.abi import call, struct
from engine.kernels.cues import THUMBNAIL
from engine.kernels.live import ViewCache, snapshot


def alerts(samples, threshold=0.5):
    """(begins, start, end, samples taken). A sample is a confidence, or (that, rows, cut)."""
    state, found = struct("alert")(1, threshold), []
    for taken, each in enumerate([*samples, None], 1):
        if each is None:
            change = call("alert_finish", state, state.rows)
        else:
            change = call(
                "alert_step", state, *(each if isinstance(each, tuple) else (each, 1, -1))
            )
        if change:
            found.append((change == EC.ALERT_BEGIN, state.start, state.end, taken))
    return found


def spans(samples, threshold=0.5):
    found = alerts(samples, threshold)
    assert [each[0] for each in found] == [True, False] * (len(found) // 2)
    return [each[1:3] for each in found[1::2]]


def test_a_plain_match_begins_at_once_and_a_marginal_one_must_stay():
    assert alerts([0.1, 0.9, 0.1, 0.1, 0.1]) == [(True, 1, 1.5, 2), (False, 1, 2, 5)]
    assert alerts([0.1, 0.6, 0.6])[0] == (True, 1, 2.5, 3)
    assert spans([0.1, 0.6] * 20) == spans([0.7] * 9, threshold=0.8) == []


def test_visits_three_seconds_apart_are_two_and_a_dip_parts_none():
    assert spans([0.9] * 5 + [0.2] * 3 + [0.9] * 4) == [(0, 5), (8, 12)]
    assert spans([0.9] * 5 + [0.0] * 2 + [0.9] * 4 + [0.0]) == [(0, 11)]


def test_a_match_that_hovers_at_the_threshold_does_not_flap_and_still_ends():
    hovering = np.random.default_rng(0).uniform(0.4, 0.6, 3600).tolist()
    (_, (begins, _, end, taken)) = alerts([0.6, 0.6, *hovering, 0.6, *[0.49] * 60])
    assert (begins, end) == (False, 3603) and taken <= 3603 + 21


def test_a_match_starts_and_ends_on_its_cuts_however_brief():
    assert spans([0.1, (0.9, 2, 1.2), (0.1, 5, 3.4)]) == [(1.2, 3.4)]
    assert spans([0.1, (0.6, 0, 0.7), (0.1, 5, 1.1)]) == [(0.7, 1.1)]


def embedded(views):
    cache, new = ViewCache(1), []
    for at, view in enumerate(np.clip(views, 0, 255).astype(np.uint8)):
        if cache.find(view) is None:
            cache.add(view, np.array([at]))
            new.append(at)
    return new


@pytest.mark.parametrize(("light", "noise", "visitor"), [(120, 3, 12), (16, 1, 5)])
def test_only_a_changed_view_is_embedded(light, noise, visitor):
    views = light + np.random.default_rng(0).integers(-noise, noise + 1, (40, *THUMBNAIL))
    views[10:20, 5, 5] += visitor + 2 * noise
    assert embedded(views) == [0, 10]


def test_a_clock_in_the_corner_is_passed_over_and_slow_light_is_not():
    views = np.full((60, *THUMBNAIL), 100)
    views[:, 0, :2] = (np.arange(60) * 37 % 255)[:, None, None]
    views[50:, 9, 9] = 130
    assert [each for each in embedded(views) if each > 3] == [50]
    assert len(embedded(np.full((60, *THUMBNAIL), 100) + np.arange(60)[:, None, None, None])) == 7


@pytest.mark.parametrize(
    ("shape", "wanted"), [((1080, 1920), (360, 640)), ((9, 7), (9, 7)), ((1, 2000), (1, 500))]
)
def test_a_snapshot_keeps_the_picture_s_shape(shape, wanted):
    picture = np.zeros((*shape, 3), np.uint8)
    picture[:, -shape[1] // 3 :] = 10, 20, 30
    small = snapshot(picture)
    assert small.shape[:2] == wanted and small[-1, [0, -1]].tolist() == [[0, 0, 0], [10, 20, 30]]

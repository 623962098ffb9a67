"""What is a fixed camera's empty scene, and what must never be taken for one."""

import numpy as np
import pytest

from engine.kernels.cues import stays
from tests.support.cameras import draw, filmed, room, scene, visit

BUSY = [(1, 20), (22, 45), (46, 70)]


def found(pictures, **how):
    return stays(filmed(pictures, **how), 1.0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sway", [0, 0.5, 2])
def test_each_visit_is_a_stay_though_the_room_is_hardly_ever_empty(sway, seed):
    assert found(room(72, BUSY, seed, sway=sway)) == BUSY


def test_a_recording_may_begin_and_end_with_somebody_there():
    assert found(room(72, BUSY)[8:60]) == [(0, 12), (14, 37), (38, 52)]


def test_a_distant_figure_is_seen():
    assert found(room(40, [(9, 20)], width=4, height=10)) == [(9, 20)]


@pytest.mark.parametrize(
    "light",
    [
        lambda t: 1 - t / 100,
        lambda t: np.where(t < 30, 1, [0.6, 0.55, 0.4]),
        lambda t: 0.3,
        lambda t: 1 - t / 120 * np.linspace(0, 1, 112)[:, None],
    ],
    ids=["dusk", "a lamp goes out", "night", "a shadow creeps"],
)
def test_the_background_follows_the_light(light):
    seconds, visits = np.arange(72)[:, None, None, None], [(5, 15), (24, 36), (50, 62)]
    assert found(room(72, visits) * light(seconds)) == visits
    assert found(room(72) * light(seconds), noise=3) == []


def test_a_slow_camera_may_repeat_its_pictures():
    slow = filmed(room(30, [(4, 12), (15, 26)])).repeat(2, axis=0)
    assert stays(slow, 1.0) == [(8, 24), (30, 52)]


@pytest.mark.parametrize("there", [slice(10, None), slice(10), slice(10, 26)], ids=str)
def test_what_is_put_down_or_taken_away_does_not_prolong_a_stay(there):
    pictures, visits = room(50), [(4, 14), (20, 30), (36, 44)]
    for picture in pictures[there]:
        draw(picture, 40, 90, 8, 8, (200, 20, 20))
    for first, stop in visits:
        visit(pictures, first, stop)
    assert found(pictures) == visits


def test_a_car_that_parks_becomes_part_of_the_scene_after_a_minute():
    pictures = room(200, [(10, 150)], sway=0)
    visit(pictures, 100, 108, spot=30, y=20, height=10)
    assert found(pictures) == [(10, 12), (100, 108), (148, 150)]


def test_the_background_is_remembered_through_a_long_stay():
    visits = [(5, 400), (401, 420)]
    assert found(room(425, visits, sway=2)) == visits


@pytest.mark.parametrize("sway", [0.4, 1, 3])
@pytest.mark.parametrize("repeats", [1, 3])
def test_a_talking_head_is_no_background(sway, repeats):
    pictures, random = room(90), np.random.default_rng(0)
    for second, picture in enumerate(pictures):
        draw(picture, 56 + random.normal(0, sway), 70, 20, 45)
        if second % 20 in (10, 11, 12):  # a hand goes up
            draw(picture, 14, 100 - 12 * (second % 20 - 10), 7, 12, (120, 50, 20))
    assert stays(filmed(pictures)[::repeats].repeat(repeats, axis=0), 1.0) == []


@pytest.mark.parametrize("repeats", [2, 3])
def test_a_slow_cameras_repeats_are_not_taken_for_rest(repeats):
    pictures = room(30)
    for second, picture in enumerate(pictures):  # somebody who is always there, and waves
        draw(picture, 50 + second % 7, 70, 20, 45)
        draw(picture, 12, 130 - 30 * (second % 4), 8, 14)
    assert stays(filmed(pictures).repeat(repeats, axis=0), 1.0) == []


def test_slides_are_no_background_though_they_come_back():
    pictures = np.full((120, 112, 112, 3), 240.0)
    for second, lines in enumerate(np.repeat([1, 2, 3, 1, 4, 1, 2, 1], 15)):
        for line in range(lines):
            pictures[second, 10 + 20 * line : 18 + 20 * line, 10:90] = 60
    assert found(pictures, noise=0) == []


def test_edited_video_keeps_a_steady_shot_that_somebody_walks_through():
    shots = [room(8, seed=1), room(20, [(5, 14)]), room(8, seed=2), room(9)]
    assert found(np.concatenate(shots)) == []


def test_edited_video_keeps_the_pauses_of_an_animated_title():
    title = np.full((16, 112, 112, 3), 240.0)
    for line, begins in enumerate((4, 9)):  # each flies in, and stays
        for second in range(begins, 16):
            draw(title[second], min(10 + 30 * (second - begins), 60), 30 + 40 * line, 12, 8)
        draw(title[begins + 2], 95, 50, 10, 10, (220, 40, 40))
    assert found(np.concatenate([title, room(9, seed=1)])) == []


def test_a_camera_that_pans_has_no_background():
    wide = np.hstack([scene(seed) for seed in range(3)])
    places = [*[0] * 5, *range(0, 200, 20), *[200] * 5, *range(200, 0, -20), *[0] * 5]
    assert found(np.stack([wide[:, at : at + 112] for at in places])) == []


def test_a_camera_that_is_turned_learns_its_new_view():
    visits = [(5, 12), (16, 24), (28, 35)]
    pictures = np.concatenate([room(70, visits), room(70, visits, seed=1)])
    assert found(pictures) == [*visits, *((a + 70, b + 70) for a, b in visits)]

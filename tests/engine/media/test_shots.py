"""What is a cut and what is none, from frames that the caller has."""

import av
import numpy as np
import pytest
from PIL import Image

from engine.kernels.shots import rgb_sketch
from engine.media.pictures.frames import FrameSampler
from engine.media.pictures.sketch import frame_sketch
from tests.support.shots import cuts_of, mixed, reel, take, with_box


def sampled(frames, rate=25):
    sampler = FrameSampler(1, rate)
    return [sample for each in frames for sample in sampler.add(each)] + sampler.finish()


def held(frames, count):
    return [each for each in frames for _ in range(count)]


def slide(seed):
    lines = np.random.default_rng(seed).random((64, 48)) < 0.4
    page = np.full((64, 96, 3), 240, np.uint8)
    page[12:52:4, 10:70][lines.repeat(2, 1)[12:52:4, 10:70]] = 0
    return page


A, B = take(0, 60), take(1, 60)
ROOM = take(2, 1)[0]
STEPS = np.linspace(0, 1, 12)
NO_CUT = {
    "a fast pan": take(0, 60, speed=7),
    "a flash": [*A[:30], mixed(A[30], 255, 0.9), *A[31:]],
    "a long flash": A[:30] + [mixed(each, 255, 1) for each in A[30:34]] + A[34:],
    "a flash that dies away": A[:30] + [mixed(a, 255, 0.7**at) for at, a in enumerate(A[30:])],
    "a light going on": [mixed(each, 0, 0.5) for each in A[:30]] + A[30:],
    "a fade": A[:20] + [mixed(A[20], 0, at) for at in STEPS] + [mixed(0, B[0], at) for at in STEPS],
    "a dissolve": A[:20] + [mixed(A[20 + n], B[n], at) for n, at in enumerate(STEPS)] + B[12:],
    "animation on threes": held(take(0, 20, speed=5), 3),
    "a still for each second": held(take(0, 6, speed=9), 25),
    "a timelapse": [take(seed, 1)[0] for seed in range(40)],
    "a logo that comes up": [ROOM] * 30 + [with_box(ROOM, 70)] * 30,
}


@pytest.mark.parametrize("name", NO_CUT)
def test_what_is_no_cut(name):
    assert cuts_of(sampled(NO_CUT[name]), 25) == []


@pytest.mark.parametrize(
    ("frames", "cuts"),
    [
        (reel(31, 9, 40), [31, 40]),
        (reel(31, 2, 40), [31, 33]),
        (held(reel(10, 10), 3), [30]),
        (held([slide(seed) for seed in range(3)], 70), [70, 140]),
        (held([np.full((8, 8, 3), level, np.uint8) for level in (0, 200)], 30), [30]),
        ([*A[:30], mixed(A[30], B[0], 0.5), *B[1:]], [30]),
        ([with_box(ROOM, at // 2 + 40 * (at >= 33), side=32) for at in range(60)], [33]),
    ],
    ids=[
        "shots",
        "two frames",
        "animation",
        "slides",
        "plain colours",
        "a blended frame",
        "a jump cut",
    ],
)
def test_a_cut_is_found_on_its_frame(frames, cuts):
    assert cuts_of(sampled(frames), 25) == cuts


def test_at_a_frame_a_second_motion_is_no_cut():
    assert cuts_of(sampled(reel(6, 6, speed=9), 1), 1) == [6]


def test_every_shot_has_a_sample_and_each_row_is_of_its_own_shot():
    frames = reel(8, 36, 10, 21, 8)
    samples = sampled(frames)
    assert [each.rows for each in samples] == [0, 1, 1, 0, 1, 0]
    assert [each.cut for each in samples] == [None, 8 / 25, None, 44 / 25, 54 / 25, 3]
    shown = [frames[at] for at in (0, 12, 37, 44, 62, 75)]
    np.testing.assert_array_equal([each.picture for each in samples], shown)


def test_a_row_waits_only_a_few_frames_for_a_verdict():
    sampler = FrameSampler(1, 25)
    came = [at for at, each in enumerate(reel(37, 40)) for _ in sampler.add(each)]
    assert came == [13, 43, 63]


@pytest.mark.parametrize("make", [Image.fromarray, av.VideoFrame.from_ndarray])
def test_other_kinds_of_frame_give_the_same_cuts(make):
    assert cuts_of(sampled(map(make, reel(31, 9, 40))), 25) == [31, 40]


@pytest.mark.parametrize(
    "format", ["yuv420p", "yuva420p", "yuv422p10le", "nv12", "p010le", "rgb24", "bgra", "yuyv422"]
)
def test_a_sketch_is_the_same_from_any_layout(format):
    (picture,) = take(0, 1, size=(130, 202))
    frame = av.VideoFrame.from_ndarray(picture).reformat(format=format, dst_colorspace="ITU709")
    found = frame_sketch(frame, lambda each: each.to_ndarray(format="rgb24"))
    assert np.abs(found.astype(int) - rgb_sketch(picture)).mean() < 1.5

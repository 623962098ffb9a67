"""The same work once and ten times over."""

from functools import partial

import numpy as np
import pytest

from benchmarks import camera_files, footage, ours
from benchmarks.harness import Contender, Schedule
from benchmarks.results import LONG_PHONE, LONG_VIDEO, SCALING_TABLE, Workload
from engine import Captioner


@pytest.fixture
def scale(compare, default_precision, threads):
    def scale(name, sample, sources, known, rounds, effort="full"):
        """`sources` has the small work and then the large, by name."""
        wanted = Captioner(None, "ort", threads=threads, effort=effort).caption_many(known)

        def check(_, __, run):
            assert all(wanted) and run(known) == wanted

        compare(
            Workload(SCALING_TABLE, name, "call", sample),
            [
                Contender(
                    size,
                    partial(ours.captioning, own, threads, effort),
                    precision=default_precision,
                )
                for size, own in sources.items()
            ],
            Schedule(rounds, lambda *_: (None, 1), check),
        )

    return scale


def looped(features, frames):
    return np.resize(features, (frames, features.shape[1]))


# The first pair crosses from one window to several, and the second is in windows throughout.
@pytest.mark.parametrize(
    ("name", "frames"),
    [("Short features", 60), pytest.param("Long features", 360, marks=pytest.mark.headline)],
)
def test_frames_of_features(scale, demo_features, name, frames, quick):
    least = frames // 6 if quick else frames
    sources = {f"{n:,} frames": [looped(demo_features, n)] for n in (least, 10 * least)}
    sample = "the demo's features in a loop"
    scale(name, sample, sources, [looped(demo_features, least)], 5)


def test_videos(scale, demo_features, quick):
    few = [np.roll(demo_features, at, 0) for at in range(2 if quick else 16)]
    sources = {f"{len(own)} videos": own for own in (few, 10 * few)}
    scale("Many videos", "the demo's features, from different starts", sources, few, 5)


@pytest.mark.headline
def test_a_phones_file(scale, phone_videos, short_video, tmp_path):
    (video,) = phone_videos(camera_files.PHONE_1080P, 1)
    seconds = footage.seconds_of(video)
    sources = {
        f"{times * seconds} s of 1080p": [footage.write_loop(video, times, tmp_path)]
        for times in (1, 10)
    }
    scale(LONG_PHONE, "in a loop, with the default effort", sources, [short_video], 2, "quick")


# No frame is skipped, which could favour a loop.
def test_frames_of_video(scale, pictures, short_video, quick, tmp_path):
    few = pictures[: 1 if quick else None]
    sources = {
        f"{len(own)} s of video": [footage.write_pictures(tmp_path / f"{len(own)}.mp4", own)]
        for own in (few, 10 * few)
    }
    sample = "a demo clip at one frame a second, in a loop, with `--effort full`"
    scale(LONG_VIDEO, sample, sources, [short_video], 2)

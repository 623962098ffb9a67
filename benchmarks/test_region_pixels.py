"""Decoded pixels to boxes and sentences, with the two region models that come with eventcap."""

from functools import partial
from itertools import islice

import numpy as np
import pytest

from benchmarks import region_workload
from benchmarks.camera_files import web_videos
from benchmarks.harness import Contender, Schedule
from benchmarks.peers.region_pixels import from_pixels
from benchmarks.results import DEFAULT, PIXELS_TABLE, TORCH_PIXELS, Workload, pixels_workload_name
from engine.kinds.regions.rows import BOX, EXTRA, SCORE, overlaps
from engine.kinds.registry import DENSEVIDCAP, VSA, open_model
from engine.media.files.video import VideoReader
from engine.media.pictures.image import read_image

ROUNDS, FRAMES = 4, 16
CHECKED = 4  # other inputs, since one may get a single sentence
EACH = {VSA: 4, DENSEVIDCAP: 1}  # inputs in a round
BATCHES = {VSA: {1: 1, 4: 1}, DENSEVIDCAP: {4: 1, 16: 1}}  # pictures, for the baseline
OUR_BATCHES = {VSA: BATCHES[VSA], DENSEVIDCAP: {1: 1}}  # inputs


def photographs(data, count):
    paths = sorted(data.glob("coco/images/*.jpg"))[:count] or pytest.skip("needs DATA/coco/images")
    return list(map(read_image, paths))


def videos(vlogs, count, fps, frames):
    """The first frames of each at the model's rate, at their own size."""
    found = []
    for path in web_videos(vlogs)[:count]:
        with VideoReader(path, fps) as video:
            found.append(list(islice(video, frames)))
    return found


def assert_agree(found, wanted, width):
    """Rounding changes some words, but the boxes and features hold, and most of what is said."""
    cosines, words = [], []
    for (rows, events), (exact_rows, exact_events) in zip(found, wanted, strict=True):
        for own, exact in zip(rows, exact_rows, strict=True):
            sure = exact[exact[:, SCORE] > 0.9]
            shared = overlaps(sure[:, BOX], own[:, BOX])
            products = sure[:, EXTRA : EXTRA + width] @ own[:, EXTRA : EXTRA + width].T
            cosines += (products * (shared > 0.7)).max(1).tolist()
        said, exact_said = (
            {word for each in own for word in each.sentence.split()}
            for own in (events, exact_events)
        )
        words.append(2 * len(said & exact_said) / (len(said) + len(exact_said)))
    assert np.mean(np.array(cosines) > 0.97) > 0.9
    assert np.mean(words) > 0.6


@pytest.mark.headline
@pytest.mark.parametrize("kind", [VSA, DENSEVIDCAP])
def test_shipped(compare, request, kind, threads, quick):
    model, each = open_model(kind), 1 if quick else EACH[kind]
    manifest, rounds = model.manifest, 1 if quick else ROUNDS
    count = rounds * each + (1 if quick else CHECKED)
    if kind == VSA:
        inputs = photographs(request.getfixturevalue("data"), count)
    else:
        inputs = videos(
            request.getfixturevalue("vlogs"), count, manifest.fps, 2 if quick else FRAMES
        )
    assert len(inputs) == count
    known, exact = inputs[rounds * each :], []

    def check(contender, _, run):
        exact.append(run(known))  # the baseline comes first
        assert_agree(exact[-1], exact[0], manifest.sizes.features - manifest.regions.classes)

    def given(at, _):
        own = inputs[at * each : (at + 1) * each]
        return own, len(own) if kind == VSA else sum(map(len, own))

    unit, sample = (
        ("image", f"{each} COCO photographs in each round, with DETR at 480 pixels")
        if kind == VSA
        else ("frame", f"a vlog's first {FRAMES} sampled frames in each round, in 1080p")
    )
    theirs = partial(from_pixels, model.path, threads)
    ours = partial(region_workload.from_pixels, model.path, threads)
    compare(
        Workload(PIXELS_TABLE, pixels_workload_name(kind), unit, sample, varied=True),
        [
            Contender(TORCH_PIXELS, theirs, BATCHES[kind], peer=True),
            Contender(DEFAULT, ours, OUR_BATCHES[kind], precision=manifest.precision, default=True),
        ],
        Schedule(rounds, given, check),
    )

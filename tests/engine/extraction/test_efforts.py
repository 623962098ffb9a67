"""Which frames the quick effort embeds, and the rows that it gives the others."""

import numpy as np
import pytest

from engine import Captioner, EventcapError
from engine.captioner import pipeline_of
from engine.devices.cpu import CpuDevice
from engine.extraction.extractor import Backbone, Extractor
from engine.extraction.index import read_index
from engine.features import main as save_features
from engine.graphs.pretrained import backbone_graph
from engine.kernels.frame_selector import FrameSelector, replay
from engine.runners.ort import OrtRunner
from tests.support import planted
from tests.support.media import write_video

AXES = np.eye(8, dtype=np.float32)


def shot(seed, count, size=112, step=1):
    """A slow pan over blocks of colour."""
    blocks = np.random.default_rng(seed).integers(30, 226, (4, 4, 3), np.uint8)
    picture = blocks.repeat(size // 4, 0).repeat(size // 4, 1)
    return [np.roll(picture, step * at, axis=1) for at in range(count)]


def quick(pictures, axes, cuts=()):
    """For each frame the axis that its row leans to and how far, and the frames embedded."""
    rows, embedded = replay(pictures, AXES[axes], "quick", cuts)
    return rows.argmax(1).tolist(), rows.max(1).min(), embedded


def test_a_slow_shot_is_sampled_sparsely():
    assert len(quick(shot(0, 60, step=2), [0] * 60)[2]) <= 20


def test_a_short_clip_is_not_judged_by_one_frame():
    assert len(quick(shot(0, 5, step=2), [0] * 5)[2]) == 3


def test_a_noisy_still_is_embedded_once_and_keeps_one_row():
    noise = np.random.default_rng(0).normal(0, 4, (200, 112, 112, 3))
    pictures = (shot(0, 1)[0] + noise).astype(np.uint8)
    features = np.random.default_rng(0).normal(size=(200, 8)).astype(np.float32)
    rows, embedded = replay(pictures, features, "quick")
    assert embedded == [0] and (rows == features[0]).all()


@pytest.mark.parametrize("cut", [1, 9, 10, 11, 17, 39])
@pytest.mark.parametrize("shows", [True, False])
def test_no_row_draws_on_another_shot_however_alike(cut, shows):
    pictures = shot(0, cut) + shot(1, 40 - cut) if shows else shot(0, 40)
    axes = [0] * cut + [1] * (40 - cut)
    found, purity, embedded = quick(pictures, axes, [cut])
    assert found == axes and purity > 0.999 and len(embedded) <= 10


@pytest.mark.parametrize("change", [13, 17, 20])
def test_a_change_without_a_cut_keeps_its_second(change):
    axes = [0] * change + [1] * (40 - change)
    found, purity, _ = quick(shot(0, change) + shot(1, 40 - change), axes)
    assert found == axes and purity > 0.8


@pytest.mark.parametrize("effort", ["quick", "careful"])
def test_every_shot_has_a_frame_embedded(effort):
    assert replay(shot(0, 1) * 8, AXES, effort, [3, 4])[1] == [0, 3, 4]


@pytest.mark.parametrize("start", [8, 9, 10, 13])
@pytest.mark.parametrize("busy_corner", [False, True])
def test_something_small_that_crosses_for_two_seconds_is_seen(start, busy_corner):
    pictures, random = shot(0, 1, 224) * 30, np.random.default_rng(0)
    pictures = [np.uint8(each + random.normal(0, 3, each.shape)) for each in pictures]
    for picture in pictures if busy_corner else ():
        picture[:40, :40] = random.integers(0, 256, 3)
    for at, left in ((start, 70), (start + 1, 150)):
        pictures[at][123:129, left : left + 5] ^= 128
    axes = [int(start <= at < start + 2) for at in range(30)]
    features = np.float32(AXES[0] + 0.1 * AXES[axes])
    rows, embedded = replay(pictures, features, "quick")
    np.testing.assert_allclose(rows, features, atol=1e-6)
    assert len(embedded) <= 12


def test_and_so_it_is_soon_after_a_cut():
    pictures = shot(1, 1, 224) * 9 + [each.copy() for each in shot(0, 1, 224) * 20]
    for at, left in ((12, 70), (13, 150)):
        pictures[at][123:129, left : left + 5] ^= 128
    assert {12, 13, 14} <= set(quick(pictures, [0] * 29, [9])[2])


def test_rows_keep_coming_and_pictures_are_let_go():
    selector = FrameSelector("quick")
    for picture in shot(0, 100) + shot(1, 1) * 100:
        selector.add(picture)
        for frame, _ in selector.wanted():
            selector.give(frame, AXES[0])
        list(selector.rows())
        assert selector.behind <= 20 and len(selector._pictures) <= 20


def test_an_answer_that_was_not_asked_for_is_refused():
    with pytest.raises(EventcapError, match="cannot take"):
        FrameSelector("quick").give(0, AXES[0])


@pytest.mark.parametrize(("workers", "batch"), [(1, 1), (3, 1), (1, 4), (2, 32)])
def test_rows_depend_on_neither_threads_nor_batches(tiny_siglip, workers, batch):
    graph = backbone_graph(tiny_siglip.spec, tiny_siglip.folder, "fp32")
    runner = OrtRunner(lambda _: graph, CpuDevice(), "fp32", 1)
    runner.device.max_pictures = batch
    pictures = [each for seed in range(12) for each in shot(seed, 3 + 2 * seed, 32, seed % 3)]
    extractor = Extractor(Backbone(lambda: runner, "fp32", workers, "quick"), 32, planted.WIDTH)
    extractor._embed = lambda pixels: np.float32(pixels[:, 0, :, 0] - 128.0) ** 3 / 1e6
    wanted, embedded = replay(pictures, extractor._embed(np.stack(pictures)), "quick")
    np.testing.assert_array_equal(np.concatenate(list(extractor.rows(pictures))), wanted)
    assert len(embedded) < len(pictures) / 2


def test_a_cache_keeps_each_effort_apart_and_saved_features_are_careful(video_model, tmp_path):
    video = write_video(tmp_path / "a.mkv", shot(0, 20, 32), codec="ffv1")

    def read(**options):
        return (
            pipeline_of(Captioner(video_model[1], backbone=video_model[3], **options))
            .read(video)
            .features
        )

    found = {each: read(effort=each, cache=tmp_path / "c") for each in ("quick", "careful", "full")}
    assert len({each.tobytes() for each in found.values()}) == 3
    assert {read_index(each).effort for each in (tmp_path / "c").glob("[!.]*")} == set(found)
    np.testing.assert_array_equal(read(), found["quick"])
    model = [f"--model={video_model[1]}", f"--backbone={video_model[3]}"]
    assert save_features([str(video), f"--output={tmp_path / 'out'}", *model]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "a.npy"), found["careful"])


def test_an_effort_that_means_nothing_is_refused():
    with pytest.raises(EventcapError, match="effort"):
        Captioner(effort="most")

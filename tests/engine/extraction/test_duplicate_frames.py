"""Frames that look like a recent one share its features."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from engine import Captioner
from engine.captioner import pipeline_of
from engine.devices.cpu import CpuDevice
from engine.extraction.extractor import Backbone, Extractor
from engine.graphs.pretrained import backbone_graph
from engine.kernels.ops import resize
from engine.runners.ort import OrtRunner
from tests.support import planted
from tests.support.kernels import duplicates
from tests.support.media import gray_frames, write_video


def scene(seed, shift=0):
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return np.roll(blocks.repeat(8, 0).repeat(8, 1), shift, axis=1)


def test_a_cut_is_embedded_and_a_return_to_a_recent_shot_is_not():
    assert duplicates([scene(0), scene(1), scene(0), scene(1), scene(2)]) == [0, 0, 2, 1, 0]


def test_only_four_shots_are_remembered():
    assert duplicates([scene(seed) for seed in (0, 1, 2, 3, 0, 4, 0)]) == [0, 0, 0, 0, 4, 0, 0]


def test_motion_is_looked_at_again_after_three_frames():
    assert duplicates([scene(0), *[scene(0, 1)] * 5]) == [0, 1, 1, 1, 0, 1]


def test_a_still_is_embedded_once():
    assert duplicates([scene(0)] * 200) == [0] + [1] * 199


def test_a_new_slide_is_embedded_at_once():
    def slide(text):
        picture = Image.new("RGB", (640, 360), "white")
        ImageDraw.Draw(picture).text((40, 40), text, "black", font_size=28)
        return resize(np.asarray(picture), 224)

    texts = ("Results of the year", "What went wrong\nand why", "Thank you")
    assert duplicates([slide(each) for each in texts for _ in range(6)]) == [0, 1, 1, 1, 1, 1] * 3


def test_a_cut_in_the_dark_is_embedded_at_once():
    assert duplicates([scene(seed) // 8 for seed in (0, 0, 1, 1)]) == [0, 1, 0, 1]


def test_the_same_colours_in_other_places_are_another_shot():
    assert duplicates([scene(0), scene(0)[::-1]]) == [0, 0]


@pytest.mark.parametrize(("workers", "batch"), [(1, 1), (3, 1), (1, 4)])
def test_rows_keep_their_order_however_they_are_embedded(tiny_siglip, workers, batch):
    graph = backbone_graph(tiny_siglip.spec, tiny_siglip.folder, "fp32")
    runner = OrtRunner(lambda _: graph, CpuDevice(), "fp32", 1)
    runner.device.max_pictures = batch
    seeds = [0, 1, 0, 2, 3, 4, 5, 3, *[6] * 150, 7]

    def rows(pictures, *how):
        return np.concatenate(
            list(
                Extractor(Backbone(lambda: runner, "fp32", *how), 32, planted.WIDTH).rows(pictures)
            )
        )

    each = np.concatenate([rows([scene(seed)]) for seed in range(8)])
    np.testing.assert_allclose(rows(map(scene, seeds), workers, "careful"), each[seeds], 0, 1e-6)


@pytest.mark.parametrize(("effort", "distinct"), [(None, 1), ("full", 3)])
def test_the_full_effort_turns_it_off(video_model, tmp_path, effort, distinct):
    path = write_video(tmp_path / "fade.mp4", gray_frames([100, 101, 102]))
    captioner = Captioner(video_model[1], backbone=video_model[3], effort=effort)
    assert len(np.unique(pipeline_of(captioner).read(path).features, axis=0)) == distinct

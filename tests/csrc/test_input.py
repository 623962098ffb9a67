import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from engine.kernels.ops import pool_frames, resize, split_words
from tests.support.native import CSRC


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (224, 224), (224, 298), (97, 61), (720, 1280)])
def test_resize_equals_pillow(shape):
    picture = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    wanted = Image.fromarray(picture).resize((224, 224), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(resize(picture, 224), wanted)


def test_pooling_averages_neighbours():
    features = np.random.default_rng(0).normal(size=(12, 5))
    np.testing.assert_allclose(
        pool_frames(features, 4), features.reshape(4, 3, 5).mean(1), atol=1e-6
    )


@pytest.mark.parametrize("frames", [8, 9, 15, 100])
def test_pooling_puts_every_frame_in_one_bin(frames):
    assert ((pool_frames(np.eye(frames), 7) > 0).sum(0) == 1).all()


@pytest.mark.parametrize(
    ("sentence", "words"),
    [
        (" A man,\nrunning.", ["a", "man", "running"]),
        ("the dog's 2 'toys'", ["the", "dog's", "2", "toys"]),
        ("the dog\u2019s \u201cbone\u201d\u2014gone", ["the", "dog's", "bone", "gone"]),
        ("CAFÉ\xa0crème 犬", ["café", "crème", "犬"]),
        ("a\0b \udc80", ["a", "b"]),
        ("...", []),
        ("", []),
    ],
)
def test_words(sentence, words):
    assert split_words(sentence) == words


def test_resizing_and_choosing_frames_under_the_sanitizers(tmp_path):
    sources = [
        CSRC / "input" / f"{name}.cc"
        for name in ("frame_selector", "duplicate_frames", "resize", "frame_signature", "thumbnail")
    ]
    flags = ["-std=c++17", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{CSRC}"]
    sweep = Path(__file__).with_name("input_sweep.cc")
    subprocess.run(["g++", *flags, sweep, *sources, "-o", tmp_path / "sweep"], check=True)
    done = subprocess.run([tmp_path / "sweep"], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")

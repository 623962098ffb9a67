"""The encoder and the localizer as kernels, against the PyTorch model."""

import numpy as np
import pytest
import torch

from engine import EventcapError
from engine.kernels import abi
from engine.kernels.fused import has_decoder
from tests.support import encoding
from tests.support.encoding import LENGTHS, NARROW, WIDE, inputs, random_weights, run
from training.models.ecsl import Ecsl

KERNELS = {name: each for name, each in abi.cpu_kernels().items() if has_decoder(each)}


@pytest.fixture(params=KERNELS)
def device(request):
    return encoding.LocalDevice(KERNELS[request.param])


@torch.inference_mode()
def oracle(sizes, weights, features, tokens):
    model, tensors = (
        Ecsl(sizes).eval(),
        {name: torch.tensor(each) for name, each in weights.items()},
    )
    assert not model.load_state_dict(tensors, strict=False).unexpected_keys
    video = model.encode(torch.tensor(features[None]), torch.tensor([len(features)]))
    located = model.localize(video.concept_frames, video.present, torch.tensor(tokens[None]))
    found = {name: getattr(video, name) for name in ("unit", "concept_frames", "values")}
    found |= {name: getattr(located, name) for name in ("word_weights", "frame_weights")}
    found["keys"] = model.captioner.attention.key(video.values)
    return {name: each[0].numpy() for name, each in found.items()}


@pytest.mark.parametrize("sizes", [WIDE, NARROW], ids=["int8", "too narrow for int8"])
def test_only_values_and_keys_are_rounded(device, sizes):
    weights, x = random_weights(sizes), inputs(sizes)
    found = run(device, sizes, weights, x)
    np.testing.assert_array_equal(found["weight"], weights["captioner.attention.weight"])
    found["frame_weights"] = found["frame_weights"].swapaxes(1, 2)
    for at, frames in enumerate(LENGTHS):
        wanted = oracle(sizes, weights, x["features"][at, :frames], x["tokens"][at])
        wanted["frame_weights"] = wanted["frame_weights"].T
        for name, each in wanted.items():
            error = np.linalg.norm(found[name][at, : len(each)] - each) / np.linalg.norm(each)
            rounded = sizes is WIDE and name in ("values", "keys")
            assert 1e-3 < error < 0.05 if rounded else error < 2e-5, name
            assert np.isnan(found[name][at, len(each) :]).all(), name


def test_a_video_depends_on_neither_its_batch_nor_its_padding_nor_the_threads(device):
    weights, x = random_weights(WIDE), inputs(WIDE)
    together = run(device, WIDE, weights, x)
    x = {name: each[:1] for name, each in x.items()}
    x |= {"features": x["features"][:, :37], "tokens": x["tokens"][:, 1:2, :2]}
    alone = run(device, WIDE, weights, x, threads=1)
    for name in ("values", "keys", "concept_frames", "unit"):
        np.testing.assert_array_equal(alone[name], together[name][:1, :37], name)
    np.testing.assert_array_equal(alone["word_weights"], together["word_weights"][:1, 1:2, :2])
    np.testing.assert_array_equal(alone["frame_weights"], together["frame_weights"][:1, 1:2, :37])


def test_every_instruction_set_gives_the_same_bits(device):
    best = encoding.LocalDevice(next(iter(KERNELS.values())))
    np.testing.assert_equal(encoding.exercise(device), encoding.exercise(best))


@pytest.mark.parametrize(
    "name", ["project.weight", "concepts.classify.weight", "isab.gather.key.weight"]
)
def test_damaged_weights_are_not_rounded_into_an_answer(device, name):
    weights = random_weights(WIDE)
    weights[name][1, 1] = np.nan
    assert np.isnan(run(device, WIDE, weights, inputs(WIDE))["keys"]).all()


@pytest.mark.parametrize(
    ("name", "value"), [("lengths", 0), ("lengths", 49), ("tokens", -1), ("tokens", 30)]
)
def test_what_lies_outside_the_arrays_is_refused(device, name, value):
    x = inputs(NARROW)
    x[name] = np.full_like(x[name], value)
    with pytest.raises(EventcapError, match="cannot take"):
        run(device, NARROW, random_weights(NARROW), x)

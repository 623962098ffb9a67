"""The encoder's kernels on NumPy arrays, on a device in this process or another."""

import numpy as np

from engine.devices.cpu import CpuDevice
from engine.kernels.abi import PAD, call, create, struct
from engine.model.manifest import Sizes
from engine.runners.encoder import encoder_args, encoder_shapes
from tests.support.oracles import upload

# In int8 and not, at sizes that fill no vector.
WIDE = Sizes(features=44, vocabulary=30, concepts=37, width=136, inducing=5)
NARROW = Sizes(features=7, vocabulary=30, concepts=3, width=8)
LENGTHS = np.int32([37, 1, 16])


def random_weights(sizes):
    """Every branch counts, and the top concepts are far apart, so that rounding keeps them."""
    random = np.random.default_rng(0)
    weights = {
        name: np.float32(random.normal(0, shape[-1] ** -0.5 if shape[1:] else 0.2, shape))
        for name, shape in encoder_shapes(sizes).items()
    }
    for name, each in weights.items():
        each += name.endswith("norm.weight")
    weights["concepts.classify.bias"] -= 3 * (np.arange(sizes.concepts) % 8 > 0)
    weights["localizer.scale"] += 10
    return weights


def inputs(sizes):
    """Padding holds NaN, which must not be read."""
    random = np.random.default_rng(1)
    features = np.float32(random.normal(size=(len(LENGTHS), 48, sizes.features)))
    features[np.arange(48) >= LENGTHS[:, None]] = np.nan
    tokens = random.integers(PAD + 1, sizes.vocabulary, (len(LENGTHS), 4, 6), np.int32)
    tokens[:, 1, 2:] = tokens[:, 2] = PAD
    return {"features": features, "lengths": LENGTHS, "tokens": tokens}


def run(device, sizes, weights, x, threads=3):
    """Both graphs' outputs. What they do not write is NaN."""
    (videos, frames, _), (_, sentences, words) = x["features"].shape, x["tokens"].shape
    shapes = dict.fromkeys(("values", "keys", "concept_frames"), (videos, frames, sizes.width)) | {
        "unit": x["features"].shape,
        "weight": (sizes.width,),
        "word_weights": x["tokens"].shape,
        "frame_weights": (videos, sentences, frames),
    }
    blank = {name: np.full(shape, np.nan, np.float32) for name, shape in shapes.items()}
    buffers, stored = upload(device, x | blank), upload(device, weights)
    given = {name: each.address for name, each in buffers.items()}
    given |= {"videos": videos, "frames": frames, "sentences": sentences, "words": words}
    graphs = (struct(f"{graph}_args") for graph in ("isab", "localizer"))
    device.encode(
        encoder_args(sizes, [each.address for each in stored.values()], threads),
        *(kind(*(given[name] for name, _ in kind._fields_)) for kind in graphs),
    )
    return {name: device.read(buffers[name]) for name in shapes}


class LocalDevice(CpuDevice):
    def __init__(self, kernels):
        super().__init__()
        self._own = kernels

    def encode(self, args, isab, localizer):
        encoder = create("encoder_open", "encoder_close", self._own, args)
        call("encoder_isab", encoder, isab)
        call("encoder_localizer", encoder, localizer)


def exercise(device):
    return [run(device, each, random_weights(each), inputs(each)) for each in (WIDE, NARROW)]

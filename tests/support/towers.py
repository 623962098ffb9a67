"""Small towers at awkward sizes, with the features that `transformers` gives."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from engine.base.storage import sha256
from engine.graphs.pretrained import backbone_graph
from engine.kernels.fused import open_tower
from engine.model.manifest import BackboneSpec

# Picture, patch, width, heads and the MLP's width. They have 1, 9, 25 and 49 tokens.
SIZES = ((5, 5, 32, 1, 32), (21, 7, 96, 3, 64), (15, 3, 64, 1, 160), (28, 4, 128, 2, 96))


class Case(NamedTuple):
    spec: BackboneSpec
    folder: Path
    graph: Path  # in int8
    inputs: np.ndarray  # pixels or tokens
    wanted: np.ndarray
    text: "Case | None" = None  # the same model's other tower


def write_case(folder, size, patch, width, heads, hidden):
    from transformers import SiglipConfig, SiglipModel

    length = (size // patch) ** 2
    tower = {
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": 2,
        "num_attention_heads": heads,
    }
    text = {
        "vocab_size": 40,
        "bos_token_id": 1,
        "eos_token_id": 1,
        "max_position_embeddings": length,
    }
    vision = {"image_size": size, "patch_size": patch}
    torch.manual_seed(0)
    model = SiglipModel(SiglipConfig(vision_config=tower | vision, text_config=tower | text)).eval()
    for name, parameter in model.named_parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)  # or a missing bias would not show
        if "q_proj" in name:  # nor would much, under a flat softmax
            parameter.data *= 2
    model.save_pretrained(folder)
    pixels = np.random.default_rng(0).integers(0, 256, (4, size, size, 3), np.uint8)
    pixels[2], pixels[3] = 0, 255
    tokens = np.random.default_rng(0).integers(0, 40, (4, length), np.int32)
    with torch.no_grad():
        sentences = torch.nn.functional.normalize(
            model.text_model(torch.tensor(tokens)).pooler_output
        )
        pooled = model.vision_model(torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1)
    wanted = torch.nn.functional.normalize(pooled.pooler_output).numpy()
    spec = BackboneSpec("tiny/siglip", "main", sha256(folder / "model.safetensors"), size)
    other = Case(
        spec, folder, backbone_graph(spec, folder, "int8", "text"), tokens, sentences.numpy()
    )
    return Case(spec, folder, backbone_graph(spec, folder, "int8"), pixels, wanted, other)


def embed(tower, inputs, width):
    features = np.full((len(inputs), width), np.nan, np.float32)
    tower.embed(inputs.ctypes.data, len(inputs), inputs[0].nbytes, features.ctypes.data, width)
    return features


def features_of(case, kernels, threads=1):
    return embed(open_tower(kernels, case.graph, threads), case.inputs, case.wanted.shape[1])


def assert_close(found, case):
    """Rounding to int8 moves a row of unit length by about 0.02; unpooled, as text is, by more."""
    assert np.linalg.norm(found - case.wanted, axis=1).max() < (0.05 if case.text else 0.2)


def exercise(device, cases):
    """On a device that is served by another process. Returns each case's features."""
    for text in (each.text for each in cases):
        assert_close(device.embed(text.graph, text.inputs, text.wanted.shape[1], 3), text)
    found = [device.embed(each.graph, each.inputs, each.wanted.shape[1], 3) for each in cases]
    for features, case in zip(found, cases, strict=True):
        assert_close(features, case)
    return found

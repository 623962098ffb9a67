"""SigLIP's graphs (Zhai et al., 2023)."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from engine.graphs.backbones.tower import Tower
from engine.graphs.backbones.tower_int8 import Int8Tower
from engine.model.manifest import BackboneSpec


def _pooled(tower: Tower, patches: str) -> str:
    """Attention from the head's one probe, without making a key or a value for each patch."""
    heads, width = tower.config.num_attention_heads, tower.config.hidden_size
    query, key, value = tower.weight("head.attention.in_proj_weight").reshape(3, heads, -1, width)
    query_bias, _, value_bias = np.split(tower.weight("head.attention.in_proj_bias"), 3)
    probe = query @ tower.weight("head.probe").ravel() + query_bias.reshape(heads, -1)
    directions = np.einsum("hd,hdw->wh", probe, key) * np.float32((width / heads) ** -0.5)
    scores = tower.op("MatMul", patches, tower.constant(directions, "head.probe"))
    scores = tower.op("Transpose", scores, perm=[0, 2, 1])
    mixed = tower.op("MatMul", tower.op("Softmax", scores, axis=-1), patches)
    weight = tower.constant(value.transpose(0, 2, 1), "head.value.weight")
    values = tower.op("MatMul", tower.op("Unsqueeze", mixed, [2]), weight)
    bias = tower.constant(value_bias, "head.value.bias")
    return tower.op("Add", tower.op("Reshape", values, [-1, width]), bias)


def _patches(tower: Tower) -> str:
    """`pixels` to (batch, patches, width)."""
    patch, width = tower.config.patch_size, tower.config.hidden_size
    grid = tower.config.image_size // patch
    x = tower.op("Cast", "pixels", to=TensorProto.FLOAT)
    x = tower.op("Sub", tower.op("Mul", x, 2 / 255), 1.0)
    x = tower.op("Reshape", x, [0, grid, patch, grid, patch * 3])
    x = tower.op("Reshape", tower.op("Transpose", x, perm=[0, 1, 3, 2, 4]), [0, grid * grid, -1])
    kernel = tower.weight("embeddings.patch_embedding.weight").transpose(0, 2, 3, 1)
    bias = tower.weight("embeddings.patch_embedding.bias")
    x = tower.affine(x, kernel.reshape(width, -1), bias, "patch_embedding")
    positions = tower.weight("embeddings.position_embedding.weight")
    x = tower.op("Add", x, tower.constant(positions, "position_embedding"))
    return tower.norm(tower.encoder(x), "post_layernorm")


def _head(tower: Tower, values: str) -> str:
    x = tower.linear(values, "head.attention.out_proj")
    hidden = tower.gelu(tower.linear(tower.norm(x, "head.layernorm"), "head.mlp.fc1"))
    return tower.op("Add", x, tower.linear(hidden, "head.mlp.fc2"))


def _finished(tower: Tower, patches: str) -> onnx.ModelProto:
    size = tower.config.image_size
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["batch", size, size, 3])
    return tower.finish(_head(tower, _pooled(tower, patches)), pixels)


def image_graph(tower: Tower) -> onnx.ModelProto:
    """`pixels` (batch, size, size, 3) of uint8 RGB to `features` (batch, width)."""
    return _finished(tower, _patches(tower))


def _cover(tower: Tower) -> str:
    """(batch, regions, patches): each patch's share of each of the `boxes`."""
    grid = tower.config.image_size // tower.config.patch_size
    rows, columns = (each.astype(np.float32) for each in np.divmod(np.arange(grid * grid), grid))
    extents = []
    for axis, places in enumerate((columns, rows)):
        low, high = (tower.op("Slice", "boxes", [at], [at + 1], [2]) for at in (axis, axis + 2))
        # The margin gives a box without area the patch that it lies in.
        low = tower.op("Max", tower.op("Sub", low, 1e-4), places / grid)
        high = tower.op("Min", tower.op("Add", high, 1e-4), (places + 1) / grid)
        extents.append(tower.op("Relu", tower.op("Sub", high, low)))
    areas = tower.op("Mul", *extents)
    return tower.op("Div", areas, tower.op("ReduceSum", areas, [-1]))


def region_graph(tower: Tower) -> onnx.ModelProto:
    """`image_graph`, and from `boxes` (batch, regions, 4) to `regions` (batch, regions, width).

    A region is the mean of the patches under it, put through the pooling head. So one pass serves
    every box. The head's own attention would favour the few patches that sum up the whole picture.
    """
    width, patches = tower.config.hidden_size, _patches(tower)
    weight, bias = (
        np.split(tower.weight(f"head.attention.in_proj_{part}"), 3)[2]
        for part in ("weight", "bias")
    )
    x = _head(tower, tower.affine(tower.op("MatMul", _cover(tower), patches), weight, bias))
    tower.op("Div", x, tower.op("ReduceL2", x, [-1]), output="regions")
    model = _finished(tower, patches)
    for tensors, name, last in (
        (model.graph.input, "boxes", 4),
        (model.graph.output, "regions", width),
    ):
        tensors.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "boxes_each", last])
        )
    return model


def text_graph(tower: Tower) -> onnx.ModelProto:
    """`tokens` (batch, length) of int32, always padded to the full length, to `features`."""
    positions = tower.weight("embeddings.position_embedding.weight")
    table = tower.weight("embeddings.token_embedding.weight")
    if isinstance(tower, Int8Tower):  # in fp32 it would be half of the file
        x = tower.op(
            "Gather", tower.constant(table.astype(np.float16), "token_embedding"), "tokens"
        )
        x = tower.op("Cast", x, to=TensorProto.FLOAT)
    else:
        x = tower.op("Gather", table, "tokens")
    x = tower.encoder(tower.op("Add", x, tower.constant(positions, "position_embedding")))
    last = tower.op("Gather", x, len(positions) - 1, axis=1)
    tokens = helper.make_tensor_value_info("tokens", TensorProto.INT32, ["batch", len(positions)])
    return tower.finish(tower.linear(tower.norm(last, "final_layer_norm"), "head"), tokens)


def build(graph: str, folder: Path, spec: BackboneSpec, precision: str) -> onnx.ModelProto:
    side = "text" if graph == "text" else "vision"
    tower = (Int8Tower if precision == "int8" else Tower)(folder, side)
    graphs = {"backbone": image_graph, "region_backbone": region_graph, "text": text_graph}
    return graphs[graph](tower)

"""DETR (Carion et al., 2020) as an ONNX graph, written straight from its safetensors weights."""

import json
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper
from safetensors import safe_open

from engine.base.errors import EventcapError
from engine.graphs.backbones.layers import Layers
from engine.model.manifest import DETECTIONS

_RESNET = "model.backbone.conv_encoder.model"
_ARCHITECTURE = {
    "model_type": "detr",
    "dilation": False,
    "position_embedding_type": "sine",
    "activation_function": "relu",
    "num_queries": DETECTIONS,
}
_STRIDE = 32
_EPSILON = 1e-5
# ImageNet's, which DETR was trained with.
MEAN, DEVIATION = 255 * np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)


def _sine_positions(grid: int, width: int) -> np.ndarray:
    """(grid * grid, width): half of the channels tell the row, and half the column."""
    turns = np.arange(1, grid + 1) / (grid + 1e-6) * 2 * np.pi
    angles = turns[:, None] / 10000 ** (np.arange(0, width // 2, 2) / (width // 2))
    line = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(grid, -1)
    return np.hstack([line.repeat(grid, 0), np.tile(line, (grid, 1))]).astype(np.float32)


class Detr(Layers):
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        for name, usual in _ARCHITECTURE.items():
            if config.get(name, usual) != usual:
                raise EventcapError(f"{folder}: a detector needs {name} {json.dumps(usual)}")
        self.width = int(config["d_model"])
        super().__init__(self.width, config["encoder_attention_heads"], _EPSILON)
        self._file = safe_open(folder / "model.safetensors", "np")
        self._names = set(self._file.keys())
        self.activations: dict[str, str] = {}  # each ReLU's output, by its convolution

    def weight(self, name: str) -> np.ndarray:
        return np.asarray(self._file.get_tensor(name), np.float32)

    def _numbered(self, prefix: str, member: str) -> list[str]:
        names = (f"{prefix}.{index}" for index in count())
        return list(takewhile(lambda name: f"{name}.{member}.weight" in self._names, names))

    def blocks(self) -> Iterator[tuple[str, int]]:
        """The ResNet's bottlenecks, each with its stride."""
        for stage in range(1, 5):
            for at in range(len(self._numbered(f"{_RESNET}.layer{stage}", "conv1"))):
                yield f"layer{stage}.{at}", 2 if stage > 1 and at == 0 else 1

    def projects(self, block: str) -> bool:
        return f"{_RESNET}.{block}.downsample.0.weight" in self._names

    def folded(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A convolution's kernel and bias, with its frozen batch norm folded in."""
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        gain, shift, mean, variance = (
            self.weight(f"{_RESNET}.{norm}.{part}")
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + np.float32(_EPSILON))
        kernel = self.weight(f"{_RESNET}.{name}.weight")
        return kernel * scale[:, None, None, None], shift - mean * scale

    def _convolution(self, x: str, name: str, stride: int = 1) -> str:
        kernel, bias = self.folded(name)
        pads = [kernel.shape[-1] // 2] * 4
        return self.op("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads)

    def _activated(self, x: str, name: str, stride: int = 1, added: str = "") -> str:
        y = self._convolution(x, name, stride)
        self.activations[name] = self.op("Relu", self.op("Add", added, y) if added else y)
        return self.activations[name]

    def max_pool(self, x: str) -> str:
        return self.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def project(self, x: str, scale: np.ndarray | float = 1.0) -> str:
        """The ResNet's output, in units of `scale`, to (batch, cells, width)."""
        name = "model.input_projection"
        cells = self.op("Transpose", self.op("Reshape", x, [0, 0, -1]), perm=[0, 2, 1])
        weight = self.weight(f"{name}.weight")[..., 0, 0] * scale
        return self.affine(cells, weight, self.weight(f"{name}.bias"), name)

    def resnet(self, pixels: str) -> str:
        """(batch, size, size, 3) from 0 to 255, to (batch, cells, width)."""
        x = self.op("Div", self.op("Sub", pixels, MEAN), DEVIATION)
        x = self.max_pool(self._activated(self.op("Transpose", x, perm=[0, 3, 1, 2]), "conv1", 2))
        for block, stride in self.blocks():
            y = self._activated(self._activated(x, f"{block}.conv1"), f"{block}.conv2", stride)
            if self.projects(block):
                x = self._convolution(x, f"{block}.downsample.0", stride)
            x = self._activated(y, f"{block}.conv3", added=x)
        return self.project(x)

    def _attend(self, x: str, name: str, *sources: str) -> str:
        parts = (
            self.linear(each, f"{name}.{p}_proj") for each, p in zip(sources, "qkv", strict=True)
        )
        mixed = self.linear(self.attention(*parts), f"{name}.out_proj")
        return self.norm(self.op("Add", x, mixed), f"{name}_layer_norm")

    def _feed_forward(self, x: str, layer: str) -> str:
        y = self.linear(self.op("Relu", self.linear(x, f"{layer}.fc1")), f"{layer}.fc2")
        return self.norm(self.op("Add", x, y), f"{layer}.final_layer_norm")

    def transformer(self, cells: str, grid: int) -> str:
        """(batch, cells, width) to (batch, queries, width)."""
        positions = self.constant(_sine_positions(grid, self.width), "cell_positions")
        for layer in self._numbered("model.encoder.layers", "fc1"):
            placed = self.op("Add", cells, positions)
            cells = self._attend(cells, f"{layer}.self_attn", placed, placed, cells)
            cells = self._feed_forward(cells, layer)
        table = self.weight("model.query_position_embeddings.weight")
        keys, queries = self.op("Add", cells, positions), self.constant(table, "query_positions")
        # Zeros, with the batch's length.
        x = self.op("Mul", self.op("ReduceMean", cells, [1]), np.zeros_like(table))
        for layer in self._numbered("model.decoder.layers", "fc1"):
            placed = self.op("Add", x, queries)
            x = self._attend(x, f"{layer}.self_attn", placed, placed, x)
            x = self._attend(x, f"{layer}.encoder_attn", self.op("Add", x, queries), keys, cells)
            x = self._feed_forward(x, layer)
        return self.norm(x, "model.decoder.layernorm")


def detector_graph(detr: Detr, size: int) -> onnx.ModelProto:
    """`pixels` (batch, size, size, 3) of uint8 RGB to `detections` (batch, 100, 5) and `classes`.

    A detection is its left, top, right and bottom as shares of the picture, and then the
    probability of its likeliest class of object. `classes` (batch, 100) has that class's number.
    """
    pixels = detr.op("Cast", "pixels", to=TensorProto.FLOAT)  # all that TensorRT does with uint8
    shape = detr.constant([0, size, size, 3], "pixels_shape")  # which tells the kernel the size
    cells = detr.resnet(detr.op("Reshape", pixels, shape))
    x = detr.transformer(cells, -(-size // _STRIDE))
    classes = detr.op("Softmax", detr.linear(x, "class_labels_classifier"), axis=-1)
    objects = detr.op("Slice", classes, [0], [-1], [2])  # the last class is "no object"
    for layer in (0, 1):
        x = detr.op("Relu", detr.linear(x, f"bbox_predictor.layers.{layer}"))
    centred = detr.op("Sigmoid", detr.linear(x, "bbox_predictor.layers.2"))
    middle, half = (detr.op("Slice", centred, [at], [at + 2], [2]) for at in (0, 2))
    half = detr.op("Mul", half, 0.5)
    corners = [detr.op("Clip", detr.op(side, middle, half), 0.0, 1.0) for side in ("Sub", "Add")]
    detr.op("Concat", *corners, detr.op("ReduceMax", objects, [2]), axis=2, output="detections")
    likeliest = detr.op("ArgMax", objects, axis=2, keepdims=0)
    detr.op("Cast", likeliest, to=TensorProto.FLOAT, output="classes")

    return detr.model(
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["batch", size, size, 3])],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", DETECTIONS, *last])
            for name, last in (("detections", [5]), ("classes", []))
        ],
    )

"""DETR with its ResNet in int8 and its linear layers' weights in int16.

The detector kernel (csrc/cpu/detector_weights.cc) reads this graph's tensors by their names. The
graph holds levels in floats, so a runtime gives nearly the kernel's results, at fp32's speed.

Every ReLU's output has fixed scales, so nothing depends on the batch. They come from each channel's
peak and mean over some pictures, which `python -m export.detector_ranges` measures.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from engine.graphs.backbones.detr_layers import DEVIATION, MEAN, Detr
from engine.graphs.quantize import quantized_weight

_GREY = 116  # the level that pads the picture: near ImageNet's mean in all three channels
_LENGTH = 32000  # of a column of int16 weights


class _Levels(NamedTuple):
    """A tensor of (batch, channels, side, side), with a scale and a mean for each channel."""

    name: str
    scale: np.ndarray  # what a level stands for
    mean: np.ndarray  # in levels


class Int8Detr(Detr):
    def __init__(self, folder: Path, ranges: Mapping[str, np.ndarray]) -> None:
        super().__init__(folder)
        self._ranges = ranges

    def affine(self, x: str, weight: np.ndarray, bias: np.ndarray, name: str = "") -> str:
        scale = np.maximum(np.linalg.norm(weight, axis=1), 1e-12) / np.float32(_LENGTH)
        levels = self.constant(np.rint(weight.T / scale).astype(np.int16), f"{name}.levels")
        product = self.op("MatMul", x, self.op("Cast", levels, to=TensorProto.FLOAT))
        product = self.op("Mul", product, self.constant(scale, f"{name}.scale"))
        return self.op("Add", product, self.constant(bias, f"{name}.bias"))

    def _channels(self, values: np.ndarray, name: str) -> str:
        return self.op("Unsqueeze", self.constant(values.astype(np.float32), name), [1, 2])

    def _convolve(
        self,
        x: _Levels,
        name: str,
        kernel: np.ndarray,
        bias: np.ndarray,
        stride: int = 1,
        added: _Levels | None = None,
    ) -> _Levels:
        """A convolution, perhaps a shortcut, and the ReLU."""
        peak, mean = self._ranges[name].astype(np.float32)
        # Between one scale for the tensor and one for each channel. That leaves room above the
        # peak of a channel that the pictures seldom excited.
        top = max(peak.max(), 1e-6)
        unit = np.sqrt(np.maximum(peak, top / 64) * top) / 255
        exact = (kernel * x.scale[:, None, None]).transpose(2, 3, 1, 0)
        flat, scale = quantized_weight(exact.reshape(-1, len(kernel)))
        levels = flat.reshape(exact.shape)
        # Inputs are never negative, so rounding the weights moves the mean of an output.
        bias = bias + x.mean @ (exact - levels * scale).sum((0, 1))

        weight = self.op("Cast", self.constant(levels, f"{name}.levels"), to=TensorProto.FLOAT)
        weight = self.op("Transpose", weight, perm=[3, 2, 0, 1])
        y = self.op("Conv", x.name, weight, strides=[stride] * 2, pads=[len(levels) // 2] * 4)
        y = self.op("Mul", y, self._channels(scale / unit, f"{name}.scale"))
        y = self.op("Add", y, self._channels(bias / unit, f"{name}.bias"))
        if added:
            factor = self._channels(added.scale / unit, f"{name}.shortcut_scale")
            y = self.op("Add", y, self.op("Mul", added.name, factor))
        return _Levels(self.op("Round", self.op("Clip", y, 0.0, 255.0)), unit, mean / unit)

    def _block(self, x: _Levels, block: str, stride: int) -> _Levels:
        reduce, middle, expand = (f"{block}.conv{at}" for at in (1, 2, 3))
        y = self._convolve(x, reduce, *self.folded(reduce))
        y = self._convolve(y, middle, *self.folded(middle), stride)
        kernel, bias = self.folded(expand)
        if not self.projects(block):
            return self._convolve(y, expand, kernel, bias, added=x)
        # The shortcut's projection joins the last convolution, so its sums are never rounded.
        other_kernel, other_bias = self.folded(f"{block}.downsample.0")
        sampled = self.op("Slice", x.name, [0, 0], [2**30] * 2, [2, 3], [stride] * 2)
        both = _Levels(
            self.op("Concat", y.name, sampled, axis=1),
            np.append(y.scale, x.scale),
            np.append(y.mean, x.mean),
        )
        return self._convolve(both, expand, np.hstack([kernel, other_kernel]), bias + other_bias)

    def resnet(self, pixels: str) -> str:
        grey = self.op("Cast", self.constant([_GREY], "conv1.zero"), to=TensorProto.FLOAT)
        centred = self.op("Transpose", self.op("Sub", pixels, grey), perm=[0, 3, 1, 2])
        x = _Levels(centred, 1 / DEVIATION, MEAN - _GREY)
        kernel, bias = self.folded("conv1")
        x = self._convolve(x, "conv1", kernel, bias - kernel.sum((2, 3)) @ (x.mean * x.scale), 2)
        x = x._replace(name=self.max_pool(x.name))
        for block, stride in self.blocks():
            x = self._block(x, block, stride)
        return self.project(x.name, x.scale)

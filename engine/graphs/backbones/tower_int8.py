"""SigLIP's blocks in int8, for ONNX Runtime on the CPU. It needs no calibration data.

The tower kernel (csrc/cpu/tower_weights.cc) reads these graphs' tensors by their names.

A few channels are hundreds of times as large as the rest, and would take all of a row's 8 bits.
Rotations, which the weights undo, spread them over many channels first (Ashkboos et al., 2024).
"""

import math
from functools import cached_property

import numpy as np
import onnx
from onnx import helper

from engine.graphs.backbones.tower import Tower
from engine.graphs.quantize import LEVELS, ZERO, quantized_weight

_DEVIATIONS = 4.0  # kept of a normalized and rotated channel, which is nearly Gaussian
_BLOCK = 32  # of the MLP's hidden channels that are rotated together, at run time
_CONTRIB = "com.microsoft"


def _hadamard(size: int) -> np.ndarray:
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / np.float32(size**0.5)


class Int8Tower(Tower):
    @cached_property
    def _rotation(self) -> np.ndarray:
        """Random, but it leaves the constant vector alone, so it commutes with layer norm."""
        width = self.config.hidden_size
        columns = np.random.RandomState(0).standard_normal((2, width, width))
        columns[..., 0] = 1
        first, second = np.linalg.qr(columns).Q
        return (first @ second.T).astype(np.float32)

    def _product(self, name: str, x: str, scale: float, weight: np.ndarray, *bias: str) -> str:
        levels, scales = quantized_weight(weight)
        tensors = {"weight": levels, "input_scale": scale, "weight_scale": scales}
        inputs = (self.constant(value, f"{name}.{part}") for part, value in tensors.items())
        return self.op("MatMulIntegerToFloat", x, *inputs, ZERO, np.int8(0), *bias, domain=_CONTRIB)

    def read(self, stream: str, norm: str, *layers: str) -> list[str]:
        gain, shift = self.weight(f"{norm}.weight"), self.weight(f"{norm}.bias")
        epsilon, step = self.config.layer_norm_eps, _DEVIATIONS / LEVELS
        normed = self.op("LayerNormalization", stream, np.ones_like(gain), epsilon=epsilon)
        x, outputs = self.op("QuantizeLinear", normed, step, ZERO), []
        for name in layers:
            weight = self.weight(f"{name}.weight")
            bias = self.constant(self.weight(f"{name}.bias") + weight @ shift, f"{name}.bias")
            outputs.append(self._product(name, x, step, (weight * gain @ self._rotation).T, bias))
        return outputs

    def write(self, stream: str, x: str, layer: str) -> str:
        weight = self.weight(f"{layer}.weight").T @ self._rotation
        if layer.endswith("fc2"):  # GELU stands in the way of a rotation made once
            block = math.gcd(_BLOCK, len(weight))
            x = self.op("MatMul", self.op("Reshape", x, [-1, block]), _hadamard(block))
            weight = (_hadamard(block) @ weight.reshape(-1, block, weight.shape[1])).reshape(
                weight.shape
            )
        rows = self.op("Reshape", x, [-1, len(weight)])
        peaks = self.op("Max", self.op("ReduceMax", self.op("Abs", rows), [-1]), 1e-12)
        unit = self.op("QuantizeLinear", self.op("Div", rows, peaks), 1 / LEVELS, ZERO)
        y = self.op("Mul", self._product(layer, unit, 1 / LEVELS, weight), peaks)
        bias = self.weight(f"{layer}.bias") @ self._rotation
        y = self.op("Add", y, self.constant(bias, f"{layer}.bias"))
        return self.op("Add", stream, self.op("Reshape", y, self.op("Shape", stream)))

    def encoder(self, x: str) -> str:
        rotated = super().encoder(self.op("MatMul", x, self.constant(self._rotation, "rotation")))
        return self.op("MatMul", rotated, self.constant(self._rotation.T, "unrotation"))

    def finish(self, pooled: str, source: onnx.ValueInfoProto) -> onnx.ModelProto:
        model = super().finish(pooled, source)
        model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
        return model

"""The layers of a transformer as ONNX nodes, over weights that are found by name."""

import numpy as np

from engine.graphs.builder import GraphBuilder


class Layers(GraphBuilder):
    def __init__(self, width: int, heads: int, epsilon: float) -> None:
        super().__init__()
        self._heads, self._depth, self._epsilon = heads, width // heads, epsilon

    def weight(self, name: str) -> np.ndarray:
        raise NotImplementedError

    def affine(self, x: str, weight: np.ndarray, bias: np.ndarray, name: str = "") -> str:
        product = self.op("MatMul", x, self.constant(weight.T, name and f"{name}.weight"))
        return self.op("Add", product, self.constant(bias, name and f"{name}.bias"))

    def linear(self, x: str, name: str) -> str:
        return self.affine(x, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"), name)

    def norm(self, x: str, name: str) -> str:
        scale, bias = (
            self.constant(self.weight(key), key) for key in (f"{name}.weight", f"{name}.bias")
        )
        return self.op("LayerNormalization", x, scale, bias, epsilon=self._epsilon)

    def attention(self, query: str, key: str, value: str) -> str:
        def split(x: str, order: list[int]) -> str:
            heads = self.op(
                "Reshape", x, self.constant([0, 0, self._heads, self._depth], "heads_shape")
            )
            return self.op("Transpose", heads, perm=order)

        query = self.op("Mul", split(query, [0, 2, 1, 3]), float(self._depth**-0.5))
        weights = self.op("Softmax", self.op("MatMul", query, split(key, [0, 2, 3, 1])), axis=-1)
        mixed = self.op("MatMul", weights, split(value, [0, 2, 1, 3]))
        return self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

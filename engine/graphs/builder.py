"""A thin way to write ONNX graphs as expressions, for the graphs that are made without torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 20
IR_VERSION = 10


class GraphBuilder:
    def __init__(self, prefix: str = "t") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._prefix = prefix
        self._count = 0
        self._taken: set[str] = set()

    def _name(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}"

    def constant(self, value: Any, name: str = "") -> str:
        """A `name` lets a kernel find it. One that is already taken gives way to a number."""
        array = np.asarray(value, dtype=np.float32 if isinstance(value, float) else None)
        name = name if name and name not in self._taken else self._name()
        self._taken.add(name)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Adds a node. An input is a tensor's name, or else a value, which becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = output or self._name()
        self.nodes.append(helper.make_node(kind, names, [output], name=output, **attributes))
        return output

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "eventcap", inputs, outputs, self.initializers)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def save(model: onnx.ModelProto, path: Path) -> None:
    """Weights go in a file of their own, which ONNX Runtime maps instead of parsing."""
    onnx.save(model, path, save_as_external_data=True, location=f"{path.stem}.weights")

"""Traces the model's graphs to ONNX, with their weights left in the folder's safetensors file."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from onnx.external_data_helper import set_external_data

from engine.graphs.builder import IR_VERSION, OPSET
from engine.kernels.abi import FIRST_WORD, PAD
from engine.model.manifest import Sizes
from training.models.graphs import Graph

# All different and above 1, or the tracer would take them for equal or for constants.
_TRACED = {"videos": 3, "frames": 11, "proposals": 7, "beams": 5, "sentences": 6, "words": 9}
_TRACED |= {"images": 4, "regions": 13, "cells": 17, "sequences": 10}


def example_inputs(graph: Graph, sizes: Sizes, axes: dict[str, int]) -> dict[str, torch.Tensor]:
    """Random inputs that the graph can take, with its dynamic axes at the lengths in `axes`."""
    random, known, frames = torch.Generator().manual_seed(0), asdict(sizes) | axes, axes["frames"]
    known["gates"] = (4 + sizes.copy_concepts) * sizes.width  # and the evidence head's input
    ranges = {
        "lengths": (1, frames + 1),
        "tokens": (FIRST_WORD, sizes.vocabulary),
        "video": (0, axes["videos"]),
        "spans": (0, frames),
    }
    inputs = {}
    for name, names in graph.inputs.items():
        shape = [known[axis] if isinstance(axis, str) else axis for axis in names]
        if name in ranges:
            inputs[name] = torch.randint(*ranges[name], shape, generator=random, dtype=torch.int32)
        else:
            inputs[name] = torch.randn(shape, generator=random) / 2
    if "spans" in inputs:
        inputs["spans"] = inputs["spans"].sort().values + torch.tensor([0, 1], dtype=torch.int32)
    if "sentences" in graph.inputs.get("tokens", ()):
        inputs["tokens"][..., ::2, 2:] = PAD
    return inputs


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hides the exporter's many warnings. `verify_graph` checks the result instead."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def trace(graph: Graph, sizes: Sizes) -> onnx.ModelProto:
    dynamic = [
        {at: axis for at, axis in enumerate(names) if axis in _TRACED}
        for names in graph.inputs.values()
    ]
    with _silence_exporter():
        program = torch.onnx.export(
            graph,
            tuple(example_inputs(graph, sizes, _TRACED).values()),
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            dynamic_shapes=tuple(dynamic),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        weights = set(program.model.graph.initializers)

        def should_fold(node: onnxscript.ir.Node) -> bool | None:
            """Never a node that reads a weight: its result would be a second copy."""
            return (
                False
                if any(each is not None and each.name in weights for each in node.inputs)
                else None
            )

        onnxscript.optimizer.fold_constants(
            program.model, onnx_shape_inference=True, should_fold=should_fold
        )
        onnxscript.optimizer.remove_unused_nodes(program.model)
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    # The exporter's notes hold stack traces, with the paths of the machine that ran it.
    body = model.graph
    parts: list[Any] = [model, body, *body.node, *body.input, *body.output, *body.initializer]
    for part in parts:
        del part.metadata_props[:]
    del body.value_info[:]
    return model


def use_external_weights(model: onnx.ModelProto, weights: Path) -> None:
    """A safetensors file is raw tensors after a header, so ONNX can use it as external data.

    A tensor that is stored in fp16 gets a Cast, which runtimes fold as they load the graph.
    """
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        base = file.tell()
    for tensor in model.graph.initializer:
        if stored := header.get(tensor.name.removeprefix("model.")):
            start, end = stored["data_offsets"]
            set_external_data(tensor, weights.name, base + start, end - start)
            tensor.ClearField("raw_data")
            if stored["dtype"] == "F16":
                name, full = tensor.name, tensor.data_type
                tensor.name, tensor.data_type = f"{name}.stored", onnx.TensorProto.FLOAT16
                cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=full)
                model.graph.node.insert(0, cast)

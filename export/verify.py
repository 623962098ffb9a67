"""Checks an exported graph against PyTorch, at sizes that it was not traced with."""

from pathlib import Path

import numpy as np
import torch

from engine.base.errors import EventcapError, first_line
from engine.model.manifest import Sizes
from engine.runners.ort import open_session
from export.graphs import example_inputs
from training.models.graphs import Graph

_OTHER_SIZES = (
    {"videos": 1, "frames": 1, "proposals": 1, "beams": 1, "sentences": 1, "words": 1},
    {"videos": 4, "frames": 37, "proposals": 15, "beams": 2, "sentences": 3, "words": 20},
)
_OTHER_REGIONS = (
    {"images": 1, "regions": 2, "cells": 1, "sequences": 1},
    {"images": 3, "regions": 20, "cells": 48, "sequences": 5},
)
_TOLERANCE = 1e-3


def verify_graph(path: Path, graph: Graph, sizes: Sizes) -> None:
    session = open_session(path, threads=1)
    used = {axis for names in graph.inputs.values() for axis in names}
    for axes in map(dict.__or__, _OTHER_SIZES, _OTHER_REGIONS):
        inputs = example_inputs(graph, sizes, axes)
        with torch.inference_mode():
            expected = [each.numpy() for each in graph(*inputs.values())]
        where = f"{path.name} at " + ", ".join(
            f"{count} {axis}" for axis, count in axes.items() if axis in used
        )
        try:
            found = session.run(
                list(graph.outputs), {name: x.numpy() for name, x in inputs.items()}
            )
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise EventcapError(f"{where} does not run: {first_line(error)}") from error
        for name, actual, target in zip(graph.outputs, found, expected, strict=True):
            if actual.shape != target.shape or not np.allclose(
                actual, target, _TOLERANCE, _TOLERANCE
            ):
                raise EventcapError(f"{where} disagrees with PyTorch on {name}")

"""Each graph of the reference model at the round's shapes, beside the module it came from."""

from functools import cache

import numpy as np
import pytest
import torch

from benchmarks.harness import Contender, Schedule
from benchmarks.peers.runtimes import onnx_runtime
from benchmarks.reference_model import SIZES
from benchmarks.reference_round import BEAMS, PROPOSALS
from benchmarks.results import GRAPHS_TABLE, Workload
from engine.graphs.files import GraphFiles
from engine.kinds.registry import ECSL, KINDS
from export.graphs import example_inputs
from training.models.graphs import graph_modules
from training.run.checkpoint import load_model_folder

BATCHES = {1: 1, 4: 1}
MOST_ERROR = {"fp32": 1e-4, "int8": 0.05}  # as a share of the output's length


@pytest.fixture(scope="module")
def modules(reference_model):
    return graph_modules(load_model_folder(reference_model).model, fold=True)


@pytest.mark.parametrize("graph", KINDS[ECSL].layout.graphs)
def test_graph(compare, reference_model, modules, graph, threads):
    module = modules[graph]

    @cache
    def inputs(videos):
        axes = {"frames": SIZES.max_frames, "beams": BEAMS, "words": SIZES.max_words}
        axes |= {
            "videos": videos,
            "proposals": videos * len(PROPOSALS),
            "sentences": len(PROPOSALS),
        }
        made = example_inputs(module, SIZES, axes)
        for name in made.keys() & {"h1", "h2"}:  # an LSTM's outputs, which int8 knows to be bounded
            made[name].tanh_()
        return {name: each.numpy() for name, each in made.items()}

    @torch.inference_mode()
    def in_torch(given, _):
        found = module(*map(torch.from_numpy, given.values()))
        return dict(zip(module.outputs, (each.numpy() for each in found), strict=True))

    def on_ort(precision):
        session = onnx_runtime(GraphFiles(reference_model, precision)(graph), threads)
        name = f"ONNX Runtime, {precision}"
        return Contender(name, lambda: lambda given, _: session(given), BATCHES, precision)

    def check(contender, batch, run):
        found = run(inputs(batch))
        for name, wanted in in_torch(inputs(batch), batch).items():
            error = np.sqrt(np.square(found[name] - wanted).sum() / np.square(wanted).sum())
            assert error <= MOST_ERROR[contender.precision], name

    precisions = ("fp32", "int8") if graph.startswith("step") else ("fp32",)
    compare(
        Workload(GRAPHS_TABLE, graph, "video"),
        [Contender("PyTorch", lambda: in_torch, BATCHES, peer=True), *map(on_ort, precisions)],
        Schedule(8, lambda _, batch: (inputs(batch), batch), check, processes=False, repeats=2),
    )

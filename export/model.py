"""Writes a trained model as the files of a model folder."""

import json
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors.torch import save
from torch import Tensor

from engine.base.console import progress_bar
from engine.kernels.ops import fixed_proposals
from engine.kinds.golden import write_golden
from engine.kinds.registry import kind_of
from engine.model import folder
from export.folder import write_manifest
from export.graphs import trace, use_external_weights
from export.verify import verify_graph
from training.models.kinds import graphs_of
from training.run.checkpoint import Trained


def _sample_inputs(trained: Trained) -> dict[str, np.ndarray]:
    """Inputs for the golden outputs: synthetic scenes and spans, or synthetic regions."""
    random, sizes = np.random.default_rng(0), trained.manifest.sizes
    mean = trained.model.feature_mean.numpy()
    if regions := trained.manifest.regions:
        shape = min(sizes.max_frames, 3), regions.count, sizes.features
        rows = random.normal(size=shape) + np.atleast_2d(mean)[-1]
        if classes := regions.classes:  # one-hot, or int8 is tried far from any real input
            rows[..., -classes:] = np.eye(classes)[random.integers(classes, size=shape[:2])]
        return {"features": rows.astype(np.float32)}
    scenes = random.normal(size=(3, sizes.features)).repeat(4, axis=0)[: sizes.max_frames]
    features = scenes + random.normal(0, 0.3, scenes.shape) + mean
    spans = np.array(fixed_proposals(len(features))[:10], np.int32)
    return {"features": features.astype(np.float32), "spans": spans}


def _in_fp16(name: str, weight: Tensor) -> Tensor:
    """A matrix in fp16, unless it would overflow or underflow.

    Vectors save no space, and the features' mean is subtracted from values close to it.
    """
    if weight.dim() < 2 or name == "feature_mean":
        return weight
    rounded = weight.half()
    return rounded if (rounded - weight).abs().max() <= 2**-10 * weight.abs().max() else weight


def write_model(trained: Trained, target: Path, half: bool = False) -> None:
    """Fills the empty folder `target`. With `half`, the weights are stored in fp16."""
    model, sizes = trained.model.eval(), trained.manifest.sizes
    weights = {name: each.cpu() for name, each in model.state_dict().items()}
    if half:
        weights = {name: _in_fp16(name, each) for name, each in weights.items()}
        model = deepcopy(model)
        model.load_state_dict(weights)  # the graphs' check and the golden outputs use these values
    (target / folder.WEIGHTS).write_bytes(save(weights, {"sizes": json.dumps(asdict(sizes))}))
    vocabulary = asdict(trained.vocabulary)
    (target / folder.VOCABULARY).write_text(json.dumps(vocabulary) + "\n")
    for name, graph in progress_bar(graphs_of(model, fold=False).items(), "exporting", "graph"):
        traced = trace(graph, sizes)
        use_external_weights(traced, target / folder.WEIGHTS)
        (target / f"{name}.onnx").write_bytes(traced.SerializeToString())
        verify_graph(target / f"{name}.onnx", graph, sizes)
    oracle = kind_of(trained.manifest).reference(model, trained.manifest)
    write_golden(oracle, _sample_inputs(trained), target / folder.GOLDEN)
    write_manifest(trained.manifest, target)

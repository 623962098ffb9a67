"""The exported graphs, with attention inside the step, on plain ONNX Runtime or OpenVINO."""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from benchmarks.peers.search import beam_search, localize_padded, padded_videos
from engine.graphs.files import GraphFiles
from engine.kinds.registry import open_model
from engine.model.vocabulary import Words
from engine.search.interface import Caption, Localization, Proposal

Tensors = dict[str, np.ndarray]
Session = Callable[[Tensors], Tensors]


def onnx_runtime(path: Path, threads: int) -> Session:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # as eventcap's have
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def import_openvino() -> Any:
    # Importing OpenVINO reports the import. Not every version heeds the variable, but all fall
    # back on a stub when the telemetry package cannot be imported.
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    cast(Any, sys.modules)["openvino_telemetry"] = None
    return importlib.import_module("openvino")


def openvino(path: Path, threads: int, static: bool = False) -> Session:
    """With `static`, the graph is compiled for each shape that it meets."""
    core = import_openvino().Core()
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }

    @cache
    def request(shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> Any:
        model = core.read_model(path)
        if shapes:
            model.reshape({name: list(shape) for name, shape in shapes})
        return core.compile_model(model, "CPU", settings).create_infer_request()

    def run(inputs: Tensors) -> Tensors:
        shapes = tuple((name, each.shape) for name, each in inputs.items()) if static else ()
        found = request(shapes).infer(inputs, share_inputs=True, share_outputs=True)
        return {name: array for port, array in found.items() for name in port.get_names()}

    return run


class _Decoder:
    def __init__(self, step: Session, inputs: Tensors) -> None:
        self._step, self._inputs = step, inputs

    def step(self, tokens: np.ndarray) -> np.ndarray:
        self._outputs = self._step(self._inputs | {"tokens": tokens.astype(np.int32)})
        logits = self._outputs["logits"]
        logits -= logits.max(-1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(-1, keepdims=True))
        return logits

    def top(self, totals: np.ndarray, count: int) -> np.ndarray:
        # For a few of many, repeated argmax is much quicker than argpartition.
        left, rows, indices = totals.copy(), np.arange(len(totals)), []
        for _ in range(count):
            indices.append(left.argmax(1))
            left[rows, indices[-1]] = -np.inf
        return np.stack(indices, axis=1)

    def reorder(self, kept: np.ndarray, parents: np.ndarray) -> None:
        for name in ("video", "spans"):
            self._inputs[name] = self._inputs[name][kept]
        for name in ("h1", "c1"):
            self._inputs[name] = self._outputs[f"next_{name}"][kept]
        for name in ("h2", "c2"):
            self._inputs[name] = self._outputs[f"next_{name}"][kept[:, None], parents]


class PlainRuntime:
    description = "the exported graphs, and a search in NumPy"

    def __init__(
        self,
        runtime: Callable[[Path, int], Session],
        model: Path | None,
        threads: int,
        precision: str = "fp32",
    ) -> None:
        folder = open_model(model)
        self.manifest = folder.manifest
        self._isab = runtime(folder.graph("isab"), threads)
        self._step = runtime(GraphFiles(folder, precision)("step_with_attention"), threads)
        self._localizer = runtime(folder.graph("localizer"), threads)

    def encode(self, videos: Sequence[np.ndarray]) -> None:
        features, self._lengths = padded_videos(videos)
        self._videos = self._isab({"features": features, "lengths": self._lengths})

    def unit_features(self, video: int) -> np.ndarray:
        return self._videos["unit"][video, : self._lengths[video]]

    def caption(self, proposals: Sequence[Proposal], beams: int) -> list[Caption]:
        if not proposals:
            return []
        count, width = len(proposals), self.manifest.sizes.width
        inputs = {
            **{name: self._videos[name] for name in ("values", "keys")},
            "video": np.array([each.video for each in proposals], np.int32),
            "spans": np.array([each.span for each in proposals], np.int32),
            **dict.fromkeys(("h1", "c1"), np.zeros((count, width), np.float32)),
            **dict.fromkeys(("h2", "c2"), np.zeros((count, beams, width), np.float32)),
        }
        return beam_search(_Decoder(self._step, inputs), count, beams, self.manifest)

    def localize(self, sentences: Sequence[Sequence[Words]]) -> list[Localization]:
        def localizer(tokens: np.ndarray) -> list[np.ndarray]:
            inputs = {"concept_frames": self._videos["concept_frames"], "lengths": self._lengths}
            found = self._localizer(inputs | {"tokens": tokens})
            return [found[name].copy() for name in ("word_weights", "frame_weights")]

        return localize_padded(localizer, sentences, self._lengths)

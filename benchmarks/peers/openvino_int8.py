"""The backbone's fp32 graph, quantized by NNCF as its guide advises, and run by OpenVINO."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import Run
from benchmarks.peers.runtimes import import_openvino
from engine.base.storage import atomic
from engine.graphs.pretrained import SIGLIP, backbone_graph


def _pixels(picture: np.ndarray) -> np.ndarray:
    size = SIGLIP.size, SIGLIP.size
    return np.array(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))[None]


def quantized(path: Path, pictures: Iterable[np.ndarray]) -> Path:
    """Unless `path` is there already, it is made, with `pictures` to calibrate on."""
    if not path.exists():
        openvino = import_openvino()
        import nncf

        nncf.set_log_level(logging.ERROR)
        model = openvino.Core().read_model(backbone_graph(SIGLIP, None, "fp32"))
        model.reshape([1, SIGLIP.size, SIGLIP.size, 3])
        samples = list(map(_pixels, pictures))
        model = nncf.quantize(
            model,
            nncf.Dataset(samples),
            model_type=nncf.ModelType.TRANSFORMER,  # which includes SmoothQuant
            subset_size=len(samples),
        )
        with atomic(path) as scratch:
            openvino.serialize(model, scratch, path.with_suffix(".bin"))
    return path


def pictures_to_features(path: Path, threads: int) -> Run:
    """A frame on each thread, while the caller's thread decodes the next."""
    openvino = import_openvino()
    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": threads}
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(path, "CPU", settings), threads)
    rows: dict[int, np.ndarray] = {}

    def keep(request: Any, at: int) -> None:
        rows[at] = request.get_output_tensor().data[0].copy()

    def run(pictures: Iterable[np.ndarray], _: int) -> np.ndarray:
        rows.clear()
        for at, picture in enumerate(pictures):
            queue.start_async([_pixels(picture)], at)
        queue.wait_all()
        return np.stack([rows[at] for at in range(len(rows))])

    queue.set_callback(keep)
    return run

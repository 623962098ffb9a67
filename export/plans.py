"""Adds TensorRT plans to a model folder."""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace

from engine.base.errors import Unavailable
from engine.devices.cuda import CudaDevice
from engine.graphs.files import GraphFiles
from engine.kinds.loading import trt_engine
from engine.model.folder import TEXT
from engine.runners.trt.library import load_tensorrt
from engine.runners.trt.plans import Plans, precisions

_log = logging.getLogger("eventcap")


def device_to_build_on() -> CudaDevice | None:
    """None where TensorRT-RTX is to build without a GPU."""
    trt = load_tensorrt()
    try:
        return CudaDevice()
    except Unavailable:
        if not trt.is_rtx:
            raise
        return None


def add_plans(
    files: GraphFiles, names: Sequence[str], device: CudaDevice | None, only: str | None
) -> None:
    """Builds through the plan cache, so that `--engine trt` need not build them again."""
    model, gpu = files.model, device.gpu if device else None
    for precision in (only,) if only else precisions(load_tensorrt(), gpu):
        graphs = replace(files, precision=precision, folded=True)
        if device:
            _, backbone = trt_engine(graphs, capture=False)
            if model.manifest.backbone:
                backbone.open_runner()
            if TEXT in names and backbone.open_text:
                backbone.open_text()
        plans, folder = Plans(load_tensorrt(), graphs, gpu), model.path / "trt" / precision
        folder.mkdir(parents=True)
        for name in names:
            shutil.copyfile(plans.path(name), folder / f"{name}.plan")
        built = {"tensorrt": plans.trt.name, "gpu": plans.target, "checked": device is not None}
        (folder / "built.json").write_text(json.dumps(built, indent=1) + "\n")
    if not device:
        _log.warning(
            "there is no GPU here, so the engines are built but have not been run or checked"
        )

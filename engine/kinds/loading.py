"""Opens a model on the engine that was asked for, or says why it cannot run."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from engine.base.errors import Cancelled, EventcapError, GoldenMismatch, Unavailable
from engine.base.options import Runtime
from engine.devices.base import Device, require_nvidia_driver
from engine.devices.cpu import CpuDevice
from engine.extraction.batcher import IN_FLIGHT
from engine.extraction.extractor import Backbone, GpuBatching, cpu_workers
from engine.graphs.files import GraphFiles
from engine.kinds.base import AnyModelRunner, Kind
from engine.kinds.golden import check_golden
from engine.kinds.registry import kind_of, open_model
from engine.model.folder import TEXT, Folder, ModelFolder
from engine.runners.base import Runner
from engine.runners.ort import OrtRunner

# The precisions of each engine on each device, in the order that `auto` tries them.
SUPPORTED = {
    ("trt", "cuda"): ("fp32", "fp16"),
    ("ort", "cuda"): ("fp32", "fp16"),
    ("ort", "cpu"): ("fp32", "int8"),
    ("torch", "cuda"): ("fp32", "fp16"),
    ("torch", "cpu"): ("fp32",),
    ("reference", "cpu"): ("fp32",),
}


def open_device(name: str, sleeps: bool = False) -> Device:
    if name == "cpu":
        return CpuDevice()
    from engine.devices.cuda import CudaDevice

    return CudaDevice(sleeps)


def candidates(runtime: Runtime, usual: str) -> list[tuple[str, str, str]]:
    """Engines with their device and precision. Unless one is asked for, a GPU takes fp16, and a
    CPU the model's `usual`, or fp32 where there is none."""
    precision = runtime.precision or usual
    wanted = (precision,) if runtime.precision else ("fp16", usual, "fp32")
    names = ("trt", "ort") if runtime.engine == "auto" else (runtime.engine,)
    device = runtime.device or {"auto": None, "trt": "cuda"}.get(runtime.engine, "cpu")
    found = [
        (name, own, usable[0])
        for (name, own), precisions in SUPPORTED.items()
        if name in names
        and device in (None, own)
        and (usable := [each for each in wanted if each in precisions])
    ]
    if not found:
        offers = (
            f"{' or '.join(each)} on {own}"
            for (name, own), each in SUPPORTED.items()
            if name == names[-1]
        )
        raise EventcapError(
            f"the {names[-1]} engine runs {', and '.join(offers)}; not {precision} on {device}"
        )
    return found


def _cuda_graphs_enabled() -> bool:
    return os.environ.get("EVENTCAP_CUDA_GRAPHS") != "0"


def _torch_engine(name: str, device: str, graphs: GraphFiles, threads: int) -> AnyModelRunner:
    try:
        import torch
    except ImportError as error:
        raise Unavailable(
            f"the {name} engine needs torch; install eventcap with its [train] extra"
        ) from error
    from engine.runners.torch import TorchRunner
    from training.run.checkpoint import load_model_folder

    torch.set_num_threads(threads)
    manifest, weights = graphs.model.manifest, load_model_folder(graphs.model).model
    if name == "reference":
        return kind_of(manifest).reference(weights, manifest)
    chosen = open_device(device)
    with chosen.active():
        runner = TorchRunner(weights, chosen, graphs.precision, _cuda_graphs_enabled())
    return kind_of(manifest).on_graphs(runner, manifest)


def _ort_backbone(graphs: GraphFiles, device: Device, threads: int) -> Runner:
    runner = OrtRunner(graphs, device, graphs.precision, threads)
    with device.active():
        for name in graphs.model.pretrained:
            runner.load(name)  # here, where Ctrl-C reaches, and before several threads ask
    return runner


def _tokenizer_and_runner(
    graphs: GraphFiles, open_runner: Callable[[], Runner]
) -> tuple[Path, Runner]:
    from engine.graphs.text import tokenizer_file

    return tokenizer_file(graphs.model, graphs.backbone), open_runner()


def _ort_text(graphs: GraphFiles, device: Device, threads: int) -> Runner:
    path = graphs(TEXT)
    return OrtRunner(lambda _: path, device, graphs.precision, threads)


def trt_engine(graphs: GraphFiles, capture: bool) -> tuple[AnyModelRunner, Backbone]:
    """Builds any missing plans, and validates them against the golden outputs."""
    from engine.devices.cuda import CudaDevice
    from engine.runners.trt.validation import ValidatedTrt

    model, trt = graphs.model, ValidatedTrt(graphs, CudaDevice(), capture)
    engine = kind_of(model.manifest).on_graphs(trt.runner, model.manifest)
    trt.check_model(lambda: check_golden(engine, model, graphs.precision))
    text = partial(_tokenizer_and_runner, graphs, trt.text)
    return engine, Backbone(trt.backbone, graphs.precision, open_text=text)


def _with_gpu_batching(backbone: Backbone, threads: int) -> Backbone:
    from engine.devices.cuda import CudaDevice, in_context

    batching = GpuBatching(CudaDevice.max_pictures, in_context)
    return replace(backbone, workers=IN_FLIGHT, batching=batching, threads=threads)


def _open(
    name: str, device: str, graphs: GraphFiles, threads: int
) -> tuple[AnyModelRunner, Backbone]:
    if device == "cuda":
        require_nvidia_driver()
    if name == "trt":
        engine, vision = trt_engine(graphs, _cuda_graphs_enabled())
        return engine, _with_gpu_batching(vision, threads)
    manifest, precision = graphs.model.manifest, graphs.precision
    if name == "ort":
        runner = OrtRunner(graphs, open_device(device), precision, threads)
        engine = kind_of(manifest).on_graphs(runner, manifest)
        backbone_device = open_device(device, sleeps=True)  # on a GPU, a stream beside the search's
    else:  # there is no PyTorch module of the backbone
        engine, backbone_device = _torch_engine(name, device, graphs, threads), CpuDevice()
        graphs = replace(graphs, precision="fp32")
    many = backbone_device.name == "cpu" and graphs.model.layout.takes == "video"
    workers = cpu_workers(threads) if many else 1
    backbone = partial(_ort_backbone, graphs, backbone_device, threads // workers)
    text = partial(
        _tokenizer_and_runner, graphs, partial(_ort_text, graphs, backbone_device, threads)
    )
    vision = Backbone(backbone, precision, workers, open_text=text, threads=threads)
    return engine, vision if backbone_device.name == "cpu" else _with_gpu_batching(vision, threads)


def open_kind(
    source: ModelFolder | Folder | None,
    runtime: Runtime,
    backbone: Folder | None = None,
    detector: Folder | None = None,
) -> Kind[Any]:
    """`backbone` and `detector` are local copies of the weights that the model names.

    Only `auto` has several candidates. It passes over one that is unavailable, and with a warning
    one that fails on the GPU, but never a wrong answer.
    """
    model, reasons = open_model(source), dict[str, None]()
    if detector is not None and "detector" not in model.pretrained:
        raise EventcapError(f"{model.path}: this model has no detector to take a copy of")
    local, local_detector = (None if each is None else Path(each) for each in (backbone, detector))
    choices = candidates(runtime, model.manifest.precision)
    for name, device, precision in choices:
        graphs = GraphFiles(model, precision, local, detector=local_detector)
        try:
            engine, vision = _open(name, device, graphs, runtime.thread_count)
        except Unavailable as error:
            reasons[str(error)] = None
            continue
        except EventcapError as error:
            if isinstance(error, GoldenMismatch | Cancelled) or (name, device) == choices[-1][:2]:
                raise
            logging.getLogger("eventcap").warning("passing over %s: %s", name, str(error))
            reasons[str(error)] = None
            continue
        vision = replace(vision, effort=runtime.chosen_effort)
        opened = kind_of(model.manifest)(model, engine, vision)
        if runtime.engine in ("auto", "trt") or runtime.device == "cuda":
            wanted_gpu = bool(reasons) and device == "cpu" and find_spec("cuda") is not None
            opened.notes.add(
                f"running {engine.description}" + f" ({'; '.join(reasons)})" * wanted_gpu
            )
        return opened
    raise Unavailable("; ".join(reasons))


def reopen_kind(
    inherited: Kind[Any], runtime: Runtime, backbone: Folder | None, detector: Folder | None
) -> Kind[Any]:
    """The same model on the same engine, in a forked child."""
    engine, _, device, *_ = inherited.model_runner.description.split()
    if device != "cpu":
        raise Unavailable("CUDA does not survive a fork; make the Captioner after it, or spawn")
    # PyTorch's OpenMP waits for ever for the parent's threads.
    threads = runtime.threads if engine == "ort" else 1
    runtime = replace(runtime, engine=engine, device=device, threads=threads)
    return open_kind(inherited.model, runtime, backbone, detector)

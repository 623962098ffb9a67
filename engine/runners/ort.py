"""ONNX Runtime as a runner."""

import contextlib
import importlib
import io
import threading
from collections.abc import Callable, Mapping
from ctypes import c_void_p
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from engine.base.errors import EventcapError, OutOfMemory, Unavailable, first_line
from engine.base.forks import leak_on_fork
from engine.devices.base import Buffer, Device
from engine.devices.cpu import CpuDevice
from engine.graphs.files import GraphFiles
from engine.kernels.abi import chosen_cpu_kernels, create
from engine.kernels.fused import (
    Decoder,
    DetectorKernel,
    TowerKernel,
    cell_shapes,
    has_decoder,
    open_detector,
    open_tower,
    weight_shapes,
)
from engine.model.folder import WEIGHTS, ModelFolder
from engine.runners.base import activation_type, describe
from engine.runners.encoder import Shapes, bind_encoder, encoder_args, encoder_shapes

_CUDA = "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    "use_tf32": "0",  # on by default, and not fp32
    "cudnn_conv_algo_search": "HEURISTIC",  # or it times every algorithm, at every start
    "arena_extend_strategy": "kSameAsRequested",  # each graph has an arena, which would double
}
_FULL = ("Failed to allocate memory", "out of memory", "_ALLOC_FAILED")


def _failure(what: str, error: Exception) -> EventcapError:
    kind = OutOfMemory if any(each in str(error) for each in _FULL) else EventcapError
    return kind(f"{what}: {first_line(error)}")


def import_onnxruntime(device: str = "cpu") -> Any:
    try:
        runtime = importlib.import_module("onnxruntime")
    except ImportError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise error.__cause__ from None
        raise Unavailable(
            f"ONNX Runtime does not load ({first_line(error)}); "
            "install eventcap with its [cpu] extra, or [gpu]"
        ) from error
    if device == "cuda" and _CUDA not in runtime.get_available_providers():
        raise Unavailable(
            "this ONNX Runtime has no CUDA; "
            "uninstall onnxruntime, and install eventcap with its [gpu] extra"
        )
    return runtime


def open_session(path: Path, threads: int, stream: int | None = None) -> Any:
    """On the CPU, or on the GPU if given a stream there."""
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    # Each session has its own threads. Left spinning after a run, they take the cores from the next
    # graph's, which made the ISAB four times as slow.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers: list[Any] = ["CPUExecutionProvider"]
    source: Path | bytes = path
    if stream is not None:
        from engine.graphs.opset import graph_for_cuda

        providers.insert(0, (_CUDA, {"user_compute_stream": str(stream), **_CUDA_OPTIONS}))
        source = graph_for_cuda(path)
        options.add_session_config_entry(  # resolved, since some installers link each file
            "session.model_external_initializers_file_folder_path", str(path.resolve().parent)
        )
    try:
        session = leak_on_fork(
            lambda: runtime.InferenceSession(
                source, options, providers=providers, enable_fallback=False
            )
        )
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        raise _failure(f"{path}: ONNX Runtime cannot load it", error) from error
    # CUDA is listed as available even where it cannot run. Only a live session tells the truth.
    if stream is not None and _CUDA not in session.get_providers():
        raise Unavailable(
            "ONNX Runtime cannot start CUDA; "
            "it needs the CUDA and cuDNN libraries of the [gpu] extra"
        )
    return session


def _read_weights(model: ModelFolder, shapes: Shapes) -> list[np.ndarray]:
    weights = []
    with safe_open(model.path / WEIGHTS, "np") as file:
        stored = set(file.keys())
        for key, shape in shapes.items():
            weight = file.get_tensor(key) if key in stored else None
            if (
                weight is None
                or weight.shape != shape
                or weight.dtype not in (np.float32, np.float16)
            ):
                raise EventcapError(f"{model.path / WEIGHTS}: {key} is not {shape} of floats")
            weights.append(weight.astype(np.float32, copy=False))
    return weights


def _step_weights(model: ModelFolder) -> list[np.ndarray]:
    sizes, step = model.manifest.sizes, model.layout.step
    shapes = weight_shapes(sizes.width, sizes.vocabulary, sizes.copy_concepts)
    if not step.per_proposal:
        shapes = cell_shapes(sizes.width, sizes.vocabulary, step.gates)
    return _read_weights(model, {f"captioner.{name}": each for name, each in shapes.items()})


def _bind_kernel(
    kernel: TowerKernel | DetectorKernel, buffers: Mapping[str, Buffer]
) -> Callable[[], None]:
    inputs = buffers.get("pixels") or buffers["tokens"]
    if isinstance(kernel, DetectorKernel):
        found, classes = buffers["detections"], buffers["classes"]
        outputs = found.address, classes.address, found.shape[1]
        return partial(kernel.detect, inputs.address, inputs.shape[0], inputs.shape[1], *outputs)
    features = buffers["features"]
    (count, width), each = features.shape, inputs.rows(0, 1).nbytes
    if boxes := buffers.get("boxes"):
        given = inputs.address, count, each, boxes.address, boxes.shape[1]
        return partial(kernel.regions, *given, features.address, buffers["regions"].address, width)
    return partial(kernel.embed, inputs.address, count, each, features.address, width)


class OrtRunner:
    """In int8 on a CPU, the graphs named in `towers` run on our own kernels instead."""

    def __init__(
        self,
        graphs: Callable[[str], Path],
        device: Device,
        precision: str,
        threads: int,
        towers: tuple[str, ...] = ("backbone", "region_backbone", "text", "detector"),
    ) -> None:
        self.device, self.dtype = device, activation_type(precision)
        self.description = describe("ort", device, precision, capture=False)
        self._graphs, self._threads, self._on_kernel = graphs, threads, towers
        self._sessions: dict[str, Any] = {}
        self._opening = threading.Lock()  # several threads may bind and run at once
        self._int8 = precision == "int8"
        self._decoder: Decoder | None = None
        self._encoder: c_void_p | None = None
        self._kernels: dict[str, TowerKernel | DetectorKernel | None] = {}
        if self._int8 and isinstance(device, CpuDevice) and find_spec("onnxruntime"):
            return  # our kernels may do everything, which saves its import
        runtime = import_onnxruntime(device.name)
        if device.stream is not None:
            with contextlib.redirect_stdout(io.StringIO()):  # it prints what it cannot find
                runtime.preload_dlls()
            if isinstance(graphs, GraphFiles):
                with device.active():
                    self._session("step")  # so that a CUDA which does not start is refused at once

    def _run_options(self) -> Any:
        options = import_onnxruntime().RunOptions()
        options.log_severity_level = 4
        if self.device.stream is not None:
            options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        return options

    def _session(self, graph: str) -> Any:
        with self._opening:
            if graph not in self._sessions:
                self._sessions[graph] = open_session(
                    self._graphs(graph), self._threads, self.device.stream
                )
            return self._sessions[graph]

    def _kernel(self, graph: str) -> TowerKernel | DetectorKernel | None:
        if not (graph in self._on_kernel and self._int8 and isinstance(self.device, CpuDevice)):
            return None
        with self._opening:
            if graph not in self._kernels:
                path, load = (
                    self._graphs(graph),
                    open_detector if graph == "detector" else open_tower,
                )
                self._kernels[graph] = load(chosen_cpu_kernels(), path, self._threads)
            return self._kernels[graph]

    def load(self, graph: str) -> None:
        """Loads a graph eagerly."""
        if not self._kernel(graph):
            self._session(graph)

    def decoder(self) -> Decoder | None:
        device, graphs = self.device, self._graphs
        usable = isinstance(device, CpuDevice) and self.dtype is np.float32
        if not self._decoder and usable and isinstance(graphs, GraphFiles):
            kernels = chosen_cpu_kernels()
            if has_decoder(kernels):
                weights = _step_weights(graphs.model)
                self._decoder = Decoder(kernels, weights, self._int8, self._threads)
        return self._decoder

    def encoder(self) -> c_void_p | None:
        graphs = self._graphs
        usable = self._int8 and isinstance(self.device, CpuDevice)
        if not self._encoder and usable and isinstance(graphs, GraphFiles):
            kernels, sizes = chosen_cpu_kernels(), graphs.model.manifest.sizes
            if has_decoder(kernels):
                weights = _read_weights(graphs.model, encoder_shapes(sizes))
                args = encoder_args(sizes, [each.ctypes.data for each in weights], self._threads)
                self._encoder = create("encoder_open", "encoder_close", kernels, args)
        return self._encoder

    def bind(self, graph: str, buffers: Mapping[str, Buffer]) -> Callable[[], None]:
        if graph in ("isab", "localizer") and (encoder := self.encoder()):
            return bind_encoder(encoder, graph, buffers)
        if kernel := self._kernel(graph):
            return _bind_kernel(kernel, buffers)
        session = self._session(graph)
        binding, options = session.io_binding(), self._run_options()
        for bind, tensors in (
            (binding.bind_input, session.get_inputs()),
            (binding.bind_output, session.get_outputs()),
        ):
            for tensor in tensors:
                buffer = buffers[tensor.name]
                bind(
                    tensor.name,
                    self.device.name,
                    0,
                    buffer.dtype.type,
                    buffer.shape,
                    buffer.address,
                )

        def run() -> None:
            try:
                session.run_with_iobinding(binding, options)
            except Exception as error:
                raise _failure(f"the {graph} graph failed", error) from error

        return run

    def replayable(self, step: Callable[[], None]) -> Callable[[], None]:
        return step  # ONNX Runtime does not support capture by its caller

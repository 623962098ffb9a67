"""The PyTorch modules as a runner."""

import copy
from collections.abc import Callable, Mapping
from types import SimpleNamespace

import torch

from engine.base.errors import EventcapError, OutOfMemory, Unavailable, first_line
from engine.devices.base import Buffer, Device
from engine.devices.cpu import view
from engine.devices.driver import CAPTURE_LOCK
from engine.runners.base import activation_type, describe, warn_uncaptured
from training.models.kinds import Model, graphs_of


def as_tensor(buffer: Buffer, device: str) -> torch.Tensor:
    """The same memory, not a copy."""
    if device == "cpu":
        return torch.from_numpy(view(buffer))
    return torch.as_tensor(
        SimpleNamespace(__cuda_array_interface__=buffer.interface, keep=buffer), device="cuda"
    )


class TorchRunner:
    """In fp16 only the step has fp16 weights. The other graphs are cheap, and stay in fp32."""

    def __init__(self, weights: Model, device: Device, precision: str, capture: bool) -> None:
        self.device, self.dtype = device, activation_type(precision)
        self.description = describe("torch", device, precision, capture)
        self._stream, self._capture = None, capture and device.stream is not None
        if device.stream is not None:
            if not torch.cuda.is_available():
                raise Unavailable(
                    f"torch {torch.__version__} cannot use this GPU; install a CUDA build of torch"
                )
            self._stream, weights = torch.cuda.ExternalStream(device.stream), weights.cuda()
        self._modules = graphs_of(weights, fold=precision != "fp16")
        if precision == "fp16":
            self._modules["step"] = graphs_of(copy.deepcopy(weights).half(), fold=True)["step"]
        if self._stream is not None:
            torch.cuda.current_stream().synchronize()  # the weights were written on another stream

    def bind(self, graph: str, buffers: Mapping[str, Buffer]) -> Callable[[], None]:
        module = self._modules[graph]
        inputs = [as_tensor(buffers[name], self.device.name) for name in module.inputs]
        outputs = [as_tensor(buffers[name], self.device.name) for name in module.outputs]
        dtype = next(module.parameters()).dtype

        @torch.inference_mode()
        def compute() -> None:
            results = module(
                *(each.to(dtype) if each.is_floating_point() else each for each in inputs)
            )
            for target, result in zip(outputs, results, strict=True):
                target.copy_(result)

        def on_stream() -> None:
            exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)  # for an LSTM
            try:
                with torch.cuda.stream(self._stream), exact:
                    compute()
            except torch.OutOfMemoryError as error:
                raise OutOfMemory(f"the {graph} graph failed: {first_line(error)}") from error

        return compute if self._stream is None else on_stream

    def replayable(self, step: Callable[[], None]) -> Callable[[], None]:
        if not self._capture:
            return step
        step()  # cuBLAS sets itself up in the first run
        graph = torch.cuda.CUDAGraph()
        try:
            with (
                CAPTURE_LOCK,
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="relaxed"),
            ):
                step()
        except (RuntimeError, EventcapError) as error:
            self._capture = False
            warn_uncaptured(error)
            return step

        def replay(_recorded: Callable[[], None] = step) -> None:  # holds what the graph points at
            with torch.cuda.stream(self._stream):
                graph.replay()

        return replay

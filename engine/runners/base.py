"""The Runner interface, and helpers that run a graph once."""

import logging
from collections.abc import Callable, Mapping
from ctypes import c_void_p
from typing import Protocol, runtime_checkable

import numpy as np

from engine.base.errors import first_line
from engine.devices.base import Buffer, Device
from engine.devices.cpu import CpuDevice, view
from engine.kernels.fused import Decoder


class Runner(Protocol):
    @property
    def device(self) -> Device: ...

    dtype: type[np.generic]  # of the activations that pass between graphs and kernels
    description: str

    def bind(self, graph: str, buffers: Mapping[str, Buffer]) -> Callable[[], None]:
        """A call that runs `graph`. `buffers` holds each of its inputs and outputs, by name."""

    def replayable(self, step: Callable[[], None]) -> Callable[[], None]:
        """`step`, which runs the graph last bound, as a CUDA graph where the runtime allows it.

        It may run `step` while it prepares.
        """


@runtime_checkable
class HasDecoder(Protocol):
    """A runner that may offer a whole step of the search as one kernel."""

    def decoder(self) -> Decoder | None: ...


@runtime_checkable
class HasEncoder(Protocol):
    """A runner that may run the graphs `isab` and `localizer` on our own kernels."""

    def encoder(self) -> c_void_p | None: ...


def run_once(runner: Runner, graph: str, buffers: Mapping[str, Buffer]) -> None:
    with runner.device.active():
        runner.bind(graph, buffers)()


def upload(device: Device, array: np.ndarray) -> Buffer:
    buffer = device.empty(array.shape, array.dtype.type)
    device.write(buffer, array)
    return buffer


def evaluate(
    runner: Runner,
    graph: str,
    inputs: Mapping[str, np.ndarray],
    outputs: Mapping[str, tuple[int, ...]],
) -> list[np.ndarray]:
    """Runs a graph on the host's arrays, for the fp32 `outputs`, given by their shapes."""
    device = runner.device
    with device.active():
        buffers = {name: device.send(each) for name, each in inputs.items()}
        buffers |= {name: device.empty(shape, np.float32) for name, shape in outputs.items()}
        run_once(runner, graph, buffers)
        if isinstance(device, CpuDevice):  # the buffers are ours alone
            return [view(buffers[name]) for name in outputs]
        fetch = device.fetch(*(buffers[name] for name in outputs))
    return fetch()  # outside the lock, so that other threads can enqueue work meanwhile


def warn_uncaptured(error: Exception) -> None:
    logging.getLogger("eventcap").warning(
        "running without CUDA graphs, which is slower, since capture failed: %s", first_line(error)
    )


def activation_type(precision: str) -> type[np.generic]:
    return np.float16 if precision == "fp16" else np.float32


def describe(engine: str, device: Device, precision: str, capture: bool) -> str:
    graphs = f", {'with' if capture else 'without'} CUDA graphs" if device.name == "cuda" else ""
    return f"{engine} on {device.name} in {precision} with {device.kernels} kernels{graphs}"

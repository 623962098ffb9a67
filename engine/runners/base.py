"""What the search needs of a runtime."""

from collections.abc import Callable, Mapping
from typing import Protocol, runtime_checkable

import numpy as np

from engine.devices.base import Buffer, Device
from engine.kernels.decoder import Decoder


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


def run_once(runner: Runner, graph: str, buffers: Mapping[str, Buffer]) -> None:
    with runner.device.active():
        runner.bind(graph, buffers)()


def activation_type(precision: str) -> type[np.generic]:
    return np.float16 if precision == "fp16" else np.float32


def describe(engine: str, device: Device, precision: str, capture: bool) -> str:
    graphs = f", {'with' if capture else 'without'} CUDA graphs" if device.name == "cuda" else ""
    return f"{engine} on {device.name} in {precision} with {device.kernels} kernels{graphs}"

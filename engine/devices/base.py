"""The Device interface, and buffers in its memory."""

import ctypes
import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from engine.base.errors import Unavailable
from engine.kernels.abi import AdvanceArgs, AttendArgs

# Waits, if it must, for copies that are on their way to the host, and returns them.
Fetch = Callable[[], list[np.ndarray]]


NO_DRIVER = "no NVIDIA driver was found; this needs an NVIDIA GPU and its driver"


def require_nvidia_driver() -> None:
    """Spares a machine without one the import of `cuda-bindings`, a tenth of a short run."""
    if "cuda.bindings.driver" not in sys.modules and find_spec("cuda"):
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise Unavailable(NO_DRIVER) from error


@dataclass(frozen=True)
class Buffer:
    """A dense array in a device's memory. `owner` keeps that memory alive."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    owner: object

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def interface(self) -> dict[str, object]:
        """As `__array_interface__` and `__cuda_array_interface__` describe it."""
        data = self.address, False
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 3}

    def rows(self, first: int, stop: int) -> "Buffer":
        if not 0 <= first <= stop <= self.shape[0]:
            raise IndexError(f"rows {first} to {stop} of {self.shape}")
        offset = first * math.prod(self.shape[1:]) * self.dtype.itemsize
        return Buffer(
            self.address + offset, (stop - first, *self.shape[1:]), self.dtype, self.owner
        )

    def reshape(self, *shape: int) -> "Buffer":
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"cannot see {self.shape} as {shape}")
        return Buffer(self.address, shape, self.dtype, self.owner)


@dataclass(frozen=True)
class GpuFeatures:
    """Features in another library's GPU memory. NumPy sees a validated copy on the host."""

    buffer: Buffer
    on_host: Callable[[], np.ndarray]

    def __len__(self) -> int:
        return self.buffer.shape[0]

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return self.on_host()


class Device(Protocol):
    name: str  # cpu or cuda
    kernels: str
    max_proposals: int  # in one beam search
    max_pictures: int  # in one run of the backbone

    @property
    def stream(self) -> int | None:
        """The CUDA stream that all work goes on."""

    def active(self) -> AbstractContextManager[None]:
        """The scope in which runners may work on this device."""

    def empty(self, shape: tuple[int, ...], dtype: type[np.generic]) -> Buffer: ...

    def zero(self, buffer: Buffer) -> None: ...

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        """Fills the buffer's first rows, converting to its dtype."""

    def copy(self, target: Buffer, source: Buffer) -> None:
        """Fills the start of `target`, which has the same dtype."""

    def send(self, array: np.ndarray) -> Buffer:
        """Uploads an input asynchronously. It is valid until the next `fetch` completes."""

    def fetch(self, *buffers: Buffer) -> Fetch:
        """Starts copying them to the host. Waiting for one fetch also finishes those before it."""

    def read(self, buffer: Buffer) -> np.ndarray:
        """A copy on the host, once all earlier work is done."""

    def bucket(self, proposals: int) -> int:
        """The batch size at which to run this many proposals."""

    def attend(self, args: AttendArgs) -> Callable[[], None]: ...

    def advance(self, args: AdvanceArgs) -> Callable[[], None]: ...

    def repeat(self, step: Callable[[], None], most: int, done: Buffer) -> None:
        """Runs `step` up to `most` times, stopping early if `done` can be read without a sync."""

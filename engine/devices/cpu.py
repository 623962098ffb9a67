"""Host memory and the SIMD kernels."""

import ctypes
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace

import numpy as np

from engine.devices.base import Buffer, Fetch
from engine.kernels.abi import AdvanceArgs, AttendArgs, checked, chosen_cpu_kernels

_CACHE_LINE = 64


def view(buffer: Buffer) -> np.ndarray:
    """A host buffer as an array: the same memory, not a copy."""
    return np.asarray(SimpleNamespace(__array_interface__=buffer.interface, keep=buffer))


class CpuDevice:
    name = "cpu"
    max_proposals = 64  # enough rows to reach the peak of a matrix product
    max_pictures = 1  # already 196 rows; more would only spill out of the cache
    stream = None

    def __init__(self) -> None:
        self._kernels = chosen_cpu_kernels()
        self.kernels = self._kernels.name.decode()

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def empty(self, shape: tuple[int, ...], dtype: type[np.generic]) -> Buffer:
        memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
        address = memory.ctypes.data
        return Buffer(address + -address % _CACHE_LINE, shape, np.dtype(dtype), memory)

    def zero(self, buffer: Buffer) -> None:
        ctypes.memset(buffer.address, 0, buffer.nbytes)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        view(buffer)[: len(array)] = array

    def copy(self, target: Buffer, source: Buffer) -> None:
        ctypes.memmove(target.address, source.address, source.nbytes)

    def send(self, array: np.ndarray) -> Buffer:
        buffer = self.empty(array.shape, array.dtype.type)
        self.write(buffer, array)
        return buffer

    def fetch(self, *buffers: Buffer) -> Fetch:
        copies = [self.read(each) for each in buffers]
        return lambda: copies

    def read(self, buffer: Buffer) -> np.ndarray:
        return view(buffer).copy()

    def bucket(self, proposals: int) -> int:
        return proposals

    def attend(self, args: AttendArgs) -> Callable[[], None]:
        def call() -> None:
            checked(self._kernels.attend(args, None), "attend")

        return call

    def advance(self, args: AdvanceArgs) -> Callable[[], None]:
        def call() -> None:
            checked(self._kernels.advance(args, None), "advance")

        return call

    def repeat(self, step: Callable[[], None], most: int, done: Buffer) -> None:
        flags = view(done)
        for _ in range(most):
            step()
            if flags.all():
                break

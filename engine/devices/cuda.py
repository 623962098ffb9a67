"""The GPU as a device. All work goes on one stream, and the host waits only for results."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from typing import Any

import numpy as np

from engine.base.errors import EventcapError, OutOfMemory, Unavailable
from engine.devices.base import Buffer, Fetch, GpuFeatures
from engine.devices.cuda_kernels import CudaKernels
from engine.devices.driver import CAPTURE_LOCK, Gpu, bindings, call, find_gpu, using
from engine.devices.memory import Block, Pool, on_collection
from engine.devices.nvrtc import nvrtc_version
from engine.devices.stream import Stream
from engine.kernels.abi import AdvanceArgs, AttendArgs

_SMALLEST_BUCKET = 16
_WORKSPACE_FLOATS = 1 << 20


@cache
def primary_context(ordinal: int) -> tuple[Any, CudaKernels]:
    """The context that torch, CuPy and ONNX Runtime use too, kept for the life of the process."""
    gpu = find_gpu(ordinal)
    driver, compiler = call("cuDriverGetVersion") // 1000, int(nvrtc_version().split(".")[0])
    if driver < compiler:
        raise Unavailable(
            f"the NVIDIA driver is for CUDA {driver}; update it to one for CUDA {compiler}"
            + ", or install eventcap with its [trt-cu12] or [gpu-cu12] extra" * (driver == 12)
        )
    try:
        context = call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal))
        with using(context):
            return context, CudaKernels(gpu)
    except EventcapError as error:
        raise Unavailable(f"cannot use the {gpu.name}: {error}") from error


def in_context() -> AbstractContextManager[None]:
    """For a library that works in whichever context is current."""
    return using(primary_context(0)[0])


def _release(context: Any, *steps: Callable[[], object]) -> None:
    # After a fault every call fails, and that has been reported.
    with suppress(EventcapError), using(context):
        for step in steps:
            step()


class CudaDevice:
    """Thread-safe. `sleeps` selects blocking sync, which wakes more slowly but does not spin."""

    name = "cuda"
    kernels = "cuda"
    max_proposals = 1024
    max_pictures = 32

    def __init__(self, sleeps: bool = False) -> None:
        self.gpu: Gpu = find_gpu()
        self._context, self._kernels = primary_context(0)
        self._lock, self.capturing = threading.RLock(), False
        with self.active():
            self._work, self._uploads = Stream(sleeps), Stream()
            # One stream makes it safe to reuse a block at once. Uploads have blocks of their own.
            self._memory, self._sent, self._pinned = Pool(), Pool(), Pool(pinned=True)
            owned = (self._uploads, self._work, self._memory, self._sent, self._pinned)
            on_collection(self, partial(_release, self._context, *(each.close for each in owned)))
            self._workspace = self._memory.take(4 * _WORKSPACE_FLOATS)
        self.stream = self._work.handle

    @contextmanager
    def active(self) -> Iterator[None]:
        with self._lock, using(self._context):
            yield

    def _call(self, name: str, *arguments: Any) -> Any:
        with self.active():
            return call(name, *arguments)

    def _launch(self, args: AttendArgs | AdvanceArgs) -> None:
        with self.active():
            self._kernels.run(args, self.stream, self._workspace.address, _WORKSPACE_FLOATS)

    def trim(self) -> None:
        """Gives back the memory that is not in use."""
        with self.active():
            self._uploads.finish()
            self._work.finish()
            for pool in (self._memory, self._sent, self._pinned):
                pool.trim()

    def _take(self, pool: Pool, size: int, keep: object = None) -> Block:
        try:
            return pool.take(size, keep)
        except OutOfMemory:
            self.trim()
            return pool.take(size, keep)

    def empty(self, shape: tuple[int, ...], dtype: type[np.generic]) -> Buffer:
        with self.active():
            block = self._take(self._memory, math.prod(shape) * np.dtype(dtype).itemsize, self)
        return Buffer(block.address, shape, np.dtype(dtype), block)

    def zero(self, buffer: Buffer) -> None:
        self._call("cuMemsetD8Async", buffer.address, 0, buffer.nbytes, self.stream)

    def _upload(self, target: Buffer, array: np.ndarray, stream: Stream) -> None:
        """From pageable memory, the driver might wait for the stream, or read it too late."""
        staged = self._take(self._pinned, target.nbytes)
        staged.array(array.shape, target.dtype)[...] = array
        self._work.hold(staged)
        call("cuMemcpyHtoDAsync", target.address, staged.address, target.nbytes, stream.handle)

    def write(self, buffer: Buffer, array: np.ndarray | GpuFeatures) -> None:
        with self.active():
            if isinstance(array, GpuFeatures):
                self._work.follow_context(self._context)
                self._work.hold(array)
                self.copy(buffer, array.buffer)
            else:
                self._upload(buffer.rows(0, len(array)).reshape(*array.shape), array, self._work)

    def copy(self, target: Buffer, source: Buffer) -> None:
        self._call("cuMemcpyDtoDAsync", target.address, source.address, source.nbytes, self.stream)

    def send(self, array: np.ndarray) -> Buffer:
        with self.active():
            block = self._take(self._sent, array.nbytes)
            self._work.hold(block)
            buffer = Buffer(block.address, array.shape, array.dtype, (block, self))
            self._upload(buffer, array, self._uploads)
            self._work.follow(self._uploads)
        return buffer

    def fetch(self, *buffers: Buffer) -> Fetch:
        with self.active():
            staged = [(self._take(self._pinned, each.nbytes), each) for each in buffers]
            for block, each in staged:
                self._work.hold(block)
                call("cuMemcpyDtoHAsync", block.address, each.address, each.nbytes, self.stream)
            mark = self._work.mark()
        copies = [(block, each.shape, each.dtype) for block, each in staged]

        def arrived() -> list[np.ndarray]:
            if not mark.reached:
                with using(self._context):  # without the lock, so that others can add work
                    call("cuEventSynchronize", mark.event)
                with self._lock:
                    self._work.reached(mark)
            return [block.array(shape, dtype).copy() for block, shape, dtype in copies]

        return arrived

    def read(self, buffer: Buffer) -> np.ndarray:
        return self.fetch(buffer)()[0]

    def wait(self) -> None:
        self.fetch()()

    def bucket(self, proposals: int) -> int:
        return max(1 << (proposals - 1).bit_length(), _SMALLEST_BUCKET)

    def attend(self, args: AttendArgs) -> Callable[[], None]:
        return lambda: self._launch(args)

    def advance(self, args: AdvanceArgs) -> Callable[[], None]:
        return lambda: self._launch(args)

    def repeat(self, step: Callable[[], None], most: int, done: Buffer) -> None:
        for _ in range(most):  # reading `done` would force a sync
            step()

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """Records what `step` puts on the stream as a CUDA graph, and returns its replay."""
        driver = bindings("driver")
        with CAPTURE_LOCK:
            # Relaxed, so that an allocation, or a garbage collection, does not spoil the capture.
            self._call(
                "cuStreamBeginCapture",
                self.stream,
                driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED,
            )
            self.capturing = True
            try:
                step()
            except BaseException:
                with suppress(EventcapError):
                    call("cuGraphDestroy", call("cuStreamEndCapture", self.stream))
                raise
            finally:
                self.capturing = False
            graph = call("cuStreamEndCapture", self.stream)
        try:
            executable = call("cuGraphInstantiate", graph, 0)
        finally:
            call("cuGraphDestroy", graph)

        def replay(_recorded: Callable[[], None] = step) -> None:  # holds what the graph points at
            call("cuGraphLaunch", executable, self.stream)

        destroy = partial(call, "cuGraphExecDestroy", executable)
        on_collection(replay, partial(_release, self._context, destroy))
        return replay

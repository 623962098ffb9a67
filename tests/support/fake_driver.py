"""A stand-in for `cuda.bindings.driver` that really does the work, with the kernels' own source.

Like a GPU it puts work off until someone waits for it, so a missing wait reads stale memory.
That holds for copies too. Host memory that is not pinned when a copy runs may have been freed by
then, so it arrives as NaNs.
"""

import ctypes
import gc
import inspect
import threading
from collections import Counter, deque
from functools import partial

import numpy as np
from cuda.bindings import driver as real

Result = real.CUresult
_POISON = 0xFF  # NaN, as a float of any width


def _finds_driver(function, *arguments):
    # A binding holds a lock while it looks, so a finalizer that called another would hang.
    gc.disable()
    try:
        function(*arguments)
    except RuntimeError:
        return False
    finally:
        gc.enable()
    return True


def has_real_driver():
    return _finds_driver(real.cuInit, 0)


class DriverError(Exception):
    pass


class FakeDriver:
    def __init__(self, emulator):
        self._emulator = ctypes.CDLL(str(emulator))
        self._emulator.launch_in_turns.argtypes = [
            ctypes.c_char_p,
            *[ctypes.c_int] * 4,
            ctypes.c_char_p,
        ]
        self._rehearse, self._thread = not has_real_driver(), threading.local()
        self._memory, self._pinned, self._handles = {}, {}, [None]
        self._queues, self._captures, self._events = {}, {}, {}
        self._lock, self.memory_limit = threading.RLock(), float("inf")
        self.calls, self.failing = Counter(), {}
        self.name, self.capability, self.version = b"Stand-in GPU", (9, 0), 13000

    def __getattr__(self, name):
        theirs = getattr(real, name)
        if not name.startswith("cu"):
            return theirs

        def call(*arguments):
            inspect.signature(theirs).bind(*arguments)
            if self._rehearse and not self.calls[name]:
                # The real binding converts its arguments before it misses the driver.
                _finds_driver(theirs, *arguments)
            self.calls[name] += 1
            try:
                if name in self.failing:
                    raise DriverError(self.failing[name])
                if (
                    not name.startswith(("cuInit", "cuDevice", "cuDriver", "cuCtxPush"))
                    and not self.contexts
                ):
                    raise DriverError(Result.CUDA_ERROR_INVALID_CONTEXT)
                with self._lock:
                    result = getattr(type(self), f"_{name}")(self, *arguments)
            except DriverError as error:
                return (error.args[0],)
            return (Result.CUDA_SUCCESS,) if result is None else (Result.CUDA_SUCCESS, result)

        return call

    def _handle(self, thing):
        self._handles.append(thing)
        return len(self._handles) - 1

    def _find(self, blocks, address, size):
        for start, block in list(blocks.items()):
            if start <= address and address + size <= start + len(block):
                return block[address - start :][:size]
        return None

    def view(self, address, size):
        if (found := self._find(self._memory, address, size)) is None:
            raise DriverError(Result.CUDA_ERROR_INVALID_VALUE)
        return found

    def enqueue(self, stream, work):
        self._captures.get(stream, self._queues[stream]).append(work)

    def queued(self, stream):
        return len(self._queues[stream])

    def is_capturing(self, stream):
        return stream in self._captures

    @property
    def waits(self):
        """How often the host has waited for the GPU."""
        waiting = "StreamSynchronize EventSynchronize CtxSynchronize MemcpyDtoH MemFree MemFreeHost"
        return sum(self.calls[f"cu{name}"] for name in waiting.split())

    @property
    def contexts(self):
        """This thread's stack. There is no cuCtxSetCurrent, which would clobber a caller's own."""
        return vars(self._thread).setdefault("contexts", [])

    @property
    def capturing(self):
        return bool(self._captures)

    @property
    def bytes_held(self):
        return sum(map(len, [*self._memory.values(), *self._pinned.values()]))

    def _nothing(self, *_):
        return None

    _cuInit = _cuEventDestroy = _cuStreamDestroy = _cuGraphDestroy = _cuGraphExecDestroy = _nothing

    def _cuDeviceGetCount(self):
        return 1

    def _cuDeviceGet(self, ordinal):
        return real.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, _):
        return (self.name + b"\0").ljust(length)

    def _cuDeviceGetAttribute(self, attribute, _):
        return {"MAJOR": self.capability[0], "MINOR": self.capability[1], "COUNT": 9}[
            attribute.name[-5:]
        ]

    def _cuDevicePrimaryCtxRetain(self, _):
        return real.CUcontext(1)

    def _cuDriverGetVersion(self):
        return self.version

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def _cuCtxPopCurrent(self):
        return self.contexts.pop()

    def _cuPointerGetAttribute(self, _, address):
        self.view(address, 1)
        return real.CUcontext(1)

    def _cuStreamCreate(self, _):
        self._queues[stream := self._handle("stream")] = deque()
        return real.CUstream(stream)

    def _run(self, stream, until=None):
        if stream in self._captures:
            raise DriverError(Result.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        queue = self._queues[stream]
        while until in queue if until else queue:
            queue.popleft()()

    def _cuStreamSynchronize(self, stream):
        self._run(stream)

    def _cuCtxSynchronize(self):
        for stream in self._queues:
            self._run(stream)

    def _cuEventCreate(self, _):
        return real.CUevent(self._handle("event"))

    def _record(self, event, streams):
        self._events[int(event)] = places = [(stream, lambda: None) for stream in streams]
        for stream, place in places:
            assert stream not in self._captures
            self.enqueue(stream, place)

    def _cuEventRecord(self, event, stream):
        self._record(event, [stream])

    def _cuCtxRecordEvent(self, _, event):
        self._record(event, self._queues)

    def _reach(self, places):
        for stream, place in places:
            self._run(stream, place)

    def _cuEventSynchronize(self, event):
        self._reach(self._events[int(event)])

    def _cuStreamWaitEvent(self, stream, event, _):
        self.enqueue(stream, partial(self._reach, self._events[int(event)]))

    def _allocate(self, blocks, size):
        block = np.empty(size + 256, np.uint8)
        block = block[-block.ctypes.data % 256 :][:size]
        block[: 1 << 20] = _POISON
        blocks[block.ctypes.data] = block
        return block.ctypes.data

    def _cuMemAlloc(self, size):
        if sum(map(len, self._memory.values())) + size > self.memory_limit:
            raise DriverError(Result.CUDA_ERROR_OUT_OF_MEMORY)
        return real.CUdeviceptr(self._allocate(self._memory, size))

    def _cuMemHostAlloc(self, size, _):
        return self._allocate(self._pinned, size)

    def _cuMemFree(self, address):
        self._memory.pop(address)[: 1 << 20] = _POISON

    def _cuMemFreeHost(self, address):
        del self._pinned[address]

    def _cuMemsetD8Async(self, address, value, size, stream):
        self.enqueue(stream, partial(self.view(address, size).fill, value))

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        def copy(into=self.view(target, size)):  # noqa: B008
            pinned = self._find(self._pinned, source, size)
            into[:] = _POISON if pinned is None else pinned

        self.enqueue(stream, copy)

    def _cuMemcpyDtoDAsync(self, target, source, size, stream):
        self.enqueue(stream, partial(np.copyto, self.view(target, size), self.view(source, size)))

    def _cuMemcpyDtoH(self, target, source, size):
        ctypes.memmove(target, self.view(source, size).ctypes.data, size)

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        def copy():
            into = self._find(self._pinned, target, size)
            assert into is not None, "a copy into pageable memory makes the host wait"
            into[:] = self.view(source, size)

        self.enqueue(stream, copy)

    def _cuModuleLoadData(self, image):
        assert image.startswith(b"\x7fELF")
        return real.CUmodule(self._handle(image))

    def _cuModuleGetFunction(self, module, name):
        if name + b"\0" not in self._handles[int(module)]:
            raise DriverError(Result.CUDA_ERROR_NOT_FOUND)
        return real.CUfunction(self._handle(name))

    def _cuLaunchKernel(
        self, function, x, y, z, threads, threads_y, threads_z, shared, stream, parameters, extra
    ):
        assert (threads_y, threads_z, shared, extra) == (1, 1, 0, 0)
        name = self._handles[int(function)]
        argument = ctypes.string_at(
            ctypes.c_void_p.from_address(parameters), self._emulator.parameter_bytes(name)
        )

        def run():
            assert self._emulator.launch_in_turns(name, x, y, z, threads, argument) == 0

        self.enqueue(stream, run)

    def _cuStreamBeginCapture(self, stream, _):
        self._captures[stream] = []

    def _cuStreamEndCapture(self, stream):
        return real.CUgraph(self._handle(self._captures.pop(stream)))

    def _cuGraphInstantiate(self, graph, _):
        return real.CUgraphExec(int(graph))

    def _cuGraphLaunch(self, graph, stream):
        for work in self._handles[int(graph)]:
            self.enqueue(stream, work)

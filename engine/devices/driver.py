"""The CUDA driver, through `cuda-bindings`. It needs no toolkit."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from engine.base.errors import EventcapError, OutOfMemory, Unavailable
from engine.devices.base import NO_DRIVER

_OLDEST = (7, 5)

# Waiting for a whole context is an error while any thread captures a graph in it.
CAPTURE_LOCK = threading.RLock()


def bindings(part: str) -> Any:
    try:
        return importlib.import_module(f"cuda.bindings.{part}")
    except ImportError as error:
        raise Unavailable(
            "cuda-bindings is not installed; install eventcap with its [trt] or [gpu] extra"
        ) from error


def call(name: str, *arguments: Any) -> Any:
    """Calls the driver, checks its status, and returns its result, if it has one."""
    status, *results = getattr(bindings("driver"), name)(*arguments)
    if status:
        kind = OutOfMemory if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else EventcapError
        raise kind(f"CUDA failed in {name}: {status.name}")
    return results[0] if results else None


@contextmanager
def using(context: Any) -> Iterator[None]:
    """Makes `context` current, and then gives the calling thread its own back."""
    call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        bindings("driver").cuCtxPopCurrent()  # unchecked, so as not to hide the first failure


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    multiprocessors: int


def find_gpu(ordinal: int = 0) -> Gpu:
    """Nothing else may touch CUDA or TensorRT before this has succeeded."""
    driver = bindings("driver")
    try:
        call("cuInit", 0)
        count = call("cuDeviceGetCount")
    except EventcapError as error:
        raise Unavailable(
            f"no usable NVIDIA GPU ({error}); check nvidia-smi and CUDA_VISIBLE_DEVICES"
        ) from error
    except (RuntimeError, OSError) as error:  # libcuda is not there
        raise Unavailable(NO_DRIVER) from error
    if not count:
        raise Unavailable("no NVIDIA GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES")

    device = call("cuDeviceGet", ordinal)
    major, minor, multiprocessors = (
        call(
            "cuDeviceGetAttribute",
            getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"),
            device,
        )
        for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
    )
    name = call("cuDeviceGetName", 128, device).split(b"\0")[0].decode().strip()
    if (major, minor) < _OLDEST:
        raise Unavailable(f"the {name} is sm_{major}{minor}, and the kernels need sm_75 or later")
    return Gpu(name, (major, minor), multiprocessors)

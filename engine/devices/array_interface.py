"""Takes features that another library (torch, CuPy, PyCUDA) holds on the GPU."""

from contextlib import suppress
from typing import Any

import numpy as np

from engine.base.errors import BadInput, EventcapError, first_line
from engine.devices.base import Buffer
from engine.devices.cuda import in_context, primary_context
from engine.devices.driver import CAPTURE_LOCK, bindings, call, using


def _about(address: int, what: str) -> Any:
    attribute = getattr(bindings("driver").CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{what}")
    with in_context():
        return call("cuPointerGetAttribute", attribute, address)


def as_buffer(array: Any) -> Buffer | None:
    """The same memory, if it is a dense fp32 matrix in our own context."""
    with suppress(AttributeError, RuntimeError, TypeError, KeyError, ValueError, EventcapError):
        described = array.__cuda_array_interface__
        (rows, width), address = described["shape"], described["data"][0]
        dense = tuple(described.get("strides") or (4 * width, 4)) == (4 * width, 4)
        plain = dense and described["typestr"] == "<f4" and described.get("mask") is None
        if plain and int(_about(address, "CONTEXT")) == int(primary_context(0)[0]):
            return Buffer(address, (rows, width), np.dtype(np.float32), array)
    return None  # `from_gpu` takes it, or says what is wrong


def from_gpu(array: Any) -> np.ndarray:
    """A copy on the host."""
    try:
        described = array.__cuda_array_interface__
        shape, dtype = tuple(described["shape"]), np.dtype(described["typestr"])
    except (RuntimeError, TypeError, KeyError) as error:
        raise BadInput(
            f"the input does not describe its GPU memory: {first_line(error)}"
        ) from error
    if described.get("mask") is not None:
        raise BadInput("the input is a masked array")
    if dtype.kind != "f" or 0 in shape:
        return np.empty(shape, dtype)  # for the usual message

    strides = described.get("strides") or np.empty(shape, dtype).strides
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    before = -sum(each for each in reaches if each < 0)
    raw = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
    address, ours = described["data"][0], primary_context(0)[0]
    try:
        owner = _about(address, "CONTEXT")
    except EventcapError as error:
        raise BadInput(f"the input's address is not GPU memory ({error})") from error
    # Memory from a pool has no context. Waiting for the whole context covers producers, such as
    # torch, that do not say which stream they are writing on.
    with CAPTURE_LOCK, using(owner if int(owner) else ours):
        call("cuCtxSynchronize")
        call("cuMemcpyDtoH", raw.ctypes.data, address - before, raw.nbytes)
    return np.ndarray(shape, dtype, raw, before, strides)

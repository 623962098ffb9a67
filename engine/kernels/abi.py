"""Loads the native library, and reads its structures and signatures from its own headers."""

import ctypes
import functools
import os
import re
import weakref
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_int, c_longlong, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from engine.base.constants import DECLARATIONS, EC, HEADERS, REBUILD
from engine.base.errors import EventcapError, first_line

ABI_VERSION = 13
LIBRARY = Path(__file__).with_name("libeventcap_kernels.so")
CUDA_SOURCE = HEADERS

DTYPES = {"float32": EC.FLOAT32, "float16": EC.FLOAT16}
PAD, START, END, UNKNOWN, FIRST_WORD = EC.PAD, EC.START, EC.END, EC.UNKNOWN, EC.FIRST_WORD
MAX_BEAMS, MAX_WORDS = EC.MAX_BEAMS, EC.MAX_WORDS

_NUMBERS = {"int": c_int, "long": c_longlong, "float": ctypes.c_float, "double": ctypes.c_double}
_BODIES = {name: body for body, name in re.findall(r"struct \{([^}]*)\} ec_(\w+);", DECLARATIONS)}
_FAILURES = {
    EC.BAD_ARGUMENT: "was given values that it cannot take",
    EC.NO_MEMORY: "ran out of memory",
    EC.LAUNCH_FAILED: "could not be launched",
}


def _fields(name: str) -> list[tuple[str, Any]]:
    fields = []
    for base, names in re.findall(r"(?:const )?(\w+)([^;]*);", _BODIES[name]):
        for pointer, field, count in re.findall(r"(\*?) *(\w+)(?:\[(?:EC_)?(\w+)\])?", names):
            kind: Any = c_void_p if pointer else _NUMBERS.get(base) or struct(base[3:])
            fields.append((field, kind * int(getattr(EC, count, count)) if count else kind))
    return fields


@functools.cache
def struct(name: str) -> Any:
    """The class of the C structure `ec_NAME`. Its pointers are plain addresses."""
    return type(name, (Structure,), {"_fields_": _fields(name)})


class AttendArgs(Structure):
    _fields_ = _fields("attend_args")


class AdvanceArgs(Structure):
    _fields_ = _fields("advance_args")


class StepKernels(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("attend", CFUNCTYPE(c_int, POINTER(AttendArgs), c_void_p)),
        ("advance", CFUNCTYPE(c_int, POINTER(AdvanceArgs), c_void_p)),
    )


Carry = struct("carry")
Launch = CFUNCTYPE(c_int, c_void_p, c_char_p, c_int, c_int, c_int, c_int, c_void_p)


class CudaStream(Structure):
    _fields_ = (
        ("launch", Launch),
        ("handle", c_void_p),
        ("multiprocessors", c_int),
        ("workspace", c_void_p),
        ("workspace_floats", c_longlong),
    )


def checked(status: int, kernel: str) -> int:
    if status < 0:
        raise EventcapError(f"the {kernel} kernel {_FAILURES[status]}")
    return status


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(LIBRARY))
    except OSError as error:
        raise EventcapError(f"cannot load the kernels ({first_line(error)}); {REBUILD}") from error
    if (found := loaded.ec_abi_version()) != ABI_VERSION:
        raise EventcapError(f"{LIBRARY} has ABI {found}, not {ABI_VERSION}; {REBUILD}")
    for name, parameters in re.findall(r"EC_KERNEL \w+ (\w+)\((?!void\))([^)]*)\)", DECLARATIONS):
        getattr(loaded, name).argtypes = [
            c_void_p if "*" in each else _NUMBERS[each.split()[0]] for each in parameters.split(",")
        ]
    loaded.ec_cpu_kernels.restype = loaded.ec_cuda_kernels.restype = POINTER(StepKernels)
    return loaded


def call(name: str, *arguments: Any) -> int:
    """Runs `ec_NAME` and returns its count. Dense arrays and structures are passed by address."""
    raw = [
        each.ctypes.data
        if isinstance(each, np.ndarray)
        else byref(each)
        if isinstance(each, Structure)
        else each
        for each in arguments
    ]
    return checked(getattr(library(), f"ec_{name}")(*raw), name)


def create(make: str, free: str, *arguments: Any) -> c_void_p:
    """The object that `ec_MAKE` writes to its last argument, which lives as long as this handle."""
    call(make, *arguments, byref(handle := c_void_p()))
    return owned(handle, free)


def owned(handle: c_void_p, free: str) -> c_void_p:
    # Not at exit, when a daemon thread may still be using it.
    weakref.finalize(handle, getattr(library(), f"ec_{free}"), handle.value).atexit = False
    return handle


def cpu_kernels() -> dict[str, StepKernels]:
    """The step kernels that this CPU can run, by instruction set, fastest first."""
    found: dict[str, StepKernels] = {}
    while pointer := library().ec_cpu_kernels(len(found)):
        found[pointer.contents.name.decode()] = pointer.contents
    return found


def chosen_cpu_kernels() -> StepKernels:
    usable = cpu_kernels()
    name = os.environ.get("EVENTCAP_ISA") or next(iter(usable))
    if name not in usable:
        raise EventcapError(f"EVENTCAP_ISA is {name!r}, but this CPU has {', '.join(usable)}")
    return usable[name]

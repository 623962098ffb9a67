"""Loads the native library. The structures mirror csrc/kernel_args.h and kernels.h."""

import ctypes
import functools
import os
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_float, c_int, c_longlong, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from engine.base.constants import EC, HEADERS, REBUILD
from engine.base.errors import EventcapError, first_line

ABI_VERSION = 8
LIBRARY = Path(__file__).with_name("libeventcap_kernels.so")
CUDA_SOURCE = HEADERS

DTYPES = {"float32": EC.FLOAT32, "float16": EC.FLOAT16}
PAD, START, END, UNKNOWN, FIRST_WORD = EC.PAD, EC.START, EC.END, EC.UNKNOWN, EC.FIRST_WORD
MAX_BEAMS, MAX_WORDS = EC.MAX_BEAMS, EC.MAX_WORDS


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class AttendArgs(Structure):
    _fields_ = (
        *_fields(c_int, "dtype proposals width"),
        *_fields(c_void_p, "spans query keys values weight context"),
    )


class Carry(Structure):
    _fields_ = (*_fields(c_void_p, "source target"), *_fields(c_int, "width per_beam"))


class AdvanceArgs(Structure):
    _fields_ = (
        *_fields(c_int, "dtype proposals beams vocabulary min_words max_words no_repeat"),
        ("length_penalty", c_float),
        *_fields(c_void_p, "logits steps done tokens scores history best_words best_scores"),
        ("carry_count", c_int),
        ("carries", Carry * EC.MAX_CARRIES),
    )


class BoundaryArgs(Structure):
    _fields_ = (
        *_fields(c_int, "frames width sentences"),
        *_fields(c_void_p, "features fit"),
        *_fields(ctypes.c_double, "fit_weight penalty event_rows"),
    )


class PickArgs(Structure):
    _fields_ = (
        *_fields(c_int, "frames candidates"),
        *_fields(c_void_p, "spans sentences fit"),
        ("penalty", c_float),
    )


class StepKernels(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("attend", CFUNCTYPE(c_int, POINTER(AttendArgs), c_void_p)),
        ("advance", CFUNCTYPE(c_int, POINTER(AdvanceArgs), c_void_p)),
    )


Launch = CFUNCTYPE(c_int, c_void_p, c_char_p, c_int, c_int, c_int, c_int, c_void_p)


class CudaStream(Structure):
    _fields_ = (
        ("launch", Launch),
        ("handle", c_void_p),
        ("multiprocessors", c_int),
        ("workspace", c_void_p),
        ("workspace_floats", c_longlong),
    )


_FAILURES = {
    -1: "was given values that it cannot take",
    -2: "ran out of memory",
    -3: "could not be launched",
}
# The arguments of each kernel that `call` takes: pointer, int, long long, float or double.
_TYPES = {"p": c_void_p, "i": c_int, "l": c_longlong, "f": c_float, "d": ctypes.c_double}
_SIGNATURES = """
    fixed_proposals:ip tag:pipi change_points:piifp pick_events:pp calibrate:ppipp
    pool_frames:piiip resize:piilip split_words:pip confine_folder:ppipi lookalike:ppi
    timeline_new:iiid timeline_free:p timeline_add:ppi timeline_end:p timeline_window:pp
    boundaries:pp join_repeats:pi timeline_stride:p
    timeline_report:ppip timeline_take:pp tile:iiipp places:piipi select_events:pidiip
    chooser_new:i chooser_free:p chooser_add:ppi chooser_end:p chooser_wanted:pp
    chooser_give:pipi chooser_take:ppi
    live_new:iid live_free:p live_add:ppi live_end:p live_window:pp live_report:ppi
    direction:pipid similarities:piipp next_moment:ppip compact:piip scan:ppiipip
"""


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
    loaded.ec_cpu_kernels.restype = loaded.ec_cuda_kernels.restype = POINTER(StepKernels)
    for name, kinds in (each.split(":") for each in _SIGNATURES.split()):
        getattr(loaded, f"ec_{name}").argtypes = [_TYPES[kind] for kind in kinds]
    loaded.ec_timeline_new.restype, loaded.ec_timeline_free.restype = c_void_p, None
    loaded.ec_live_new.restype, loaded.ec_live_free.restype = c_void_p, None
    loaded.ec_chooser_new.restype, loaded.ec_chooser_free.restype = c_void_p, None
    return loaded


def call(name: str, *arguments: Any) -> int:
    """Runs a kernel on numbers, pointers and dense arrays, and returns its count."""
    raw = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments]
    return checked(getattr(library(), f"ec_{name}")(*raw), name)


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

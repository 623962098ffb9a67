"""SigLIP's image or text tower in int8 as one CPU kernel. It mirrors csrc/tower.h."""

import ctypes
import functools
import os
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_void_p
from pathlib import Path

from engine.base.errors import EventcapError
from engine.kernels.abi import StepKernels, checked, library


@functools.cache
def _library() -> ctypes.CDLL:
    loaded = library()
    loaded.ec_tower_open.argtypes = [
        POINTER(StepKernels),
        c_char_p,
        c_int,
        c_void_p,
        c_char_p,
        c_int,
    ]
    loaded.ec_tower_close.argtypes, loaded.ec_tower_close.restype = [c_void_p], None
    loaded.ec_tower_embed.argtypes = [c_void_p, c_void_p, c_int, c_int, c_void_p, c_int]
    return loaded


class TowerKernel:
    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        # Not at exit, when a daemon thread may still be embedding.
        weakref.finalize(self, _library().ec_tower_close, handle).atexit = False

    def embed(self, inputs: int, count: int, input_bytes: int, features: int, width: int) -> None:
        """From pixels or tokens to (count, width) of float32, by their addresses."""
        status = _library().ec_tower_embed(
            self._handle, inputs, count, input_bytes, features, width
        )
        checked(status, "backbone")


def open_tower(kernels: StepKernels, graph: Path, threads: int) -> TowerKernel | None:
    """None if the kernel lacks this instruction set, or cannot take the graph's widths."""
    handle, why = c_void_p(), ctypes.create_string_buffer(512)
    status = _library().ec_tower_open(
        kernels, os.fsencode(graph), threads, byref(handle), why, len(why)
    )
    if checked(status, "backbone"):
        raise EventcapError(why.value.decode(errors="replace"))
    return TowerKernel(handle) if handle else None

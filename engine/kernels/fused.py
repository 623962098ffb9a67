"""The threaded CPU kernels that stand in for graphs: csrc/decoder.h, tower.h and detector.h."""

import os
from collections.abc import Callable
from ctypes import byref, c_void_p, create_string_buffer
from pathlib import Path

import numpy as np

from engine.base.errors import EventcapError
from engine.kernels.abi import (
    AdvanceArgs,
    AttendArgs,
    StepKernels,
    call,
    checked,
    create,
    library,
    owned,
    struct,
)


def weight_shapes(width: int, words: int, evidence: bool = False) -> dict[str, tuple[int, ...]]:
    """The captioner's weights, in the order of ec_decoder_args."""
    shapes: dict[str, tuple[int, ...]] = {
        "embed.weight": (words, width),
        "attention.query.weight": (width, width),
        "output.weight": (words, width),
        "output.bias": (words,),
    }
    for lstm, inputs in (("lstm1", width), ("lstm2", 2 * width)):
        shapes[f"{lstm}.weight_ih"] = (4 * width, inputs)
        shapes[f"{lstm}.weight_hh"] = (4 * width, width)
        shapes[f"{lstm}.bias_ih"] = shapes[f"{lstm}.bias_hh"] = (4 * width,)
    if evidence:
        shapes["evidence.weight"] = (words, width)
        shapes |= {"evidence.bias": (words,), "evidence_penalty": (1,)}
    return shapes


def cell_shapes(width: int, words: int, gates: int) -> dict[str, tuple[int, ...]]:
    """In the order of ec_cell_args."""
    return {
        "embed.weight": (words, width),
        "word_gates.weight": (gates * width, width),
        "state_gates.weight": (gates * width, width),
        "output.weight": (words, width),
        "output.bias": (words,),
    }


def has_decoder(kernels: StepKernels) -> bool:
    return bool(call("decoder_exists", kernels))


class Decoder:
    """A whole step of beam search. `weights` are those of `weight_shapes`, or of `cell_shapes`."""

    def __init__(
        self, kernels: StepKernels, weights: list[np.ndarray], int8: bool, threads: int
    ) -> None:
        words, width = weights[0].shape
        sizes, at = (width, words, int8, threads), tuple(x.ctypes.data for x in weights)
        if len(weights) > len(cell_shapes(width, words, 1)):
            lstms = at[4:8], at[8:12]
            make, args = "decoder_open", struct("decoder_args")(*sizes, *at[:4], *lstms, *at[12:])
        else:
            lstm = len(weights[1]) == 4 * width
            make, args = "cell_decoder_open", struct("cell_args")(*sizes, lstm, *at)
        self._handle = create(make, "decoder_close", kernels, args)

    def step(self, attend: AttendArgs, advance: AdvanceArgs) -> Callable[[], None]:
        kernel, arguments = library().ec_decoder_step, (self._handle, byref(attend), byref(advance))

        def step() -> None:
            checked(kernel(*arguments), "step")

        return step


class TowerKernel:
    """SigLIP's image or text tower in int8."""

    def __init__(self, handle: c_void_p) -> None:
        self._handle = owned(handle, "tower_close")

    def embed(self, inputs: int, count: int, input_bytes: int, features: int, width: int) -> None:
        """From pixels or tokens to (count, width) of float32, by their addresses."""
        call("tower_embed", self._handle, inputs, count, input_bytes, features, width)

    def regions(
        self, pixels: int, count: int, input_bytes: int, boxes: int, each: int, *outputs: int
    ) -> None:
        """`outputs` are the addresses of the features and the regions, and then their width."""
        call("tower_regions", self._handle, pixels, count, input_bytes, boxes, each, *outputs)


class DetectorKernel:
    """DETR in int8."""

    def __init__(self, handle: c_void_p) -> None:
        self._handle = owned(handle, "detector_close")

    def detect(
        self, pixels: int, count: int, size: int, detections: int, classes: int, queries: int
    ) -> None:
        call("detector_detect", self._handle, pixels, count, size, detections, classes, queries)


def _opened(name: str, kernels: StepKernels, graph: Path, threads: int) -> c_void_p:
    """Null if the kernel lacks this instruction set, or cannot take the graph."""
    handle, why = c_void_p(), create_string_buffer(512)
    if call(f"{name}_open", kernels, os.fsencode(graph), threads, byref(handle), why, len(why)):
        raise EventcapError(why.value.decode(errors="replace"))
    return handle


def open_tower(kernels: StepKernels, graph: Path, threads: int) -> TowerKernel | None:
    handle = _opened("tower", kernels, graph, threads)
    return TowerKernel(handle) if handle else None


def open_detector(kernels: StepKernels, graph: Path, threads: int) -> DetectorKernel | None:
    handle = _opened("detector", kernels, graph, threads)
    return DetectorKernel(handle) if handle else None

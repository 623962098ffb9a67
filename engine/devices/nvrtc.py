"""Compiles the CUDA kernels for the GPU at hand, once, with NVRTC."""

import hashlib
from pathlib import Path

from engine.base.build_cache import cached
from engine.base.errors import EventcapError, Unavailable
from engine.devices.driver import bindings
from engine.kernels.abi import CUDA_SOURCE


def nvrtc_version() -> str:
    try:
        _, major, minor = bindings("nvrtc").nvrtcVersion()
    except (RuntimeError, OSError) as error:
        raise Unavailable(
            "NVRTC is not installed; install eventcap with its [trt] or [gpu] extra"
        ) from error
    return f"{major}.{minor}"


def compile_kernels(capability: tuple[int, int]) -> tuple[bytes, str]:
    """Machine code, as a driver older than NVRTC could not read PTX, and the compiler's log."""
    nvrtc, target = bindings("nvrtc"), "sm_{}{}".format(*capability)
    options = [
        f"--gpu-architecture={target}".encode(),
        b"--std=c++17",
        b"-I" + bytes(CUDA_SOURCE),
        b"-lineinfo",
        b"--ptxas-options=-v",
    ]
    _, program = nvrtc.nvrtcCreateProgram(b'#include "cuda/entries.cuh"', b"eventcap.cu", 0, [], [])
    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        raw = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, raw)
        log = raw.rstrip(b"\0").decode(errors="replace").strip()
        if failed:
            cause = log.partition("\n")[0]
            raise Unavailable(
                f"NVRTC {nvrtc_version()} cannot compile the kernels for {target}: {cause}"
            )
        image = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        if not image or nvrtc.nvrtcGetCUBIN(program, image)[0]:
            raise EventcapError(f"NVRTC gave no code for {target}")
        return bytes(image), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def kernel_image(capability: tuple[int, int]) -> bytes:
    sources = sorted(path for path in CUDA_SOURCE.rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]

    def make(folder: Path) -> None:
        (folder / "kernels.cubin").write_bytes(compile_kernels(capability)[0])

    key = "kernels/{}-nvrtc{}-sm{}{}".format(digest, nvrtc_version(), *capability)
    return (cached(key, make) / "kernels.cubin").read_bytes()

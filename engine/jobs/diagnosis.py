"""Lists the hardware and packages, and checks each engine against the golden outputs."""

import platform
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from engine.base.build_cache import cache_root
from engine.base.errors import EventcapError, Unavailable
from engine.base.options import Runtime
from engine.devices.driver import find_gpu
from engine.devices.nvrtc import nvrtc_version
from engine.kernels.abi import chosen_cpu_kernels, cpu_kernels
from engine.kinds.golden import check_golden
from engine.kinds.loading import SUPPORTED, open_kind
from engine.model.folder import ModelFolder

_PACKAGES = (
    "eventcap",
    "onnxruntime",
    "onnxruntime-gpu",
    "tensorrt-cu12",
    "tensorrt-cu13",
    "tensorrt-rtx-cu12",
    "tensorrt-rtx-cu13",
    "cuda-bindings",
    "torch",
    "av",
)


class CheckResult(NamedTuple):
    engine: str
    state: str  # ok, unavailable or FAILED
    detail: str


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def _gpu() -> str:
    gpu = find_gpu()
    return "{}, sm_{}{}, {} multiprocessors".format(gpu.name, *gpu.capability, gpu.multiprocessors)


def _or_why_not(find: Callable[[], str]) -> str:
    try:
        return find()
    except EventcapError as error:
        return f"none: {error}"


def inventory() -> dict[str, str]:
    found = {
        "CPU": f"{_processor()}, {Runtime().thread_count} threads",
        "CPU kernels": _or_why_not(
            lambda: f"{', '.join(cpu_kernels())}; using {chosen_cpu_kernels().name.decode()}"
        ),
        "GPU": _or_why_not(_gpu),
        "CUDA kernels": _or_why_not(lambda: f"compiled on first use by NVRTC {nvrtc_version()}"),
        "cache": str(cache_root()),
        "Python": platform.python_version(),
    }
    for package in _PACKAGES:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            found[package] = "not installed"
    return found


def check_engines(model: ModelFolder) -> Iterator[CheckResult]:
    for (engine, device), precisions in SUPPORTED.items():
        reasons = set()
        for precision in precisions:
            name = f"{engine} {device} {precision}"
            try:
                check_golden(
                    open_kind(model, Runtime(engine, device, precision)).model_runner,
                    model,
                    precision,
                )
            except Unavailable as error:
                if str(error) not in reasons:  # it may be this precision's alone
                    yield CheckResult(f"{engine} {device}", "unavailable", str(error))
                reasons.add(str(error))
            except EventcapError as error:
                yield CheckResult(name, "FAILED", str(error))
            else:
                yield CheckResult(name, "ok", "gives the known answers")

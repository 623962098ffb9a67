"""Keeps built plans in the cache, by model, precision, TensorRT version and GPU."""

import hashlib
import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path

from engine.base.build_cache import CHECKSUMS, cache_root, cached
from engine.base.errors import Unavailable
from engine.base.storage import atomic
from engine.devices.driver import Gpu
from engine.graphs.files import GraphFiles
from engine.runners.trt.builder import build_plan
from engine.runners.trt.library import TensorRt
from engine.runners.trt.profiles import profiles

_log = logging.getLogger("eventcap")

_PLAN = "engine.plan"


def precisions(trt: TensorRt, gpu: Gpu | None) -> tuple[str, ...]:
    """On Turing, TensorRT-RTX has no fp32 matrix products, and may give zeros for them."""
    return ("fp16",) if trt.is_rtx and gpu and gpu.capability == (7, 5) else ("fp32", "fp16")


class Plans:
    def __init__(self, trt: TensorRt, graphs: GraphFiles, gpu: Gpu | None) -> None:
        """Only TensorRT-RTX builds without a GPU. Its plans serve every RTX GPU after Turing."""
        if graphs.precision not in precisions(trt, gpu):
            raise Unavailable(f"{trt.name} has no {graphs.precision} on this GPU; use fp16")
        self.trt, self.graphs = trt, graphs
        self._turing = gpu is not None and gpu.capability == (7, 5)
        self.target = "any RTX GPU from sm_80 on"
        if gpu and (self._turing or not trt.is_rtx):
            self.target = "{} sm_{}{}".format(gpu.name, *gpu.capability)
        self._root = "tensorrt/" + re.sub(r"[^\w.]+", "-", f"{trt.name} {self.target}")
        self._checked_on = re.sub(r"[^\w.]+", "-", gpu.name if gpu else "")
        self._whole: dict[str, Path] = {}

    def _key(self, graph: str) -> str:
        shapes = hashlib.sha256(repr(profiles(graph, self.graphs.model)).encode()).hexdigest()[:8]
        return f"{self._root}/{self.graphs.key(graph)}-{shapes}"

    def path(self, graph: str) -> Path:
        """Builds the plan if it is missing or damaged."""

        def build(folder: Path) -> None:
            source, shapes = self.graphs(graph), profiles(graph, self.graphs.model)
            _log.info(
                "building the %s engine in %s with %s; this happens once",
                graph,
                self.graphs.precision,
                self.trt.name,
            )
            plan = build_plan(
                self.trt, source, shapes, cache_root() / self._root / "timings", self._turing
            )
            (folder / _PLAN).write_bytes(plan)

        if graph not in self._whole:  # finding that out reads the whole plan
            self._whole[graph] = cached(self._key(graph), build)
        return self._whole[graph] / _PLAN

    def discard(self, graph: str) -> None:
        self._whole.pop(graph, None)
        shutil.rmtree(cache_root() / self._key(graph), ignore_errors=True)
        with suppress(OSError):
            self.kernels_path(graph).unlink()

    def _beside(self, graph: str, what: str) -> Path:
        """A file about this plan on this kind of GPU."""
        return cache_root() / f"{self._key(graph)}.{what}-on-{self._checked_on}"

    def kernels_path(self, graph: str) -> Path:
        return self._beside(graph, "kernels")

    def _stamp(self, graph: str) -> tuple[Path, bytes]:
        return self._beside(graph, "answers"), self.path(graph).with_name(CHECKSUMS).read_bytes()

    def is_checked(self, graph: str) -> bool:
        """Whether this exact plan has been validated on this GPU model."""
        stamp, digest = self._stamp(graph)
        return stamp.is_file() and stamp.read_bytes() == digest

    def mark_checked(self, graph: str) -> None:
        stamp, digest = self._stamp(graph)
        with atomic(stamp) as scratch:
            scratch.write_bytes(digest)

"""The starter's features, made once and kept in a work folder. A stopped job carries on."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from engine.base.console import progress_bar
from engine.devices.cpu import CpuDevice
from engine.extraction.extractor import Backbone, Extractor
from engine.extraction.files import read_features, write_features
from engine.graphs.pretrained import SIGLIP, backbone_graph
from engine.runners.ort import OrtRunner
from training.recipes.starter.msrvtt import Msrvtt

WIDTH = 768


def siglip_extractor(precision: str, threads: int, effort: str = "full") -> Extractor:
    def runner() -> OrtRunner:
        graph = backbone_graph(SIGLIP, None, precision)
        return OrtRunner(lambda _: graph, CpuDevice(), precision, threads)

    return Extractor(Backbone(runner, precision, effort=effort), SIGLIP.size, WIDTH)


class FeatureCache:
    def __init__(self, data: Msrvtt, work: Path, threads: int) -> None:
        self._data, self.work, self.threads = data, work, threads
        self._extractors = {each: siglip_extractor(each, threads) for each in ("fp32", "int8")}

    def _kept(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        path = self.work / f"{name}.npy"
        if not path.exists():
            write_features(path, make())
        return read_features(path)

    def pictures(
        self, name: str, make: Callable[[], Iterable[np.ndarray]], precision: str = "fp32"
    ) -> np.ndarray:
        """`make` gives RGB pictures of any size. Every one is embedded."""

        def embedded() -> np.ndarray:
            return np.concatenate(list(self._extractors[precision].rows(make())))

        return self._kept(name, embedded)

    def video(self, path: Path) -> np.ndarray:
        """As a run with the defaults extracts it."""
        extract = siglip_extractor("int8", self.threads, "quick")
        return self._kept(f"videos/{path.stem}", lambda: extract(path, 1.0).features)

    def _clips(
        self, folder: str, rates: Mapping[str, float], precision: str
    ) -> dict[str, np.ndarray]:
        return {
            clip: self.pictures(
                f"{folder}/{clip}", partial(self._data.frames, clip, fps), precision
            )
            for clip, fps in progress_bar(rates.items(), f"{folder} clips", "clip")
        }

    def train(self) -> dict[str, np.ndarray]:
        """In int8, and at half rate but for `tune`."""
        rates = {clip: 1.0 if clip in self._data.tune else 0.5 for clip in self._data.train}
        return self._clips("train", rates, "int8")

    def pairs(self) -> dict[str, np.ndarray]:
        """Two frames of each training clip. More would cost much and tell little."""

        def frames(clip: str) -> np.ndarray:
            every = self._data.frames(clip)
            return every[[3 * len(every) // 8, 7 * len(every) // 8]]

        return {
            clip: self.pictures(f"train-pairs/{clip}", partial(frames, clip), "int8")
            for clip in progress_bar(self._data.train, "training clips", "clip")
        }

    def held_out(self, split: str, precision: str) -> dict[str, np.ndarray]:
        rates = dict.fromkeys(self._data.held_out(split), 1.0)
        if (split, precision) == ("tune", "int8"):
            return self._clips("train", rates, precision)
        return self._clips(split if precision == "fp32" else f"{split}-int8", rates, precision)

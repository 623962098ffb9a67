"""The starter's features, made once and kept in a work folder. A stopped job carries on."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from engine.backbone.extractor import Extractor, embed
from engine.backbone.weights import SIGLIP, backbone_graph, download
from engine.devices.cpu import CpuDevice
from engine.feature_files import read_features, write_features
from engine.kernels.host import resize
from engine.progress import progress_bar
from engine.runners.ort import OrtRunner
from training.starter.msrvtt import Msrvtt

if TYPE_CHECKING:
    from training.starter.text_tower import TextTower

VIEWS = 2
_WIDTH = 768
_SHARD = 256
_TEXT_FILES = (
    "config.json",
    "model.safetensors",
    "spiece.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
)


def view_captions(captions: Sequence[str], view: int) -> Sequence[str]:
    """The captions that are embedded, as one text.

    The text tower costs the same for any text, and six captions together lie much nearer to the
    clip's frames than one does.
    """
    return captions[view::3][:6]


class FeatureCache:
    def __init__(self, data: Msrvtt, work: Path, threads: int) -> None:
        self._data, self._work, self._threads = data, work, threads
        self._runners: dict[str, OrtRunner] = {}

    def _runner(self, precision: str) -> OrtRunner:
        if precision not in self._runners:
            self._runners[precision] = OrtRunner(
                lambda _: backbone_graph(SIGLIP, None, precision),
                CpuDevice(),
                precision,
                self._threads,
            )
        return self._runners[precision]

    @cached_property
    def _tower(self) -> "TextTower":
        from training.starter.text_tower import TextTower

        return TextTower(download(SIGLIP, _TEXT_FILES), self._threads)

    def _kept(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        path = self._work / f"{name}.npy"
        if not path.exists():
            write_features(path, make())
        return read_features(path)

    def pictures(self, name: str, make: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
        """In fp32. `make` gives RGB pictures of any size."""

        def embedded() -> np.ndarray:
            each = (resize(picture, SIGLIP.size)[None] for picture in make())
            return np.concatenate([embed(self._runner("fp32"), pixels, _WIDTH) for pixels in each])

        return self._kept(f"pictures/{name}", embedded)

    def _clip(self, split: str, clip: str) -> np.ndarray:
        precision = "fp32" if split == "val" else "int8"
        extract = Extractor(lambda: self._runner(precision), SIGLIP.size, _WIDTH)
        fps = 1.0 if split == "val" or clip in self._data.tune else 0.5
        return extract(self._data.video(clip), fps).features

    def clips(self, split: str) -> dict[str, np.ndarray]:
        """`val` is in fp32, on every frame. `train` is in int8, and at half rate but for `tune`."""
        clips = self._data.val if split == "val" else self._data.train
        return {
            clip: self._kept(f"{split}/{clip}", partial(self._clip, split, clip))
            for clip in progress_bar(clips, f"{split} clips", "clip")
        }

    def texts(self, prefix: str, texts: Sequence[str]) -> np.ndarray:
        def shard(at: int) -> np.ndarray:
            return self._kept(
                f"{prefix}{at:05d}", lambda: self._tower.embed(texts[at : at + _SHARD])
            )

        starts = progress_bar(range(0, len(texts), _SHARD), "sentences", "shard")
        return np.concatenate([shard(at) for at in starts])

    def captions(self) -> dict[str, np.ndarray]:
        """(VIEWS, width) for each training clip, with or without video."""
        clips = self._data.train | self._data.text_only
        views = [
            self.texts(
                f"text/{view}-", [". ".join(view_captions(each, view)) for each in clips.values()]
            )
            for view in range(VIEWS)
        ]
        return dict(zip(clips, np.stack(views, axis=1), strict=True))

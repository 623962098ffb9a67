"""Flickr8k (Hodosh, Young and Hockenmaier, 2013): its standard splits, and its regions' features.

Its regions are anchor boxes. The detector costs several times what the backbone does, and knows
few of the things that these sentences speak of.
"""

import logging
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from engine.base.console import progress_bar
from engine.base.errors import EventcapError
from engine.base.storage import atomic
from engine.base.text_files import read_text
from engine.devices.cpu import CpuDevice
from engine.graphs.backbones.tower import TowerConfig
from engine.graphs.pretrained import SIGLIP, Pretrained
from engine.kernels.ops import resize
from engine.kinds.regions.rows import BOX, WHOLE
from engine.media.pictures.image import read_image
from engine.runners.base import evaluate
from engine.runners.ort import OrtRunner
from training.recipes.regions.data import Example

_log = logging.getLogger("eventcap")

_HALVES = [(x, y, x + 0.5, y + 0.5) for y in (0, 0.25, 0.5) for x in (0, 0.25, 0.5)]
_STANDING = [(x, 0.15, x + 0.3, 0.9) for x in (0.08, 0.26, 0.44, 0.62)]
_SMALL = 6  # boxes of a random size and place, which come last
_SHORTEST, _LONGEST = 0.08, 0.4  # of their sides


def anchor_boxes(name: str) -> np.ndarray:
    """(20, EXTRA), with the whole picture first, and the same on every call."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    sides = np.exp(random.uniform(np.log(_SHORTEST), np.log(_LONGEST), (_SMALL, 2)))
    corners = random.random((_SMALL, 2)) * (1 - sides)
    boxes = np.vstack([WHOLE[BOX], _HALVES, _STANDING, np.hstack([corners, corners + sides])])
    return np.pad(boxes, ((0, 0), (0, 1)), constant_values=1).astype(np.float32)


class Flickr8k:
    """`folder` has `images/`, `Flickr8k.token.txt` and `Flickr_8k.{train,dev,test}Images.txt`."""

    def __init__(self, folder: Path, work: Path, threads: int) -> None:
        self._folder, self.features, self._threads = folder, work / "features", threads
        self._captions: dict[str, list[str]] = {}
        for line in read_text(folder / "Flickr8k.token.txt").splitlines():
            name, _, caption = line.partition("\t")
            self._captions.setdefault(name.partition("#")[0], []).append(caption)

    def picture(self, name: str) -> np.ndarray:
        return read_image(self._folder / "images" / name)

    def _embed(self, examples: list[Example]) -> None:
        runner = OrtRunner(Pretrained("int8", SIGLIP), CpuDevice(), "int8", 1)
        runner.load("region_backbone")
        width = TowerConfig().hidden_size

        def add(example: Example) -> None:
            boxes = anchor_boxes(example.name)[None]
            pixels = resize(self.picture(example.name), SIGLIP.size)[None]
            outputs = {"features": (1, width), "regions": (*boxes.shape[:2], width)}
            inputs = {"pixels": pixels, "boxes": boxes[..., BOX]}
            whole, regions = evaluate(runner, "region_backbone", inputs, outputs)
            regions[:, 0] = whole
            with atomic(example.file) as scratch, scratch.open("wb") as file:
                np.save(file, np.concatenate([boxes, regions], 2))

        pool = ThreadPoolExecutor(self._threads)
        try:
            list(progress_bar(pool.map(add, examples), "making features", "image", len(examples)))
        finally:
            pool.shutdown(cancel_futures=True)

    def split(self, name: str) -> list[Example]:
        file = self._folder / f"Flickr_8k.{name}Images.txt"
        listed = read_text(file).split()
        if strays := [each for each in listed if each not in self._captions]:
            _log.warning("%s: leaving out %s, with no captions", file, ", ".join(strays[:3]))
        examples = [
            Example(each, self.features / f"{Path(each).stem}.npy", self._captions[each])
            for each in listed
            if each in self._captions
        ]
        if not examples:
            raise EventcapError(f"{file}: it names no image that has captions")
        return examples

    def embedded(self, examples: list[Example]) -> list[Example]:
        """Makes the features that are missing."""
        if missing := [each for each in examples if not each.file.exists()]:
            self._embed(missing)
        return examples

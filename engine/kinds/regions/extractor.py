"""Extracts the features of a picture's regions, and reads them from any source."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from engine.base.byte_source import ByteSource
from engine.extraction.clip import Chunk, Clip
from engine.extraction.extractor import Backbone, Extractor
from engine.extraction.files import read_array
from engine.extraction.sources import InputReader
from engine.kernels.ops import resize
from engine.kinds.regions.rows import BOX, EXTRA, SCORE, WHOLE, checked_rows, grid
from engine.media.samples import Sample
from engine.model.manifest import DETECTIONS, RegionSpec
from engine.runners.base import evaluate

_LONGEST_RUN = 64  # so that a still video's rows keep coming


def _runs(samples: Iterable[Sample], size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Each picture at that size, with its rows and those of its exact repeats."""
    held, rows = np.empty(0), 0
    for sample in (each for each in samples if each.rows):
        picture = resize(sample.picture, size)
        if rows and (rows >= _LONGEST_RUN or not np.array_equal(picture, held)):
            yield held, rows
            rows = 0
        held, rows = picture, rows + sample.rows
    if rows:
        yield held, rows


class RegionExtractor(Extractor):
    """Only equal frames share features here: a small thing that moves is what a region is for."""

    def __init__(self, backbone: Backbone, size: int, width: int, regions: RegionSpec) -> None:
        super().__init__(replace(backbone, effort="full"), size, width - regions.classes)
        self._regions = regions

    def _pooled(self, pixels: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
        """The features of the whole pictures, and those of (pictures, regions, EXTRA) boxes."""
        outputs = {
            "features": (len(pixels), self._width),
            "regions": (*boxes.shape[:2], self._width),
        }
        inputs = {"pixels": pixels, "boxes": boxes[..., BOX]}
        return evaluate(self._open_runner(), "region_backbone", inputs, outputs)

    def _embed(self, pixels: np.ndarray) -> np.ndarray:
        boxes = np.tile(grid(self._regions.count), (len(pixels), 1, 1))
        return np.concatenate([boxes, self._pooled(pixels, boxes)[1]], 2)

    def chunks(
        self, samples: Iterable[Sample], of_file: bool = False
    ) -> Generator[Chunk, None, None]:
        """Region models take no cues."""
        counts = deque[int]()  # the rows of each picture that is being embedded

        def distinct() -> Iterator[Sample]:
            for picture, rows in _runs(samples, self._size):
                counts.append(rows)
                yield Sample(picture)

        with closing(super().chunks(distinct(), of_file)) as chunks:
            for each in chunks:
                yield Chunk(each.features.repeat([counts.popleft() for _ in each.features], 0))

    def still(self, picture: np.ndarray) -> Clip:
        """The whole picture, and then the detector's surest boxes."""
        detector = self._regions.detector
        assert detector is not None
        pixels = {"pixels": resize(picture, detector.size)[None]}
        outputs = {"detections": (1, DETECTIONS, EXTRA), "classes": (1, DETECTIONS)}
        found, classes = evaluate(self._open_runner(), "detector", pixels, outputs)
        surest = np.argsort(-found[0, :, SCORE], kind="stable")[: self._regions.count - 1]
        boxes = np.vstack([WHOLE, found[0, surest]]).astype(np.float32)[None]
        whole, features = self._pooled(resize(picture, self._size)[None], boxes)
        features[:, 0] = whole
        labels = np.zeros((*boxes.shape[:2], self._regions.classes), np.float32)
        labels[0, 1:] = classes[0, surest, None] == np.arange(self._regions.classes)
        return Clip(np.concatenate([boxes, features, labels], 2), 0.0)

    def image(self, path: Path | ByteSource) -> Clip:
        from engine.media.pictures.image import read_image

        return self.still(read_image(path))


class RegionReader(InputReader):
    def _new_extractor(self, size: int) -> RegionExtractor:
        regions, width = self._manifest.regions, self._manifest.sizes.features
        assert regions
        return RegionExtractor(self._backbone, size, width, regions)

    def _checked(self, array: Any, name: object) -> np.ndarray:
        assert self._manifest.regions
        return checked_rows(
            array, name, self._manifest.regions.count, self._manifest.sizes.features
        )

    def _stored(self, path: Path) -> np.ndarray:
        return self._checked(read_array(path), path)

"""Turns an image, its pixels or its features into the rows of its regions."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from engine.base.errors import BadInput
from engine.base.limits import check_picture_size
from engine.extraction.clip import Clip
from engine.extraction.extractor import Video
from engine.extraction.sources import Source
from engine.kinds.regions.extractor import RegionExtractor, RegionReader
from engine.media.pictures.frames import Frames, is_frame
from engine.media.suffixes import VIDEO_SUFFIXES


class ImageReader(RegionReader):
    def extract(self, path: Video) -> Clip:
        extractor = cast(RegionExtractor, self._extractor_for(path))
        if isinstance(path, Frames) or Path(str(path)).suffix.lower() in VIDEO_SUFFIXES - {".gif"}:
            raise BadInput(f"{path}: a video, and this model describes still images")
        return Clip(self._checked(extractor.image(path).features, path), 0.0)

    def _indexed(self, path: Path, rows: int) -> None:
        super()._indexed(path, rows)  # which checks the backbone
        return None

    def _pixels(self, picture: np.ndarray) -> Clip:
        if picture.ndim != 3 or picture.shape[2] != 3 or not picture.size:
            raise BadInput(f"the input: an image must be (height, width, 3), not {picture.shape}")
        if not isinstance(self.extractor, RegionExtractor):
            raise BadInput("the input: this model names no backbone, so it takes only features")
        check_picture_size(picture.shape[1], picture.shape[0], "the input")
        return self.extractor.still(picture)

    def load(self, source: Source, video: Video | None, duration: float | None) -> Clip:
        if isinstance(source, Clip):
            return source
        if duration is not None:
            raise BadInput("this model describes still images, which have no duration")
        if isinstance(source, np.ndarray) and source.dtype == np.uint8:
            return self._pixels(source)
        if is_frame(source) and hasattr(source, "getexif"):
            from engine.media.pictures.image import as_shown

            return self._pixels(as_shown(cast(Any, source)))
        rows = super().load(source, video, None).features
        if len(rows) > 1:
            name = source if isinstance(source, str | Path) else "the input"
            raise BadInput(
                f"{name}: features of {len(rows)} frames, and this model takes one image"
            )
        return Clip(rows, 0.0)

"""The frames that the writer is shown, as JPEG files' bytes: upright, in SDR and in their shape."""

import io
import os
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from engine.base.errors import BadInput
from engine.base.events import View
from engine.media.files.excerpts import Excerpts, TimedPicture
from engine.media.files.video import VideoReader
from engine.media.pictures.frames import Frames, FrameSampler, with_times
from engine.media.samples import Sample

LONGEST_SIDE = 640  # about 300 tokens of Qwen-VL, and the size of a live snapshot
_TRIED, _STEP = 3, 0.1  # frames of which the sharpest is taken, and the seconds between them


def _shrunk(picture: np.ndarray, pixel_shape: float = 1.0) -> Image.Image:
    high, wide = picture.shape[0], picture.shape[1] * pixel_shape
    scale = min(LONGEST_SIDE / max(high, wide), 1)
    size = max(round(wide * scale), 1), max(round(high * scale), 1)
    return Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


def _sharpness(image: Image.Image) -> float:
    """The variance of the Laplacian."""
    y = np.pad(np.asarray(image.convert("L"), np.float32), 1, "edge")
    return float(
        (y[:-2, 1:-1] + y[2:, 1:-1] + y[1:-1, :-2] + y[1:-1, 2:] - 4 * y[1:-1, 1:-1]).var()
    )


def _encoded(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def as_jpeg(picture: np.ndarray, pixel_shape: float = 1.0) -> bytes:
    return _encoded(_shrunk(picture, pixel_shape))


class SampledStills:
    """For a video that can only be read forwards. It keeps every sample in a temporary file."""

    def __init__(self, fps: float) -> None:
        self._fps, self._rows, self._file = fps, 0, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._starts, self._ends = list[float](), [0]  # in seconds, and in the file

    def reaches(self, time: float) -> bool:
        return bool(self._starts) and self._starts[-1] > time

    def add(self, samples: Iterable[Sample], pixel_shape: float = 1.0) -> None:
        for sample in samples:
            self._ends.append(
                self._ends[-1] + self._file.write(as_jpeg(sample.picture, pixel_shape))
            )
            self._starts.append(self._rows / self._fps if sample.cut is None else sample.cut)
            self._rows += sample.rows

    def watching(self, source: Frames) -> Frames:
        """The same frames, which are added as they pass."""

        def passing() -> Iterator[tuple[Any, Any]]:
            sampler = FrameSampler(self._fps, source.fps)
            for frame, time in with_times(source):
                self.add(sampler.add(frame, time))
                yield frame, time
            self.add(sampler.finish())

        return Frames(passing(), fps=source.fps)

    def __call__(self, view: View) -> bytes:
        at = max(bisect_right(self._starts, view.time), 1)
        return os.pread(
            self._file.fileno(), self._ends[at] - self._ends[at - 1], self._ends[at - 1]
        )

    def close(self) -> None:
        self._file.close()


class FileStills:
    """It opens the file only when a frame is asked for."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._sampled, self._opened = SampledStills(fps), ExitStack()
        self._opened.callback(self._sampled.close)
        self.close = self._opened.close

    @cached_property
    def _excerpts(self) -> Excerpts:
        return Excerpts(self._path)

    @cached_property
    def _samples(self) -> Iterator[Sample]:
        return self._opened.enter_context(VideoReader(self._path, self._fps, fast=True)).samples()

    def _pictures(self, start: float, end: float) -> list[TimedPicture]:
        with closing(self._excerpts.frames(start, end, _STEP)) as frames:
            return list(islice(frames, _TRIED))

    def _by_seeking(self, view: View) -> bytes:
        cheap = self._excerpts.cheap_times(view.first, view.last)
        start = min(cheap, key=lambda each: abs(each - view.time), default=view.time)
        pictures = self._pictures(start, min(start + _TRIED * _STEP, view.last))
        return _encoded(
            max((_shrunk(each.picture, each.pixel_shape) for each in pictures), key=_sharpness)
        )

    @cached_property
    def _pixel_shape(self) -> float:
        return self._pictures(self._excerpts.start, self._excerpts.start)[0].pixel_shape

    def __call__(self, view: View) -> bytes:
        if self._excerpts.can_seek:
            with suppress(BadInput):  # the picture has ended by then, or is damaged there
                return self._by_seeking(view)
        while not self._sampled.reaches(view.time) and (sample := next(self._samples, None)):
            self._sampled.add([sample], self._pixel_shape)
        return self._sampled(view)

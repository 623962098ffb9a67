"""A video file's features."""

from collections.abc import Callable, Generator
from pathlib import Path

import numpy as np

from engine.batch import in_groups
from engine.clip import Clip
from engine.kernels.host import resize
from engine.progress import progress_bar
from engine.runners.base import Runner, run_once


def embed(runner: Runner, pixels: np.ndarray, width: int) -> np.ndarray:
    """(batch, size, size, 3) of uint8 RGB to (batch, width)."""
    device = runner.device
    buffers = {
        "pixels": device.empty(pixels.shape, np.uint8),
        "features": device.empty((len(pixels), width), np.float32),
    }
    device.write(buffers["pixels"], pixels)
    run_once(runner, "backbone", buffers)
    return device.read(buffers["features"])


class Extractor:
    def __init__(self, open_runner: Callable[[], Runner], size: int, width: int) -> None:
        self._open_runner, self._size, self._width = open_runner, size, width
        self._runner: Runner | None = None

    def stream(self, path: Path, fps: float) -> Generator[np.ndarray, None, float]:
        """Yields the rows of features, a few at a time and in order. Returns the duration."""
        from engine.video import VideoReader

        # The file comes first, so that a bad one is refused before any download.
        with VideoReader(path, fps) as video:
            runner = self._runner = self._runner or self._open_runner()
            frames = progress_bar(video, path.name, "frame", round(video.duration * fps) or None)
            for batch in in_groups(
                (resize(frame, self._size) for frame in frames), runner.device.max_pictures
            ):
                yield embed(runner, np.stack(batch), self._width)
            return video.duration

    def __call__(self, path: Path, fps: float) -> Clip:
        rows, stream = [], self.stream(path, fps)
        try:
            while True:
                rows.append(next(stream))
        except StopIteration as end:
            return Clip(np.concatenate(rows), end.value)

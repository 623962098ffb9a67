"""A video file's features."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from engine.base.ahead import once
from engine.base.opened import Opened
from engine.base.progress import progress_bar
from engine.base.watch import report, watched
from engine.extraction.batcher import Batcher
from engine.extraction.clip import Clip, Lead, Rows
from engine.extraction.feeding import Feeding
from engine.kernels.ops import FrameSelector, resize
from engine.media.frames import FrameReader, Frames
from engine.runners.base import Runner, evaluate

if TYPE_CHECKING:
    from engine.media.video import VideoReader

_MOST_BEHIND = 64  # frames without their rows, so that a still video's rows keep coming
_MOST_AT_ONCE = 4

Video = Path | Opened | Frames


def embed(runner: Runner, pixels: np.ndarray, width: int) -> np.ndarray:
    """(batch, size, size, 3) of uint8 RGB to (batch, width)."""
    return evaluate(runner, "backbone", {"pixels": pixels}, {"features": (len(pixels), width)})[0]


def side_by_side(threads: int) -> int:
    """How many frames to embed at once on a CPU. One a thread is quicker than sharing each."""
    return max(count for count in range(1, _MOST_AT_ONCE + 1) if threads % count == 0)


@dataclass(frozen=True)
class Backbone:
    """How the pretrained graphs are run."""

    open_runner: Callable[[], Runner]
    precision: str
    workers: int = 1  # threads that use the runner at once, while the caller's thread decodes
    effort: str = "full"
    # Gives the tokenizer's file and a runner of the text graph, or raises Unavailable.
    open_text: Callable[[], tuple[Path, Runner]] | None = None
    feeding: Feeding | None = None


class Extractor:
    def __init__(self, backbone: Backbone, size: int, width: int) -> None:
        self._open_runner, self._size, self._width = once(backbone.open_runner), size, width
        self._workers, self._effort = backbone.workers, backbone.effort
        self._feeding = backbone.feeding
        self._batcher = backbone.feeding and Batcher(backbone.feeding.pictures)

    def _embed(self, pixels: np.ndarray) -> np.ndarray:
        return embed(self._open_runner(), pixels, self._width)

    def _embed_group(self, group: list[tuple[int, np.ndarray]]) -> dict[int, np.ndarray]:
        frames, pictures = zip(*group, strict=True)
        pixels = np.stack(pictures)
        rows = self._batcher(self._embed, pixels) if self._batcher else self._embed(pixels)
        return dict(zip(frames, rows, strict=True))

    def rows(self, frames: Iterable[np.ndarray]) -> Generator[np.ndarray, None, None]:
        """The features of a video's RGB frames, a few rows at a time."""
        batch, selector = self._open_runner().device.max_pictures, FrameSelector(self._effort)
        patience = max(_MOST_BEHIND, 4 * batch * self._workers)
        wanted, pending = list[tuple[int, np.ndarray]](), deque[Future[dict[int, np.ndarray]]]()

        def work(ended: bool) -> Iterator[np.ndarray]:
            while True:
                wanted.extend(selector.wanted())
                if not pending and (ended or selector.behind >= patience):
                    yield from selector.rows()
                hurry = ended or selector.behind >= patience
                is_due = len(wanted) >= (1 if hurry else batch)
                if is_due and len(pending) < 2 * self._workers - 1:
                    pending.append(pool.submit(self._embed_group, wanted[:batch]))
                    del wanted[:batch]
                elif pending and (is_due or hurry):
                    for frame, features in pending.popleft().result().items():
                        selector.give(frame, features)
                    yield from selector.rows()
                else:
                    return

        with ThreadPoolExecutor(self._workers) as pool:
            for frame in frames:
                selector.add(resize(frame, self._size))
                yield from work(ended=False)
            selector.end()
            yield from work(ended=True)

    def _reader(self, source: Video, fps: float) -> "VideoReader | FrameReader":
        rough = self._effort == "quick"
        if isinstance(source, Frames):
            return FrameReader(source, fps, self._size, rough)
        from engine.media.video import VideoReader

        file = source if isinstance(source, Path) else source.file
        decoders = self._feeding.decoders() if self._feeding else None
        return VideoReader(file, fps, self._size, source, rough, decoders)

    def stream(self, source: Video, fps: float, lead: Lead) -> Rows:
        """Yields the rows of features, a few at a time and in order. Returns the duration."""
        # The file comes first, so that a bad one is refused before any download.
        with self._reader(source, fps) as video:
            total = round(video.duration * fps) or None
            frames = watched(video, fps, video.duration)
            shown = progress_bar(frames, Path(str(source)).name, "frame", total)
            with closing(self.rows(shown)) as made:
                for rows in made:
                    lead.seconds = 0.0 if isinstance(video, FrameReader) else video.start
                    yield rows
            lead.damage = None if isinstance(video, FrameReader) else video.damage
            report(video.duration, video.duration)
            return video.duration

    def __call__(self, source: Video, fps: float) -> Clip:
        rows, stream = [], self.stream(source, fps, lead := Lead())
        try:
            while True:
                rows.append(next(stream))
        except StopIteration as end:
            return Clip(np.concatenate(rows), end.value, start=lead.seconds, damage=lead.damage)

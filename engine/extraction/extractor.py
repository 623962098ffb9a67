"""A video file's features."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from engine.base.byte_source import ByteSource
from engine.base.console import progress_bar
from engine.base.watch import report_progress, with_progress
from engine.extraction.batcher import FrameBatcher
from engine.extraction.clip import Chunk, Clip, Rows, StreamInfo
from engine.extraction.cue_queue import CueQueue
from engine.kernels.frame_selector import FrameSelector
from engine.kernels.ops import resize
from engine.media.pictures.frames import FrameReader, Frames
from engine.media.samples import Sample
from engine.runners.base import Runner, evaluate

if TYPE_CHECKING:
    from engine.media.files.decoder_pool import DecoderPool
    from engine.media.files.video import VideoReader

_MOST_BEHIND = 64  # frames without their rows, so that a still video's rows keep coming
_MOST_AT_ONCE = 4

R = TypeVar("R")
Video = Path | ByteSource | Frames


def embed(runner: Runner, pixels: np.ndarray, width: int) -> np.ndarray:
    """(batch, size, size, 3) of uint8 RGB to (batch, width)."""
    return evaluate(runner, "backbone", {"pixels": pixels}, {"features": (len(pixels), width)})[0]


def cpu_workers(threads: int) -> int:
    """How many frames to embed at once on a CPU. One a thread is quicker than sharing each."""
    return max(count for count in range(1, _MOST_AT_ONCE + 1) if threads % count == 0)


def once(make: Callable[[], R]) -> Callable[[], R]:
    """Thread-safe lazy initialization: `make` runs once, on first use."""
    made, lock = cache(make), threading.Lock()

    def get() -> R:
        with lock:
            return made()

    return get


def _with_progress(
    samples: Iterable[Sample], fps: float, duration: float, name: str
) -> Iterator[Sample]:
    """Times and reports the samples as they are read, by their rows."""
    rows = (each if not row else None for each in samples for row in range(each.rows or 1))
    total = round(duration * fps) or None
    return filter(None, progress_bar(with_progress(rows, fps, duration), name, "frame", total))


@dataclass(frozen=True)
class GpuBatching:
    """Keeps a GPU busy: the frames of the videos that are read at once share batches."""

    batch_size: int
    context: Callable[[], AbstractContextManager[None]] | None = None  # CUDA's, for NVDEC


@dataclass(frozen=True)
class Backbone:
    """How the pretrained graphs are run."""

    open_runner: Callable[[], Runner]
    precision: str
    workers: int = 1  # threads that use the runner at once, while the caller's thread decodes
    effort: str = "full"
    # Gives the tokenizer's file and a runner of the text graph, or raises Unavailable.
    open_text: Callable[[], tuple[Path, Runner]] | None = None
    batching: GpuBatching | None = None
    threads: int = 1  # that decode

    @property
    def videos(self) -> int:
        """How many to read at once. One more fills the time in which another opens or ends."""
        return self.threads + 1 if self.batching else min(self.threads, 2 + self.threads // 8)


class Extractor:
    def __init__(self, backbone: Backbone, size: int, width: int) -> None:
        self._open_runner, self._size, self._width = once(backbone.open_runner), size, width
        self._workers, self._effort = backbone.workers, backbone.effort
        self._batching, self._threads = backbone.batching, backbone.threads
        self._decoders = once(self._new_decoders)
        self._batcher = backbone.batching and FrameBatcher(backbone.batching.batch_size)

    def _new_decoders(self) -> "DecoderPool | None":
        from engine.media.files.decoder_pool import DecoderPool

        gpu = self._batching.context if self._batching else None
        return DecoderPool(self._threads, gpu) if gpu or self._threads > 1 else None

    def _pool(self, shared: bool) -> AbstractContextManager[ThreadPoolExecutor]:
        """On a CPU, a file's frames are embedded by the threads that decode, so that all the work
        together keeps to their number."""
        is_same = shared and not self._batching and self._workers == self._threads
        decoders = self._decoders() if is_same else None
        return nullcontext(decoders.pool) if decoders else ThreadPoolExecutor(self._workers)

    def _embed(self, pixels: np.ndarray) -> np.ndarray:
        return embed(self._open_runner(), pixels, self._width)

    def _embed_group(self, group: list[tuple[int, np.ndarray]]) -> dict[int, np.ndarray]:
        frames, pictures = zip(*group, strict=True)
        pixels = np.stack(pictures)
        rows = self._batcher(self._embed, pixels) if self._batcher else self._embed(pixels)
        return dict(zip(frames, rows, strict=True))

    def _embed_one(self, picture: np.ndarray) -> np.ndarray:
        return self._embed_group([(0, picture)])[0]

    def chunks(
        self, samples: Iterable[Sample], of_file: bool = False
    ) -> Generator[Chunk, None, None]:
        """The features of a video's samples and their cues, a few rows at a time."""
        batch, selector = self._open_runner().device.max_pictures, FrameSelector(self._effort)
        patience = max(_MOST_BEHIND, 4 * batch * self._workers)
        wanted, pending = list[tuple[int, np.ndarray]](), deque[Future[dict[int, np.ndarray]]]()
        cues = CueQueue(self._width)

        def work(ended: bool) -> Iterator[Chunk]:
            while True:
                wanted.extend(selector.wanted())
                if not pending and (ended or selector.behind >= patience):
                    yield from map(cues.chunk, selector.rows())
                hurry = ended or selector.behind >= patience
                is_due = len(wanted) >= (1 if hurry else batch)
                if is_due and len(pending) < 2 * self._workers - 1:
                    pending.append(pool.submit(self._embed_group, wanted[:batch]))
                    del wanted[:batch]
                elif pending and (is_due or hurry):
                    for frame, features in pending.popleft().result().items():
                        selector.give(frame, features)
                    yield from map(cues.chunk, selector.rows())
                else:
                    return

        with self._pool(of_file) as pool, ExitStack() as stack:
            stack.callback(lambda: wait([each for each in pending if not each.cancel()]))
            for sample in samples:
                picture = resize(sample.picture, self._size)
                if not sample.rows:
                    cues.add_brief(sample.cut, pool.submit(self._embed_one, picture))
                    continue
                cues.add(picture, sample.rows, sample.cut)
                for row in range(sample.rows):
                    selector.add(picture, new_shot=not row and sample.cut is not None)
                    yield from work(ended=False)
            selector.end()
            yield from work(ended=True)
            yield from cues.rest()

    def rows(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The features of RGB frames, one for each row, a few rows at a time."""
        return (each.features for each in self.chunks(map(Sample, frames)))

    def _reader(self, source: Video, fps: float) -> "VideoReader | FrameReader":
        fast = self._effort == "quick"
        if isinstance(source, Frames):
            return FrameReader(source, fps, self._size, fast)
        from engine.media.files.video import VideoReader

        file = source if isinstance(source, Path) else source.file
        return VideoReader(file, fps, self._size, source, fast, self._decoders())

    def stream(self, source: Video, fps: float, info: StreamInfo) -> Rows:
        """Yields the rows of features, a few at a time and in order. Returns the duration."""
        # The file comes first, so that a bad one is refused before any download.
        with self._reader(source, fps) as video:
            samples = _with_progress(video.samples(), fps, video.duration, Path(str(source)).name)
            with closing(self.chunks(samples, not isinstance(source, Frames))) as made:
                for chunk in made:
                    info.start = video.start
                    yield chunk
            info.damage = video.damage
            report_progress(video.duration, video.duration)
            return video.duration

    def __call__(self, source: Video, fps: float) -> Clip:
        chunks, stream = [], self.stream(source, fps, info := StreamInfo())
        try:
            while True:
                chunks.append(next(stream))
        except StopIteration as end:
            return info.clip(chunks, end.value)

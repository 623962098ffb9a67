"""The kernels that always run on the host, over NumPy arrays. csrc/*.h describe them."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from engine.base.constants import EC
from engine.base.options import EFFORTS
from engine.kernels.abi import call, create


class Span(NamedTuple):
    """Frames `first` to `stop - 1`."""

    first: int
    stop: int


def _floats(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def _spans(array: np.ndarray, count: int) -> list[Span]:
    return [Span(*row) for row in array[:count].tolist()]


def fixed_proposals(frames: int) -> list[Span]:
    spans = np.empty((EC.FIXED_PROPOSALS, 2), np.int32)
    return _spans(spans, call("fixed_proposals", frames, spans))


def tag(curve: np.ndarray, most: int) -> list[Span]:
    spans = np.empty((most, 2), np.int32)
    return _spans(spans, call("tag", _floats(curve), len(curve), spans, most))


def change_points(features: np.ndarray, penalty: float) -> list[Span]:
    spans = np.empty((len(features), 2), np.int32)
    return _spans(spans, call("change_points", _floats(features), *features.shape, penalty, spans))


def calibrate(
    weights: Sequence[float], confidence: float, fit: np.ndarray
) -> tuple[float, list[float]]:
    """The calibrated confidence, and the evidence that the weights after the bias apply to."""
    chance, evidence = np.array([confidence], float), np.empty(len(weights) - 1)
    call("calibrate", np.array(weights, float), _floats(fit), len(fit), chance, evidence)
    return chance.item(), evidence.tolist()


def pool_frames(features: np.ndarray, most: int) -> np.ndarray:
    if len(features) <= most:
        return _floats(features)
    pooled = np.empty((most, features.shape[1]), np.float32)
    call("pool_frames", _floats(features), *features.shape, most, pooled)
    return pooled


def resize(rgb: np.ndarray, size: int) -> np.ndarray:
    rgb, resized = np.ascontiguousarray(rgb, np.uint8), np.empty((size, size, 3), np.uint8)
    call("resize", rgb, *rgb.shape[:2], 3 * rgb.shape[1], size, resized)
    return resized


def split_words(sentence: str) -> list[str]:
    text = sentence.encode(errors="replace")
    words = ctypes.create_string_buffer(len(text))
    length = call("split_words", text, len(text), words)
    return words.raw[:length].decode().split()


def query_direction(features: np.ndarray, statistics: np.ndarray, rest: float) -> np.ndarray:
    direction = np.array(features, np.float32)
    statistics = np.ascontiguousarray(statistics, np.float32).reshape(-1, len(direction))
    call("direction", direction, len(direction), statistics, len(statistics), rest)
    return direction


def record_bytes(width: int) -> int:
    return width + 4


def compact(features: np.ndarray) -> np.ndarray:
    frames, width = features.shape
    records = np.empty((-(-frames // EC.COMPACT_FRAMES), record_bytes(width)), np.int8)
    call("compact", np.ascontiguousarray(features, np.float32), frames, width, records)
    return records


def scan(
    records: np.ndarray, starts: np.ndarray, direction: np.ndarray, picture: bool
) -> np.ndarray:
    """Estimates each video's best confidence. `starts` ends with the number of records."""
    assert records.shape == (starts[-1], record_bytes(len(direction)))
    confidences = np.empty(len(starts) - 1, np.float32)
    starts, direction = starts.astype(np.int32), direction.astype(np.float32)
    call("scan", records, starts, len(confidences), len(direction), direction, picture, confidences)
    return confidences


QUICK_RULE = 1  # goes up when the quick effort's rows change, so that no cache mixes two rules
_MOST_ROWS = 64


class FrameSelector:
    """Chooses the frames of one video to embed (csrc/input/frame_selector.h), and holds them."""

    def __init__(self, effort: str) -> None:
        self._handle = create("selector_new", "selector_free", EFFORTS.index(effort))
        self._pictures: dict[int, np.ndarray] = {}
        self._shape: tuple[int, ...] = ()
        self._added = self._taken = 0

    @property
    def behind(self) -> int:
        """The number of frames whose feature rows have not been returned."""
        return self._added - self._taken

    def add(self, picture: np.ndarray) -> None:
        """(size, size, 3) of uint8."""
        if call(
            "selector_add", self._handle, np.ascontiguousarray(picture, np.uint8), len(picture)
        ):
            self._pictures[self._added] = picture
        self._added += 1

    def end(self) -> None:
        call("selector_end", self._handle)

    def wanted(self) -> Iterator[tuple[int, np.ndarray]]:
        """Frames to embed, each with its picture."""
        frame = np.empty(1, np.int32)
        while call("selector_wanted", self._handle, frame):
            yield frame.item(), self._pictures.pop(frame.item())

    def give(self, frame: int, features: np.ndarray) -> None:
        self._shape, row = features.shape, np.ascontiguousarray(features, np.float32)
        call("selector_give", self._handle, frame, row, row.size)

    def rows(self) -> Iterator[np.ndarray]:
        """The feature rows that are ready, in chunks."""
        while self.behind:
            rows = np.empty((min(self.behind, _MOST_ROWS), *self._shape), np.float32)
            if not (count := call("selector_take", self._handle, rows, len(rows))):
                return
            for frame in range(self._taken, self._taken + count):
                self._pictures.pop(frame, None)
            self._taken += count
            yield rows[:count]


def replay(
    pictures: Iterable[np.ndarray], features: np.ndarray, effort: str
) -> tuple[np.ndarray, list[int]]:
    """From every frame's features: the rows that `effort` gives, and the frames that it embeds."""
    selector, embedded, rows = FrameSelector(effort), list[int](), list[np.ndarray]()

    def answer() -> None:
        for frame, _ in selector.wanted():
            selector.give(frame, features[frame])
            embedded.append(frame)
        rows.extend(selector.rows())

    for picture in pictures:
        selector.add(picture)
        answer()
    selector.end()
    answer()
    return np.concatenate(rows), sorted(embedded)

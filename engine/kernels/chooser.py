"""Which frames go through the backbone. csrc/input/frame_selector.h describes it."""

from collections.abc import Iterable, Iterator

import numpy as np

from engine.base.options import EFFORTS
from engine.kernels.abi import call, create

QUICK_RULE = 1  # goes up when the quick effort's rows change, so that no cache mixes two rules
_MOST_ROWS = 64


class Chooser:
    """Follows one video, and keeps the pictures that it may still want."""

    def __init__(self, effort: str) -> None:
        self._handle = create("chooser_new", "chooser_free", EFFORTS.index(effort))
        self._pictures: dict[int, np.ndarray] = {}
        self._shape: tuple[int, ...] = ()
        self._added = self._taken = 0

    @property
    def behind(self) -> int:
        """How many frames still lack their rows."""
        return self._added - self._taken

    def add(self, picture: np.ndarray) -> None:
        """(size, size, 3) of uint8."""
        if call("chooser_add", self._handle, np.ascontiguousarray(picture, np.uint8), len(picture)):
            self._pictures[self._added] = picture
        self._added += 1

    def end(self) -> None:
        call("chooser_end", self._handle)

    def wanted(self) -> Iterator[tuple[int, np.ndarray]]:
        """Frames to embed, each with its picture."""
        frame = np.empty(1, np.int32)
        while call("chooser_wanted", self._handle, frame):
            yield frame.item(), self._pictures.pop(frame.item())

    def give(self, frame: int, features: np.ndarray) -> None:
        self._shape, row = features.shape, np.ascontiguousarray(features, np.float32)
        call("chooser_give", self._handle, frame, row, row.size)

    def rows(self) -> Iterator[np.ndarray]:
        """Those that are ready, a few at a time."""
        while self.behind:
            rows = np.empty((min(self.behind, _MOST_ROWS), *self._shape), np.float32)
            if not (count := call("chooser_take", self._handle, rows, len(rows))):
                return
            for frame in range(self._taken, self._taken + count):
                self._pictures.pop(frame, None)
            self._taken += count
            yield rows[:count]


def replay(
    pictures: Iterable[np.ndarray], features: np.ndarray, effort: str
) -> tuple[np.ndarray, list[int]]:
    """From every frame's features: the rows that `effort` gives, and the frames that it embeds."""
    chooser, embedded, rows = Chooser(effort), list[int](), list[np.ndarray]()

    def answer() -> None:
        for frame, _ in chooser.wanted():
            chooser.give(frame, features[frame])
            embedded.append(frame)
        rows.extend(chooser.rows())

    for picture in pictures:
        chooser.add(picture)
        answer()
    chooser.end()
    answer()
    return np.concatenate(rows), sorted(embedded)

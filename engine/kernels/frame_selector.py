"""Which frames go through the backbone."""

from collections.abc import Container, Iterable, Iterator

import numpy as np

from engine.base.options import EFFORTS
from engine.kernels.abi import call, create

QUICK_RULE = 1  # goes up if the quick effort's stored rows are no longer fit to use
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

    def add(self, picture: np.ndarray, new_shot: bool = False) -> None:
        """(size, size, 3) of uint8."""
        dense = np.ascontiguousarray(picture, np.uint8)
        if call("selector_add", self._handle, dense, len(picture), new_shot):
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
    pictures: Iterable[np.ndarray],
    features: np.ndarray,
    effort: str,
    new_shots: Container[int] = (),
) -> tuple[np.ndarray, list[int]]:
    """From every frame's features: the rows that `effort` gives, and the frames that it embeds."""
    selector, embedded, rows = FrameSelector(effort), list[int](), list[np.ndarray]()

    def answer() -> None:
        for frame, _ in selector.wanted():
            selector.give(frame, features[frame])
            embedded.append(frame)
        rows.extend(selector.rows())

    for frame, picture in enumerate(pictures):
        selector.add(picture, frame in new_shots)
        answer()
    selector.end()
    answer()
    return np.concatenate(rows), sorted(embedded)

"""Follows the lines of text on a video's screen. Each is read once, when it appears."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import IO

import cv2
import numpy as np
from rapidfuzz import fuzz

from engine.base.watch import report_progress
from engine.media.files.video import VideoReader
from engine.timed_text.lines import Layout, Line, TextOptions
from engine.timed_text.ocr import Ocr
from engine.timed_text.screen_changes import CHANGED, View, ink, steady_pixels, unread_rows

_SURE = 0.8  # a reading's confidence
_GONE = 0.35  # of a line's ink has changed
_MARGIN = 48  # pixels above and below what is read
_MOVING_EVERY = 3.0  # seconds between readings of text that does not hold still
_RETURNS = 4.0  # seconds for which a line may be hidden, and still be the same one
_ALIKE = 85  # percent, between two readings of moving text

Box = tuple[int, int, int, int]  # left, top, right and bottom in a view


def _inside(box: Box) -> tuple[slice, slice]:
    return slice(box[1], box[3]), slice(box[0], box[2])


def _overlap(one: Box, other: Box) -> float:
    """Their intersection over the smaller."""
    sides = (min(one[at + 2], other[at + 2]) - max(one[at], other[at]) for at in (0, 1))
    areas = ((each[2] - each[0]) * (each[3] - each[1]) for each in (one, other))
    return math.prod(max(each, 0) for each in sides) / min(areas)


def _holds(patch: np.ndarray, steady: np.ndarray) -> bool:
    """Whether a line's ink is in the same place in the next view."""
    return bool(steady[own := ink(patch)].sum() > 0.9 * own.sum())


@dataclass(eq=False)
class _Tracked:
    text: str
    confidence: float
    box: Box
    patch: np.ndarray
    start: float
    end: float
    shape: tuple[int, ...]  # of its view
    seconds: float = 0.0  # for which it was seen, over which the next two are summed
    plain: float = 0.0
    still: float = 0.0
    views: int = 0
    held: int = 0  # of those, after which it had not moved

    def changed(self, view: View) -> np.ndarray:
        """Of its ink's pixels."""
        if view.gray.shape != self.shape:
            return np.ones(1, bool)
        return (cv2.absdiff(view.gray[_inside(self.box)], self.patch) > CHANGED)[ink(self.patch)]

    def is_reading(self, text: str, box: Box, is_steady: bool) -> bool:
        """Whether that is this line again. Text that moves is read with more errors."""
        own, other = (each.casefold().replace(" ", "") for each in (self.text, text))
        if not 0.7 < (box[3] - box[1]) / (self.box[3] - self.box[1]) < 1.4:
            return False
        if is_steady:
            return own == other and _overlap(self.box, box) > 0.5
        return fuzz.ratio(own, other) >= _ALIKE or (len(other) > 3 and other in own)

    def line(self) -> Line:
        (left, top, right, bottom), (height, width) = self.box, self.shape
        # A box's height depends on which letters it holds, so their width counts as much.
        letters = sum(1 if each < "\u2e80" else 2 for each in self.text)
        size = math.sqrt((bottom - top) * min(2.4 * (right - left) / letters, 1.5 * (bottom - top)))
        sides = left / width, top / height, right / width, bottom / height, size / min(self.shape)
        means = (each / max(self.seconds, 1e-3) for each in (self.plain, self.still))
        is_fixed = self.held > 0.8 * (self.views - 1)
        layout = Layout._make([*(round(float(each), 3) for each in (*sides, *means)), is_fixed])
        return Line(self.start, self.end, self.text, (), layout, round(self.confidence, 3))


def _reading_order(lines: list[_Tracked]) -> Iterator[_Tracked]:
    """Down each column, so that a line is followed by the one that it wraps onto."""
    left, line = sorted(lines, key=lambda each: each.box[1]), None
    while left:
        top_row = (each for each in left if 2 * each.box[1] < left[0].box[1] + left[0].box[3])
        first = min(top_row, key=lambda each: each.box[0])
        line = next((each for each in left if line and _follows(line.box, each.box)), first)
        left.remove(line)
        yield line


def _follows(one: Box, other: Box) -> bool:
    height = one[3] - one[1]
    is_beside = abs(other[1] - one[1]) < height / 2 and -height < other[0] - one[2] < height
    is_below = one[1] + height / 2 < other[1] < one[3] + height
    return is_beside or (is_below and other[0] < one[2] and one[0] < other[2])


class _Tracker:
    def __init__(self, ocr: Ocr) -> None:
        self._ocr, self._read = ocr, np.zeros(0, np.uint8)  # each pixel as it was last read
        self._shown, self._hidden = list[_Tracked](), list[_Tracked]()
        self._lines: list[Line | _Tracked] = []  # in their order. Ended ones drop their pixels.
        self._places: dict[_Tracked, int] = {}
        self._moving_since: float | None = None
        self._still = 0.0  # of the last view

    def _boxes(self, view: View, rows: tuple[int, int]) -> Iterator[tuple[Box, np.ndarray]]:
        """Each line in those rows, and its corners in the whole picture."""
        height, width = view.gray.shape
        top, bottom = max(rows[0] - _MARGIN, 0), min(rows[1] + _MARGIN, height)
        scale = np.array(view.picture.shape[1::-1]) / (width, height)
        for corners in self._ocr.detect(view.small[top:bottom]) + np.array([0, top]):
            (left, high), (right, low) = corners.min(0).astype(int), corners.max(0).astype(int) + 1
            is_cut = (top and high <= top + 1) or (bottom < height and low >= bottom - 1)
            if not is_cut:
                box = int(left), int(high), min(int(right), width), min(int(low), height)
                yield box, corners * scale

    def _read_rows(self, view: View, rows: tuple[int, int], steady: np.ndarray, at: float) -> None:
        changed, new = cv2.absdiff(view.gray, self._read) > CHANGED, list[_Tracked]()
        old = self._shown[:]  # the boxes of slanted lines overlap, and must not end each other
        for box, corners in self._boxes(view, rows):
            inside, here = _inside(box), [each for each in old if _overlap(each.box, box) > 0.5]
            if np.count_nonzero(changed[inside]) < 4:
                continue
            self._read[inside] = view.gray[inside]
            text, confidence = self._ocr.read(view.picture, corners)
            if confidence < _SURE or sum(map(str.isalnum, text)) < 2:
                continue
            patch = view.gray[inside].copy()
            is_steady = _holds(patch, steady[inside])
            known = (*here, *self._hidden)
            if not (line := next((s for s in known if s.is_reading(text, box, is_steady)), None)):
                new.append(line := _Tracked(text, confidence, box, patch, at, at, view.gray.shape))
            elif (len(text), confidence) > (len(line.text), line.confidence):
                line.text, line.confidence = text, confidence
            line.box, line.patch, line.shape = box, patch, view.gray.shape
            old = [each for each in old if each not in here]
            self._hidden = [each for each in (*self._hidden, *here) if each is not line]
            self._shown = [*(each for each in self._shown if each not in here), line]
        for line in _reading_order(new):
            self._places[line] = len(self._lines)
            self._lines.append(line)
        self._read[slice(*rows)] = view.gray[slice(*rows)]

    def _retire(self, before: float) -> None:
        for line in [each for each in self._hidden if each.end < before]:
            self._hidden.remove(line)
            self._lines[self._places.pop(line)] = line.line()

    def show(self, view: View, steady: np.ndarray, start: float, end: float) -> None:
        """`steady` has the pixels that are the same in the next view."""
        if self._read.shape != view.gray.shape:
            self._read = view.gray ^ 128  # all of it is new
        for line in self._shown[:]:
            if (ink_changed := line.changed(view)).sum() > _GONE * len(ink_changed):
                self._shown.remove(line)
                self._hidden.append(line)
                if line.shape == view.gray.shape:  # whatever comes there next is new
                    self._read[_inside(line.box)] = view.gray[_inside(line.box)] ^ 128
        self._retire(start - _RETURNS)
        changed = cv2.absdiff(view.gray, self._read) > CHANGED
        rows = unread_rows(view.edges & steady, changed)
        if not (moving := unread_rows(view.edges, changed)):
            self._moving_since = None
        elif self._moving_since is None:
            self._moving_since = start - _MOVING_EVERY + 1  # a transition is over by then
        elif start >= self._moving_since + _MOVING_EVERY:
            rows, self._moving_since = moving, start
        if rows:
            self._read_rows(view, rows, steady, start)
        # A slide's last view is unlike the next, and no less still for that.
        still = max(self._still, now := np.count_nonzero(steady) / steady.size)
        self._still = now
        for line in self._shown:
            line.end, line.seconds = end, line.seconds + end - start
            line.plain += view.plain * (end - start)
            line.still += still * (end - start)
            line.views, line.held = (
                line.views + 1,
                line.held + _holds(line.patch, steady[_inside(line.box)]),
            )

    def finish(self) -> list[Line]:
        return [each.line() if isinstance(each, _Tracked) else each for each in self._lines]


def _views(reader: VideoReader) -> Iterator[tuple[float, View]]:
    """One a second, each with the time from which it stands for the video."""
    row, cut = 0, None
    for sample in reader.samples():
        cut = cut if sample.cut is None else sample.cut
        if sample.rows:
            yield (row if cut is None else cut), (view := View.of(sample.picture))
            if sample.rows > 1:  # a frame that is held is steady
                yield row + 1, view
            row, cut = row + sample.rows, None
            report_progress(row, max(reader.duration, row) if reader.duration else None)


class ScreenReader:
    """Threads may share it."""

    def __init__(self, options: TextOptions, threads: int) -> None:
        self._ocr = Ocr(str(options.screen_text), threads)

    def __call__(self, file: IO[bytes], name: object) -> tuple[list[Line], str | None]:
        tracker, before = _Tracker(self._ocr), None
        with VideoReader(file, 1, name=name) as reader:
            for current, following in pairwise(chain(_views(reader), [None])):
                assert current is not None
                (start, view), (end, other) = current, following or (reader.duration, before)
                steady = steady_pixels(view, other or view)
                tracker.show(view, steady, round(start, 6), round(max(end, start), 6))
                before = view
        return tracker.finish(), None

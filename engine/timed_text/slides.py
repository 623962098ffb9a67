"""Finds slides and title cards among the lines on the screen, and the heading of each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from engine.timed_text.lines import Layout, Track

# Shares of the picture: of an even colour on a slide, and of what does not move beside a speaker's
# inset, on a photograph, and at most behind a title over footage.
_PLAIN, _INSET, _PHOTOGRAPH, _FOOTAGE = 0.85, 0.85, 0.985, 0.75
_CROWDED = 25  # lines, as on a program's screen
_LARGE = 0.06  # of the picture's height, for a title over footage
_SMALLEST = 0.03  # and for any heading
_TOP = 0.22  # of the height, above which a heading usually begins
_BULLETS = "•·▪■●○◦►➢✓*-"
_STANDS_OUT = 1.1  # times the other lines
_SHORTEST, _TRANSITION, _LONGEST_OVERLAY, _LONGEST_FIRST = 1.5, 2.5, 15.0, 60.0  # seconds
_LONGEST_HEADING = 120  # characters


@dataclass
class Slide:
    start: float
    end: float
    heading: str
    confidence: float


class _Shown(NamedTuple):
    text: str
    box: Layout
    start: float
    end: float
    confidence: float

    @property
    def size(self) -> float:
        return self.box.size

    @property
    def has_words(self) -> bool:
        return sum(each.isalpha() * (1 if each < "\u2e80" else 2) for each in self.text) > 2


def _continues(heading: _Shown, line: _Shown) -> bool:
    """Whether it is the next part of the heading, beside it or wrapped under it."""
    one, other, size = heading.box, line.box, max(heading.size, line.size)
    if line.text[0] in _BULLETS:
        return False
    if min(heading.size, line.size) < 0.8 * size or abs(line.start - heading.start) > _TRANSITION:
        return False
    if abs(other.bottom - one.bottom) < size / 2:
        return one.left < other.left < one.right + size
    is_aligned = min(abs(one.left - other.left), abs(sum(one[:3:2]) - sum(other[:3:2])) / 2) < 0.02
    return is_aligned and one.top < other.top < one.bottom + 0.6 * size


def _is_on_a_slide(line: _Shown) -> bool:
    """Not a sign or a label in the scene, a subtitle or a name at the foot of the picture."""
    box, seconds = line.box, line.end - line.start
    if not box.fixed or not 0 < box.top <= 0.72 or line.size < _SMALLEST or seconds < _SHORTEST:
        return False
    if box.still < _FOOTAGE:
        is_centred = abs(box.left + box.right - 1) < 0.1
        return line.size >= _LARGE and is_centred and seconds <= _LONGEST_OVERLAY
    was_put_up = line.start > 0 or seconds <= _LONGEST_FIRST  # or else it may be a camera's label
    is_on_a_photograph = box.still >= _PHOTOGRAPH and line.size >= 0.8 * _LARGE and was_put_up
    return is_on_a_photograph or (box.plain >= _PLAIN and box.still >= _INSET)


def _heading(shown: list[_Shown], lasting: set[_Shown]) -> list[_Shown]:
    """Its parts. A fair size at the top wins over a large figure below it. A logo or a running
    title, which outlasts slides, comes last."""
    worded = [each for each in shown if each.has_words]
    usual = median(sorted(each.size for each in worded)[:-1] or [0])

    def prominence(line: _Shown) -> tuple[bool, float]:
        is_on_top = line.box.top < _TOP and line.size >= max(usual, 0.8 * _LARGE)
        return is_on_top and line not in lasting, line.size * (0.6 if line in lasting else 1)

    if not (candidates := [s for s in worded if _is_on_a_slide(s) and s.text[0] not in _BULLETS]):
        return []
    parts = [max(candidates, key=prominence)]
    while before := next((s for s in shown if s not in parts and _continues(s, parts[0])), None):
        parts.insert(0, before)
    while after := next((s for s in shown if s not in parts and _continues(parts[-1], s)), None):
        parts.append(after)
    others = [each.size for each in worded if each not in parts]
    least = (
        0 if len(others) < 2 else median(others) * (2 if len(others) > _CROWDED else _STANDS_OUT)
    )
    stands_out = max(each.size for each in parts) > least
    is_on_top = parts[0].box.top < _TOP and all(
        each in parts or each in lasting or each.box.top > parts[-1].box.bottom for each in worded
    )
    is_short = sum(len(each.text) for each in parts) <= _LONGEST_HEADING
    return parts if is_short and (stands_out or (is_on_top and len(others) < 12)) else []


def _views(lines: list[_Shown]) -> Iterator[tuple[float, float, list[_Shown]]]:
    """Each stretch in which no line comes or goes, and its lines."""
    waiting, shown = sorted(lines, key=lambda each: each.start)[::-1], list[_Shown]()
    for start, end in pairwise(sorted({at for each in lines for at in (each.start, each.end)})):
        while waiting and waiting[-1].start <= start:
            shown.append(waiting.pop())
        shown = [each for each in shown if each.end > start]
        yield start, end, shown[:]


def _is_replaced(before: list[_Shown], shown: list[_Shown], heading: list[_Shown]) -> bool:
    """Under the same heading, a new slide has another body. Points that are added are none."""
    body = [each for each in before if each not in heading and each.box.top < 0.8]
    lengths = [len(each.text) for each in body if each not in shown]
    return sum(lengths) > max(0.7 * sum(len(each.text) for each in body), 20)


def _is_same(one: str, other: str) -> bool:
    """A pointer over a heading changes a letter or two. Another number is another heading."""
    numbers = (re.findall(r"\d+|\b[IVX]+\b|\b[A-Z]$", each) for each in (one, other))
    return next(numbers) == next(numbers) and SequenceMatcher(None, one, other).ratio() > 0.9


def find_slides(screen: Track) -> list[Slide]:
    lines = [_Shown(s.text, s.layout, s.start, s.end, s.confidence) for s in screen if s.layout]
    views = list(_views(lines))
    firsts = {parts[0] for _, _, shown in views if (parts := _heading(shown, set()))}
    large = {each for each in lines if each.has_words and each.size >= _SMALLEST} | firsts
    tops = [each for each in large if each.box.top < _TOP]
    lasting = {
        line
        for line in large
        if len({each.start for each in tops if line.start < each.start < line.end}) > 1
    }
    slides, before = list[Slide](), list[_Shown]()
    for start, end, shown in views:
        if not (parts := _heading(shown, lasting)):
            continue
        heading = " ".join(each.text for each in parts)
        last = slides[-1] if slides and start - slides[-1].end <= _TRANSITION else None
        if last and _is_same(last.heading, heading) and not _is_replaced(before, shown, parts):
            last.end = end
        else:
            if last and last.end - last.start < _SHORTEST:  # the first step of a transition
                start = slides.pop().start
            elif last:
                last.end = start
            slides.append(Slide(start, end, heading, min(each.confidence for each in parts)))
        before = shown
    return [each for each in slides if each.end - each.start >= _SHORTEST]

"""Where the sizes of a part's packets point to a cut, before any of them is decoded."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from engine.media.files.parts import Part

_LEAST = 0.04  # how far a size must stand out to be a hint
_CLEAR_STEPS, _CLEAR = 2.0, 0.2  # and not to be faint: in times the usual step, or outright
_DIP, _SMOOTHEST = 1.5, 0.02  # times what nine in ten of the steps stay under, and more than that
_SLACK = 0.15  # of the key frame, added to each size: small ones vary much, and tell little
_PADDING_BYTES = 8  # by which packets that are filled up to one size still differ


class Hint(NamedTuple):
    """Frames among which a packet's size points to a cut."""

    frames: range
    strength: float
    is_dip: bool
    is_faint: bool  # sizes here often differ as much


def _anchors(part: Part | None) -> list[tuple[int, int]]:
    """The timestamp and size of each P-frame: one that is shown after all those coded before it."""
    found, top = [], None
    for packet in part.packets if part else []:
        if top is None or cast(int, packet.pts) > top:
            top = cast(int, packet.pts)
            found += [] if packet.is_keyframe else [(top, packet.size)]
    return found


def _fall(sizes: list[int], at: int) -> int:
    """By how much the next two are smaller."""
    return max(sizes[at] - max(sizes[at + 1 : at + 3]), 0) if at + 2 < len(sizes) else 0


def _strengths(earlier: list[int], own: list[int], later: list[int], slack: float) -> list[float]:
    """A cut's P-frame is larger than those round it, or the next ones are starved to pay for it.
    What every GOP does at that place is its encoder's habit.
    """
    sizes, found = earlier + own + later, []
    for at, size in enumerate(own):
        place = len(earlier) + at
        around = sorted(sizes[max(place - 4, 0) : place] + sizes[place + 1 : place + 5])[-2:]
        habit = min((each[at] if at < len(each) else 0) for each in (earlier, later))
        usual = max(sum(around) / max(len(around), 1), habit)
        strength = (size - usual) / (usual + slack)
        if at and size >= 0.95 * max(own[max(at - 2, 0) : at]):
            fall = _fall(own, at) - min(_fall(earlier, at), _fall(later, at))
            strength = max(strength, 0.65 * fall / (size - fall + slack))
        found.append(strength)
    return found


def _steps(gops: list[list[int]], slack: float) -> list[np.ndarray]:
    """In each GOP, from each size to the next, as a share of it."""
    return [np.diff(np.log(np.add(each, slack))) for each in gops]


def _dips(gops: list[list[int]], slack: float) -> np.ndarray:
    """Which of the middle GOP's sizes are followed by a sudden drop. At a high constant bit rate
    that is all that a jump cut leaves: it is slight, but the sizes are otherwise smooth.
    """
    count, steps, drops = len(gops[1]), _steps(gops, slack), []
    for each in steps:
        rise, drop = np.append(0, each), np.append(-each, 0)
        lasts = drop + np.append(drop[1:], 0) > 0  # unlike the drop at a repeated frame
        drop += np.minimum(rise, 0) + np.clip(rise, 0, np.maximum(drop, 0)) / 2
        drops.append(np.pad(drop * lasts, (0, count))[:count])
    others = [drops[at] for at in (0, 2) if gops[at]]
    habit = np.maximum(np.min(others, 0), 0) if others else 0
    usual = np.percentile(np.abs(np.concatenate([*steps, [0]])), 90)
    is_high = 2 * np.array(gops[1]) >= slack  # or else a cut would have stood out
    return is_high & (drops[1] - habit >= _DIP * (usual + _SMOOTHEST))


def hints(before: Part | None, part: Part, after: Part | None) -> Iterator[Hint]:
    gops = [[size for _, size in _anchors(each)] for each in (before, part, after)]
    slack, first = _SLACK * part.packets[0].size, 1
    step = float(np.median(np.abs(np.concatenate([*_steps(gops, slack), [0]]))))
    clear = min(_CLEAR_STEPS * step, _CLEAR)
    strengths, dips = _strengths(gops[0], gops[1], gops[2], slack), _dips(gops, slack)
    for (stamp, _), strength, is_dip in zip(_anchors(part), strengths, dips, strict=True):
        stop = bisect_left(part.stamps, stamp + 1)
        if (is_dip or strength >= _LEAST) and first < stop:
            yield Hint(range(first, stop), strength, is_dip, not is_dip and strength < clear)
        first = max(stop, 1)


def is_padded(part: Part, empty: int) -> bool:
    """Whether filler makes the sizes equal. Those up to `empty` are equal for coding no change."""
    sizes = np.array([each.size for each in part.packets if not each.is_keyframe])
    same = (np.abs(np.diff(sizes)) <= _PADDING_BYTES) & (sizes[1:] > empty)
    return 3 * int(same.sum()) > len(sizes)

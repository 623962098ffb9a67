"""Chooses which of a part's frames to decode, from the times and sizes of its packets."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import cast

import av
import numpy as np

from engine.kernels.shots import Change, change_between
from engine.media.files.parts import Part
from engine.media.files.size_hints import Hint, hints, is_padded

MARGIN = 3  # frames on each side of a cut, which tell it from motion or a flash
_ON_TRIAL = 16  # frames that are all decoded, if it is in doubt whether timestamps tell their order
# Roughly what decoding costs, in seconds of one core. It is reckoned, so that machines agree.
_A_PIXEL, _A_BYTE = 1e-9, 8e-8
# For a second of video: so little that every frame is decoded, and as much as a phone's 1080p.
_CHEAP, _COSTLY = 0.02, 0.16
_REACH = 1.0  # rows. A key frame this near stands for a row.
# How far a packet's size must stand out to go and look: at least, and at most.
_WORTH_A_LOOK, _STRONG = 0.06, 0.2
_DOUBT_A_SECOND = 0.7  # and how much more it needs for each second that the look costs
_STEP, _STRIDE = 0.05, 10  # in a run of key frames: of a size, and the frames between looks
_HIDDEN_FRAMES = {"vp8", "vp9", "av1"}  # a change's bytes may come in any earlier packet
# The least changes between sketches: to speak of, of a view that may be another, and of another.
_MOVED, _MAYBE_NEW, _NEW = Change(0, 110, 0), Change(0, 450, 0), Change(0, 600, 200)
_RECOLOURED = Change(0, 300, 450)
_LEAP, _NOISE = 1.6, 32  # times the level of other changes, and what a still view's comes to


@dataclass
class Plan:
    """Frames are counted in the order shown. Those that others refer to are decoded in passing."""

    part: Part
    wanted: set[int] = field(default_factory=set)  # decoded, if decoding gets that far
    last: int = 0  # decoding gets at least this far
    hints: list[Hint] = field(default_factory=list)  # that are worth going further for
    still_from: int = 0  # the last frame that may differ from the one before it
    doubtful: Change = _NEW  # from a frame to the next key frame, for a cut to be sought between
    leap: Change = _NEW  # the same, where the two key frames differ more than is usual here
    is_short: bool = False  # its key frames can stand for all its rows

    @property
    def is_whole(self) -> bool:
        return len(self.wanted) == self.last + 1 == len(self.part.stamps)

    def want(self, frames: range) -> None:
        """With a margin round them."""
        stop = min(frames.stop + MARGIN, len(self.part.stamps))
        self.wanted.update(range(max(frames.start - MARGIN, 0), stop))
        self.last = max(self.last, stop - 1)

    def follow_hints(self, key: np.ndarray | None, next_key: np.ndarray | None) -> None:
        """Between two key frames that look the same only a brief shot can hide, with two cuts."""
        moved = key is None or next_key is None or change_between(key, next_key).reaches(_MOVED)
        strongest = max((each.strength for each in self.hints), default=0)
        if moved or (len(self.hints) > 1 and strongest >= _STRONG):
            for hint in self.hints:
                self.want(hint.frames)

    def check_pace(self, own: int | None, around: list[int | None]) -> None:
        """From its key frame to the next, a jump cut changes more than the parts round it do."""
        known = [each for each in around if each is not None]
        if own and known and own >= _LEAP * (max(known) + _NOISE):
            self.leap = _MOVED._replace(level=(own + max(known)) // 2)

    def may_hide_cut(self, frame: int, sketch: np.ndarray, next_key: np.ndarray | None) -> bool:
        """Whether to look on from a frame towards the next key frame."""
        if next_key is None or frame >= self.still_from:
            return False
        change = change_between(sketch, next_key)
        return any(map(change.reaches, (self.doubtful, self.leap, _RECOLOURED)))


def jumps(frames: list[int], sketches: list[np.ndarray]) -> Iterator[range]:
    """Where the picture changed more than its pace allows, and frames were left out near by."""
    spans = np.diff(frames)
    if not (spans > 1).any():
        return
    changes = [change_between(*pair) for pair in pairwise(sketches)]
    paces = [each.level for each in changes] / spans
    for at, own in enumerate(changes):
        near = slice(max(at - 2, 0), at + 3)
        if not own.reaches(_MOVED) or spans[near].max() == 1:
            continue
        pace = np.delete(paces[near], at - near.start).max(initial=0)
        is_new = own.reaches(_NEW)
        allowed = (spans[at] + (1 if is_new else 2.5)) * pace
        if own.level >= allowed or (is_new and spans[at] >= _STRIDE):
            yield range(frames[at] + 1, frames[at + 1] + 1)


def _seek_in_run(plan: Plan, after: Part | None) -> None:
    """A key frame's size steps at a cut. Where sizes are held steady, frames must be looked at."""
    count, later = len(plan.part.packets), after.packets[:1] if after else []
    sizes = np.array([each.size for each in plan.part.packets + later])
    steps = np.abs(np.diff(sizes)) / sizes[:-1]
    for at in np.flatnonzero(steps > max(_STEP, 4 * float(np.median(steps)))).tolist():
        plan.want(range(at + 1, at + 2))
    if np.ptp(sizes) < 2 * _STEP * sizes.min():
        plan.wanted.update(looks := range(0, count, _STRIDE))
        plan.last = max(plan.last, looks[-1])
    plan.is_short = True


def _still_from(part: Part, most_empty: int) -> int:
    """A packet that codes no change has the few bytes of its headers, and no more."""
    empty = min(min(each.size for each in part.packets) + 12, most_empty)
    changes = (cast(int, each.pts) for each in part.packets if each.size > empty)
    last = max((each for each in changes if each <= part.stamps[-1]), default=part.stamps[0])
    return bisect_left(part.stamps, last)


class Planner:
    """With `cuts`, a plan looks for those. With `fast`, a row may be shown by a frame near it."""

    def __init__(self, stream: av.VideoStream, fps: float, cuts: bool, fast: bool) -> None:
        decoder = stream.codec_context
        self._pixels, self._codec = decoder.width * decoder.height, decoder.codec.canonical_name
        self._empty = 32 + self._pixels // 8000  # the most bytes of a packet that codes no change
        self._reach, self._cuts, self._fast = _REACH / fps, cuts, cuts and fast
        self._on_trial = _ON_TRIAL if decoder.has_b_frames else 0
        self._lengths = deque[tuple[int, float]](maxlen=4)

    def _ends_early(self, part: Part, after: Part | None) -> bool:
        """Whether its length is unlike its neighbours', as when a key frame was put at a cut."""
        own, *later = ((len(each.stamps), each.seconds) for each in (part, after) if each)
        others = [*self._lengths, *later]
        self._lengths.append(own)
        alike = any(count == own[0] or abs(seconds - own[1]) < 0.05 for count, seconds in others)
        return not alike and not part.packets[-1].is_keyframe

    def _last_for_rows(self, part: Part, has_next: bool) -> int:
        """The first frame that is near enough to the last row which no key frame stands for."""
        ends, first = [*part.starts[1:], part.end], part.starts[0]
        for at in reversed(np.flatnonzero(part.rows)):
            if part.starts[at] - first <= self._reach:
                break
            if not has_next or part.end - part.starts[at] > self._reach:
                return min(bisect_left(ends, part.starts[at] - self._reach / 2), int(at))
        return 0

    def _seek_cuts(self, plan: Plan, before: Part | None, after: Part | None, cost: float) -> None:
        part, count = plan.part, len(plan.part.stamps)
        for hint in hints(before, part, after):
            frames = range(1, plan.still_from + 1) if self._codec in _HIDDEN_FRAMES else hint.frames
            if not hint.is_faint:
                plan.wanted.update(range(frames.start - MARGIN, frames.stop + MARGIN))
            further = max(frames.stop - plan.last, 0) / count * cost
            needed = min(_WORTH_A_LOOK + _DOUBT_A_SECOND * further, _STRONG)
            is_settling = not before and further > _COSTLY  # an encoder's first sizes swing widely
            stands_out = hint.strength >= needed and not is_settling
            if hint.is_dip or (stands_out and (further or not hint.is_faint)):
                plan.hints.append(hint._replace(frames=frames))
        if is_padded(part, self._empty):  # sizes tell nothing, so the pictures must
            plan.doubtful = _MOVED
            if not after:  # there is no key frame to compare with
                plan.want(range(count))
        plan.wanted.update(range(MARGIN + 1), range(plan.still_from - MARGIN, count))
        plan.wanted &= set(range(count))

    def _plan(self, before: Part | None, part: Part, after: Part | None) -> Plan:
        count, seconds = len(part.stamps), part.seconds
        plan = Plan(part, {0, *np.flatnonzero(part.rows).tolist()}, still_from=count - 1)
        plan.last, cost = max(plan.wanted), count * self._pixels * _A_PIXEL + part.size * _A_BYTE
        if self._ends_early(part, after):
            plan.doubtful = _MOVED
        elif cost < _COSTLY * seconds:
            plan.doubtful = _MAYBE_NEW
        if self._cuts and (cost <= _CHEAP * seconds or (after and not after.begins_at_key)):
            plan.want(range(count))
        elif self._cuts and part.is_run:
            _seek_in_run(plan, after)
        elif self._cuts:
            if self._codec not in _HIDDEN_FRAMES:
                plan.still_from = _still_from(part, self._empty)
            if self._fast:
                plan.last = self._last_for_rows(part, after is not None)
                plan.is_short, plan.last = not plan.last, min(plan.last, plan.still_from)
            self._seek_cuts(plan, before, after, cost)
        if any(cast(int, a.pts) > cast(int, b.pts) for a, b in pairwise(part.packets)):
            self._on_trial = 0
        if tried := min(self._on_trial, count):
            plan.wanted.update(range(tried))
            plan.last, self._on_trial = max(plan.last, tried - 1), self._on_trial - tried
        return plan

    def __call__(self, parts: Iterable[Part]) -> Iterator[tuple[Plan, Part | None]]:
        """Each part's plan, and the part after it."""
        before = None
        for part, after in pairwise(chain(parts, [None])):
            assert part
            yield self._plan(before, part, after), after
            before = part

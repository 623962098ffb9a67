"""Which of a video's frames the model sees: the one on show in the middle of each 1/fps seconds."""

from collections.abc import Callable
from fractions import Fraction

from engine.base.limits import check_length
from engine.media.files.clock import JUMP_BACK

# No real frame is shown this long, and one altered byte of a timestamp could cost days of work.
LONGEST_FRAME = 4 * 3600.0


class Sampler:
    """Takes frames in presentation order, and counts how often the previous one is sampled.

    `zero` gives the timestamp of 0:00 from that of the first frame, both in seconds.
    """

    def __init__(
        self,
        name: object,
        fps: float,
        rate: Fraction | None,
        zero: Callable[[float], float] = float,
    ) -> None:
        self._name, self._fps, self._usual = name, fps, 1 / float(rate or 25)
        self._zero, self._begun = zero, False
        self.origin: float | None = None
        self._taken = 0
        self.start = 0.0  # of the first frame
        self.newest = self.end = 0.0  # when the newest frame starts and stops showing
        self.first_stall: float | None = None  # where a frame would have lasted too long

    def _take(self, before: float) -> int:
        check_length(before, self._fps, self._name)
        taken = self._taken
        while (self._taken + 0.5) / self._fps < before:
            self._taken += 1
        return self._taken - taken

    def _note_stall(self, seconds: float) -> None:
        if seconds > LONGEST_FRAME and self.first_stall is None:
            self.first_stall = self.end

    def advance(self, pts: int | None, duration: int | None, unit: Fraction | None) -> int:
        start = self.end
        if pts is not None and unit:
            time = float(pts) * unit.numerator / unit.denominator
            if self.origin is None:
                self.origin = time - start if self._begun else self._zero(time)
            jump = time - self.origin - self.end
            back = self.newest - (time - self.origin)
            if back > JUMP_BACK or jump > LONGEST_FRAME:
                self.origin += jump
                self._note_stall(jump)
            start = time - self.origin
        length = float(duration * unit) if duration and unit else self._usual
        self._note_stall(length)
        # Only the newest frame's length counts: with B-frames, MP4 gives a frame another's length.
        if start >= self.newest:
            self.newest = start
            self.end = start + (length if 0 < length <= LONGEST_FRAME else 1 / 25)
        if not self._begun:
            self._begun, self.start = True, start
            return 0
        return self._take(start)

    def finish(self) -> int:
        """The count for the last frame. Even the shortest video is sampled once."""
        return self._take(self.end) or int(not self._taken)

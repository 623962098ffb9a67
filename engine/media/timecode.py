"""SMPTE timecode, at any frame rate."""

import re
from fractions import Fraction
from typing import NamedTuple

_LABEL = re.compile(r"(\d\d)[:;](\d\d)[:;](\d\d)([:;.])(\d{2,3})")


class Timecode(NamedTuple):
    frame: int  # since 00:00:00:00
    fps: int  # numbers in a second: 30 at 29.97
    drop_frame: bool = False

    @staticmethod
    def parse(label: str, rate: Fraction) -> "Timecode | None":
        found, fps = _LABEL.fullmatch(label.strip()), round(rate)
        if not (found and fps):
            return None
        zero = Timecode(0, fps, found[4] != ":" and fps % 30 == 0)
        minutes = 60 * int(found[1]) + int(found[2])
        number = (60 * minutes + int(found[3])) * fps + int(found[5])
        return zero.later(number - zero._dropped * (minutes - minutes // 10))

    @property
    def _dropped(self) -> int:
        """Drop-frame timecode skips the first numbers of each minute but every tenth."""
        return self.fps // 15 * self.drop_frame

    def later(self, frames: int) -> "Timecode":
        return self._replace(frame=self.frame + frames)

    def label(self, wrap: bool = True) -> str:
        """Without `wrap`, the hours go on past midnight."""
        minute = 60 * self.fps - self._dropped
        tens, rest = divmod(self.frame, 10 * minute + self._dropped)
        ones = max(rest - self._dropped, 0) // minute
        hours, minutes = divmod(10 * tens + ones, 60)
        seconds, number = divmod(rest - ones * minute, self.fps)
        mark = ";" if self.drop_frame else ":"
        return f"{hours % 24 if wrap else hours:02}:{minutes:02}:{seconds:02}{mark}{number:02}"

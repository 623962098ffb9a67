"""What an editing program must know of a video. A cache keeps it, for when that is offline."""

from fractions import Fraction

import msgspec

# The rates that SMPTE timecode can count, from the slowest.
SMPTE_RATES = sorted(
    [Fraction(each) for each in (24, 25, 30, 48, 50, 60)]
    + [Fraction(1000 * each, 1001) for each in (24, 30, 48, 60)]
)


class MediaInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    frame_rate: tuple[int, int]  # as a fraction; the nominal one if it varies
    size: tuple[int, int]  # width and height as shown: upright, in square pixels
    length: float  # of the picture in seconds, by the header; 0 if that does not say
    start: float = 0.0  # of the picture, on a player's clock
    variable: bool = False  # the frames do not keep to that rate's grid
    timecode: str = ""  # of the first frame
    reel: str = ""
    channels: int = 0  # of sound

    @property
    def rate(self) -> Fraction:
        return Fraction(*self.frame_rate)

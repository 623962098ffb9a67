"""Results as a list of edits: each event's frames of its source file, one after another."""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

from engine.base.errors import BadInput, EventcapError, Unavailable
from engine.base.events import Event
from engine.media.files.probe import probe
from engine.media.info import SMPTE_RATES, MediaInfo
from engine.media.timecode import Timecode
from engine.output.results import Item, Results

_MODULES = ("opentimelineio", "otio_cmx3600_adapter", "otio_fcp_adapter")
_ROUNDING = 0.001  # seconds; neither Matroska's timestamps nor the times that we print are finer


def timecode_rate(rate: Fraction) -> Fraction:
    """The SMPTE rate that counts these frames best: 30 for 15, and 60 for 120."""
    multiples = [each for each in SMPTE_RATES if each % rate == 0]
    divisors = [each for each in reversed(SMPTE_RATES) if rate % each == 0]
    faster = [each for each in SMPTE_RATES if each > rate and each.denominator == 1]
    return (*multiples, *divisors, *faster, SMPTE_RATES[-1])[0]


@dataclass(frozen=True)
class Source:
    path: Path  # absolute
    media: MediaInfo
    end: float  # of the picture, on a player's clock

    def timecode(self, rate: Fraction) -> Timecode:
        """Of the first frame, counted at `rate`."""
        own = Timecode.parse(self.media.timecode, self.media.rate) or Timecode(0, round(rate))
        frame = own.frame * round(rate) // own.fps
        return Timecode(frame, round(rate), own.drop_frame and round(rate) % 30 == 0)

    def frames(self, start: float, end: float, rate: Fraction) -> range:
        """Counted at `rate` from the picture's first frame. There is always one."""
        first, stop = (max(each - self.media.start, 0) for each in (start, end))
        if rate == self.media.rate and not self.media.variable:
            low, high = round(first * rate), round(stop * rate)
        else:  # a cut may lie between two of these frames, and neither side gets that one
            low, high = math.ceil((first - _ROUNDING) * rate), math.floor((stop + _ROUNDING) * rate)
        if low < high:
            return range(low, high)
        middle = math.floor((first + stop) / 2 * rate)
        return range(middle, middle + 1)

    def length(self, rate: Fraction) -> int:
        return self.frames(0, self.end, rate).stop


@dataclass(frozen=True)
class Edit:
    source: Source
    event: Event

    def frames(self, rate: Fraction) -> range:
        return self.source.frames(self.event.start, self.event.end, rate)


def edits_of(results: Results, ranked: bool) -> list[Edit]:
    """Hits stay `ranked`, and events go in the order of time."""
    ends: dict[Item, float] = {}
    for item, result in results:
        for event in result.events:
            ends[item] = max(ends.get(item, 0), event.end)
    sources = {}
    for item, end in ends.items():
        media = item.media or probe(item.path)
        path = Path(os.path.abspath(item.path))
        sources[item] = Source(path, media, max(end, media.start + media.length))
    return [
        Edit(sources[item], event)
        for item, result in results
        for event in sorted(result.events, key=lambda each: 0 if ranked else each.start)
    ]


def fastest(sources: Iterable[Source]) -> Source | None:
    """The sequence takes its format from this one, so that no source loses frames."""
    return max(sources, key=lambda each: timecode_rate(each.media.rate), default=None)


def require_sources(items: Sequence[Item]) -> None:
    if not all(map(find_spec, _MODULES)):
        raise Unavailable("a timeline needs OpenTimelineIO; install eventcap with its [edit] extra")
    for item in items:
        if not (item.is_video or item.offline):
            raise EventcapError(f"{item.path}: a timeline needs videos, and not their features")


def require_one_rate(items: Sequence[Item]) -> None:
    """An EDL does not name its rate, so a program reads all of its timecodes at one."""
    seen: dict[Fraction, Path] = {}
    for item in items if len(items) > 1 else ():
        with suppress(BadInput):  # it is refused in its turn
            if media := item.media if item.offline else item.media or probe(item.path):
                seen.setdefault(timecode_rate(media.rate), item.path)
        if len(seen) > 1:
            both = " and ".join(f"{path} needs {float(rate):.5g}" for rate, path in seen.items())
            raise EventcapError(
                f"an EDL has one frame rate, but {both}; "
                "write .otio or .xml, or give --format edl --output FOLDER/"
            )

"""The result types of live video."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from engine.base.events import Event

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, kw_only=True)
class LiveEvent(Event):
    """An event that also has its times by this machine's clock, in its time zone."""

    wall_start: datetime = field(compare=False)
    wall_end: datetime = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class Alert(LiveEvent):
    """A match has begun, or has ended. Until it ends, `end` is as far as it has been seen.

    `confidence` and `thumbnail`, an array of RGB if it was asked for, are of its best frame so far.
    """

    state: Literal["begin", "end"]
    thumbnail: "np.ndarray | None" = field(default=None, compare=False, repr=False)

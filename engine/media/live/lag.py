"""Detects when processing falls behind a live video."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_log = logging.getLogger("eventcap")

# In seconds.
_GRACE = 3.0
_MOST_OWED = 30.0  # as after the machine slept
_BETWEEN_NOTES = 60.0


class LagMonitor:
    """Compares processing time with the duration of the video processed.

    So a source that arrives faster than real time, such as a burst or a recording, loses nothing.
    """

    def __init__(self, name: str, remedy: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._name, self._remedy, self._clock = name, remedy, clock
        self._owed, self._noted = 0.0, -math.inf

    @contextmanager
    def working(self) -> Iterator[None]:
        started = self._clock()
        yield
        self._owed = min(self._owed + self._clock() - started, _MOST_OWED)

    def is_behind(self, seconds: float, at: float) -> bool:
        """Given `seconds` more of the video, which is now `at` that time."""
        self._owed = max(self._owed - seconds, 0.0)
        if self._owed <= _GRACE:
            return False
        if at - self._noted >= _BETWEEN_NOTES:
            self._noted = at
            _log.warning("%s: falling behind at %.0f s; %s", self._name, at, self._remedy)
        return True

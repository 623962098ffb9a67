"""A CUDA stream that tracks its progress with events, so that staging memory can be reused."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from engine.devices.driver import CAPTURE_LOCK, bindings, call


@dataclass
class Mark:
    """An event recorded on a stream."""

    event: Any
    held: list[object]  # what the work since the mark before needs
    reached: bool = False


class Stream:
    """The CUDA context must be current. `sleeps` selects blocking sync instead of spinning."""

    def __init__(self, sleeps: bool = False) -> None:
        driver = bindings("driver")
        self.handle = int(call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._flags = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._flags |= int(driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC) * sleeps
        self._held: list[object] = []
        self._marks: deque[Mark] = deque()
        self._events: list[Any] = []

    def _event(self) -> Any:
        return self._events.pop() if self._events else call("cuEventCreate", self._flags)

    def hold(self, thing: object) -> None:
        """Keeps `thing` until the work before the next mark is known to be done."""
        self._held.append(thing)

    def mark(self) -> Mark:
        mark, self._held = Mark(self._event(), self._held), []
        self._marks.append(mark)
        call("cuEventRecord", mark.event, self.handle)
        return mark

    def reached(self, mark: Mark) -> None:
        """Call after waiting for the mark's event. It releases earlier marks too."""
        while not mark.reached:
            passed = self._marks.popleft()
            passed.reached, passed.held = True, []
            self._events.append(passed.event)

    def follow(self, other: "Stream") -> None:
        """Later work here starts after what is on `other` now. The host does not wait."""
        self._events.append(event := self._event())
        call("cuEventRecord", event, other.handle)
        call("cuStreamWaitEvent", self.handle, event, 0)

    def follow_context(self, context: Any) -> None:
        """Like `follow`, for all streams of a context: torch does not say which writes an array."""
        with CAPTURE_LOCK:
            if call("cuDriverGetVersion") < 12050:
                call("cuCtxSynchronize")
                return
            self._events.append(event := self._event())
            call("cuCtxRecordEvent", context, event)
            call("cuStreamWaitEvent", self.handle, event, 0)

    def finish(self) -> None:
        call("cuStreamSynchronize", self.handle)
        if self._marks:
            self.reached(self._marks[-1])

    def close(self) -> None:
        call("cuStreamSynchronize", self.handle)
        for event in (*self._events, *(each.event for each in self._marks)):
            call("cuEventDestroy", event)
        call("cuStreamDestroy", self.handle)

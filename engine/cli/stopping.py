"""Ends a live input in good order when the command is told to stop."""

import io
import os
import select
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from engine.base.errors import BadInput


class Stdin(io.RawIOBase):
    """Ends at `stop`, even if its writer goes on."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._stop.is_set():
            if select.select([0], [], [], 0.1)[0]:
                return os.readv(0, [buffer])
        return 0


@contextmanager
def stopping() -> Iterator[threading.Event]:
    """The first Ctrl-C, SIGTERM or SIGHUP only ends the input, so that the last event is closed."""
    stop, caught = threading.Event(), list[int]()

    def on_signal(number: int, _: object) -> None:
        if caught and number != signal.SIGHUP:  # a closing terminal may send two
            raise KeyboardInterrupt
        caught.append(number)
        stop.set()

    in_charge = threading.current_thread() is threading.main_thread()
    usual = {
        each: signal.signal(each, on_signal)
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if in_charge and (each, signal.getsignal(each)) != (signal.SIGHUP, signal.SIG_IGN)  # nohup
    }
    try:
        yield stop
    except BadInput:
        if not caught:  # or else the input was only cut too short
            raise
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if signal.SIGINT in caught:
        raise KeyboardInterrupt

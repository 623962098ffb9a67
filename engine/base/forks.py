"""Fork safety.

Only the forking thread survives in a child. Closing an object that owns threads would deadlock, and
one that another thread was using may be inconsistent. So the child leaks such objects and opens its
own.
"""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Generator
from typing import Generic, TypeVar

from engine.base.errors import EventcapError

T = TypeVar("T")

_threaded = weakref.WeakSet[object]()
_opening = threading.RLock()  # a fork waits for it, since libraries take locks of their own then


def _in_the_child() -> None:
    for each in list(_threaded):  # a global list would be freed at interpreter exit
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))
    _threaded.clear()
    _opening.release()


os.register_at_fork(
    before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_in_the_child
)


def leak_on_fork(open_: Callable[[], T]) -> T:
    with _opening:
        _threaded.add(opened := open_())
    return opened


def require_same_process(process: int, what: str) -> None:
    if process != os.getpid():
        raise EventcapError(f"this {what} was begun before a fork; begin another in the child")


class PerProcess(Generic[T]):
    """A value that a forked child replaces, on first use, with `reopen(the parent's value)`."""

    def __init__(self, value: T, reopen: Callable[[T], T]) -> None:
        self._value, self._process = leak_on_fork(lambda: value), os.getpid()
        self._reopen = reopen

    def get(self) -> T:
        if self._process != os.getpid():
            with _opening:
                if self._process != os.getpid():
                    self._value = leak_on_fork(lambda: self._reopen(self._value))
                    self._process = os.getpid()
        return self._value


def fork_guarded(steps: Generator[T, None, None]) -> Generator[T, None, None]:
    """Wraps a generator so that a forked child can neither advance nor close it."""
    process = os.getpid()
    try:
        for item in leak_on_fork(lambda: steps):
            yield item
            require_same_process(process, "stream")
    finally:
        if process == os.getpid():
            steps.close()

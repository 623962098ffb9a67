"""The threads on which requests wait for their answers."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future


class RequestPool:
    """Unlike a ThreadPoolExecutor's, its threads end when idle, and never keep a process from
    exiting: a request may block for ten minutes, and Ctrl-C must not wait for that."""

    def __init__(self, most: int) -> None:
        self._free, self._lock = most, threading.Lock()
        self._waiting = deque[tuple[Callable[[], str], Future[str]]]()

    def submit(self, work: Callable[[], str], has_deadline: bool = False) -> Future[str]:
        """Work with a deadline goes first. In a queue that grows, the oldest would each start just
        too late, and none would be answered."""
        future = Future[str]()
        with self._lock:
            if has_deadline:
                self._waiting = deque(each for each in self._waiting if not each[1].cancelled())
                self._waiting.appendleft((work, future))
            else:
                self._waiting.append((work, future))
            if self._free:
                self._free -= 1
                threading.Thread(target=self._work, name="writer", daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._free += 1
                    return
                work, future = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)

"""Batches the frames of several threads for a GPU's backbone."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from engine.base.batching import OomBackoff

IN_FLIGHT = 2  # batches: one is uploaded while the other computes

Embed = Callable[[np.ndarray], np.ndarray]
_Request = tuple[np.ndarray, Future[np.ndarray]]


class FrameBatcher:
    """Dynamic batching: a batch is whatever was queued while the GPU was busy."""

    def __init__(self, most: int) -> None:
        self._backoff = OomBackoff(most, "pictures")
        self._waiting, self._lock = deque[_Request](), threading.Lock()
        self._slots = threading.Semaphore(IN_FLIGHT)

    def _take(self, own: Future[np.ndarray]) -> list[_Request]:
        """The oldest requests that fit, unless another thread has taken this one's."""
        taken, room = list[_Request](), self._backoff.batch_size
        with self._lock:
            if own.running() or own.done():
                return taken
            while self._waiting and (not taken or len(self._waiting[0][0]) <= room):
                taken.append(self._waiting.popleft())
                taken[-1][1].set_running_or_notify_cancel()
                room -= len(taken[-1][0])
        return taken

    def _run(self, embed: Embed, requests: list[_Request]) -> None:
        try:
            pictures = [picture for pixels, _ in requests for picture in pixels]
            rows = iter(self._backoff(lambda batch: list(embed(np.stack(batch))), pictures))
            answers = [np.stack([next(rows) for _ in pixels]) for pixels, _ in requests]
        except BaseException as error:
            for _, future in requests:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(requests, answers, strict=True):
                future.set_result(answer)

    def __call__(self, embed: Embed, pixels: np.ndarray) -> np.ndarray:
        """`embed(pixels)`. All callers give the same `embed`."""
        own = Future[np.ndarray]()
        with self._lock:
            self._waiting.append((pixels, own))
        while not (own.running() or own.done()):
            with self._slots:
                if requests := self._take(own):
                    self._run(embed, requests)
        return own.result()

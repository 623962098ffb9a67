"""Posts live events and alerts as JSON, in order, from a thread of its own."""

import base64
import json
import logging
import threading
import time
import uuid
from collections import deque
from contextlib import suppress
from typing import NamedTuple, Self

from engine.media.live.http_client import FAILURES, HttpClient, failure_words, status_words
from engine.output.live_records import Entry, json_record

_log = logging.getLogger("eventcap")

MOST_POSTS, MOST_BYTES = 1000, 32 << 20  # waiting. Beyond that, the oldest is given up.
# In seconds.
TIMEOUT, FIRST_RETRY, LAST_RETRY = 10.0, 0.5, 15.0
LINGER = 12.0  # at the end, for the receiver to take the next
_BUSY = (408, 425, 429, 502, 503, 504)  # worth trying for as long as it takes
_MOST_ERRORS = 3  # other 5xx may be this post's fault, and it must not hold up the rest


class _Post(NamedTuple):
    name: str  # for a person
    key: str
    body: bytes


def _post_of(entry: Entry) -> _Post:
    record = json_record(entry) | {"id": str(uuid.uuid4())}
    if entry.thumbnail:  # a receiver has no use for its folder, which may name the user
        record["thumbnail"] = entry.thumbnail.name
        with suppress(OSError):
            record["thumbnail_jpeg"] = base64.b64encode(entry.thumbnail.read_bytes()).decode()
    name = f"{record.get('alert', 'event')} of {entry.event.sentence!r} on {entry.source}"
    return _Post(f"the {name} at {record['wall_start']}", record["id"], json.dumps(record).encode())


def _attempt(client: HttpClient, post: _Post) -> tuple[int | None, str]:
    """The reply's status, or None without a reply; and the same in words."""
    try:
        with client.open(client.url, post.body, TIMEOUT, {"Idempotency-Key": post.key}) as reply:
            return reply.status, status_words(reply.status)
    except FAILURES as error:
        return None, failure_words(error)


class Webhook:
    """`post` never waits. Whatever is not delivered is named in a warning, and counted."""

    def __init__(self, url: str) -> None:
        self._client, self._changed = HttpClient(url, "--webhook"), threading.Condition()
        self._waiting, self._bytes = deque[_Post](), 0
        self._sending: _Post | None = None
        self._closing, self._closed = threading.Event(), False
        self._fault, self._progress = "", 0.0  # why the last try failed, and when one last did not
        self.failed = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self._deliver, daemon=True).start()
        return self

    def post(self, entry: Entry) -> None:
        post = _post_of(entry)
        with self._changed:
            self._waiting.append(post)
            self._bytes += len(post.body)
            while len(self._waiting) > MOST_POSTS or self._bytes > MOST_BYTES:
                self._give_up(self._oldest(), "too many are waiting")
            self._changed.notify_all()

    def _oldest(self) -> _Post:
        self._bytes -= len(self._waiting[0].body)
        return self._waiting.popleft()

    def _give_up(self, post: _Post, cause: str) -> None:
        self.failed += 1
        _log.warning("%s: did not deliver %s (%s)", self._client.name, post.name, cause)

    def _send(self, post: _Post) -> str | None:
        """Tries until it is delivered, or returns why it cannot be."""
        pause, errors = FIRST_RETRY, 0
        while not self._closed:
            status, cause = _attempt(self._client, post)
            if status and status // 100 == 2:
                break
            if status and status not in _BUSY:
                errors += 1
                if status // 100 != 5 or errors == _MOST_ERRORS:
                    return cause
            with self._changed:
                if not (self._fault or self._closed):
                    _log.warning("%s: %s; retrying %s", self._client.name, cause, post.name)
                self._fault = cause
            if self._closing.wait(pause):  # which cuts a long pause short
                time.sleep(FIRST_RETRY)
            pause = min(2 * pause, LAST_RETRY)
        return None

    def _deliver(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                self._sending = post = self._oldest()
            refusal = self._send(post)
            with self._changed:
                if self._closed:  # it has been counted
                    return
                if refusal:
                    self._give_up(post, refusal)
                elif self._fault:
                    _log.info("%s: delivered %s", self._client.name, post.name)
                self._sending, self._fault, self._progress = None, "", time.monotonic()
                self._changed.notify_all()

    def _left(self) -> list[_Post]:
        return [*filter(None, [self._sending]), *self._waiting]

    def _drain(self) -> None:
        self._closing.set()
        self._progress = time.monotonic()
        if not self._changed.wait_for(lambda: not self._left(), min(1, LINGER)):
            _log.info("%s: waiting to deliver %d", self._client.name, len(self._left()))
        while self._left() and (wait := self._progress + LINGER - time.monotonic()) > 0:
            self._changed.wait(wait)

    def __exit__(self, failure: object, *_: object) -> None:
        """Waits for as long as the receiver keeps taking them, or until Ctrl-C."""
        with self._changed:
            try:
                if failure is not KeyboardInterrupt:
                    self._drain()
            finally:
                self._closed = True
                self._changed.notify_all()
                for post in self._left():
                    self._give_up(post, self._fault or "it had not answered by the end")

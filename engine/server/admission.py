"""Admission control: the queue, and the limits on uploads."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from engine.server.access import Access
from engine.server.metrics import Metrics
from engine.server.request_log import RequestLog
from engine.server.settings import HttpError, Settings, too_large

CLIENT_LEFT = 499  # nginx's status, which only the log and the metrics see
# Keys of a request's scope, which the listener shares.
IS_DOWNLOAD, HAS_LEFT = "eventcap.is_download", "eventcap.has_left"
_EXTRA = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}
_ALWAYS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),  # no other site may embed a thumbnail
]
_DRAIN_SECONDS = 10
_LEAST_RATE = 500  # bytes a second, as in Apache's mod_reqtimeout
# An upload that arrives more slowly than this goes on, but keeps nobody else out of the queue.
_BRISK_RATE, _BRISK_GRACE = 100_000, 1
_OPEN_PER_PLACE = 8  # requests in all, such uploads included; and as many downloads


class _Deadline:
    """A deadline that each byte extends by 1/`rate` seconds, up to `slack` seconds from now."""

    def __init__(self, rate: float, slack: float) -> None:
        self._rate, self._slack, self._time = rate, slack, time.monotonic() + slack

    @property
    def left(self) -> float:
        return max(self._time - time.monotonic(), 0)

    def extend(self, size: int) -> None:
        self._time = time.monotonic() + min(self.left + size / self._rate, self._slack)


class _Request:
    """A request's messages, with its upload held to the limits."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, settings: Settings) -> None:
        self._receive, self._send, self._settings = receive, send, settings
        self.client, self.started = (scope.get("client") or ("",))[0], time.perf_counter()
        self.size, self.sent, self._arriving = 0, 0, True
        self._stalled = _Deadline(_LEAST_RATE, settings.patience)
        self._slow = _Deadline(_BRISK_RATE, _BRISK_GRACE)
        self._waiting: asyncio.Timeout | None = None
        self.status: int | None = None
        self.is_dropped = False

    @property
    def is_slow(self) -> bool:
        return self._arriving and self.status is None and not self._slow.left

    def drop(self) -> None:
        self.is_dropped = True
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def receive(self) -> Message:
        patience = 0 if self.is_dropped else self._stalled.left
        try:
            async with asyncio.timeout(patience if self._arriving else None) as self._waiting:
                message = await self._receive()
        except TimeoutError:
            self._arriving = False
            if not self.is_dropped:
                stalled = f"the upload stalled, or fell under {_LEAST_RATE} B/s"
                raise HttpError(408, stalled) from None
        finally:
            self._waiting = None
        if self.is_dropped:
            raise HttpError(503, "the server is full, and this slow upload gave way; try again")
        self._arriving, size = message.get("more_body", False), len(message.get("body", b""))
        self.size += size
        self._stalled.extend(size)
        self._slow.extend(size)
        if self.size > self._settings.max_bytes:
            raise too_large(self._settings)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, message["headers"] = message["status"], [*message["headers"], *_ALWAYS]
        self.sent += len(message.get("body", b""))
        await self._send(message)

    async def refuse(self, refusal: HttpError) -> None:
        body = (json.dumps({"error": str(refusal)}) + "\n").encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        headers += _EXTRA.get(refusal.status, [])
        await self.send(
            {"type": "http.response.start", "status": refusal.status, "headers": headers}
        )
        await self.send({"type": "http.response.body", "body": body, "more_body": True})
        # Many clients read nothing until all is sent, and would see only a broken connection.
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while self._arriving:
                    self._arriving = (await self._receive()).get("more_body", False)
        await self.send({"type": "http.response.body"})


class AdmissionMiddleware:
    """Also turns an HttpError from the application into a response, and logs each request."""

    def __init__(
        self, app: ASGIApp, settings: Settings, metrics: Metrics, routes: Iterable[str]
    ) -> None:
        self._app, self._settings, self._metrics = app, settings, metrics
        self._access, self._log = Access(settings), RequestLog(routes)
        self._places = settings.concurrency + settings.queue
        # A paused player keeps its download open, so one that has begun leaves the queue.
        self._open, self._downloads = set[_Request](), set[_Request]()

    def _drop_slowest(self) -> bool:
        """Of the address that has the most slow uploads, so that a flood displaces only itself."""
        if not (slow := [each for each in self._open if each.is_slow]):
            return False
        counts, now = Counter(each.client for each in slow), time.perf_counter()
        slowest = min(slow, key=lambda own: (-counts[own.client], own.size / (now - own.started)))
        self._open.remove(slowest)
        slowest.drop()
        return True

    def _check_room(self, request: HTTPConnection) -> None:
        length, most = request.headers.get("content-length", ""), _OPEN_PER_PLACE * self._places
        if length.isdecimal() and int(length) > self._settings.max_bytes:
            raise too_large(self._settings)
        held = sum(not each.is_slow for each in self._open)
        if held >= self._places or (len(self._open) >= most and not self._drop_slowest()):
            raise HttpError(
                503, f"the queue is full, with {len(self._open)} requests; try again shortly"
            )

    async def _admit(self, scope: Scope, exchange: _Request) -> None:
        most = self._places * self._settings.max_bytes

        async def receive() -> Message:
            message = await exchange.receive()
            while message.get("body") and sum(each.size for each in self._open) > most:
                if not self._drop_slowest() or exchange.is_dropped:
                    raise HttpError(503, "there is no room for more uploads; try again shortly")
            return message

        async def send(message: Message) -> None:
            if any(name == b"accept-ranges" for name, _ in message.get("headers", ())):
                if len(self._downloads) >= _OPEN_PER_PLACE * self._places:
                    raise HttpError(503, "too many videos are being sent; try again shortly")
                self._open.discard(exchange)
                self._downloads.add(exchange)
                scope[IS_DOWNLOAD] = True
            elif message.get("body") and scope.get(IS_DOWNLOAD) and scope.get(HAS_LEFT):
                raise ClientDisconnect  # or an older Starlette reads the file to its end
            await exchange.send(message)

        self._open.add(exchange)
        self._metrics.accepted += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._open.discard(exchange)
            self._downloads.discard(exchange)
            self._metrics.accepted -= 1

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, exchange = HTTPConnection(scope), _Request(scope, receive, send, self._settings)
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        route = self._log.route_of(path)
        is_work = scope["method"] not in ("GET", "HEAD") or path.startswith(("/v1/", "/page/"))
        try:
            self._access.check(request, route, is_work)
            if is_work:
                self._check_room(request)
                await self._admit(scope, exchange)
            else:
                await self._app(scope, exchange.receive, exchange.send)
        except HttpError as refusal:
            await exchange.refuse(refusal)
        except ClientDisconnect:
            exchange.status = CLIENT_LEFT
        finally:
            status, seconds = exchange.status or 500, time.perf_counter() - exchange.started
            sizes = f"{exchange.size} B in, {exchange.sent} B out"
            self._log.write(scope, path, status, seconds, sizes)
            if is_work:
                self._metrics.count(route, status, seconds)

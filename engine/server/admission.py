"""Admission control: origin, token, queue and upload limits."""

import asyncio
import hmac
import ipaddress
import json
import time
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from engine.server.metrics import Metrics
from engine.server.settings import HttpError, Settings, too_large

CLIENT_LEFT = 499  # nginx's status, which only the metrics see
_OPEN = ("/", "/health", "/openapi.json")  # without a token
_EXTRA = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}
_DRAIN_SECONDS = 10
_LEAST_RATE = 500  # bytes a second, as in Apache's mod_reqtimeout
# An upload that arrives more slowly than this goes on, but keeps nobody else out of the queue.
_BRISK_RATE, _BRISK_GRACE = 100_000, 1
_OPEN_PER_PLACE = 8  # requests in all, such uploads included


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(text)
    return None


def _host_name(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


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

    def __init__(self, receive: Receive, send: Send, settings: Settings) -> None:
        self._receive, self._send, self._settings = receive, send, settings
        self.size, self._arriving = 0, True
        self._stalled = _Deadline(_LEAST_RATE, settings.patience)
        self._slow = _Deadline(_BRISK_RATE, _BRISK_GRACE)
        self.status: int | None = None

    @property
    def holds_place(self) -> bool:
        return not self._arriving or self._slow.left > 0

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout(self._stalled.left if self._arriving else None):
                message = await self._receive()
        except TimeoutError:
            self._arriving = False
            raise HttpError(408, f"the upload stalled, or fell under {_LEAST_RATE} B/s") from None
        self._arriving, size = message.get("more_body", False), len(message.get("body", b""))
        self.size += size
        self._stalled.extend(size)
        self._slow.extend(size)
        if self.size > self._settings.max_bytes:
            raise too_large(self._settings)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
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
    """Also turns an HttpError from the application into a response, and counts requests."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app, self._settings, self._metrics = app, settings, metrics
        self._names = {"localhost", *(_host_name(each) for each in settings.hosts)}
        self._open = set[_Request]()

    def _check_origin(self, scope: Scope, headers: Headers) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None:
            site = origin.lower().partition("://")[2]
            foreign = site != host and site not in map(str.lower, self._settings.hosts)
        else:
            foreign = scope["method"] == "POST" and headers.get("sec-fetch-site") in (
                "cross-site",
                "same-site",
            )
        if foreign:
            raise HttpError(403, "a page from another origin may not use this server")
        # A site can point its own name at this machine, and is then of the same origin.
        local = _address((scope.get("server") or ("",))[0])
        exposed = origin is not None or (local is not None and local.is_loopback)
        name = _host_name(host)
        if exposed and not (self._settings.token or name in self._names or _address(name)):
            raise HttpError(403, f"this server is not called {name!r}; see its --allow-host")

    def _check_token(self, headers: Headers) -> None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        token = self._settings.token
        if token and not (
            scheme.lower() == "bearer"
            and hmac.compare_digest(given.strip().encode(), token.encode())
        ):
            how = "this server needs its token, as Authorization: Bearer TOKEN"
            raise HttpError(401, "the token is wrong" if scheme.lower() == "bearer" else how)

    def _check_room(self, headers: Headers) -> None:
        settings, length = self._settings, headers.get("content-length", "")
        if length.isdecimal() and int(length) > settings.max_bytes:
            raise too_large(settings)
        places = settings.concurrency + settings.queue
        held = sum(each.holds_place for each in self._open)
        if held >= places or len(self._open) >= _OPEN_PER_PLACE * places:
            raise HttpError(
                503, f"the queue is full, with {len(self._open)} requests; try again shortly"
            )

    async def _admit(self, scope: Scope, exchange: _Request) -> None:
        settings = self._settings
        most = (settings.concurrency + settings.queue) * settings.max_bytes

        async def receive() -> Message:
            message = await exchange.receive()
            if message.get("body") and sum(each.size for each in self._open) > most:
                raise HttpError(503, "there is no room for more uploads; try again shortly")
            return message

        self._open.add(exchange)
        self._metrics.accepted += 1
        try:
            await self._app(scope, receive, exchange.send)
        finally:
            self._open.remove(exchange)
            self._metrics.accepted -= 1

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, exchange = Headers(scope=scope), _Request(receive, send, self._settings)
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        is_work, started = scope["method"] == "POST", time.perf_counter()
        try:
            self._check_origin(scope, headers)
            if path not in _OPEN:
                self._check_token(headers)
            if is_work:
                self._check_room(headers)
                await self._admit(scope, exchange)
            else:
                await self._app(scope, exchange.receive, exchange.send)
        except HttpError as refusal:
            await exchange.refuse(refusal)
        except ClientDisconnect:
            exchange.status = CLIENT_LEFT
        finally:
            if is_work:
                self._metrics.count(path, exchange.status or 500, time.perf_counter() - started)

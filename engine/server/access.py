"""Who may use the server: the checks of origin, host name and token."""

import hmac
import ipaddress
import time
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from engine.server.settings import HttpError, Settings

OPEN = ("/", "/health", "/openapi.json")  # without a token
_MEDIA = tuple(f"/v1/videos/{{id}}/{each}" for each in ("thumbnail", "file", "preview", "clip"))
_COOKIE_SECONDS = 12 * 3600


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(text)
    return None


def _host_name(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._names = {"localhost", *(_host_name(each) for each in settings.hosts)}
        # Browsers share cookies between a machine's ports, so each server names its own.
        self._cookie = f"eventcap-{self._signature('name')[:8]}"

    def _signature(self, text: str) -> str:
        return hmac.digest(self._settings.secret, text.encode(), "sha256").hex()

    def media_cookie(self) -> str:
        """For the page, whose <img> and <video> cannot send a header. It stands for the token only
        where a video's pictures are fetched, and nothing can be learnt of the token from it."""
        until = str(int(time.time()) + _COOKIE_SECONDS)
        value = f"{until}.{self._signature(until)}"
        return f"{self._cookie}={value}; Max-Age={_COOKIE_SECONDS}; HttpOnly; SameSite=Strict"

    def _has_cookie(self, request: HTTPConnection) -> bool:
        until, _, given = request.cookies.get(self._cookie, "").partition(".")
        is_ours = hmac.compare_digest(given.encode(), self._signature(until).encode())
        return is_ours and time.time() < int(until)

    def _check_origin(self, request: HTTPConnection, is_work: bool) -> None:
        headers = request.headers
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None:
            site = origin.lower().partition("://")[2]
            foreign = site != host and site not in map(str.lower, self._settings.hosts)
        else:
            foreign = is_work and headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign:
            raise HttpError(403, "a page from another origin may not use this server")
        # A site can point its own name at this machine, and is then of the same origin. Its GETs
        # name no origin, so those that read the library cannot be told from a program's.
        local = _address((request.scope.get("server") or ("",))[0])
        reads = is_work and request.scope["method"] in ("GET", "HEAD")
        exposed = origin is not None or reads or (local is not None and local.is_loopback)
        name = _host_name(host)
        if exposed and not (self._settings.token or name in self._names or _address(name)):
            raise HttpError(403, f"this server is not called {name!r}; see its --allow-host")

    def check(self, request: HTTPConnection, route: str, is_work: bool) -> None:
        self._check_origin(request, is_work)
        token = self._settings.token
        if not token or route in OPEN or (route in _MEDIA and self._has_cookie(request)):
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise HttpError(401, "this server needs its token, as Authorization: Bearer TOKEN")
        if not hmac.compare_digest(given.strip().encode(), token.encode()):
            raise HttpError(401, "the token is wrong")

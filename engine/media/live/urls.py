"""Checks the URL of a stream or a webhook, and finds the part of it that can be printed."""

import http.client
import re
from dataclasses import dataclass, field
from urllib.error import HTTPError, URLError

from engine.base.errors import EventcapError

_URL = re.compile(r"([a-z]+)://([^/?#]*)(.*)", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"(\[[\w:.%]+\]|[\w.-]*)(?::(\d{0,5}))?")
_IP_ADDRESS = re.compile(r"\[.*\]|\d+(\.\d+){3}")


@dataclass(frozen=True)
class StreamUrl:
    scheme: str
    host: str
    port: int | None
    has_login: bool
    secret: str = field(repr=False)  # the whole URL

    def __str__(self) -> str:
        """Passwords, keys and tokens turn up in every other part, the path included."""
        return f"{self.scheme}://{self.host}" + (f":{self.port}" if self.port else "")


def parse_url(url: str, schemes: list[str], flag: str = "--stream") -> StreamUrl:
    """Unlike `urlsplit`, it quotes nothing of `url` in an error."""
    parts = _URL.fullmatch(url.strip())
    if not parts or parts[1].lower() not in schemes or not parts[2]:
        raise EventcapError(f"{flag} takes a URL that starts with {'://, '.join(schemes)}://")
    scheme, authority, rest = parts[1].lower(), parts[2], parts[3]
    address = _HOST_AND_PORT.fullmatch(authority.rpartition("@")[2])
    host, port = (address[1], int(address[2] or 0)) if address else ("", 0)
    # In rtsp://me:12/34@camera, what reads as a host and a port is the start of a login. It must
    # be neither printed nor connected to. Nobody's user name is an IP address.
    may_be_login = not _IP_ADDRESS.fullmatch(host) and (
        "." not in host or ":" in authority or "@" in authority
    )
    if not address or port > 65535 or ("@" in rest and may_be_login):
        raise EventcapError(
            f"{flag}: cannot tell the URL's host and port; in a user name or password write "
            "/ as %2F, # as %23 and ? as %3F, and after the host write @ as %40"
        )
    return StreamUrl(scheme, host, port or None, "@" in authority, f"{scheme}://{authority}{rest}")


def failure_cause(error: object) -> str:
    """Why a request failed. Most of urllib's own messages may quote the URL, or the server."""
    if isinstance(error, HTTPError):
        return f"Server returned {error.code} {http.client.responses.get(error.code, '')}".strip()
    if isinstance(error, URLError):
        return failure_cause(error.reason)
    if isinstance(error, TimeoutError):
        return "it does not answer"
    return getattr(error, "strerror", None) or "a bad address or reply"

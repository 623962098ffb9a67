"""Requests to a URL that the user has named, and to no other place."""

import base64
import http.client
import ipaddress
import ssl
import string
from collections.abc import Mapping
from typing import cast
from urllib import request
from urllib.error import URLError
from urllib.parse import quote, unquote_to_bytes, urlsplit

from engine.base.errors import EventcapError
from engine.media.live import tls
from engine.media.live.urls import failure_cause, parse_url

FAILURES = (OSError, ValueError, http.client.HTTPException)


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower().rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def status_words(status: int) -> str:
    words = f"it answered {status} {http.client.responses.get(status, '')}".strip()
    return words + ", and no redirect is followed" * (status // 100 == 3)


def failure_words(error: Exception) -> str:
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return "its TLS certificate is not trusted; SSL_CERT_FILE can name one"
    if isinstance(reason, http.client.RemoteDisconnected | http.client.IncompleteRead):
        return "the connection was dropped"
    return failure_cause(error)


class HttpClient:
    """It follows no redirect, which could carry a request and its password to another host.

    Nor does what is meant for this machine go through the environment's proxy.
    """

    def __init__(self, url: str, flag: str) -> None:
        self.address = parse_url(url, ["http", "https"], flag)
        self.name = f"{flag} {self.address}"
        try:
            parts = urlsplit(self.address.secret)
            login, _, host = parts.netloc.rpartition("@")
            self.url = quote(parts._replace(netloc=host).geturl(), string.punctuation)
            login_bytes = unquote_to_bytes(login + ":" * (":" not in login))
        except ValueError:  # unchained, since it may quote the URL
            raise EventcapError(f"{flag}: its URL is not valid") from None
        if not self.address.host:
            raise EventcapError(f"{flag}: its URL has no host")
        self.authorization = f"Basic {base64.b64encode(login_bytes).decode()}" if login else None
        self._opener = request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", "eventcap")]
        if not is_this_machine(self.address.host):
            self._opener.add_handler(request.ProxyHandler())
        self._opener.add_handler(request.UnknownHandler())
        self._opener.add_handler(request.HTTPHandler())
        self._opener.add_handler(request.HTTPSHandler(context=tls.context(verify=True)))

    def open(
        self, url: str, json: bytes | None, timeout: float, headers: Mapping[str, str] = {}
    ) -> http.client.HTTPResponse:
        """POST, or without `json` GET. Any status is a reply; no reply raises one of FAILURES."""
        asked = request.Request(url, json, {"Content-Type": "application/json", **headers})
        if self.authorization:
            asked.add_header("Authorization", self.authorization)
        return cast(http.client.HTTPResponse, self._opener.open(asked, timeout=timeout))

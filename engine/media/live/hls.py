"""Opens one rendition of an HLS stream. FFmpeg follows the playlist, and Python downloads for it.

FFmpeg's own downloads forget `tls_verify` after the first playlist, so no segment's server would
be checked. Here it has no protocol at all, which also makes segments of any name safe to allow.
"""

import base64
import http.client
import io
import logging
import re
import ssl
import string
from collections.abc import Callable
from urllib import request
from urllib.error import URLError
from urllib.parse import quote, unquote, urljoin, urlsplit

import av
from av.container import InputContainer

from engine.base.errors import BadInput
from engine.media.live import tls
from engine.media.live.urls import failure_cause

_log = logging.getLogger("eventcap")

_MAX_PLAYLIST_BYTES, _MAX_SEGMENT_BYTES = 16 << 20, 256 << 20
_ENOUGH_PIXELS = 360  # on the shorter side. Backbones see fewer.
_VARIANT = re.compile(r"^#EXT-X-STREAM-INF:(.*)\s+(?:#.*\s+)*(\S.*)", re.MULTILINE)
_OPTIONS = {
    "protocol_whitelist": "none",
    "extension_picky": "0",
    "allowed_extensions": "ALL",
    "allowed_segment_extensions": "ALL",
    "http_persistent": "0",  # these two need FFmpeg's own connections
    "http_multiple": "0",
}
_FAILURES = (OSError, ValueError, http.client.HTTPException, av.FFmpegError)


class HlsError(BadInput):
    """Only the cause, which holds no part of a URL."""


def _cause(error: Exception) -> str:
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return tls.explain(reason)
    return failure_cause(error)


def _choose_variant(playlist: str) -> str | None:
    """Of a master playlist, the smallest picture that is large enough, or else the largest."""

    def rank(variant: tuple[str, str]) -> tuple[bool, int, int]:
        size = re.search(r"RESOLUTION=(\d{1,9})x(\d{1,9})", variant[0])
        rate = re.search(r"(?<!-)BANDWIDTH=(\d{1,18})", variant[0])
        side = min(int(size[1]), int(size[2])) if size else 0
        enough = side >= _ENOUGH_PIXELS
        return enough, -side if enough else side, int(rate[1]) if rate else 0

    variants = _VARIANT.findall(playlist)
    return max(variants, key=rank)[1].strip() if variants else None


def _decrypt(data: bytes, key: str, iv: str) -> bytes:
    """AES-128, which FFmpeg has and Python has not."""
    url = f"crypto+data:video/mp2t;base64,{base64.b64encode(data).decode()}"
    options = {"key": key, "iv": iv, "protocol_whitelist": "crypto,data"}
    with av.open(url, "r", "data", options=options) as container:
        return b"".join(map(bytes, container.demux()))


class _Client:
    """Speaks HTTP and HTTPS only, so a playlist cannot name a local file."""

    def __init__(self, verify: bool, timeout: float) -> None:
        self._timeout, self._passwords = timeout, request.HTTPPasswordMgrWithDefaultRealm()
        self._opener = request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", "eventcap"), ("Accept", "*/*")]
        for handler in (
            request.ProxyHandler(),
            request.UnknownHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=tls.context(verify)),
            request.HTTPCookieProcessor(),
            request.HTTPBasicAuthHandler(self._passwords),
            request.HTTPDigestAuthHandler(self._passwords),
            request.HTTPRedirectHandler(),
            request.HTTPErrorProcessor(),
            request.HTTPDefaultErrorHandler(),
        ):
            self._opener.add_handler(handler)

    def _open(self, url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
        if not (parts := re.fullmatch(r"(https?://)(?:([^/?#]*)@)?(.*)", url, re.IGNORECASE)):
            raise HlsError("its playlist names something that is not on the web")
        url = quote(parts[1] + parts[3], string.punctuation)
        if parts[2]:
            user, _, password = map(unquote, parts[2].partition(":"))
            self._passwords.add_password(None, parts[1] + urlsplit(url).netloc, user, password)
        reply = self._opener.open(request.Request(url, headers=headers), timeout=self._timeout)
        assert isinstance(reply, http.client.HTTPResponse)
        return reply

    def playlist(self, url: str) -> tuple[str, str]:
        """Its URL after any redirects, and its text."""
        with self._open(url, {}) as reply:
            if not (start := reply.read(1024)).startswith(b"#EXTM3U"):
                dash = b"<MPD" in start
                raise HlsError("DASH is not supported" if dash else "it is not a video stream")
            return reply.url, (start + reply.read(_MAX_PLAYLIST_BYTES)).decode(errors="replace")

    def download(self, url: str, options: dict[str, str]) -> bytes:
        """What FFmpeg's `io_open` asks for: a playlist, a key, a segment or a byte range."""
        start, end = int(options.get("offset", 0)), int(options.get("end_offset", 0))
        headers = {"Range": f"bytes={start}-{end - 1}"} if end else {}
        with self._open(url.removeprefix("crypto+"), headers) as reply:
            data = reply.read(_MAX_SEGMENT_BYTES)
            if reply.length or reply.read(1):
                raise HlsError("a download is cut short, or too large")
            if end and reply.status != http.HTTPStatus.PARTIAL_CONTENT:
                data = data[start:end]
        return _decrypt(data, options["key"], options["iv"]) if url.startswith("crypto+") else data


def open_hls(
    url: str, name: str, verify: bool, timeout: float, open_input: Callable[..., InputContainer]
) -> InputContainer:
    """`open_input` is as `av.open`. `timeout` is what a server may take beyond a segment's time."""
    try:
        client = _Client(verify, timeout)
        url, playlist = client.playlist(url)
        if variant := _choose_variant(playlist):
            url, playlist = client.playlist(urljoin(url, variant))
    except _FAILURES as error:
        raise HlsError(_cause(error)) from None
    ready, faults, container = {url: playlist.encode()}, list[str](), None

    def warn() -> None:
        while faults:
            _log.warning("%s: a part of it is missing (%s)", name, faults.pop())

    def io_open(wanted: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        # It never raises: PyAV would print the traceback, and give up on the stream.
        try:
            if not (faults and wanted == url):  # or opening would wait for better segments
                return io.BytesIO(ready.pop(wanted, b"") or client.download(wanted, options))
        except (HlsError, *_FAILURES) as error:
            faults.append(str(error) if isinstance(error, HlsError) else _cause(error))
            if container is not None:
                warn()
        return io.BytesIO()

    # Nothing comes between segments, and a playlist may be reloaded just before it grows.
    target = re.search(r"#EXT-X-TARGETDURATION:\s*(\d{1,4})", playlist)
    timeout += 2 * int(target[1]) if target else 0
    try:
        container = open_input(url, "hls", _OPTIONS, timeout, io_open=io_open)
    except av.FFmpegError:
        if faults:
            raise HlsError(faults[0]) from None
        raise
    warn()
    return container

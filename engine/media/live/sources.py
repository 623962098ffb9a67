"""Opens what the user has named as live: a stream's URL, a camera or a pipe.

Only here does FFmpeg get any protocol, and never one that reads files.
"""

import errno
import io
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, cast

import av
from av.container import InputContainer

from engine.base.byte_source import ByteSource, PeekablePipe
from engine.base.errors import BadInput, EventcapError, first_line
from engine.media.files.container import DECODER_OPTIONS, LENIENT, open_container
from engine.media.live import tls
from engine.media.live.hls import open_hls
from engine.media.live.urls import StreamUrl, parse_url

PATIENCE = 10.0  # seconds of silence, after which a stream counts as dropped
_TRIAL_SECONDS, _TRIAL_BYTES = 8, 64 << 20  # of a pipe, to tell its pace by
_WEB, _RTSP = "http,https,httpproxy,tcp,tls", "rtsp,rtsps,rtp,srtp,tcp,tls,udp"
_PROTOCOLS = {
    "http": _WEB,
    "https": _WEB,
    "rtsp": _RTSP,
    "rtsps": _RTSP,
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmps,tcp,tls",
    "rtp": "rtp,udp",
    "tcp": "tcp",
    "udp": "udp",
}
_TLS_PORTS = {"rtsps": 322, "rtmps": 443}
# These open further URLs, and do not check those servers' certificates.
_PLAYLIST_FORMATS = {"hls", "dash", "concat", "imf"}


@dataclass(frozen=True)
class LiveSource:
    name: str  # it is printed
    open: Callable[[], InputContainer] = field(repr=False)  # raises BadInput
    reconnects: bool = True


def _open_input(
    place: str, format_: str | None, options: dict[str, str], timeout: float, **more: Any
) -> InputContainer:
    more |= {"options": DECODER_OPTIONS | options, **LENIENT}
    return av.open(place, "r", format_, timeout=(PATIENCE + timeout, timeout), **more)


def _open(name: str, opener: Callable[[], InputContainer]) -> InputContainer:
    try:
        return opener()
    except (av.FFmpegError, OSError, BadInput) as error:
        cause = "it does not answer" if isinstance(error, av.ExitError) else first_line(error)
    except ValueError:
        cause = "its name is not valid text"
    raise BadInput(f"{name}: cannot open it ({cause})")  # unchained: PyAV's errors quote the URL


def _open_stream(url: StreamUrl, name: str, verify: bool) -> InputContainer:
    if verify and url.scheme == "rtmps" and url.has_login:
        # It connects anew to log in, and has by then forgotten `tls_verify`.
        raise BadInput("FFmpeg cannot check a certificate during a login; that needs --insecure")
    formats = {each for each in av.formats_available if each not in _PLAYLIST_FORMATS}
    options = tls.ffmpeg_options(verify) | {
        "protocol_whitelist": _PROTOCOLS[url.scheme],
        "format_whitelist": ",".join(formats),
        "merge_pmt_versions": "1",
        "rtsp_flags": "prefer_tcp",
        "overrun_nonfatal": "1",
        "reconnect": "1",
    }
    try:
        return _open_input(url.secret, None, options, PATIENCE)
    except av.FFmpegError as error:
        if verify and error.errno == errno.EIO and url.scheme in _TLS_PORTS:
            port = url.port or _TLS_PORTS[url.scheme]
            if fault := tls.certificate_fault(url.host.strip("[]"), port, PATIENCE):
                raise BadInput(fault) from None
        # A playlist gives one of these. So does a bad certificate, which the next try names.
        unread = isinstance(error, av.InvalidDataError | EOFError)
        unread |= error.errno in (errno.EINVAL, errno.EIO)
        if not (unread and _PROTOCOLS[url.scheme] == _WEB):
            raise
    return open_hls(url.secret, name, verify, PATIENCE, _open_input)


def stream(url: str, verify: bool = True, name: str | None = None) -> LiveSource:
    """`verify` is whether TLS certificates are checked."""
    parsed = parse_url(url, list(_PROTOCOLS))
    name = name or str(parsed)
    return LiveSource(name, partial(_open, name, partial(_open_stream, parsed, name, verify)))


def camera(device: str, name: str | None = None) -> LiveSource:
    """A number, or the system's name for it."""
    if "://" in device:
        raise EventcapError("--camera takes a device; to open a URL, give --stream URL")
    format_, place = "v4l2", f"/dev/video{device}" if device.isdecimal() else device
    options: dict[str, str] = {}
    if sys.platform == "darwin":
        format_, place, options = "avfoundation", f"{device}:none", {"framerate": "30"}
    name = name or f"camera {device}"
    opener = partial(_open_input, place, format_, options, PATIENCE)
    return LiveSource(name, partial(_open, name, opener))


class _TimedPeek(io.RawIOBase):
    """Peeks at the start of a pipe, and measures the time spent blocked."""

    def __init__(self, pipe: PeekablePipe, clock: Callable[[], float]) -> None:
        self._pipe, self._clock, self._at = pipe, clock, 0
        self.waited, self.ended = 0.0, False

    def readinto(self, buffer: Any) -> int:
        started = self._clock()
        data = self._pipe.peek(self._at, min(len(buffer), _TRIAL_BYTES - self._at))
        self.waited += self._clock() - started
        self.ended |= not data and self._at < _TRIAL_BYTES
        self._at, buffer[: len(data)] = self._at + len(data), data
        return len(data)

    def readable(self) -> bool:
        return True


def is_real_time(opened: ByteSource, clock: Callable[[], float] = time.monotonic) -> bool:
    """Whether a pipe's first seconds take about that long to arrive. It can still be read whole."""
    if not isinstance(opened.file, PeekablePipe):
        return False
    trial, times = _TimedPeek(opened.file, clock), list[float]()
    # Its real reader will name any fault.
    with (
        suppress(BadInput, av.FFmpegError, IndexError),
        open_container(cast(IO[bytes], trial), opened) as container,
    ):
        for count, packet in enumerate(container.demux(container.streams.video)):
            stamp = packet.pts if packet.dts is None else packet.dts
            if packet.size:
                times.append(count / 25 if stamp is None else float(stamp * packet.time_base))
                if abs(times[-1] - times[0]) >= _TRIAL_SECONDS:
                    break
    seconds = times[-1] - times[0] if times else 0
    return not trial.ended and 0.5 * seconds < trial.waited < 2 * seconds


def pipe(opened: ByteSource) -> LiveSource:
    if opened.is_features:
        raise BadInput(f"{opened}: it holds features, and --live takes video")
    open_ = partial(open_container, opened.file, opened, merge_pmt_versions="1")
    return LiveSource(opened.name, open_, reconnects=False)

"""A live source's frames, on one clock however often it is dropped."""

import errno
import logging
import math
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing

import av
from av.container import InputContainer

from engine.base.errors import BadInput, first_line
from engine.media.files.container import format_of
from engine.media.files.decoder import Decoder
from engine.media.files.demuxer import Demuxer
from engine.media.live.lag import LagMonitor
from engine.media.live.sources import PATIENCE, LiveSource

_log = logging.getLogger("eventcap")

# In seconds.
_BRIDGED = 5.0  # an event goes on through so short a drop
_DRIFT = 30.0  # between a sender's clock and ours, before its timestamps count as a new clock
_FIRST_RETRY, _LAST_RETRY = 0.25, 4.0

_STOPPED = "its picture stopped"

# A frame and its time; or None where the picture breaks off.
Arrival = tuple[av.VideoFrame, float] | None


def _is_recording(container: InputContainer) -> bool:
    """A bare stream's header may give a length that it never keeps to."""
    if format_of(container) in ("hls", "rtsp"):
        return bool(container.duration)
    return (container.size or 0) > 0


def _seconds(stamp: int | None, packet: av.Packet) -> float | None:
    return None if stamp is None else float(stamp * packet.time_base)


class _Watchdog:
    """Notices a picture that stops while sound or other data keeps the connection busy."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._heard = -math.inf
        self._seen: float | None = None
        self.gap = 0.0  # seconds of sound since the last picture

    def saw(self, at: float | None) -> None:
        # A fragment of MP4 has all of its sound after its picture, so both clocks must pass.
        self._seen = None if at is None else max(at, self._heard)
        self._deadline, self.gap = time.monotonic() + self._timeout, 0.0

    def heard(self, at: float | None) -> None:
        if at is not None:
            self._heard, self._seen = at, at if self._seen is None else self._seen
            self.gap = max(self.gap, at - self._seen)

    def check(self) -> None:
        if time.monotonic() > self._deadline:
            raise BadInput(_STOPPED)


class Receiver:
    """Iterates until the source ends, has been away for `reconnect` seconds, or `stop` is set.

    One that does not open at first fails at once, unless the receiver is `patient`.
    """

    def __init__(
        self, source: LiveSource, reconnect: float, stop: threading.Event, patient: bool = False
    ) -> None:
        self._patient = patient
        self._source, self._reconnect, self._stop = source, reconnect, stop
        self._pace = LagMonitor(source.name, "decoding only key frames")
        self._zero: float | None = None  # the timestamp of 0:00
        self._now = self._length = 0.0  # the newest frame's
        self._quiet_until = 0.0
        self._unseen = 0.0  # seconds of sound that have come since the newest frame
        self._arrived = time.monotonic()
        self._fault: str | None = None  # why the last connection ended, unless it was in order

    def _note_damage(self, cause: str) -> None:
        # Once a minute. A stream is mostly joined between key frames, and that is no damage.
        if self._zero is not None and self._now > self._quiet_until:
            self._quiet_until = self._now + 60
            _log.warning("%s: damaged at %.0f s (%s)", self._source.name, self._now, cause)

    def _decoded(self, demuxer: Demuxer) -> Iterator[av.VideoFrame | None]:
        """None is where a pipe's picture stops. Any other source is dropped there."""
        decoder, skipping, last = Decoder(self._note_damage), False, None
        timeout = float(demuxer.container.read_timeout or 0)  # a pipe has none
        watchdog, longest, began = _Watchdog(timeout or math.inf), max(timeout, PATIENCE), False
        # In a recording, a long pause is a still picture.
        is_live = not (self._source.reconnects and _is_recording(demuxer.container))
        self._fault = None
        if is_live:
            demuxer.on_read = watchdog.check
        try:
            for packet in demuxer.packets(sound=is_live):
                if self._stop.is_set():
                    break
                if packet.stream.type == "audio":
                    before = watchdog.gap
                    watchdog.heard(_seconds(packet.pts, packet))
                    if before <= longest < watchdog.gap:
                        if self._source.reconnects:
                            raise BadInput(_STOPPED)
                        yield from decoder.flush()
                        _log.warning("%s: %s at %.0f s", self._source.name, _STOPPED, self._now)
                        yield None
                    self._unseen = max(self._unseen, watchdog.gap)
                    continue
                stamp = packet.pts if packet.dts is None else packet.dts
                at = last if stamp is None else _seconds(stamp, packet)
                if watchdog.gap > longest and at and last and 0 <= at - last < 1:
                    continue  # MPEG-TS has held these back since before the picture stopped
                step, last = 1 / 25 if at is None or last is None else abs(at - last), at
                behind = self._pace.is_behind(step, self._now)
                skipping, frames = behind or (skipping and not packet.is_keyframe), []
                if packet.is_keyframe or not skipping:
                    with self._pace.working():
                        frames = decoder.decode(packet) + (decoder.flush() if skipping else [])
                    yield from frames
                # Packets that do not decode are no picture, but the first key frame may be far.
                if frames or skipping or not began:
                    watchdog.saw(_seconds(packet.pts, packet))
                began |= bool(frames)
        except (av.FFmpegError, OSError, BadInput) as error:
            # FFmpeg says EIO when a sender that never gave a length just closes the connection.
            closed = getattr(error, "errno", 0) == errno.EIO and not _is_recording(
                demuxer.container
            )
            cause = "it fell silent" if isinstance(error, av.ExitError) else first_line(error)
            self._fault = None if closed else cause
        yield from decoder.flush()

    def _time_of(self, frame: av.VideoFrame, resumed: bool, replayed: float) -> float | None:
        """The sender's timestamps hold while they are plausible. Otherwise our own clock does.

        None for a frame of the last `replayed` seconds, which has been seen already.
        """
        away, following = time.monotonic() - self._arrived, self._now + self._length
        by_our_clock = max(following, self._now + away * resumed)
        if frame.time is None:
            at = by_our_clock if self._zero is not None else 0.0
            self._zero = self._zero or 0.0
            return at
        if self._zero is None:
            self._zero = frame.time
        at = frame.time - self._zero
        if self._now - replayed < at <= self._now:
            return None
        if (
            not self._now - (0 if resumed else 1)
            <= at
            <= self._now + max(away, self._unseen) + _DRIFT
        ):
            self._zero, at = frame.time - by_our_clock, by_our_clock
        return max(at, self._now)

    def _connection(
        self, container: InputContainer, resumed: bool
    ) -> Generator[Arrival, None, bool]:
        """Returns whether any frame came."""
        # A camera's JPEGs have no times, and FFmpeg takes them for 25 a second.
        untimed = self._source.reconnects and format_of(container) in ("mpjpeg", "mjpeg")
        # HLS starts three segments back, and its timeout is longer than two.
        replays, came = resumed and format_of(container) == "hls", False
        replayed = 2 * max(_DRIFT, container.read_timeout or 0) * replays
        with closing(Demuxer(container, self._source.name, None)) as demuxer:
            for frame in self._decoded(demuxer):
                if frame is None:
                    yield None
                    continue
                if untimed and frame.time_base:
                    frame.pts, frame.duration = round(time.monotonic() / frame.time_base), 0
                if (
                    at := self._time_of(frame, resumed and not came, replayed * (not came))
                ) is None:
                    continue
                if resumed and not came:
                    _log.info("%s is back, at %.0f s", self._source.name, at)
                    if at - self._now > _BRIDGED:
                        yield None
                self._now, self._arrived, self._unseen, came = at, time.monotonic(), 0.0, True
                self._length = float((frame.duration or 0) * (frame.time_base or 0)) or 1 / 25
                yield frame, at
        return came

    def _until_back(self) -> Generator[Arrival, None, bool]:
        """Follows the next connection that gives a frame. Returns False if there is none."""
        name, fault, pause = self._source.name, self._fault, _FIRST_RETRY
        cause, deadline = fault or "it ended", time.monotonic() + self._reconnect
        if self._reconnect:
            _log.warning("%s: lost at %.0f s (%s); reconnecting", name, self._now, cause)
        while time.monotonic() < deadline:
            if time.monotonic() - self._arrived > _BRIDGED:
                yield None
            if self._stop.wait(pause):
                return False
            pause = min(2 * pause, _LAST_RETRY)
            try:
                container = self._source.open()
                if _is_recording(container):  # it is over, and this would play it again
                    container.close()
                    return False
                if (yield from self._connection(container, resumed=True)):
                    return True
            except BadInput:
                continue
            fault = fault or self._fault
        if fault:
            raise BadInput(f"{name}: lost at {self._now:.0f} s ({fault}), and it is not back")
        _log.info("%s ended at %.0f s", name, self._now)
        return False

    def _first_open(self) -> InputContainer:
        pause, deadline = _FIRST_RETRY, time.monotonic() + self._reconnect
        while True:
            try:
                return self._source.open()
            except BadInput as error:
                if not self._patient or time.monotonic() >= deadline:
                    raise
                if pause == _FIRST_RETRY:
                    _log.warning("%s; retrying", str(error))
                if self._stop.wait(pause):
                    raise
            pause = min(2 * pause, _LAST_RETRY)

    def __iter__(self) -> Iterator[Arrival]:
        name, container = self._source.name, self._first_open()
        ends = not self._source.reconnects or _is_recording(container)
        if not (yield from self._connection(container, resumed=False)) and not self._stop.is_set():
            raise BadInput(
                f"{name}: no frame of it decodes" + f" ({self._fault})" * bool(self._fault)
            )
        if ends and self._fault and not self._stop.is_set():
            raise BadInput(f"{name}: cut off at {self._now:.0f} s ({self._fault})")
        while not (ends or self._stop.is_set()):
            ends = not (yield from self._until_back())

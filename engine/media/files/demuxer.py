"""Demuxes the main video stream and the audio, on one continuous clock."""

import errno
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile
from time import sleep
from typing import IO, cast

import av
from av.container import InputContainer

from engine.base.errors import BadInput, first_line
from engine.media.files.clock import JUMP_BACK, Clock
from engine.media.files.container import format_of, may_jump, open_container, picture_streams
from engine.media.files.sampler import LONGEST_FRAME

# Encoders delay the picture by a frame or two. That is not a late picture.
_ENCODER_DELAY = 0.1
_MOST_LOOKS, _MOST_HELD, _TAIL = 16, 1 << 14, 1 << 16
_EAGAIN_SECONDS = 0.01
_PATIENCE = 3.0  # seconds of another stream, with nothing from the main stream
_MOST_BESIDE, _MOST_WAITING = 8, 1024  # packets


def _seconds(packets: list[av.Packet]) -> float:
    """From the first to the last, so that a poster lasts no time."""
    times = [each.pts if each.dts is None else each.dts for each in (packets[0], packets[-1])]
    if times[0] is None or times[1] is None:
        return (len(packets) - 1) / 25
    return abs(float((times[1] - times[0]) * packets[0].time_base))


def main_stream_packets(
    packets: Iterable[av.Packet], streams: Sequence[av.VideoStream]
) -> Iterator[av.Packet]:
    """Selects the main video stream: the first of `streams`, unless it is a poster or starts late.

    Another stream takes over when the main one stops, unless the two ran in parallel, as camera
    angles and programmes do. Audio passes through.
    """
    main: object = streams[0] if len(streams) == 1 else None
    waiting = defaultdict[object, list[av.Packet]](list)
    beside, position = Counter[object](), -1

    def taking_over(stream: object) -> list[av.Packet]:
        own = waiting[stream]
        waiting.clear()
        return own if main is None else list(dropwhile(lambda each: not each.is_keyframe, own))

    for packet in packets:
        stream = packet.stream
        if stream.type != "video":
            yield packet
        elif stream is main:
            beside.update({each: len(own) for each, own in waiting.items()})
            waiting.clear()
            position = packet.pos or position
            yield packet
        elif beside[stream] < _MOST_BESIDE and (packet.pos is None or packet.pos > position):
            (own := waiting[stream]).append(packet)
            chosen = main is None and stream is streams[0] and len(own) > 1
            if chosen or _seconds(own) >= _PATIENCE or len(own) > _MOST_WAITING:
                yield from taking_over(stream)
                main, position = stream, packet.pos or position
    if left := [each for each in waiting if main is None or not beside[each]]:
        yield from taking_over(max(left, key=lambda each: (len(waiting[each]), each is streams[0])))


class Demuxer:
    """Reads `container` once. `file`, if it can seek, is what the container was opened on."""

    def __init__(self, container: InputContainer, name: object, file: IO[bytes] | None) -> None:
        self.container, self.name, self._file = container, name, file
        self._opened, self._clock = [container], Clock() if may_jump(container) else None
        try:
            self.streams = picture_streams(container, name)
        except BadInput:
            container.close()
            raise
        self.main_stream = self.streams[0]  # the stream of the newest packet
        self.origin: float | None = None  # the timestamp, in seconds, at which a player shows 0:00
        self.ends_cut = False
        self.on_read: Callable[[], None] = lambda: None  # after any read; it may raise BadInput
        self._count, self._moved = 0, False

    @property
    def is_plain(self) -> bool:
        """Whether the main stream has so far been FFmpeg's choice of stream, on one clock."""
        jumped = self._clock and self._clock.jumped
        return self.main_stream is self.streams[0] and not self._moved and not jumped

    def close(self) -> None:
        for container in self._opened:
            container.close()

    def _demux(self, container: InputContainer) -> Iterator[av.Packet]:
        while True:
            try:
                for packet in container.demux():
                    yield packet
                    self.on_read()
                return
            except av.BlockingIOError:  # EAGAIN: a camera on macOS has no frame ready
                self.on_read()
                sleep(_EAGAIN_SECONDS)

    def _read(self, container: InputContainer) -> Iterator[av.Packet]:
        pictures = set(picture_streams(container, self.name))
        try:
            for packet in self._demux(container):
                if packet.size:
                    self.ends_cut = packet.is_corrupt  # a file may be cut within its sound
                    if packet.stream in pictures or packet.stream.type == "audio":
                        yield packet
        except IndexError:  # PyAV's, after the last packet, if another stream began part way
            pass
        except OSError as error:
            # A failing disk or network is not damage: half a result would be kept as the whole.
            if isinstance(error, av.FFmpegError) or error.errno == errno.EINVAL:  # a wild seek
                raise
            raise BadInput(f"{self.name}: cannot read it: {first_line(error)}") from error

    def _reopened(self, file: IO[bytes], position: int) -> InputContainer | None:
        """The file from `position` on, if a video stream that is not known yet begins there."""
        back = file.tell()
        file.seek(0)
        try:
            later = open_container(file, self.name, skip_initial_bytes=str(position))
            known = {each.id for each in self._opened[-1].streams.video}
            if any(each.codec_context and each.id not in known for each in later.streams.video):
                self._opened.append(later)
                return later
            later.close()
        except BadInput:  # too little is left to be a video
            pass
        file.seek(back)
        return None

    def _with_new_streams(self, file: IO[bytes]) -> Iterator[av.Packet]:
        """PyAV drops a stream that begins part way, so look for one where the picture breaks."""
        packets, held = self._read(self.container), list[av.Packet]()
        times: dict[object, float] = {}
        position = looked_at = looks = 0
        while True:
            packet = next(packets, None)
            if packet is None:
                broken = file.seek(0, os.SEEK_END) - position > _TAIL
            elif packet.stream.type == "audio":
                held.append(packet)  # it is read again if the file is
                if len(held) > _MOST_HELD:
                    yield held.pop(0)
                continue
            else:
                time = float((packet.dts or 0) * packet.time_base)
                pause = abs(time - times.get(packet.stream, -LONGEST_FRAME))
                broken, times[packet.stream] = pause > JUMP_BACK and looks < _MOST_LOOKS, time
            if broken and position > looked_at:
                looked_at, looks = position, looks + 1
                if later := self._reopened(file, position):
                    packets, held, looks = self._read(later), [], 0
                    continue
            yield from held
            if packet is None:
                return
            held, position = [], max(position, packet.pos or 0)
            yield packet

    def _find_origin(self, first: av.Packet) -> float | None:
        start = self.container.start_time
        if first.pts is None or start is None:
            return None
        origin = start / av.time_base
        heard = self._clock.start if self._clock else None
        if heard is not None and not 0 <= heard - origin <= JUMP_BACK:
            origin = heard  # the header's may be that of another recording
        if format_of(self.container) == "avi" and first.dts is not None:
            origin += float((first.pts - first.dts) * first.time_base)  # its pts are made up
        return origin

    def zero(self, first_frame: float) -> float:
        """The timestamp of 0:00, given that of the first frame."""
        late = self.origin is not None and first_frame - self.origin > _ENCODER_DELAY
        return cast(float, self.origin) if late else first_frame

    def packets(self, sound: bool = False) -> Iterator[av.Packet]:
        packets = self._read(self.container)
        if self._file and format_of(self.container) == "mpegts":
            packets = self._with_new_streams(self._file)
        for packet in main_stream_packets(packets, self.streams):
            if self._clock:
                self._clock(packet)
            if packet.stream.type == "video":
                if not self._count:
                    self.origin = self._find_origin(packet)
                elif packet.stream is not self.main_stream:
                    self._moved = True
                self.main_stream, self._count = cast(av.VideoStream, packet.stream), self._count + 1
                yield packet
            elif sound:
                yield packet

    def declared_end(self) -> float:
        """The main stream's last timestamp by the header, since a cut-off file may end quietly."""
        main, format = self.main_stream, format_of(self.container)
        unit = main.time_base or 0
        if format in ("mov", "avi") and self._count < main.frames and not self._moved:
            # An AVI's `duration` is a guess from the file's size.
            length = main.frames if format == "avi" else main.duration or 0
            return float(((main.start_time or 0) * (format == "mov") + length) * unit)
        tag = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", main.metadata.get("DURATION", ""))
        if tag is None or format != "matroska":
            return 0.0
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])

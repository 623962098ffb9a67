"""Decodes every frame of a stream's packets, and corrects presentation timestamps."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import cast

import av
from av.video.frame import PictureType

from engine.base.errors import first_line

_MOST_STAMPS = 256


class Decoder:
    """`on_damage` is called with the cause whenever a packet fails to decode."""

    def __init__(self, on_damage: Callable[[str], None]) -> None:
        self._on_damage = on_damage
        self.retimed = False  # whether a frame's own time or length has been corrected
        self._begin(None)

    @staticmethod
    def run(decoder: av.VideoCodecContext, packet: av.Packet | None) -> list[av.VideoFrame]:
        """Every frame of a video is decoded here, so that benchmarks can count them."""
        return decoder.decode(packet)

    def _begin(self, stream: av.VideoStream | None) -> None:
        self._stream = stream
        # AVI, and what is copied out of it, stamps frames in the order that they are decoded.
        self._in_decoding_order = True
        self._stamps = deque[int](maxlen=_MOST_STAMPS)  # not yet given to a frame
        self._sent: int | None = None
        self._latest: int | None = None

    def _note_stamp(self, pts: int | None) -> None:
        if pts is not None:
            self._in_decoding_order &= self._sent is None or pts > self._sent
            self._stamps.append(pts)
            self._sent = pts

    def _shown_at(self, frame: av.VideoFrame, own: int) -> int:
        """A frame that B-frames refer to is decoded before them, and shown after."""
        self._latest = latest = own if self._latest is None else max(self._latest, own)
        if frame.pict_type == PictureType.B and self._stamps:
            return self._stamps.popleft()
        while self._stamps and self._stamps[0] <= latest:
            self._stamps.popleft()
        return latest

    def _timed(self, frame: av.VideoFrame, stream: av.VideoStream) -> av.VideoFrame:
        own, decoder = (frame.pts, frame.duration), stream.codec_context
        frame.time_base = unit = stream.time_base
        if frame.pts is not None and self._in_decoding_order and decoder.has_b_frames:
            frame.pts = self._shown_at(frame, frame.pts)
        elif frame.pts is None and decoder.name == "h264" and unit and decoder.framerate:
            # Where each field is a packet, the frame comes with the length of one.
            fields = round(2 * frame.duration * unit * decoder.framerate)
            frame.duration *= 2 if fields == 1 else 1
        self.retimed |= own != (frame.pts, frame.duration)
        return frame

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        if (stream := self._stream) is None:
            return []
        try:
            return [self._timed(each, stream) for each in self.run(stream.codec_context, packet)]
        except av.FFmpegError as error:
            self._on_damage(first_line(error))
            return []

    def decode(self, packet: av.Packet) -> list[av.VideoFrame]:
        frames = []
        if packet.stream is not self._stream:
            frames = self.flush()
            self._begin(cast(av.VideoStream, packet.stream))
        if packet.is_corrupt:
            self._on_damage("a packet is cut short")
        if not packet.is_discard:
            self._note_stamp(packet.pts)
        return frames + self._decode(packet)

    def flush(self) -> list[av.VideoFrame]:
        """Drains the decoder. It can then restart at any key frame."""
        frames = self._decode(None)
        if self._stream is not None:
            self._stream.codec_context.flush_buffers()
        self._begin(None)
        return frames

    def frames(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        try:
            for packet in packets:
                yield from self.decode(packet)
        except (av.FFmpegError, OSError) as error:
            self._on_damage(first_line(error))
        yield from self.flush()

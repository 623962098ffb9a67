"""Leaves the packets of an MP4 or QuickTime file unread until they are decoded."""

import os
from array import array
from bisect import bisect_right
from typing import IO

import av
from av.container import InputContainer

from engine.media.files.container import format_of

# FFmpeg's demuxer does not need the bytes of these to tell packets apart.
_CODECS = {"h264", "hevc", "prores", "dnxhd"}


class SparseFile:
    """A file in which the video's packets can be made to read as zeros.

    The demuxer then gives every packet's time, size and flags from the index alone. PyAV shows
    that index, but without presentation times.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.name, self.seek, self.tell = file, file.name, file.seek, file.tell
        self._restore()

    def _restore(self) -> None:
        """Every byte reads as it is."""
        self._starts, self._stops = array("q"), array("q")
        self._is_key = bytearray()

    def leave_unread(self, container: InputContainer) -> None:
        """The packets of its one video stream, and all other streams. Not if it is cut short."""
        videos, size = container.streams.video, os.fstat(self._file.fileno()).st_size
        codecs = [each.codec_context and each.codec_context.name for each in videos]
        if format_of(container) != "mov" or len(codecs) != 1 or codecs[0] not in _CODECS:
            return
        lasts = [each.index_entries[-1] for each in container.streams if len(each.index_entries)]
        if any(each.pos + each.size > size for each in lasts):
            return
        for entry in videos[0].index_entries:
            if not self._stops or entry.pos >= self._stops[-1]:
                self._starts.append(entry.pos)
                self._stops.append(entry.pos + entry.size)
                self._is_key.append(entry.is_keyframe)
            elif not self._is_packet(entry.pos, entry.size):
                return self._restore()  # an edit list may repeat packets, but these overlap
        for stream in container.streams:
            if stream is not videos[0]:
                stream.discard = av.stream.Discard.all

    def _is_packet(self, start: int, size: int) -> bool:
        at = bisect_right(self._starts, start) - 1
        return at >= 0 and (self._starts[at], self._stops[at]) == (start, start + size)

    def read(self, count: int) -> bytes:
        at = bisect_right(self._starts, position := self.tell())
        if at and position < self._stops[at - 1]:
            return bytes(self.seek(min(position + count, self._stops[at - 1])) - position)
        if at < len(self._starts):
            count = min(count, self._starts[at] - position)
        return self._file.read(count)

    def flagged(self, packet: av.Packet) -> av.Packet:
        """FFmpeg's parser looks for key frames in their bytes, so the index must say."""
        if self._is_packet(start := packet.pos or 0, packet.size):
            packet.is_keyframe = bool(self._is_key[bisect_right(self._starts, start) - 1])
        return packet

    def load(self, packet: av.Packet) -> None:
        """Fills in its bytes, unless both its ends show that it was read. Any thread may."""
        data, start = memoryview(packet), packet.pos or 0
        if not self._starts or (any(data[:8]) and data[-1]):
            return
        if not self._is_packet(start, packet.size):
            raise OSError("a packet is not where the index has it")
        if os.preadv(self._file.fileno(), [data], start) != packet.size:
            raise OSError("the file has shrunk")

"""Decodes several GOPs of one video in parallel.

A decoder can start at any closed GOP, such as an H.264 IDR frame. The file is still demuxed once
and in order, so there is one clock and no seeking.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from engine.media.files.av1 import HardwareAv1
from engine.media.files.container import picture_streams
from engine.media.files.decoder_pool import DecoderPool, is_on_gpu, on_host
from engine.media.files.frame_skip import ConvertedFrame, PlannedPacket, decoded

_MOST_PACKETS, _MOST_BYTES = 1024, 64 << 20  # in a part
# Old x264's 4:4:4 decodes rightly only after the note in the stream's first packet.
_PROFILES_444 = ("High 4:4:4 Predictive", "High 4:4:4 Intra", "CAVLC 4:4:4")
_START_CODE = re.compile(rb"\0\0\x01(.)", re.DOTALL)

Convert = Callable[[av.VideoFrame], np.ndarray]


class _NalLayout(NamedTuple):
    """How a codec lays out its NAL units."""

    shift: int
    mask: int
    last_slice: int
    parameter_sets: frozenset[int]
    width_at: int  # in the header, of the length that MP4 and Matroska put before each unit

    def sets_in(self, packet: av.Packet, header: bytes) -> set[int]:
        data, found = memoryview(packet), set[int]()
        if len(header) <= self.width_at or header.startswith(b"\0\0"):
            firsts: Iterable[int] = (each[1][0] for each in _START_CODE.finditer(data))
        else:
            firsts = _after_lengths(data, (header[self.width_at] & 3) + 1)
        for first in firsts:
            if (kind := first >> self.shift & self.mask) <= self.last_slice:
                break
            found.add(kind)
        return found & self.parameter_sets


_UNITS = {
    "h264": _NalLayout(0, 31, 5, frozenset({7, 8}), 4),
    "hevc": _NalLayout(1, 63, 31, frozenset({32, 33, 34}), 21),
}


def _after_lengths(data: memoryview, width: int) -> Iterator[int]:
    at = 0
    while at + width < len(data):
        yield data[at + width]
        at += width + int.from_bytes(data[at : at + width])


def _gops(
    steps: Iterable[PlannedPacket], stream: av.VideoStream
) -> Iterator[tuple[list[PlannedPacket], bool]]:
    """Yields each GOP, and whether it is complete. An overlong one is split into chunks."""
    decoder, part, size = stream.codec_context, list[PlannedPacket](), 0
    header, units = decoder.extradata or b"", _UNITS.get(decoder.name)
    may_cut, stale = decoder.profile not in _PROFILES_444, False
    for step in steps:
        sets = units.sets_in(step.packet, header) if units else set()
        # Once the stream has brought parameter sets, a new decoder cannot go by the header's.
        stale |= bool(sets) or step.packet.has_sidedata("new_extradata")
        complete = units is not None and sets == units.parameter_sets
        starts = may_cut and step.restarts and (complete or not stale)
        if part and (starts or len(part) == _MOST_PACKETS or size > _MOST_BYTES):
            yield part, starts
            part, size = [], 0
        part.append(step)
        size += step.packet.size
    yield part, True


class _Worker(NamedTuple):
    decoder: av.VideoCodecContext
    convert: Convert
    sampled: set[int | None]  # the timestamps of the frames to convert

    def decode(self, part: list[PlannedPacket], ends: bool) -> Iterator[ConvertedFrame]:
        self.sampled.update(each.packet.pts for each in part if each.sampled)
        for frame in decoded(part, self.decoder, ends):
            picture = self.convert(on_host(frame)) if frame.pts in self.sampled else None
            self.sampled.discard(frame.pts)
            flaws = frame.is_corrupt, frame.interlaced_frame
            yield ConvertedFrame(frame.pts, *flaws, picture, is_on_gpu(frame))
        if ends:
            self.decoder.flush_buffers()


class ParallelGopDecoder:
    """A `decode` for `frame_skip`. `converter` makes each worker its own RGB converter."""

    def __init__(self, decoders: DecoderPool, path: Path, converter: Callable[[], Convert]) -> None:
        self._decoders, self._path, self._converter = decoders, path, converter
        self._idle, self._opened = deque[_Worker](), ExitStack()
        self._pending = deque[Future[tuple[list[ConvertedFrame], _Worker]]]()
        self._av1: HardwareAv1 | None = None

    def _worker(self, decoder: av.VideoCodecContext) -> _Worker:
        decoder.thread_count = 1
        return _Worker(decoder, self._converter(), set())

    def _free_worker(self, index: int) -> _Worker:
        """A new one opens the file again, whose header tells it the rotation and the colours."""
        with suppress(IndexError):
            return self._idle.pop()
        if av1 := self._av1:
            worker = self._worker(av1.decoder())
            return worker._replace(convert=lambda frame: worker.convert(av1.with_colours(frame)))
        file = self._opened.enter_context(self._path.open("rb"))
        container = self._opened.enter_context(self._decoders.open(file, self._path))
        streams = picture_streams(container, self._path)
        return self._worker(next(each for each in streams if each.index == index).codec_context)

    def _decode(
        self, part: list[PlannedPacket], ends: bool, index: int, worker: _Worker | None
    ) -> tuple[list[ConvertedFrame], _Worker]:
        worker = worker or self._free_worker(index)
        if self._av1:
            for step in part:
                self._av1.add_rotation(step.packet)
        shown = list(worker.decode(part, ends))
        if ends:
            self._idle.append(worker)
        return shown, worker

    def __call__(
        self, steps: Iterable[PlannedPacket], stream: av.VideoStream
    ) -> Iterator[ConvertedFrame]:
        pool, pending, going_on = self._decoders.pool, self._pending, None
        first = list(islice(steps := iter(steps), 1))
        self._av1 = self._decoders.hardware_av1(stream, first[0].packet) if first else None
        if not self._av1:
            self._idle.append(self._worker(stream.codec_context))
        for part, ends in _gops(chain(first, steps), stream):
            if ends and not going_on and all(each.skip == "ALL" for each in part):
                continue
            pending.append(pool.submit(self._decode, part, ends, stream.index, going_on))
            # Twice the threads, since parts are uneven and are taken in order.
            while pending and (not ends or len(pending) >= 2 * self._decoders.share):
                shown, worker = pending[0].result()
                pending.popleft()  # only now, so that `close` waits for it after an interrupt
                yield from shown
            going_on = None if ends else worker
        while pending:
            yield from pending[0].result()[0]
            pending.popleft()

    def close(self) -> None:
        wait([each for each in self._pending if not each.cancel()])
        self._opened.close()

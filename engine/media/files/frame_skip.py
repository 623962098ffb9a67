"""Skips decoding frames that are neither sampled nor referenced by a sampled frame.

Timestamps tell which frames are sampled before any is decoded. That holds only for a well-formed
stream; anything else raises IrregularStream before a wrong frame is returned.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple, cast

import av
import numpy as np
from av.bitstream import BitStreamFilterContext

from engine.media.files.sampler import Sampler

# Containers whose packets are whole frames with their presentation times.
_CONTAINERS = {"mov", "matroska", "mpegts", "flv"}
# Nothing after an IDR frame refers to what came before it. Their other key frames promise less.
_IDR_UNITS = {"h264": "5", "hevc": "19|20"}
_RESET_BY_KEY_FRAMES = {"vp8", "vp9", "av1", "ffv1"}
_MOST_REORDERED = 16  # frames, by the standard
_ON_TRIAL = 16  # the first frames are all decoded, to see that timestamps tell their order
_MOST_HELD = 1024

_Due = dict[int | None, int]  # by timestamp and in the order shown: how often a frame is sampled


class IrregularStream(Exception):
    """Only decoding every frame can tell what this stream shows."""


class PlannedPacket(NamedTuple):
    packet: av.Packet
    skip: str  # the decoder's `skip_frame` for it
    sampled: bool
    restarts: bool  # whether nothing from here on refers to a frame before it


class ConvertedFrame(NamedTuple):
    """A frame's metadata, and its RGB picture if it is sampled."""

    pts: int | None
    is_corrupt: bool
    interlaced_frame: bool
    picture: np.ndarray | None
    was_on_gpu: bool


Frame = av.VideoFrame | ConvertedFrame
Decode = Callable[[Iterable[PlannedPacket], av.VideoStream], Iterator[Frame]]


def can_skip(stream: av.VideoStream) -> bool:
    container, codec = stream.container.format.name.split(",")[0], stream.codec_context.codec
    if codec.intra_only:
        return container in (*_CONTAINERS, "avi", "mxf")
    return container in _CONTAINERS and codec.canonical_name in (*_IDR_UNITS, *_RESET_BY_KEY_FRAMES)


def _skip_level(decoder: av.VideoCodecContext) -> str:
    """The `skip_frame` level for the frames before a sampled one."""
    if decoder.name != "hevc":
        return "NONREF" if decoder.name == "h264" else "DEFAULT"
    # There a frame that FFmpeg skips may still serve a higher temporal layer. `hvcC` counts those.
    header = decoder.extradata or b""
    return "NONREF" if len(header) > 21 and header[0] and header[21] >> 3 & 7 == 1 else "DEFAULT"


def _mark_sampled(packets: Iterable[av.Packet], sampler: Sampler, due: _Due) -> Iterator[av.Packet]:
    """Each packet, once its frame is in `due` or is known not to be wanted."""
    waiting, unshown = deque[av.Packet](), list[tuple[int, int, av.Packet]]()
    newest, count = None, 0
    for index, packet in enumerate(chain(packets, [None])):
        if packet is not None:
            if packet.is_corrupt or packet.pts is None or len(waiting) > _MOST_HELD:
                raise IrregularStream
            waiting.append(packet)
            if not packet.is_discard:  # cut by an edit list, and only there to be referred to
                heapq.heappush(unshown, (packet.pts, index, packet))
        while len(unshown) > (0 if packet is None else _MOST_REORDERED):
            pts, _, shown = heapq.heappop(unshown)
            if newest is not None and pts <= newest:
                raise IrregularStream
            samples = sampler.advance(pts, shown.duration, shown.time_base)
            if count and (samples or count <= _ON_TRIAL):
                due[newest] = samples
            newest, count = pts, count + 1
        while waiting and newest is not None and (waiting[0].pts or 0) < newest:
            yield waiting.popleft()
    due[newest] = sampler.finish()
    yield from waiting


def _planned(
    packets: Iterable[av.Packet], stream: av.VideoStream, due: _Due
) -> Iterator[PlannedPacket]:
    decoder, held = stream.codec_context, list[tuple[av.Packet, bool]]()
    units, unwanted = _IDR_UNITS.get(decoder.name), _skip_level(decoder)
    only_idr = units and BitStreamFilterContext(f"filter_units=pass_types={units}", stream)

    def release(skip: str) -> Iterator[PlannedPacket]:
        for packet, restarts in held:
            own = "DEFAULT" if packet.pts in due else skip
            yield PlannedPacket(packet, own, bool(due.get(packet.pts)), restarts)
        held.clear()

    for packet in packets:
        restarts = packet.is_keyframe and bool(
            not only_idr or only_idr.filter(av.Packet(bytes(packet)))
        )
        if restarts and only_idr:
            yield from release("ALL")  # for any parameter sets among them
        elif restarts:
            held.clear()
        held.append((packet, restarts))
        if packet.pts in due or len(held) > _MOST_HELD:
            yield from release(unwanted)


def decoded(
    steps: Iterable[PlannedPacket], decoder: av.VideoCodecContext, ends: bool = True
) -> Iterator[av.VideoFrame]:
    restarts = set[int | None]()

    def decode(packet: av.Packet | None) -> Iterator[av.VideoFrame]:
        for frame in decoder.decode(packet):
            if frame.pts in restarts and not frame.key_frame:  # the container's flag was wrong
                raise IrregularStream
            restarts.discard(frame.pts)
            yield frame

    for step in steps:
        if step.restarts and decoder.name not in _IDR_UNITS:
            restarts.add(step.packet.pts)
        decoder.skip_frame = step.skip  # type: ignore[assignment]
        yield from decode(step.packet)
    if ends:
        yield from decode(None)


def _of_one_stream(packets: Iterable[av.Packet], stream: av.VideoStream) -> Iterator[av.Packet]:
    for packet in packets:
        if packet.stream is not stream:
            raise IrregularStream
        yield packet


def sampled_frames(
    packets: Iterator[av.Packet], sampler: Sampler, decode: Decode | None = None
) -> Iterator[tuple[Frame, int]]:
    """Each frame that is sampled, and how often."""
    due: _Due = {}
    newest = float("-inf")
    try:
        first = next(packets, None)
        if first is None or not can_skip(stream := cast(av.VideoStream, first.stream)):
            raise IrregularStream
        packets = _of_one_stream(chain([first], packets), stream)
        steps = _planned(_mark_sampled(packets, sampler, due), stream, due)
        for frame in decode(steps, stream) if decode else decoded(steps, stream.codec_context):
            # The fields of an interlaced frame may be in a packet each.
            if frame.is_corrupt or frame.interlaced_frame or frame.pts is None:
                raise IrregularStream
            if frame.pts <= newest or frame.pts > (next(iter(due), frame.pts) or 0):
                raise IrregularStream
            newest = frame.pts
            if samples := due.pop(frame.pts, 0):
                yield frame, samples
    except (av.FFmpegError, OSError) as error:
        raise IrregularStream from error
    if due:
        raise IrregularStream

"""Splits a stream's packets into parts that decode by themselves, and times their frames.

Timestamps tell which frames are sampled before any is decoded. That holds only for a well-formed
stream; anything else raises IrregularStream before a wrong frame is returned.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import cast

import av

from engine.media.files.container import format_of
from engine.media.files.nal_units import contents
from engine.media.files.sampler import Sampler

# Containers whose packets are whole frames with their presentation times.
_CONTAINERS = {"mov", "matroska", "mpegts", "flv"}
_CODECS = {"h264", "hevc", "vp8", "vp9", "av1", "ffv1"}
# Old x264's 4:4:4 decodes rightly only after the note in the stream's first packet.
_PROFILES_444 = ("High 4:4:4 Predictive", "High 4:4:4 Intra", "CAVLC 4:4:4")
_MOST_PACKETS, _MOST_BYTES = 4096, 96 << 20  # in a GOP
_MOST_JOINED, _MOST_JOINED_BYTES = 256, 24 << 20


class IrregularStream(Exception):
    """Only decoding every frame can tell what this stream shows."""


def can_skip(stream: av.VideoStream) -> bool:
    container = format_of(cast(av.container.InputContainer, stream.container))
    if (codec := stream.codec_context.codec).intra_only:
        return container in (*_CONTAINERS, "avi", "mxf")
    return container in _CONTAINERS and codec.canonical_name in _CODECS


@dataclass
class Part:
    """The frames from one key frame up to the next, or a run of key frames.

    In an open GOP the last of them are coded after the next key frame, so two parts share those
    packets.
    """

    packets: list[av.Packet]  # in decoding order
    sets: frozenset[int]  # the kinds of parameter set that have so far replaced the header's
    stamps: list[int] = field(default_factory=list)  # of each frame, in the order shown
    starts: list[float] = field(default_factory=list)  # on the player's clock
    rows: list[int] = field(default_factory=list)  # how often each is sampled
    end: float = 0.0
    is_run: bool = False  # of key frames, each of which decodes by itself

    @property
    def begins_at_key(self) -> bool:
        """An edit list may hide the first frames."""
        return self.stamps[0] == self.packets[0].pts

    @property
    def seconds(self) -> float:
        return self.end - self.starts[0]

    @property
    def size(self) -> int:
        return sum(each.size for each in self.packets)


def _stamp(packet: av.Packet) -> int:
    return cast(int, packet.pts)


def _gops(
    packets: Iterable[av.Packet], stream: av.VideoStream, load: Callable[[av.Packet], None]
) -> Iterator[Part]:
    decoder, gop, size = stream.codec_context, None, 0
    codec, header = decoder.codec.canonical_name, decoder.extradata or b""
    may_split, replaced = decoder.profile not in _PROFILES_444, frozenset[int]()
    for packet in packets:
        if packet.stream is not stream or packet.is_corrupt or packet.pts is None:
            raise IrregularStream
        if packet.has_sidedata("new_extradata") and gop:
            raise IrregularStream
        if packet.is_keyframe and not decoder.codec.intra_only:
            load(packet)
        found = contents(packet, codec, header)
        if packet.is_keyframe and found.is_intra and (may_split or not gop):
            # Once the stream has brought parameter sets, a new decoder cannot go by the header's.
            if not replaced <= found.sets:
                raise IrregularStream
            if gop:
                yield gop
            gop, size = Part([], replaced := replaced | found.new_sets), 0
        if not gop or not found.new_sets <= replaced:
            raise IrregularStream
        gop.packets.append(packet)
        if len(gop.packets) > _MOST_PACKETS or (size := size + packet.size) > _MOST_BYTES:
            raise IrregularStream
    if gop:
        yield gop


def _shown(gops: Iterable[Part]) -> Iterator[tuple[Part, list[av.Packet]]]:
    """Each GOP with its frames' packets, in the order shown."""
    for gop, after in pairwise(chain([None], gops, [None])):
        late = after.packets if after else []
        leading = [at for at, each in enumerate(late) if _stamp(each) < _stamp(late[0])]
        borrowed = [late[at] for at in leading if not late[at].is_discard]
        if borrowed and (not gop or not after or gop.sets != after.sets):
            raise IrregularStream
        if gop:
            own = [each for each in gop.packets if _stamp(each) >= _stamp(gop.packets[0])]
            shown = [each for each in own if not each.is_discard] + borrowed
            gop.packets += late[: leading[-1] + 1] if borrowed else []
            if shown:
                yield gop, sorted(shown, key=_stamp)


def _timed(gops: Iterable[Part], sampler: Sampler) -> Iterator[Part]:
    """A frame's rows are known once the next has its time."""
    last: Part | None = None
    for gop, shown in _shown(gops):
        for packet in shown:
            if last and _stamp(packet) <= last.stamps[-1]:
                raise IrregularStream
            rows = sampler.advance(packet.pts, packet.duration, packet.time_base)
            if last:
                last.rows.append(rows)
                last.end = sampler.newest
                if last is not gop:
                    yield last
            gop.stamps.append(_stamp(packet))
            gop.starts.append(sampler.newest)
            last = gop
    if not last:
        raise IrregularStream
    last.rows.append(sampler.finish())
    last.end = sampler.end
    yield last


def parts(
    packets: Iterable[av.Packet],
    stream: av.VideoStream,
    sampler: Sampler,
    load: Callable[[av.Packet], None],
) -> Iterator[Part]:
    """`load` fills in a packet's bytes. Lone key frames join the sampled one before them."""
    run: Part | None = None
    for gop in _timed(_gops(packets, stream, load), sampler):
        is_lone = len(gop.packets) == 1
        has_room = run and run.size < _MOST_JOINED_BYTES and len(run.packets) < _MOST_JOINED
        if run and has_room and is_lone and not gop.rows[0] and gop.sets == run.sets:
            run.packets, run.stamps = run.packets + gop.packets, run.stamps + gop.stamps
            run.starts, run.rows, run.end = run.starts + gop.starts, [*run.rows, 0], gop.end
            run.is_run = True
            continue
        yield from [run] if run else []
        yield from [] if is_lone else [gop]
        run = gop if is_lone else None
    yield from [run] if run else []

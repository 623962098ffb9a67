"""Recovers the fields that older entries lack, by reading their videos."""

from array import array
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import dropwhile, islice, pairwise
from pathlib import Path

import av
from msgspec.structs import replace

from engine.base.errors import BadInput
from engine.extraction.index import IndexEntry
from engine.media.files.clock import JUMP_AHEAD
from engine.media.files.container import header_crop, may_jump, open_container
from engine.media.files.decoder import Decoder
from engine.media.files.demuxer import Demuxer
from engine.media.files.video import VideoReader, open_file
from engine.media.pictures.colours import is_plain

_DECODED = 20  # frames, which is more than can be out of order


def _starts_differently(demuxer: Demuxer, packets: Iterator[av.Packet]) -> bool:
    decoder = Decoder(lambda _: None)
    for count, frame in enumerate(decoder.frames(islice(packets, _DECODED))):
        is_late = not count and frame.pts is not None and demuxer.zero(frame.time) != frame.time
        if is_late or decoder.retimed or not is_plain(frame):
            return True
    return False


def _differs(demuxer: Demuxer) -> bool:
    times = array("d")

    def noted(packet: av.Packet) -> av.Packet:
        if packet.pts is not None and may_jump(demuxer.container):
            times.append(float(packet.pts * packet.time_base))
        return packet

    packets = map(noted, demuxer.packets())
    if _starts_differently(demuxer, dropwhile(lambda each: not each.is_keyframe, packets)):
        return True
    deque(packets, maxlen=0)
    has_gap = any(later - time > JUMP_AHEAD for time, later in pairwise(times))
    return has_gap or not demuxer.is_plain or any(header_crop(demuxer.main_stream))


def was_misread(path: Path) -> bool:
    """Whether features with no `reading` are of the wrong frames. They took FFmpeg's choice of
    stream, counted from its first frame, closed long gaps, and ignored crops, HDR and wide colour.

    Reads the whole file, and decodes only its first frames.
    """
    with open_file(path) as file:
        try:
            demuxer = Demuxer(open_container(file, path), path, file)
        except BadInput:  # a still image
            return False
        with closing(demuxer):
            try:
                return _differs(demuxer)
            except (av.FFmpegError, OSError):  # damaged, so it may have been
                return True


def _looks_damaged(path: Path) -> bool:
    """By its packets alone: one is corrupt, or they end before the header says."""
    with (
        open_file(path) as file,
        closing(Demuxer(open_container(file, path), path, file)) as demuxer,
    ):
        end = 0.0
        try:
            for packet in demuxer.packets():
                if packet.is_corrupt:
                    return True
                end = max(end, float((packet.pts or 0) * packet.time_base))
        except (av.FFmpegError, OSError):
            return True
        return demuxer.ends_cut or end < demuxer.declared_end() - 1


def find_damage(path: Path, fps: float) -> str | None:
    """Decodes only a video that looks damaged, since that takes a good part of embedding it."""
    with suppress(BadInput):  # a still image
        if _looks_damaged(path):
            with VideoReader(path, fps) as video:
                deque(video, maxlen=0)
                return video.damage
    return None


def upgrade_entry(entry: IndexEntry, video: Path, content: str, fps: float | None) -> IndexEntry:
    """Adds the content hash, the reading's version and, if `fps` is given, any damage."""
    reading = entry.reading or (1 if was_misread(video) else 2)
    damage = find_damage(video, fps) if fps else None
    return replace(entry, source=content, reading=reading, damage=damage)

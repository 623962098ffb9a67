"""Reads the first bytes of H.264's and HEVC's packets, to tell where a decoder can start."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import av

_START_CODE = re.compile(rb"\0\0\x01")
_ENOUGH = 1024  # bytes
_I_SLICE = re.compile(rb"[\x88\xb0-\xbf]")  # H.264's, if it is a picture's first


class _Layout(NamedTuple):
    shift: int
    mask: int
    last_slice: int
    parameter_sets: range
    width_at: int  # in the header, of the length that MP4 and Matroska put before each unit


_LAYOUTS = {
    "h264": _Layout(0, 31, 5, range(7, 9), 4),
    "hevc": _Layout(1, 63, 31, range(32, 35), 21),
}


class Contents(NamedTuple):
    is_intra: bool = True  # if it is flagged as a key frame: whether it decodes by itself
    sets: frozenset[int] = frozenset()  # the kinds of its parameter sets
    new_sets: frozenset[int] = frozenset()  # of those that the stream's header lacks


def _units(data: memoryview, header: bytes, width_at: int) -> Iterator[memoryview]:
    """Each unit, or enough of its start to know it by."""
    if len(header) <= width_at or header.startswith(b"\0\0"):
        for code in _START_CODE.finditer(data):
            end = _START_CODE.search(unit := data[code.end() :][:_ENOUGH])
            yield unit[: end.start()] if end else unit
        return
    at, width = 0, (header[width_at] & 3) + 1
    while length := int.from_bytes(data[at : at + width]):
        yield data[at + width : at + width + length]
        at += width + length


def contents(packet: av.Packet, codec: str, header: bytes) -> Contents:
    if (layout := _LAYOUTS.get(codec)) is None:
        return Contents()
    sets, new, is_intra = set[int](), set[int](), False
    for unit in filter(None, _units(memoryview(packet), header, layout.width_at)):
        if (kind := unit[0] >> layout.shift & layout.mask) <= layout.last_slice:
            is_intra = kind >= 16 if codec == "hevc" else kind == 5 or bool(_I_SLICE.match(unit, 1))
            break
        if kind in layout.parameter_sets:
            sets.add(kind)
            if bytes(unit).rstrip(b"\0") not in header:
                new.add(kind)
    return Contents(is_intra, frozenset(sets), frozenset(new))

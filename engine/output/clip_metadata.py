"""What a clip keeps of its video's metadata. Never the location, since clips get shared."""

import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import av
from av.sidedata.sidedata import Type as SideData

from engine.media.files.excerpts import Excerpts
from engine.media.timecode import Timecode

# The surest first. An iPhone's `creation_time` is that of the export, and MXF has only the last.
_RECORDED = ("com.apple.quicktime.creationdate", "creation_time", "modification_date")
_CREDITS = ("artist", "copyright")
# FFmpeg's AVSphericalProjection, and its AVStereo3DType to st3d's modes.
_EQUIRECTANGULAR, _CUBEMAP, _TILE, _HALF = range(4)
_STEREO_MODES = {1: 2, 2: 1}


def clip_tags(video: Excerpts, start: float) -> dict[str, str]:
    """For a clip that begins `start` seconds in."""
    tags = video.tags
    kept = {name: tags[name] for name in _CREDITS if name in tags}
    for name in reversed(_RECORDED):
        with suppress(KeyError, ValueError, OverflowError):
            moment = datetime.fromisoformat(tags[name]).astimezone(UTC) + timedelta(seconds=start)
            kept["creation_time"] = moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if timecode := Timecode.parse(tags.get("timecode", ""), video.rate):
        frames = int((max(start - video.start, 0) + 0.001) * video.rate)
        kept["timecode"] = timecode.later(frames).label()
    return kept


def _box(name: bytes, body: bytes, versioned: bool = True) -> bytes:
    body = bytes(4 * versioned) + body
    return struct.pack(">I4s", 8 + len(body), name) + body


def projection_boxes(frame: av.VideoFrame) -> bytes:
    """The `st3d` and `sv3d` boxes of Spherical Video V2, for 3D and 360-degree video."""
    boxes = b""
    if (stereo := frame.side_data.get(SideData.STEREO3D)) is not None:
        mode = _STEREO_MODES.get(struct.unpack_from("i", bytes(stereo))[0])
        boxes += _box(b"st3d", bytes([mode])) if mode else b""
    if (sphere := frame.side_data.get(SideData.SPHERICAL)) is not None:
        kind, *pose, left, top, right, bottom, padding = struct.unpack_from("4i5I", bytes(sphere))
        left, right = (1 << 30, 1 << 30) if kind == _HALF else (left, right)
        if kind == _CUBEMAP:
            mapping = _box(b"cbmp", struct.pack(">2I", 0, padding))
        elif kind in (_EQUIRECTANGULAR, _TILE, _HALF):
            mapping = _box(b"equi", struct.pack(">4I", top, bottom, left, right))
        else:
            return boxes
        projection = _box(b"proj", _box(b"prhd", struct.pack(">3i", *pose)) + mapping, False)
        boxes += _box(b"sv3d", _box(b"svhd", b"eventcap\0") + projection, False)
    return boxes


def add_to_sample_entry(path: Path, boxes: bytes) -> None:
    """Of the first track of an MP4 whose `moov` comes last. PyAV cannot hand these to its muxer."""
    with path.open("r+b") as file:
        at = 0
        for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
            while True:
                file.seek(at)
                size, found, large = struct.unpack(">I4sQ", file.read(16))
                if found == name:
                    break
                at += large if size == 1 else size
            file.seek(at)
            file.write(struct.pack(">I", size + len(boxes)))
            end, at = at + size, at + (16 if name == b"stsd" else 8)
        file.seek(end)
        rest = file.read()
        file.seek(end)
        file.write(boxes + rest)

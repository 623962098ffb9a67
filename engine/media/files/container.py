"""Opens a video's container, and reads what its header says."""

import io
import re
import struct
from contextlib import suppress
from typing import IO, Any, NamedTuple, cast

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from engine.base.errors import BadInput, first_line
from engine.base.limits import MOST_PIXELS, check_picture_size

# FFmpeg draws text files as pictures of a terminal. Nobody who passes one means that.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
# Before version 19, PyAV refuses a file whose title is not UTF-8, unless told otherwise.
LENIENT: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# A stream may change its size after the header. Decoders count their padding too.
DECODER_OPTIONS = {"max_pixels": str(MOST_PIXELS + MOST_PIXELS // 8)}
# Matroska's PixelWidth, and the small elements that follow it in a track's header.
_VIDEO_ELEMENTS = re.compile(rb"\xe0(?:[\x80-\xff]|[\x40-\x7f].)(\xb0[\x81-\x84].*)", re.DOTALL)
_CROP_IDS = (b"\x54\xbb", b"\x54\xaa", b"\x54\xcc", b"\x54\xdd")


class Crop(NamedTuple):
    """Pixels to leave out."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


def open_container(
    file: IO[bytes], name: object, hardware: HWAccel | None = None, /, **options: str
) -> InputContainer:
    """FFmpeg gets no protocols, so neither the name nor a playlist can open anything else."""
    options = {"protocol_whitelist": "none", **DECODER_OPTIONS, **options}
    try:
        return av.open(file, mode="r", options=options, hwaccel=hardware, **LENIENT)
    except (av.FFmpegError, OSError) as error:
        raise BadInput(f"{name}: not a video that can be read ({first_line(error)})") from error


def format_of(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def may_jump(container: InputContainer) -> bool:
    """Whether recordings of this format can be joined end to end, each with its own clock."""
    return bool(container.format.flags & cast(int, av.format.Flags.ts_discont.value))


def picture_streams(container: InputContainer, name: object) -> list[av.VideoStream]:
    """Those that could be the main stream, FFmpeg's choice first."""
    cover = av.stream.Disposition.attached_pic
    streams = [each for each in container.streams.video if not each.disposition & cover]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise BadInput(f"{name}: not a video (it has no picture)")
    if re.fullmatch(r"image2|\w+_pipe", container.format.name):
        raise BadInput(f"{name}: not a video (it is a still image, which the model vsa describes)")
    if not (streams := [each for each in streams if each.codec_context is not None]):
        raise BadInput(f"{name}: there is no decoder for its picture's codec")
    best = container.streams.best("video")
    streams.sort(key=lambda each: each is not best)
    check_picture_size(streams[0].codec_context.width, streams[0].codec_context.height, name)
    for stream in streams:
        stream.codec_context.options = dict(DECODER_OPTIONS)
    return streams


def _header(stream: av.VideoStream, format: str, **options: str) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format, container_options=options) as container:
        container.add_stream_from_template(stream, opaque=True)
        container.start_encoding()
    return file.getvalue()


def _matroska_crop(header: bytes) -> Crop:
    found = _VIDEO_ELEMENTS.search(header)
    rest, values = found[1] if found else b"", {}
    while element := re.match(rb"([\x80-\xff]|[\x40-\x7f].)([\x81-\x88])", rest, re.DOTALL):
        stop = element.end() + element[2][0] - 0x80
        values[element[1]], rest = int.from_bytes(rest[element.end() : stop]), rest[stop:]
    return Crop(*(values.get(each, 0) for each in _CROP_IDS))


def _quicktime_crop(header: bytes, width: int, height: int) -> Crop:
    if (at := header.find(b"\0\0\0\x28clap")) < 0:
        return Crop()
    numbers = struct.unpack_from(">8i", header, at + 8)
    wide, high, x, y = (numbers[each] / numbers[each + 1] for each in range(0, 8, 2))
    top, left = round((height - high) / 2 + y), round((width - wide) / 2 + x)
    return Crop(top, height - round(high) - top, left, width - round(wide) - left)


def header_crop(stream: av.VideoStream) -> Crop:
    """A clean aperture, or Matroska's crop.

    FFmpeg reads these, but PyAV shows them only to a muxer. So a header is written, and read back.
    """
    if format_of(cast(InputContainer, stream.container)) not in ("mov", "matroska"):
        return Crop()
    with suppress(ValueError, av.FFmpegError):  # a codec that the muxer does not take
        return _matroska_crop(_header(stream, "matroska", fflags="bitexact"))
    with suppress(ValueError, av.FFmpegError):
        header = _header(stream, "mov", movflags="empty_moov")
        return _quicktime_crop(header, stream.width, stream.height)
    return Crop()

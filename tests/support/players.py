"""Videos whose frames show a player's clock, in the shapes that recorders and editors leave."""

import io
import re
import struct
from fractions import Fraction

import av
import numpy as np

from engine.media.files.video import VideoReader
from tests.support.media import gray_frames

_SOUND_RATE = 16000


def clock_read(source):
    """The second that each sampled frame shows, and the duration."""
    with VideoReader(source, 1) as video:
        return [round(frame.mean() / 12) for frame in video], video.duration


def _pictures(stream, seconds, rate, offset):
    for second in seconds:
        for at in range(second * rate, (second + 1) * rate):
            frame = av.VideoFrame.from_ndarray(gray_frames([12 * second])[0], format="rgb24")
            frame.pts, frame.time_base = at + offset * rate, Fraction(1, rate)
            yield from stream.encode(frame)
    yield from stream.encode()


def _silence(stream, seconds, offset):
    samples = np.zeros((1, seconds * _SOUND_RATE), np.int16)
    frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
    frame.sample_rate, frame.time_base = _SOUND_RATE, Fraction(1, _SOUND_RATE)
    frame.pts = offset * _SOUND_RATE
    return [*stream.encode(frame), *stream.encode()]


def write_clock(path, *tracks, codec="libx264", rate=5, sound=0, offset=0, x264="", **options):
    """Each track lists the seconds at which it has pictures. The first is the default one.

    `sound` is its length, and `offset` the timestamp of 0:00.
    """
    with av.open(path, "w", options=options) as container:
        settings = {"x264-params": f"threads=1:{x264}"} if codec == "libx264" else {}
        streams = [
            container.add_stream(codec, rate=rate, width=48, height=32, options=settings)
            for _ in tracks
        ]
        for stream in streams:
            stream.disposition = av.stream.Disposition.default.value * (stream is streams[0])
        packets = []
        if sound:
            name = {".webm": "libopus", ".ts": "mp2"}.get(path.suffix, "aac")
            audio = container.add_stream(name, rate=_SOUND_RATE, layout="mono")
            packets = _silence(audio, sound, offset)
        for stream, seconds in zip(streams, tracks, strict=True):
            packets += _pictures(stream, seconds, rate, offset)
        container.mux(sorted(packets, key=lambda each: each.dts * each.time_base))
    return path


def _unit(kind, bits, samples=b""):
    bits += "" if samples else "1"
    bits += "0" * (-len(bits) % 8)
    body = int(bits, 2).to_bytes(len(bits) // 8) + (samples and samples + b"\x80")
    return bytes([0, 0, 0, 1, 0x60 | kind]) + re.sub(rb"\0\0(?=[\0-\3])", b"\0\0\3", body)


def write_fields(path, seconds, rate):
    """Raw H.264 with each field a picture of one uncompressed block. x264 cannot write that."""
    timing = f"00001{1:032b}{2 * rate:032b}10000"
    data = _unit(7, f"{77:08b}{30:016b}11011010011001" + "01" + timing) + _unit(
        8, "1100111000111000"
    )
    for at in range(seconds * rate):
        block = bytes([round(16 + 12 * (at // rate) * 219 / 255)] * 256 + [128] * 128)
        data += _unit(5, "1000100010000" + "10" + ("1", "010")[at % 2] + "001" + "000011010", block)
        data += _unit(1, "1000100010000" + "11" + "01" + "000011010", block)
    path.write_bytes(data)
    return path


def write_planes(path, planes, matrix, transfer, primaries, codec="libx264"):
    """Lossless 10-bit 4:4:4. `planes` has luma from 0 to 1, and chroma about 0."""
    codes = planes * np.array([876, 896, 896]) + np.array([64, 512, 512])
    codes = np.moveaxis(codes, -1, 0).round().astype(np.uint16)
    with av.open(path, "w") as container:
        lossless = {"libx264": {"qp": "0"}, "ffv1": {}}[codec]
        stream = container.add_stream(codec, rate=1, options=lossless, pix_fmt="yuv444p10le")
        frame = av.VideoFrame(codes.shape[2], codes.shape[1], "yuv444p10le")
        stream.width, stream.height = frame.width, frame.height
        for plane, values in zip(frame.planes, codes, strict=True):
            rows = np.frombuffer(plane, np.uint16).reshape(frame.height, -1)
            rows[:, : frame.width] = values
        for each in (frame, stream.codec_context):
            each.colorspace, each.color_trc, each.color_primaries = matrix, transfer, primaries
            each.color_range = 1
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


def set_clean_aperture(path, width, height, x=0, y=0):
    """(x, y) moves its centre."""
    return add_boxes(path, struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, x, 1, y, 1))


def add_boxes(path, box):
    """To the first track's sample entry, in a QuickTime file whose header comes last."""
    data = bytearray(path.read_bytes())
    at, starts = data.rindex(b"moov"), []
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd"):
        starts.append((at := data.index(name, at)) - 4)
    starts.append(entry := at + 12)
    data[entry + 86 : entry + 86] = box  # after the fixed fields of the sample entry
    for start in starts:
        struct.pack_into(">I", data, start, struct.unpack_from(">I", data, start)[0] + len(box))
    path.write_bytes(data)
    return path


def remuxed(source, target):
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux(video=0):
            if packet.size:
                packet.stream = stream
                new.mux(packet)
    return target


class Pipe(io.RawIOBase):
    """A file's bytes, with no way back."""

    def __init__(self, path):
        self._bytes = io.BytesIO(path.read_bytes())

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._bytes.readinto(buffer)

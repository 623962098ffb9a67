"""Bounds the pixels that are being decoded at once, since a tiny file can hold huge frames."""

import ctypes
import gc
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import cast

import av

from engine.base.byte_source import ByteSource
from engine.base.limits import MOST_PIXELS
from engine.base.watch import check_cancelled
from engine.media.files.container import may_jump, open_container
from engine.media.files.demuxer import Demuxer

_SMALL = 2560 * 1600  # such frames never wait: the server's concurrency bounds them
# A key frame of these can change the size. The options have it read, at the least cost.
_RESIZABLE = dict.fromkeys(("h264", "hevc"), ("max_pixels", "1")) | dict.fromkeys(
    ("av1", "mjpeg", "mpeg1video", "mpeg2video", "mpeg4", "prores", "vp8", "vp9"),
    ("skip_frame", "all"),
)
_prober = ThreadPoolExecutor(1, "probe")  # one, since a probe may itself decode a frame


def _free_memory() -> None:
    """PyAV's objects are in reference cycles, and glibc keeps what is freed for each thread."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _key_frame_pixels(packet: av.Packet, like: av.VideoCodecContext) -> int:
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(like.name, "r"))
    decoder.options = dict([_RESIZABLE[like.codec.canonical_name]])
    decoder.extradata, decoder.thread_count = like.extradata, 1
    with suppress(av.FFmpegError):
        decoder.decode(packet)
    return decoder.width * decoder.height


def frame_pixels(upload: ByteSource) -> int:
    """Of a video's largest frame, which need not be the one in its header."""
    container = _prober.submit(open_container, upload.file, upload).result()
    demuxer = Demuxer(container, upload, upload.file)
    most = max(each.width * each.height for each in demuxer.streams)
    with closing(demuxer), suppress(av.FFmpegError):  # the engine reports damage
        for packet in demuxer.packets():
            check_cancelled()
            decoder = demuxer.main_stream.codec_context
            if packet.is_keyframe and decoder.codec.canonical_name in _RESIZABLE:
                most = max(most, _prober.submit(_key_frame_pixels, packet, decoder).result())
    upload.file.seek(0)
    return most


def header_seconds(upload: ByteSource) -> float:
    """0 if its header does not say."""
    with _prober.submit(open_container, upload.file, upload).result() as container:
        seconds = 0 if may_jump(container) else (container.duration or 0) / av.time_base
    upload.file.seek(0)
    return seconds


def image_pixels(upload: ByteSource) -> int:
    from PIL import Image

    pixels = MOST_PIXELS  # if Pillow cannot tell
    with suppress(Exception), Image.open(upload.file) as image:  # the engine names the fault
        pixels = image.width * image.height
    upload.file.seek(0)
    return pixels


class PixelBudget:
    """A first-come, first-served semaphore with room for two 8K videos, or eight of 4K."""

    def __init__(self) -> None:
        self._free, self._waiting = MOST_PIXELS, deque[object]()
        self._changed = threading.Condition()

    def _acquire(self, pixels: int) -> None:
        with self._changed:
            self._waiting.append(ticket := object())
            try:
                while self._waiting[0] is not ticket or pixels > self._free:
                    self._changed.wait(0.25)
                    check_cancelled()
                self._free -= pixels
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()

    @contextmanager
    def reserve(self, pixels: int) -> Iterator[None]:
        if pixels <= _SMALL:
            yield
            return
        self._acquire(pixels := min(pixels, MOST_PIXELS))
        try:
            yield
        finally:
            _free_memory()
            with self._changed:
                self._free += pixels
                self._changed.notify_all()

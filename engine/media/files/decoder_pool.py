"""What the videos that are read at once decode on: a thread pool, and NVDEC if it works."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import IO, cast

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from engine.base.console import DeferredLog
from engine.base.errors import first_line
from engine.media.files.av1 import HardwareAv1
from engine.media.files.container import open_container

# FFmpeg's own frame threads pay for these. They serve where a video cannot be decoded in parts.
_SLOW_CODECS = {"hevc", "vp8", "vp9", "prores", "dnxhd"}
_NVDEC_CODECS = {"av1", "h264", "hevc", "mjpeg", "mpeg1video", "mpeg2video", "mpeg4", "vc1"}
_NVDEC_CODECS |= {"h263", "h263p", "vp8", "vp9", "wmv3"}

Scope = Callable[[], AbstractContextManager[None]]


def _nvdec() -> HWAccel:
    # Frames stay on the GPU until one is looked at. FFmpeg refuses a primary context
    # that another library has started, and one of its own would cost much memory for each decoder.
    return HWAccel("cuda", options={"primary_ctx": "0", "current_ctx": "1"}, is_hw_owned=True)


def _why_no_nvdec(gpu: Scope | None) -> str | None:
    if gpu is None:
        return "there is no GPU"
    if os.environ.get("EVENTCAP_NVDEC") == "0":
        return "EVENTCAP_NVDEC is 0"
    try:
        with gpu():
            started = av.CodecContext.create("h264", "r", _nvdec()).is_hwaccel
    except (av.FFmpegError, ValueError) as error:
        return f"NVDEC does not start: {first_line(error)}"
    return None if started else "this FFmpeg has no NVDEC"


def is_on_gpu(frame: av.VideoFrame) -> bool:
    return frame.format.name == "cuda"


def on_host(frame: av.VideoFrame) -> av.VideoFrame:
    if not is_on_gpu(frame):
        return frame
    assert frame.sw_format is not None
    return frame.reformat(format=frame.sw_format.name, threads=1)


class DecoderPool:
    """Shared by the videos that are read at once. `gpu` makes a GPU's context current."""

    def __init__(self, threads: int, gpu: Scope | None) -> None:
        self.pool = ThreadPoolExecutor(threads)
        self._threads, self._gpu, self._no_nvdec = threads, gpu, _why_no_nvdec(gpu)
        self._readers: set[object] = set()
        self._notes = DeferredLog()

    @contextmanager
    def reading(self, reader: object) -> Iterator[None]:
        self._readers.add(id(reader))
        try:
            yield
        finally:
            self._readers.discard(id(reader))

    @property
    def share(self) -> int:
        """The number of threads that each open video currently gets."""
        return -(-self._threads // max(len(self._readers), 1))

    def open(self, file: IO[bytes], name: object) -> InputContainer:
        if self._gpu and not self._no_nvdec:
            with self._gpu():
                return open_container(file, name, _nvdec())
        return open_container(file, name)

    def _av1_decoder(self) -> av.VideoCodecContext:
        assert self._gpu is not None
        with self._gpu():
            return cast(av.VideoCodecContext, av.CodecContext.create("av1", "r", _nvdec()))

    def hardware_av1(self, stream: av.VideoStream, first: av.Packet) -> HardwareAv1 | None:
        """If the stream is AV1, and NVDEC decodes its first packet."""
        if self._no_nvdec or stream.codec_context.codec.canonical_name != "av1":
            return None
        av1 = HardwareAv1(self._av1_decoder, stream, first)
        return av1 if av1.reference is not None else None

    def speed_up(self, stream: av.VideoStream) -> bool:
        """Enables frame threads where they help. False if neither they nor NVDEC apply."""
        decoder = stream.codec_context
        if not decoder.is_hwaccel and decoder.name in _SLOW_CODECS:
            decoder.thread_type, decoder.thread_count = "AUTO", self.share
        return decoder.is_hwaccel or decoder.name in _SLOW_CODECS

    def say(self, decoder: str, on_gpu: bool) -> None:
        if self._gpu is None:
            return
        codec = av.Codec(decoder, "r").canonical_name
        if self._no_nvdec:
            why = self._no_nvdec
        elif codec in _NVDEC_CODECS:
            why = "this GPU's NVDEC lacks its codec, profile or size, or the file is irregular"
        else:
            why = "NVDEC has no such codec"
        self._notes.add(f"decoding {codec} " + ("with NVDEC" if on_gpu else f"on the CPU ({why})"))
        self._notes.flush()

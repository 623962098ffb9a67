"""A page's media: thumbnails, and the video itself or a small preview of it."""

import heapq
import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from engine.base.byte_source import ByteSource
from engine.base.console import progress_bar
from engine.base.watch import report_progress
from engine.media.files.excerpts import Excerpts, TimedPicture
from engine.media.files.video import VideoReader
from engine.output.encoding import picture_packets, require_encoder, shown_size, sound_packets

_THUMBNAIL_SIDE, PREVIEW_SIDE, _STILL_SIDE = 192, 640, 1600
_LEAST_RATE, _MOST_RATE = 24_000, 500_000  # of a preview, in bits a second
_HIT_SIDE = 256  # of its thumbnail
_RUN_ON = 1  # seconds of preview after a hit, in which the player stops
_BROWSER_CODECS = {
    "video/mp4": {"h264", "aac", "mp3"},
    "video/webm": {"vp8", "vp9", "opus", "vorbis"},
}


@dataclass(frozen=True)
class PageMedia:
    thumbnails: Sequence[bytes] = ()  # JPEG
    media: bytes = b""
    media_type: str = ""
    is_preview: bool = False
    browsers_play: bool = False  # the file itself


def _quality(budget: int, seconds: float) -> tuple[int, int, int]:
    """A preview's bit rate, frame rate and longest side."""
    rate = int(min(max(8 * budget / seconds, _LEAST_RATE), _MOST_RATE))
    return (rate, 12, PREVIEW_SIDE) if rate > 150_000 else (rate, 3, PREVIEW_SIDE // 2)


class _Source(VideoReader):
    def _warn_of_damage(self) -> None:
        """Feature extraction has already warned."""

    def browser_type(self) -> str | None:
        """Its media type, if browsers play it on the clock that its events are timed by."""
        names, stream = self.container.format.name.split(","), self.stream
        kind = "video/mp4" if "mp4" in names else "video/webm" if "webm" in names else ""
        codecs = {
            each.codec_context.codec.canonical_name if each.codec_context else ""
            for each in (*self.container.streams.video, *self.container.streams.audio)
        }
        plain = stream.format is not None and stream.format.name in ("yuv420p", "yuvj420p")
        on_time = abs((stream.start_time or 0) * float(stream.time_base or 0)) < 0.2
        known = codecs <= _BROWSER_CODECS.get(kind, set())
        # Without a length in its header, as from a screen recorder, it cannot be sought in.
        return kind if known and plain and on_time and self.container.duration else None

    def scaled(self, picture: np.ndarray, side: int, format_: str) -> av.VideoFrame:
        """Within `side` pixels each way, in the shape that a player gives it."""
        stream, size = self.stream, np.array(picture.shape[1::-1], float)
        turned = picture.shape[:2] == (stream.width, stream.height) != picture.shape[1::-1]
        size[int(turned)] *= float(stream.sample_aspect_ratio or 1)
        width, height = (2 * max(round(each / 2), 1) for each in size * min(side / size.max(), 1))
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
        return _shrunk(frame, width, height, format_)


def _shrunk(frame: av.VideoFrame, width: int, height: int, format_: str) -> av.VideoFrame:
    """PyAV keeps a scaler for each thread. If that had threads, a forked child would hang on it."""
    return frame.reformat(width, height, format_, interpolation="AREA", threads=1)


def _jpeg(frame: av.VideoFrame) -> bytes:
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, frame.format.name
    encoder.time_base, encoder.qmin, encoder.qmax = Fraction(1), 4, 4
    return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode()]))


class _Preview:
    def __init__(self, file: io.BytesIO, fps: int, bit_rate: int) -> None:
        require_encoder("without --no-embed, a page")
        self._container = av.open(file, "w", format="mp4")
        options = {"preset": "veryfast", "crf": "28", "g": str(5 * fps)}
        options |= {"maxrate": str(bit_rate), "bufsize": str(2 * bit_rate)}
        self._stream = self._container.add_stream("libx264", rate=fps, options=options)
        self._stream.codec_context.thread_count = 1  # so that its bytes are the same each time
        self._count = 0

    def add(self, frame: av.VideoFrame) -> None:
        if not self._count:
            self._stream.width, self._stream.height = frame.width, frame.height
        frame.pts, self._count = self._count, self._count + 1
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._count:
            self._container.mux(self._stream.encode())
        self._container.close()


def still_picture(path: Path, budget: int, thumbnails: int = 0) -> PageMedia:
    """A JPEG of the image as the model saw it: upright, and without its metadata."""
    from PIL import Image

    from engine.media.pictures.image import read_image

    def within(side: int) -> bytes:
        image.thumbnail((side, side))
        image.save(encoded := io.BytesIO(), "JPEG", quality=85)
        return encoded.getvalue()

    if not (budget or thumbnails):
        return PageMedia()
    image = Image.fromarray(read_image(path))
    side = int(min(max((4 * budget) ** 0.5, _THUMBNAIL_SIDE), _STILL_SIDE))  # at 2 bits a pixel
    media = within(side) if budget else b""
    return PageMedia([within(_HIT_SIDE)] * thumbnails, media, "image/jpeg")


def preview_of(upload: ByteSource, duration: float, budget: int) -> PageMedia:
    """The preview that take_pictures makes, with progress reported."""
    (rate, fps, side), encoded = _quality(budget, duration), io.BytesIO()
    video = _Source(upload.file, fps, name=upload)
    with closing(video), closing(_Preview(encoded, fps, rate)) as preview:
        for at, picture in enumerate(video):
            if at % fps == 0:
                report_progress(at / fps, duration)
            preview.add(video.scaled(picture, side, "yuv420p"))
    return PageMedia((), encoded.getvalue(), "video/mp4", True)


def take_pictures(
    path: Path, moments: Sequence[float], duration: float, budget: int, damaged: bool = False
) -> PageMedia:
    """A thumbnail for each moment, and about `budget` bytes of video at most, in one pass.

    A damaged video gets a preview, since browsers stop where the decoder goes on.
    """
    with closing(_Source(path, 1)) as video:
        kind = video.browser_type()
    is_preview = bool(budget) and (damaged or not kind or path.stat().st_size > budget)
    rate, fps, side = _quality(budget, duration)
    fps = fps if is_preview else 2
    wanted, encoded = [int(each * fps) for each in moments], io.BytesIO()
    due, thumbnails = set(wanted), {}
    with closing(_Source(path, fps)) as video, ExitStack() as stack:
        if preview := _Preview(encoded, fps, rate) if is_preview else None:
            stack.callback(preview.close)
        for at, picture in enumerate(progress_bar(video, "pictures", "frame", int(duration * fps))):
            if at in due:
                thumbnails[at] = _jpeg(video.scaled(picture, _THUMBNAIL_SIDE, "yuvj420p"))
            if preview:
                preview.add(video.scaled(picture, side, "yuv420p"))
            elif len(thumbnails) == len(due):
                break
        last = _jpeg(video.scaled(picture, _THUMBNAIL_SIDE, "yuvj420p"))
    return PageMedia(
        [thumbnails.get(at, last) for at in wanted],
        path.read_bytes() if budget and not is_preview else encoded.getvalue(),
        "video/mp4" if is_preview else kind or "",
        is_preview,
        browsers_play=kind is not None,
    )


def thumbnail_at(video: Excerpts, moment: float) -> bytes:
    (shown,) = video.frames(moment, moment)
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(shown.picture), format="rgb24")
    return _jpeg(_shrunk(frame, *shown_size(shown, _HIT_SIDE), "yuvj420p"))


def write_preview(video: Excerpts, span: tuple[float, float], target: Path) -> None:
    """A small MP4 of that stretch, with its sound."""
    step = 1 / min(video.rate, Fraction(30))
    options = {"crf": "28", "maxrate": "800k", "bufsize": "1600k"}
    with (
        closing(video.frames(*span, float(step))) as frames,
        closing(video.sound(*span)) as sound,
        av.open(target.absolute(), "w", "mp4", {"movflags": "faststart"}) as container,
    ):
        pictures = picture_packets(container, frames, span, 1 / step, options, PREVIEW_SIDE)
        packets = pictures, sound_packets(container, sound, span, video.sound_rate)
        for packet in heapq.merge(*packets, key=lambda each: (each.dts or 0) * each.time_base):
            container.mux(packet)


def _only(
    video: Excerpts, spans: Sequence[tuple[float, float]], fps: int, duration: float
) -> Iterator[TimedPicture]:
    """The frames within the spans, and black between them, so that the clock is the video's."""
    reach = 0.0
    for start, end in sorted(spans):
        if end < reach + 1 / fps and reach:
            continue
        start = start if start > reach + 1 / fps else reach
        for shown in video.frames(start, end, 1 / fps):
            if start > reach:
                yield shown._replace(time=reach, picture=np.zeros_like(shown.picture))
            reach = end
            yield shown
    if reach < duration:
        yield shown._replace(time=reach, picture=np.zeros_like(shown.picture))


def hit_pictures(
    path: Path,
    spans: Sequence[tuple[float, float]],
    duration: float,
    budget: int,
    damaged: bool = False,
) -> PageMedia:
    """As take_pictures, but only the hits are decoded, and a preview holds only those."""
    video = Excerpts(path, PREVIEW_SIDE)
    with closing(_Source(path, 1)) as source:
        kind = source.browser_type()
    thumbnails = [thumbnail_at(video, (start + end) / 2) for start, end in spans]
    if not budget or (kind and not damaged and path.stat().st_size <= budget):
        return PageMedia(thumbnails, path.read_bytes() if budget else b"", kind or "")
    require_encoder("without --no-embed, a page")
    spans = [(start, min(end + _RUN_ON, duration)) for start, end in spans]
    rate, fps, side = _quality(budget, max(sum(end - start for start, end in spans), 1))
    options = {"crf": "28", "maxrate": str(rate), "bufsize": str(2 * rate), "threads": "1"}
    with av.open(encoded := io.BytesIO(), "w", format="mp4") as container:
        frames = _only(video, spans, fps, duration)
        for each in picture_packets(container, frames, (0, duration), Fraction(fps), options, side):
            container.mux(each)
    return PageMedia(thumbnails, encoded.getvalue(), "video/mp4", True, kind is not None)

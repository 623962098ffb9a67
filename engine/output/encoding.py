"""Writes frames and sound as an MP4 of H.264 and AAC, which plays everywhere."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, pairwise

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from engine.base.errors import Unavailable
from engine.media.files.audio import AudioChunk, gapless
from engine.media.files.excerpts import TimedPicture

_BT709 = 1  # H.273's code


def require_encoder(need: str) -> None:
    if "libx264" not in av.codecs_available:
        raise Unavailable(f"{need} needs a PyAV with libx264, as its wheels are")


def shown_size(shown: TimedPicture, side: int | None = None) -> tuple[int, int]:
    """An even width and height, in square pixels, and within `side` each way."""
    size = np.array(shown.picture.shape[1::-1], float)
    size *= max(shown.pixel_shape, 1), max(1 / shown.pixel_shape, 1)
    size *= min((side or np.inf) / size.max(), 1)
    width, height = (max(round(each) + round(each) % 2, 2) for each in size)
    return width, height


def _rgb_frame(picture: np.ndarray, width: int, height: int) -> av.VideoFrame:
    """An odd side gets its last pixel twice, since scaling by one would blur all of them."""
    lacks = height - picture.shape[0], width - picture.shape[1]
    if any(lacks) and set(lacks) <= {0, 1}:
        picture = np.pad(picture, ((0, lacks[0]), (0, lacks[1]), (0, 0)), "edge")
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")


def picture_packets(
    container: OutputContainer,
    frames: Iterator[TimedPicture],
    span: tuple[float, float],
    rate: Fraction,
    options: dict[str, str],
    side: int | None = None,
) -> Iterator[av.Packet]:
    """Adds the stream at once. Each frame lasts until the next, so a variable rate is kept."""
    first, (start, end) = next(frames), span
    width, height = shown_size(first, side)
    tick = Fraction(1, 90000 if end - start < 6 * 3600 else 1000)  # a frame's length has 31 bits
    # Without B-frames packets come in the order shown, and each can be given its length.
    options = options | {"preset": "veryfast", "bf": "0"}
    options["x264-params"] = "force-cfr=1"  # or a frame that lasts hours upsets its rate control
    stream = container.add_stream("libx264", rate.limit_denominator(1001), options)
    stream.width, stream.height, stream.time_base = width, height, tick
    encoder, scaler = stream.codec_context, VideoReformatter()
    encoder.time_base, encoder.thread_type = tick, "FRAME"
    # A player guesses an unnamed matrix from the size, so that is left as it was found.
    matrix = Colorspace.ITU709 if first.tagged else Colorspace.ITU601
    if first.tagged:
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.color_range = ColorRange.MPEG

    def encoded() -> Iterator[av.Packet]:
        for shown in chain([first], frames):
            frame = scaler.reformat(
                _rgb_frame(shown.picture, width, height),
                *(width, height, "yuv420p"),
                dst_colorspace=matrix,
                dst_color_range=ColorRange.MPEG,
                interpolation="AREA",
            )
            frame.pts, frame.time_base = round((shown.time - start) / tick), tick
            yield from stream.encode(frame)
        yield from stream.encode()

    def timed() -> Iterator[av.Packet]:
        for packet, later in pairwise(chain(encoded(), [None])):
            assert packet is not None and packet.pts is not None
            until = round((end - start) / tick) if later is None else later.pts or 0
            packet.duration = max(until - packet.pts, 1)
            yield packet

    return timed()


def sound_packets(
    container: OutputContainer, sound: Iterable[AudioChunk], span: tuple[float, float], rate: int
) -> Iterator[av.Packet]:
    """Adds the stream at once, unless there is no sound."""
    blocks = gapless(sound, span, rate)
    if (first := next(blocks, None)) is None:
        return iter(())
    layout = "mono" if len(first) == 1 else "stereo"
    stream = container.add_stream("aac", rate, layout=layout, bit_rate=96_000 * len(first))

    def encoded() -> Iterator[av.Packet]:
        done = 0
        for block in chain([first], blocks):
            frame = av.AudioFrame.from_ndarray(block, "fltp", layout)
            frame.rate, frame.pts, frame.time_base = rate, done, Fraction(1, rate)
            done += frame.samples
            yield from stream.encode(frame)
        yield from stream.encode()

    return encoded()

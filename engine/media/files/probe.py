"""Reads a video's frame rate, timecode and layout from its header and its first frames."""

from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain, islice, tee
from pathlib import Path

import av
import numpy as np

from engine.base.errors import BadInput, first_line
from engine.base.storage import require_file
from engine.media.files.audio import audio_tracks
from engine.media.files.container import format_of, header_crop, open_container
from engine.media.files.decoder import Decoder
from engine.media.files.demuxer import Demuxer
from engine.media.files.video import open_file
from engine.media.info import SMPTE_RATES, MediaInfo
from engine.media.timecode import Timecode

_USUAL_RATES = [*SMPTE_RATES, *map(Fraction, ("100", "120000/1001", "120", "240000/1001", "240"))]
_SAME_RATE, _NEAR_RATE = 2e-4, 0.1  # relative: 2997/100 is NTSC's rate, and a phone's 28.7 is near
_JITTER = 0.25  # of a frame
_PACKETS = 60  # whose times are read, where the header has none


def tags_of(demuxer: Demuxer) -> dict[str, str]:
    """By their names in lower case. Cameras put the timecode and the reel on a data track."""
    tags = [each.metadata for each in demuxer.container.streams.data]
    tags += [demuxer.main_stream.metadata, demuxer.container.metadata]
    return {name.lower(): value for each in tags for name, value in each.items()}


def _frame_times(demuxer: Demuxer, packets: Iterator[av.Packet]) -> np.ndarray:
    """In seconds from the first. An MP4's index has them all."""
    stream = demuxer.main_stream
    if format_of(demuxer.container) == "mov" and len(stream.index_entries) > _PACKETS:
        stamps = [each.timestamp for each in stream.index_entries if not each.is_discard]
    else:
        stamps = [each.pts for each in islice(packets, _PACKETS) if each.pts is not None]
    times = np.unique(stamps) * float(stream.time_base or 0)
    return times - times[:1]


def _usual(rate: Fraction, within: float) -> Fraction | None:
    nearest = min(_USUAL_RATES, key=lambda each: abs(rate / each - 1))
    return nearest if abs(rate / nearest - 1) <= within else None


def _keeps_to(rate: Fraction, times: np.ndarray) -> bool:
    frames = times * float(rate)
    return bool((abs(frames - frames.round()) <= _JITTER).all())


def _nominal_rate(declared: Fraction, times: np.ndarray) -> Fraction:
    """Where the rate varies, FFmpeg's guess may be the average, or the clock's 1,000 ticks."""
    if len(times) < 3:
        return _usual(declared, _SAME_RATE) or declared
    typical = Fraction(1 / np.median(np.diff(times)))
    if abs(typical / declared - 1) <= _NEAR_RATE:
        if usual := _usual(declared, _SAME_RATE):
            return usual
        if _keeps_to(declared, times):
            return declared
    return _usual(typical, _NEAR_RATE) or Fraction(max(round(typical), 1))


def _shown_size(stream: av.VideoStream, frame: av.VideoFrame) -> tuple[int, int]:
    crop = header_crop(stream)
    width = round((frame.width - crop.left - crop.right) * (stream.sample_aspect_ratio or 1))
    height = frame.height - crop.top - crop.bottom
    return (height, width) if round(frame.rotation / 90) % 2 else (width, height)


def _length(demuxer: Demuxer, first: float, start: float) -> float:
    stream = demuxer.main_stream
    if end := demuxer.declared_end():
        return end - first
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return max((demuxer.container.duration or 0) / av.time_base - start, 0)


def _first_frame(demuxer: Demuxer, packets: Iterator[av.Packet]) -> tuple[av.VideoFrame, float]:
    """A frame to measure, and the timestamp in seconds of the first that is shown."""
    packets, shown = chain(head := list(islice(packets, 1)), packets), None
    if head and head[0].is_discard and head[0].is_keyframe:
        # An edit list hides what a stream copy begins with, which may take seconds to decode.
        stream, visible = demuxer.main_stream, av.Packet(bytes(head[0]))
        visible.stream, packets = stream, iter([visible])
        shown = float((stream.start_time or 0) * head[0].time_base)
    if (frame := next(Decoder(lambda _: None).frames(packets), None)) is None:
        raise BadInput(f"{demuxer.name}: no frame of this video decodes")
    return frame, (frame.time or 0.0) if shown is None else shown


def _read(demuxer: Demuxer) -> MediaInfo:
    to_decode, packets = tee(demuxer.packets())
    frame, first = _first_frame(demuxer, to_decode)
    stream, start, tags = demuxer.main_stream, first - demuxer.zero(first), tags_of(demuxer)
    length, times = _length(demuxer, first, start), _frame_times(demuxer, packets)
    rate = _nominal_rate(Fraction(stream.guessed_rate or 25), times)
    timecode = Timecode.parse(tags.get("timecode", ""), rate)
    if timecode and timecode.drop_frame:  # phones that write it may measure a flat 30
        rate = Fraction(1000 * timecode.fps, 1001)
    return MediaInfo(
        rate.as_integer_ratio(),
        _shown_size(stream, frame),
        length,
        start,
        not _keeps_to(rate, times),
        timecode.label() if timecode else "",
        tags.get("reel_name", ""),
        sum(each.channels or 2 for each in audio_tracks(demuxer.container)),
    )


def probe(path: Path) -> MediaInfo:
    require_file(path)
    with (
        open_file(path) as file,
        closing(Demuxer(open_container(file, path), path, file)) as demuxer,
    ):
        try:
            return _read(demuxer)
        except av.FFmpegError as error:
            raise BadInput(f"{path}: cannot read it: {first_line(error)}") from error

"""Every frame, or the sound, of a stretch of a video, without decoding what comes before it."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from copy import copy
from fractions import Fraction
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np

from engine.base.errors import BadInput, first_line
from engine.base.storage import require_file
from engine.media.files.audio import AudioChunk, audio_tracks, downmix, panning
from engine.media.files.container import format_of, header_crop, open_container
from engine.media.files.decoder import Decoder
from engine.media.files.demuxer import Demuxer
from engine.media.files.probe import tags_of
from engine.media.files.sampler import Sampler
from engine.media.files.video import open_file
from engine.media.pictures.deinterlace import deinterlaced
from engine.media.pictures.rgb import RgbConverter

_log = logging.getLogger("eventcap")

_ROUNDING = 0.001  # seconds; Matroska's timestamps are no finer
_LEAD = 3.0  # seconds before a stretch at which its sound may be stored
_REORDERED = 4  # frames by which an AVI may show a key frame after its timestamp
_LONG_AFTER = 60  # seconds after it, by when the sound must have ended
_WARM_UP = 0.5  # seconds of sound that a decoder gets first
_MOST_HELD = 64 << 20  # bytes of packets since a key frame
_UNSPECIFIED = 2  # H.273's code for a matrix


class TimedPicture(NamedTuple):
    time: float
    picture: np.ndarray  # (height, width, 3) of uint8, as a player shows it
    pixel_shape: float  # a pixel's width over its height
    tagged: bool  # whether the file names its colour matrix


class Excerpts:
    """Times are a player's, as VideoReader's are. `side` is as for RgbConverter."""

    def __init__(self, path: Path, side: int | None = None) -> None:
        require_file(path)
        self.path, self._pictures = path, RgbConverter(path, side)
        with self._opened() as demuxer:
            first = next(Decoder(lambda _: None).frames(demuxer.packets()), None)
            if first is None:
                raise BadInput(f"{path}: no frame of this video decodes")
            self.rate = Fraction(demuxer.main_stream.guessed_rate or 25)
            self._zero = self._sound_zero = 0.0 if first.pts is None else demuxer.zero(first.time)
            format_ = format_of(demuxer.container)
            if format_ == "avi":  # its pictures' timestamps are made up, and its sound's are not
                self._sound_zero = (demuxer.container.start_time or 0) / av.time_base
            # The clocks of other formats can only be followed from their start.
            indexed = format_ in ("mov", "matroska") and len(demuxer.streams) == 1
            self._indexed = indexed * (demuxer.container.duration or 0) / av.time_base
            self.tags, self.first_frame = tags_of(demuxer), first
            self.start = 0.0 if first.pts is None else first.time - self._zero  # of the picture
            tracks = audio_tracks(demuxer.container)
            if demuxer.container.streams.audio and not tracks:
                _log.warning("%s: there is no decoder for its sound", path)
            self.channels = min(sum(each.channels or 2 for each in tracks), 2)
            self.sound_rate = 44100 if tracks and tracks[0].sample_rate == 44100 else 48000
            self.language = tracks[0].language if tracks else None
            self._panning = panning(tracks) if len(tracks) > 1 else None

    @contextmanager
    def _opened(self) -> Iterator[Demuxer]:
        with open_file(self.path) as file:
            container = open_container(file, self.path)
            with closing(Demuxer(container, self.path, file)) as demuxer:
                try:
                    yield demuxer
                except av.FFmpegError as error:
                    raise BadInput(f"{self.path}: cannot read it: {first_line(error)}") from error

    @contextmanager
    def _from(
        self, start: float, sound: bool
    ) -> Iterator[tuple[Demuxer, Iterator[av.Packet], Sampler]]:
        """Packets from a key frame before `start`, and a Sampler whose `newest` tells the time."""
        zero = self._sound_zero if sound else self._zero
        sampler = Sampler(self.path, 1e-9, self.rate, lambda _: zero)
        if _LEAD < start < self._indexed:
            with self._opened() as demuxer:
                first, packets = None, demuxer.packets(sound)
                with suppress(av.FFmpegError):
                    demuxer.container.seek(round((zero + start - _LEAD) * av.time_base))
                    first = next(packets, None)
                if first and first.pts is not None and first.pts * first.time_base <= zero + start:
                    sampler.end = max(float(first.pts * first.time_base) - zero, 0)
                    yield demuxer, chain([first], packets), sampler
                    return
        with self._opened() as demuxer:
            yield demuxer, demuxer.packets(sound), sampler

    def _needed(
        self, packets: Iterator[av.Packet], sampler: Sampler, start: float
    ) -> Iterator[av.Packet]:
        """From the last key frame before `start`. The sampler is told of the frames passed over."""
        held, size = list[av.Packet](), 0
        for packet in packets:
            if packet.pts is None or size > _MOST_HELD:
                return chain(held, [packet], packets)
            time = packet.pts * packet.time_base - (sampler.origin or self._zero)
            if packet.is_keyframe and time <= start - _REORDERED / self.rate:
                # What an edit list hides lies before 0:00, and would pass for a new clock.
                shown = (each for each in held if not each.is_discard)
                for each in sorted(shown, key=lambda each: each.pts or 0):
                    sampler.advance(each.pts, each.duration, each.time_base)
                held, size = [], 0
            held.append(packet)
            size += packet.size
            if time > start:
                break
        return chain(held, packets)

    @property
    def can_seek(self) -> bool:
        """Otherwise each stretch is reached by reading all the packets before it."""
        return bool(self._indexed)

    def cheap_times(self, start: float, end: float) -> list[float]:
        """Those from which `frames` decodes least: just after key frames. It must `can_seek`."""
        times, margin = [], float((_REORDERED + 0.5) / self.rate)
        with self._from(start, sound=False) as (_, packets, _):
            for packet in packets:
                if packet.pts is not None:
                    if (time := float(packet.pts * packet.time_base) - self._zero + margin) > end:
                        break
                    times += [time] * (packet.is_keyframe and time >= start)
        return times

    def frames(
        self, start: float, end: float, step: float = 0
    ) -> Generator[TimedPicture, None, None]:
        """The frame on show at `start`, given that time, then the rest, at most one a `step`."""
        with self._from(start, sound=False) as (demuxer, packets, sampler):
            crop_of, faults = cache(header_crop), list[str]()

            def shown(time: float, frame: av.VideoFrame) -> TimedPicture:
                picture = self._pictures(frame, crop_of(demuxer.main_stream))
                shape = float(demuxer.main_stream.sample_aspect_ratio or 1)
                shape = 1 / shape if round(frame.rotation / 90) % 2 else shape
                return TimedPicture(time, picture, shape, frame.colorspace != _UNSPECIFIED)

            time, held = start, None
            decoded = Decoder(faults.append).frames(self._needed(packets, sampler, start))
            for frame in deinterlaced(decoded):
                sampler.advance(frame.pts, frame.duration, frame.time_base)
                if held is None or sampler.newest <= start + _ROUNDING:
                    held = frame
                    faults.clear()  # decoding may begin with frames that refer further back
                elif sampler.newest >= end - _ROUNDING:
                    break
                elif sampler.newest > time + max(step - _ROUNDING, _ROUNDING):
                    yield shown(time, held)
                    time, held = sampler.newest, frame
            if held is None or sampler.end <= start:
                raise BadInput(f"{self.path}: it has no picture at {start:.1f} s")
            yield shown(time, held)
            if faults:
                _log.warning("%s: damaged after %.1f s (%s)", self.path, start, faults[0])

    def sound(self, start: float, end: float) -> Generator[AudioChunk, None, None]:
        """The audio round those times, with `channels` channels at `sound_rate`."""
        with closing(self._decoded_audio(start, end)) as sound:
            if self._panning is not None:
                yield from downmix(sound, self._panning, (start, end), self.sound_rate)
            elif self.channels:
                yield from sound

    def _decoded_audio(self, start: float, end: float) -> Generator[AudioChunk, None, None]:
        layout = "stereo" if self.channels == 2 and self._panning is None else "mono"
        resampler_of = cache(lambda *_: av.AudioResampler("fltp", layout, self.sound_rate))
        count = 1 if self._panning is None else self._panning.shape[1]
        tracks_of = cache(lambda container: audio_tracks(container)[:count])
        with self._from(start, sound=True) as (_, packets, first_sampler):
            samplers, ended = [copy(first_sampler) for _ in range(count)], set[int]()
            for packet in packets:
                if packet.stream not in (tracks := tracks_of(packet.stream.container)):
                    if (packet.pts or 0) * packet.time_base - self._zero > end + _LONG_AFTER:
                        return
                    continue
                sampler = samplers[track := tracks.index(packet.stream)]
                sampler.advance(packet.pts, packet.duration, packet.time_base)
                if packet.pts is not None and sampler.origin is not None:
                    time = float(packet.pts * packet.time_base) - sampler.origin  # may be below 0
                else:
                    time = sampler.newest
                if time > end + _WARM_UP:
                    ended.add(track)
                if len(ended) == count:
                    return
                if track in ended or sampler.end < start - _WARM_UP:
                    continue
                with suppress(av.FFmpegError):  # a damaged packet is a moment of silence
                    for frame in cast(list[av.AudioFrame], packet.decode()):
                        if frame.pts is not None and packet.pts is not None:  # less its padding
                            at = time + float((frame.pts - packet.pts) * packet.time_base)
                        else:
                            at = time
                        source = track, frame.format.name, frame.layout.name, frame.rate
                        frame.pts = None
                        for each in resampler_of(*source).resample(frame):
                            yield AudioChunk(at, each.to_ndarray(), track)
                            at += each.samples / self.sound_rate

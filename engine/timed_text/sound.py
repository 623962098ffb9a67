"""A video's whole sound as a recognizer takes it: mono, at 16 kHz, on a player's clock."""

from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import IO, cast

import av
import numpy as np

from engine.base.errors import BadInput, first_line
from engine.base.watch import report_progress
from engine.media.files.audio import AudioChunk, audio_tracks, downmix, gapless
from engine.media.files.container import open_container
from engine.media.files.demuxer import Demuxer
from engine.media.files.sampler import Sampler

RATE = 16000
_BLOCK = RATE // 2  # samples. The decoder's own are so few that handling each would take longer.
_WHOLE = 0.0, 1e9
_MOSTLY = 0.5  # of the packets must decode


class Sound:
    """Iterates over blocks of samples from 0:00, with silence in any gap."""

    damage: str | None = None  # what was wrong, once the last block has come

    def __init__(self, file: IO[bytes], name: object) -> None:
        self._file, self._name = file, name
        self._packets, self._faults = 0, list[tuple[float, str]]()

    def _decoded(self, demuxer: Demuxer, count: int) -> Iterator[AudioChunk]:
        resampler_of = cache(lambda *_: av.AudioResampler("fltp", "mono", RATE))
        tracks_of = cache(lambda container: audio_tracks(container)[:count])
        start = (demuxer.container.start_time or 0) / av.time_base

        def zero(_: float) -> float:
            return start if demuxer.origin is None else demuxer.origin

        clocks = [Sampler(self._name, 1e-9, None, zero) for _ in range(count)]
        for packet in demuxer.packets(sound=True):
            if packet.stream not in (tracks := tracks_of(packet.stream.container)):
                continue
            clock = clocks[track := tracks.index(packet.stream)]
            clock.advance(packet.pts, packet.duration, packet.time_base)
            at, self._packets = clock.newest, self._packets + 1
            try:
                frames = cast(list[av.AudioFrame], packet.decode())
            except av.FFmpegError as error:
                self._faults.append((at, first_line(error)))
                continue
            for frame in frames:
                source, frame.pts = (track, frame.format.name, frame.layout.name, frame.rate), None
                for each in resampler_of(*source).resample(frame):
                    yield AudioChunk(at, each.to_ndarray(), track)
                    at += each.samples / RATE

    def _blocks(self, demuxer: Demuxer, count: int) -> Iterator[np.ndarray]:
        chunks, held, size = self._decoded(demuxer, count), list[np.ndarray](), 0
        if count > 1:
            chunks = downmix(chunks, np.ones((1, count), np.float32), _WHOLE, RATE)
        for samples in gapless(chunks, _WHOLE, RATE):
            held.append(samples[0])
            if (size := size + samples.size) >= _BLOCK:
                yield np.concatenate(held)
                held, size = [], 0
        if held:
            yield np.concatenate(held)

    def __iter__(self) -> Iterator[np.ndarray]:
        name = self._name
        with closing(Demuxer(open_container(self._file, name), name, self._file)) as demuxer:
            if not demuxer.container.streams.audio:
                return
            if not (count := len(audio_tracks(demuxer.container))):
                raise BadInput(f"{name}: there is no decoder for its sound, which --speech needs")
            seconds, duration = 0.0, (demuxer.container.duration or 0) / av.time_base
            for block in self._blocks(demuxer, count):
                seconds += len(block) / RATE
                report_progress(seconds, max(duration, seconds) if duration else None)
                yield block
        if len(self._faults) > _MOSTLY * self._packets:
            raise BadInput(f"{name}: its sound does not decode ({self._faults[0][1]})")
        if len(self._faults) > 1:  # a recording that was cut begins or ends with half a packet
            at, cause = self._faults[0]
            self.damage = f"its sound is damaged at {at:.1f} s ({cause}); using what decodes"

"""Decodes a video to evenly spaced RGB frames, as a player would show them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from itertools import repeat
from pathlib import Path
from typing import IO, NoReturn, Self, cast

import av
import numpy as np
from av.container import InputContainer

from engine.base.errors import BadInput, first_line
from engine.base.limits import check_length
from engine.kernels.ops import resize
from engine.media.files import frame_skip
from engine.media.files.container import header_crop, may_jump, open_container
from engine.media.files.decoder import Decoder
from engine.media.files.decoder_pool import DecoderPool, is_on_gpu, on_host
from engine.media.files.demuxer import Demuxer
from engine.media.files.parallel_gops import Convert, ParallelGopDecoder
from engine.media.files.sampler import Sampler
from engine.media.pictures.rgb import RgbConverter
from engine.media.pictures.sketch import frame_sketch
from engine.media.samples import Sample, ShotSampler

_log = logging.getLogger("eventcap")


def open_file(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise BadInput(f"{path}: {first_line(error)}") from error


def _give_up(_: str) -> NoReturn:
    """Falls back to plain decoding: NVDEC can cause errors, and frame threads report them late."""
    raise frame_skip.IrregularStream


class VideoReader:
    """Iterates over the frame on show in the middle of each 1/`fps` seconds of a player's clock.

    The first frame stands for any time before it. A frame that is sampled several times comes as
    the same array. `duration` is the header's estimate, or 0, until the last frame has been read.
    Then it is measured from the frames. `side` and `fast` are as for RgbConverter.

    A file object stays open, and need not be able to seek. `decoders` serve only a named file.
    """

    damage: str | None = None  # what was wrong with the file, once the last frame has been read

    def __init__(
        self,
        source: Path | IO[bytes],
        fps: float,
        side: int | None = None,
        name: object = None,
        fast: bool = False,
        decoders: DecoderPool | None = None,
    ) -> None:
        self._name, self._fps, self._side = name or source, fps, side
        self._new_pictures = partial(RgbConverter, self._name, side, fast)
        self._pictures, self._crop_of = self._new_pictures(), cache(header_crop)
        with ExitStack() as stack:
            is_path = isinstance(source, Path)
            self._file = (
                stack.enter_context(open_file(source)) if isinstance(source, Path) else source
            )
            self._can_seek = self._file.seekable()
            self._decoders = decoders if is_path and self._can_seek else None
            self._demuxer = self._open(self._decoders)
            stack.callback(lambda: self._demuxer.close())
            self._parts = None
            if self._decoders and isinstance(source, Path):
                stack.enter_context(self._decoders.reading(self))
                self._parts = ParallelGopDecoder(self._decoders, source, self._converter)
                stack.callback(self._parts.close)
            self.duration = (self._demuxer.container.duration or 0) / av.time_base
            if not may_jump(self._demuxer.container):  # or else it is a guess across the jumps
                check_length(self.duration, fps, self._name)
            self.close = stack.pop_all().close

    def _open(self, decoders: DecoderPool | None = None) -> Demuxer:
        if self._can_seek:
            self._file.seek(0)
            container = (decoders.open if decoders else open_container)(self._file, self._name)
            return Demuxer(container, self._name, self._file)
        # A pipe cannot be opened again for a stream that begins part way.
        container = open_container(self._file, self._name, merge_pmt_versions="1")
        return Demuxer(container, self._name, None)

    @property
    def container(self) -> InputContainer:
        return self._demuxer.container

    @property
    def stream(self) -> av.VideoStream:
        """The main video stream, as of the last packet read."""
        return self._demuxer.main_stream

    @property
    def start(self) -> float:
        """When the picture begins, once a frame has been read."""
        return self._sampler.start

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> Sampler:
        demuxer = self._demuxer
        self._sampler = Sampler(
            self._name, self._fps, demuxer.main_stream.guessed_rate, demuxer.zero
        )
        self._damage: tuple[float, str] | None = None
        return self._sampler

    def _note_damage(self, cause: str) -> None:
        self._damage = self._damage or (self._sampler.end, cause)

    def _from_every_frame(
        self, packets: Iterator[av.Packet], on_damage: Callable[[str], None]
    ) -> Iterator[tuple[av.VideoFrame, int]]:
        sampler, shown = self._start(), None
        for frame in Decoder(on_damage).frames(packets):
            samples = sampler.advance(frame.pts, frame.duration, frame.time_base)
            if shown is not None:
                yield shown, samples
            shown = frame
        if shown is None:
            cause = f" ({self._damage[1]})" if self._damage else ""
            raise BadInput(f"{self._name}: no frame of this video decodes{cause}")
        yield shown, sampler.finish()

    def _converter(self) -> Convert:
        """Makes a converter for a decoding thread, which also resizes the frame."""
        pictures, side, crop = (
            self._new_pictures(),
            self._side,
            self._crop_of(self.stream),
        )

        def convert(frame: av.VideoFrame) -> np.ndarray:
            picture = pictures(frame, crop)
            return resize(picture, side) if side else picture

        return convert

    def _fast_path(
        self, packets: Iterator[av.Packet]
    ) -> Iterator[tuple[frame_skip.Frame, int]] | None:
        """The fast path, if there is one. It may raise IrregularStream."""
        if self._can_seek and any(map(frame_skip.can_skip, self._demuxer.streams)):
            return frame_skip.sampled_frames(packets, self._start(), self._parts)
        if self._decoders and any([*map(self._decoders.speed_up, self._demuxer.streams)]):
            return self._from_every_frame(packets, _give_up)
        return None

    def _sampled(self) -> Iterator[tuple[frame_skip.Frame, int]]:
        """Each frame that is sampled, and how often."""
        given, packets = 0, self._demuxer.packets()
        if fast_path := self._fast_path(packets):
            try:
                for frame, samples in fast_path:
                    yield frame, samples
                    given += samples
                return
            except frame_skip.IrregularStream:  # start again, and carry on from the same sample
                if self._parts:
                    self._parts.close()
                self._demuxer.close()
                self._demuxer = self._open()
                packets = self._demuxer.packets()
        for frame, samples in self._from_every_frame(packets, self._note_damage):
            if samples > given:
                yield frame, samples - given
            given = max(given - samples, 0)

    def _warn_of_damage(self) -> None:
        sampler = self._sampler
        if sampler.first_stall is not None:
            self._damage = self._damage or (sampler.first_stall, "a frame lasts for hours")
        end = self._demuxer.declared_end()
        if end and self.duration < (declared := end - (sampler.origin or 0)) - 1:
            self._note_damage(f"it should last {declared:.1f} s")
        if self._demuxer.ends_cut:
            self._note_damage("the file is cut short")
        if self._damage:
            at, cause = self._damage
            self.damage = (
                f"damaged at {at:.1f} s ({cause}); using what decodes, up to {self.duration:.1f} s"
            )
            _log.warning("%s: %s", self._name, self.damage)

    def __iter__(self) -> Iterator[np.ndarray]:
        for sample in self._without_cuts():
            yield from repeat(sample.picture, sample.rows)

    def samples(self) -> Iterator[Sample]:
        if self._decoders:
            yield from self._without_cuts()
            return
        sampler, shots, frame = self._start(), ShotSampler(), None
        for frame in Decoder(self._note_damage).frames(self._demuxer.packets()):
            rows = sampler.advance(frame.pts, frame.duration, frame.time_base)
            picture = partial(self._pictures, frame, self._crop_of(self.stream))
            yield from shots.add(rows, sampler.newest, frame_sketch(frame, self._pictures), picture)
        if frame is None:
            cause = f" ({self._damage[1]})" if self._damage else ""
            raise BadInput(f"{self._name}: no frame of this video decodes{cause}")
        yield from shots.finish(sampler.finish())
        self.duration = self._sampler.end
        self._warn_of_damage()

    def _without_cuts(self) -> Iterator[Sample]:
        for frame, samples in self._sampled():
            if isinstance(frame, frame_skip.ConvertedFrame):
                picture, on_gpu = cast(np.ndarray, frame.picture), frame.was_on_gpu
            else:
                on_gpu = self._decoders is not None and is_on_gpu(frame)
                crop = self._crop_of(self.stream)
                picture = self._pictures(on_host(frame) if on_gpu else frame, crop)
            if self._decoders:
                self._decoders.say(self.stream.codec_context.name, on_gpu)
            yield Sample(picture, samples)
        self.duration = self._sampler.end
        self._warn_of_damage()

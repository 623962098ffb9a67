"""Decodes a video to evenly spaced RGB frames, as a player would show them, and finds its cuts."""

import logging
from collections.abc import Callable, Iterable, Iterator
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
from engine.media.files.container import (
    Crop,
    header_crop,
    may_jump,
    open_container,
    picture_streams,
)
from engine.media.files.decoder import Decoder
from engine.media.files.decoder_pool import DecoderPool, is_on_gpu, on_host
from engine.media.files.demuxer import Demuxer
from engine.media.files.parallel_gops import ParallelGopDecoder, Source
from engine.media.files.part_decoder import Convert
from engine.media.files.parts import IrregularStream, can_skip
from engine.media.files.sampler import Sampler
from engine.media.files.sparse_file import SparseFile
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
    raise IrregularStream


def _resumed(samples: Iterable[Sample], rows: int, shot: float) -> Iterator[Sample]:
    """Those that follow so many rows, and the sample of a shot that begins at that time."""
    for sample in samples:
        is_new_shot = not rows and (sample.cut or 0) > shot
        if is_new_shot or sample.rows > rows:
            yield Sample(sample.picture, sample.rows - rows, sample.cut if is_new_shot else None)
        rows = max(rows - sample.rows, 0)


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
        self._name, self._fps, self._side, self._fast = name or source, fps, side, fast
        self._new_pictures = partial(RgbConverter, self._name, side, fast)
        self._pictures, self._crop_of = self._new_pictures(), cache(header_crop)
        with ExitStack() as stack:
            self._file = (
                stack.enter_context(open_file(source)) if isinstance(source, Path) else source
            )
            self._can_seek = self._file.seekable()
            self._path = source if isinstance(source, Path) and self._can_seek else None
            self._decoders = decoders if self._path else None
            self._demuxer = self._open(self._decoders)
            stack.callback(lambda: self._demuxer.close())
            if self._decoders:
                stack.enter_context(self._decoders.reading(self))
            self.duration = (self._demuxer.container.duration or 0) / av.time_base
            if not may_jump(self._demuxer.container):  # or else it is a guess across the jumps
                check_length(self.duration, fps, self._name)
            self._stack = stack.pop_all()
            self.close = self._stack.close

    def _open(self, decoders: DecoderPool | None = None) -> Demuxer:
        self._sparse = SparseFile(self._file) if self._path and self._fast else None
        if self._can_seek:
            self._file.seek(0)
            file = cast(IO[bytes], self._sparse or self._file)
            container = (decoders.open if decoders else open_container)(file, self._name)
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

    def _converter(self, crop: Crop, shrinks: bool) -> Convert:
        """Makes a converter for one thread."""
        pictures, side = self._new_pictures(), self._side

        def convert(frame: av.VideoFrame) -> np.ndarray:
            picture = pictures(frame, crop)
            return resize(picture, side) if side and shrinks else picture

        return convert

    def _picture(self, frame: av.VideoFrame, crop: Crop) -> np.ndarray:
        return self._pictures(on_host(frame), crop)

    def _say(self, on_gpu: bool) -> None:
        if self._decoders:
            self._decoders.say(self.stream.codec_context.name, on_gpu)

    def _from_every_frame(self, cuts: bool, on_damage: Callable[[str], None]) -> Iterator[Sample]:
        sampler, shots, picture = self._start(), ShotSampler(), None
        for frame in Decoder(on_damage).frames(self._demuxer.packets()):
            rows = sampler.advance(frame.pts, frame.duration, frame.time_base)
            if picture is None:
                self._say(is_on_gpu(frame))
            elif rows and not cuts:
                yield Sample(picture(), rows)
            shown = on_host(frame) if cuts else frame
            picture = partial(self._picture, shown, self._crop_of(self.stream))
            if cuts:
                sketch = frame_sketch(shown, self._pictures)
                yield from shots.add(rows, sampler.newest, sketch, picture)
        if picture is None:
            cause = f" ({self._damage[1]})" if self._damage else ""
            raise BadInput(f"{self._name}: no frame of this video decodes{cause}")
        rows = sampler.finish()
        yield from shots.finish(rows) if cuts else [Sample(picture(), rows)] if rows else []

    def _reopen(self, stack: ExitStack, index: int) -> av.VideoStream:
        """The header tells a new decoder the rotation and the colours."""
        file = stack.enter_context(open_file(self._path)) if self._path else self._file
        back = file.tell()
        file.seek(0)
        opener = self._decoders.open if self._decoders else open_container
        container = stack.enter_context(opener(file, self._name))
        file.seek(back)
        return next(each for each in picture_streams(container, self._name) if each.index == index)

    def _from_parts(self, cuts: bool) -> Iterator[Sample]:
        sparse, stream, shots, rows = self._sparse, self.stream, ShotSampler(), 0
        packets = self._demuxer.packets()
        if sparse and cuts:
            sparse.leave_unread(self.container)
            packets = map(sparse.flagged, packets)
        with ExitStack() as stack:
            opened = stack.enter_context(ExitStack())  # closed only once the threads are done
            source = Source(
                partial(self._reopen, opened),
                partial(self._converter, self._crop_of(stream), cuts or self._decoders is not None),
                sparse.load if sparse else lambda _: None,
                3 * (self._side**2 if self._side else stream.width * stream.height),
            )
            parts = ParallelGopDecoder(source, self._decoders, self._fps, cuts, self._fast)
            stack.callback(parts.close)
            self._stack.callback(stack.close)
            for at, seen in enumerate(parts(packets, self._start())):
                if not at:
                    self._say(seen.was_on_gpu)
                picture = partial(np.asarray, seen.picture)
                if cuts:
                    yield from shots.add(rows, seen.start, seen.sketch, picture, seen.follows)
                else:
                    yield Sample(picture(), seen.rows)
                rows = seen.rows
        yield from shots.finish(rows)

    def _fast_path(self, cuts: bool) -> Iterator[Sample] | None:
        """The fast path, if there is one. It may raise IrregularStream."""
        if self._can_seek and any(map(can_skip, self._demuxer.streams)):
            return self._from_parts(cuts)
        if self._decoders and any([*map(self._decoders.speed_up, self._demuxer.streams)]):
            return self._from_every_frame(cuts, _give_up)
        return None

    def _samples(self, cuts: bool) -> Iterator[Sample]:
        rows, shot = 0, -1.0  # given so far, and when the last shot that was given begins
        if fast_path := self._fast_path(cuts):
            try:
                for sample in fast_path:
                    yield sample
                    rows, shot = rows + sample.rows, max(shot, sample.cut or 0)
                return
            except IrregularStream:  # start again, and carry on from the same sample
                self._demuxer.close()
                self._demuxer = self._open()
        yield from _resumed(self._from_every_frame(cuts, self._note_damage), rows, shot)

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

    def _to_the_end(self, cuts: bool) -> Iterator[Sample]:
        yield from self._samples(cuts)
        self.duration = self._sampler.end
        self._warn_of_damage()

    def __iter__(self) -> Iterator[np.ndarray]:
        for sample in self._to_the_end(cuts=False):
            yield from repeat(sample.picture, sample.rows)

    def samples(self) -> Iterator[Sample]:
        """With their cuts. If `fast`, a row may be shown by a cheaper frame of its shot."""
        return self._to_the_end(cuts=True)

"""Decodes what a plan asks of one part, and more where the pictures then point to a cut."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

from engine.kernels.shots import ShotDetector
from engine.media.files.decoder import Decoder
from engine.media.files.decoder_pool import is_on_gpu, on_host
from engine.media.files.frame_skip import MARGIN, Plan, jumps
from engine.media.files.parts import IrregularStream, Part
from engine.media.pictures.sketch import frame_sketch

Convert = Callable[[av.VideoFrame], np.ndarray]

NO_SKETCH = np.empty(0, np.uint8)


@dataclass
class Seen:
    """A frame that was decoded."""

    index: int  # in its part
    start: float
    sketch: np.ndarray
    was_on_gpu: bool
    follows: bool = False  # no frame that differs was left out before it
    is_suspect: bool = False
    rows: int = 0
    picture: np.ndarray | None = None  # if it has rows, or may begin a shot


def share_rows(part: Part, seen: Seen, stop: int, next_start: float | None) -> int:
    """Gives a frame the rows up to `stop`, but returns those that lie nearer to `next_start`."""
    passed = 0
    for at in range(seen.index, stop):
        if next_start is not None and 2 * part.starts[at] > seen.start + next_start:
            passed += part.rows[at]
        else:
            seen.rows += part.rows[at]
    return passed


def _skip_level(decoder: av.VideoCodecContext) -> str:
    """The `skip_frame` level for frames that are not wanted."""
    if decoder.name != "hevc":
        return "NONREF" if decoder.name == "h264" else "DEFAULT"
    # There a frame that FFmpeg skips may still serve a higher temporal layer. `hvcC` counts those.
    header = decoder.extradata or b""
    return "NONREF" if len(header) > 21 and header[0] and header[21] >> 3 & 7 == 1 else "DEFAULT"


class PartDecoder(NamedTuple):
    decoder: av.VideoCodecContext
    convert: Convert
    prepare: Callable[[av.Packet], None]  # before a packet is decoded

    def _frames(
        self, plan: Plan, goes_on: Callable[[], bool] = bool
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """The plan may grow meanwhile. Once it is met, `goes_on` is asked before each packet."""
        part, decoder, unwanted = plan.part, self.decoder, _skip_level(self.decoder)
        index_of = {stamp: at for at, stamp in enumerate(part.stamps)}
        unsent, due, newest = set(range(len(part.stamps))), set[int](), -1

        def decode(packet: av.Packet | None) -> Iterator[tuple[int, av.VideoFrame]]:
            nonlocal newest
            for frame in Decoder.run(decoder, packet):
                if (at := index_of.get(frame.pts, -1)) < 0:  # type: ignore[arg-type]
                    continue
                # The fields of an interlaced frame may be in a packet each.
                if frame.is_corrupt or frame.interlaced_frame or at <= newest:
                    raise IrregularStream
                due.discard(newest := at)
                is_intra = frame.key_frame or frame.pict_type == PictureType.I
                is_misflagged = not is_intra and (part.is_run or (not at and part.begins_at_key))
                if is_misflagged or at > min(due, default=at):
                    raise IrregularStream
                yield at, frame

        for packet in part.packets:
            is_met = plan.last not in unsent and all(at > plan.last for at in unsent & plan.wanted)
            if is_met and not goes_on():
                break
            unsent.discard(at := index_of.get(packet.pts, -1))  # type: ignore[arg-type]
            if is_wanted := at in plan.wanted or at == plan.last:
                due.add(at)
            elif part.is_run:
                continue
            decoder.skip_frame = "DEFAULT" if is_wanted else unwanted  # type: ignore[assignment]
            self.prepare(packet)
            yield from decode(packet)
        yield from decode(None)
        decoder.flush_buffers()
        if due:
            raise IrregularStream

    def sampled(self, plan: Plan) -> Iterator[Seen]:
        """Only the frames that have rows, with no search for cuts."""
        for at, frame in self._frames(plan):
            if rows := plan.part.rows[at]:
                start, picture = plan.part.starts[at], self.convert(on_host(frame))
                yield Seen(at, start, NO_SKETCH, is_on_gpu(frame), rows=rows, picture=picture)

    def key_frame(self, part: Part) -> Seen:
        ((_, frame),) = self._frames(Plan(Part(part.packets[:1], part.sets, part.stamps[:1])))
        sketch = frame_sketch(shown := on_host(frame), self.convert)
        return Seen(0, part.starts[0], sketch, is_on_gpu(frame), picture=self.convert(shown))

    def _pass(self, plan: Plan, next_key: np.ndarray | None) -> list[Seen]:
        part, detector, seen, held = plan.part, ShotDetector(), list[Seen](), None

        def goes_on() -> bool:
            if not seen:  # the decoder holds back its first frames
                return next_key is not None
            if not plan.may_hide_cut(seen[-1].index, seen[-1].sketch, next_key):
                return False
            if plan.is_short:  # a second pass would cost more than these
                plan.wanted.update(range(len(part.stamps)))
            return True

        for at, frame in self._frames(plan, goes_on):
            sketch = frame_sketch(shown := on_host(frame), self.convert)
            own = Seen(at, part.starts[at], sketch, is_on_gpu(frame))
            own.follows = bool(seen) and (seen[-1].index == at - 1)
            own.is_suspect = detector.add(sketch, own.start, own.follows)
            if own.is_suspect:
                plan.want(range(at, at + 1))
            if held is not None:
                own.rows = share_rows(part, last := seen[-1], at, own.start)
                if last.rows or last.is_suspect or not last.index:
                    last.picture = self.convert(held)
            seen.append(own)
            held = shown
        assert held is not None
        seen[-1].picture = self.convert(held)
        return seen

    def examine(self, plan: Plan, next_key: np.ndarray | None) -> list[Seen]:
        """The last frame has yet to get the rows from its own on."""
        seen = self._pass(plan, next_key)
        frames = [each.index for each in seen]
        if missed := list(jumps(frames, [each.sketch for each in seen])):
            plan.last = frames[-1]
            for gap in missed:
                plan.want(gap)
            seen = self._pass(plan, next_key)
        return seen


def is_unsettled(plan: Plan, seen: list[Seen], next_key: np.ndarray | None) -> bool:
    """Whether a cut is suspected so near the part's end that its verdict needs the next frames."""
    if next_key is None or seen[-1].index < plan.still_from:
        return False
    detector = ShotDetector()
    for each in seen[-MARGIN:]:
        detector.add(each.sketch, each.start, each.follows)
    return detector.add(next_key, plan.part.end) or any(each.is_suspect for each in seen[-MARGIN:])

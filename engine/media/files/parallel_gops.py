"""Decodes several parts of one video in parallel, and gives their frames in order.

The file is still demuxed once and in order, so there is one clock and no seeking. Key frames go
first: where two of them and the packets between show no cause, nothing else of a part is decoded.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar, cast

import av
import numpy as np

from engine.kernels.shots import change_between
from engine.media.files.av1 import HardwareAv1
from engine.media.files.decoder_pool import DecoderPool
from engine.media.files.frame_skip import MARGIN, Plan, Planner
from engine.media.files.part_decoder import Convert, PartDecoder, Seen, is_unsettled, share_rows
from engine.media.files.parts import IrregularStream, Part, can_skip, parts
from engine.media.files.sampler import Sampler
from engine.media.pictures.rgb import SMALL

_MOST_BYTES = 48 << 20  # of the packets that wait at each stage
_MOST_PICTURE_BYTES = 96 << 20  # in a part, whose pictures are all held at once

T = TypeVar("T")


class Source(NamedTuple):
    """What the decoding of one file needs."""

    reopen: Callable[[int], av.VideoStream]  # that stream, with a decoder of its own
    converter: Callable[[], Convert]
    load: Callable[[av.Packet], None]  # fills in a packet's bytes, if they have not been read
    picture_bytes: int  # of a converted frame


class _Job(NamedTuple):
    plan: Plan
    key: Future[Seen] | None
    next_key: Future[Seen] | None
    seen: Future[list[Seen]] | None = None

    @property
    def next_sketch(self) -> np.ndarray | None:
        return self.next_key.result().sketch if self.next_key else None

    @property
    def change(self) -> int | None:
        """Its level, from the part's key frame to the next."""
        if not self.key or not self.next_key:
            return None
        return change_between(self.key.result().sketch, self.next_key.result().sketch).level


def _paced(jobs: Iterable[_Job]) -> Iterator[_Job]:
    before = None
    for job, after in pairwise(chain(jobs, [None])):
        assert job
        job.plan.check_pace(own := job.change, [before, after.change if after else None])
        yield job
        before = own


class ParallelGopDecoder:
    """`cuts` and `fast` are as for Planner. With no `pool`, the caller's thread does it all."""

    def __init__(
        self, source: Source, pool: DecoderPool | None, fps: float, cuts: bool, fast: bool
    ) -> None:
        self._source, self._pool, self._fps, self._cuts, self._fast = source, pool, fps, cuts, fast
        # A decoder keeps the parameter sets that it has seen.
        self._idle = defaultdict[frozenset[int], deque[PartDecoder]](deque)
        self._pending = set[Future[Any]]()
        self._av1: HardwareAv1 | None = None
        self._index = 0

    def _worker(self, decoder: av.VideoCodecContext) -> PartDecoder:
        decoder.thread_count = 1
        if self._cuts and self._fast and decoder.width * decoder.height > SMALL:
            decoder.options = {**decoder.options, "skip_loop_filter": "all"}
        return PartDecoder(decoder, self._source.converter(), self._source.load)

    def _new_worker(self) -> PartDecoder:
        if not (av1 := self._av1):
            return self._worker(self._source.reopen(self._index).codec_context)
        convert = (worker := self._worker(av1.decoder())).convert
        return worker._replace(
            convert=lambda frame: convert(av1.with_colours(frame)), prepare=av1.add_rotation
        )

    def _take_worker(self, part: Part) -> PartDecoder:
        with suppress(IndexError):
            return self._idle[part.sets].pop()
        return self._new_worker()

    def _run(self, part: Part, work: Callable[[PartDecoder], T]) -> T:
        result = work(worker := self._take_worker(part))
        self._idle[part.sets].append(worker)
        return result

    def _submit(self, part: Part, work: Callable[[PartDecoder], T]) -> Future[T]:
        if not self._pool:
            (done := Future[T]()).set_result(self._run(part, work))
            return done
        self._pending = {each for each in self._pending if not each.done()}
        self._pending.add(future := self._pool.pool.submit(self._run, part, work))
        return future

    def _ahead(self, jobs: Iterable[_Job]) -> Iterator[_Job]:
        """Keeps twice the threads' worth under way, since parts are uneven and go in order."""
        waiting = deque[_Job]()
        for job in jobs:
            waiting.append(job)
            while len(waiting) > (2 * self._pool.share if self._pool else 0) or (
                len(waiting) > 1 and sum(each.plan.part.size for each in waiting) > _MOST_BYTES
            ):
                yield waiting.popleft()
        yield from waiting

    def _check_room(self, part: Part) -> None:
        if sum(map(bool, part.rows)) * self._source.picture_bytes > _MOST_PICTURE_BYTES:
            raise IrregularStream

    def _with_keys(self, plans: Iterable[tuple[Plan, Part | None]]) -> Iterator[_Job]:
        def probe(part: Part) -> Future[Seen]:
            return self._submit(part, lambda worker: worker.key_frame(part))

        key = None
        for plan, after in plans:
            self._check_room(plan.part)
            if not key and not plan.last and plan.part.begins_at_key:
                key = probe(plan.part)
            is_needed = after and after.begins_at_key and not plan.is_whole
            next_key = probe(after) if after and is_needed else None
            yield _Job(plan, key, next_key)
            key = next_key

    def _examine(self, plan: Plan, next_key: np.ndarray | None) -> Future[list[Seen]]:
        return self._submit(plan.part, lambda worker: worker.examine(plan, next_key))

    def _examined(self, job: _Job) -> _Job:
        plan, next_key = job.plan, job.next_sketch
        key = job.key.result().sketch if job.key else None
        plan.follow_hints(key, next_key)
        if key is not None and not plan.last and not plan.may_hide_cut(0, key, next_key):
            return job
        return job._replace(seen=self._examine(plan, next_key))

    def _with_cuts(self, plans: Iterable[tuple[Plan, Part | None]]) -> Iterator[Seen]:
        # Of the part before: the rows that it leaves to this one's key frame, whether it was seen
        # to its end, and whether a verdict there needs this one's first frames.
        passed, follows, unsettled = 0, False, False
        jobs = _paced(self._ahead(self._with_keys(plans)))
        for job in self._ahead(map(self._examined, jobs)):
            plan, part, next_key = job.plan, job.plan.part, job.next_sketch
            seen = job.seen.result() if job.seen else [cast(Future[Seen], job.key).result()]
            if unsettled and seen[-1].index < min(MARGIN, plan.still_from):
                plan.want(range(1))
                seen = self._examine(plan, next_key).result()
            seen[0].rows, seen[0].follows = seen[0].rows + passed, follows
            follows = seen[-1].index >= plan.still_from
            next_start = None if follows or next_key is None else part.end
            passed = share_rows(part, seen[-1], len(part.rows), next_start)
            unsettled = is_unsettled(plan, seen, next_key)
            yield from seen

    def _without_cuts(self, plans: Iterable[tuple[Plan, Part | None]]) -> Iterator[Seen]:
        def job(plan: Plan) -> _Job:
            self._check_room(plan.part)
            work = self._submit(plan.part, lambda worker: list(worker.sampled(plan)))
            return _Job(plan, None, None, work)

        wanted = (plan for plan, _ in plans if plan.last or any(plan.part.rows))
        if self._pool:
            for each in self._ahead(map(job, wanted)):
                yield from cast(Future[list[Seen]], each.seen).result()
            return
        for plan in wanted:  # one by one, since these pictures may be large
            yield from (worker := self._take_worker(plan.part)).sampled(plan)
            self._idle[plan.part.sets].append(worker)

    def __call__(self, packets: Iterator[av.Packet], sampler: Sampler) -> Iterator[Seen]:
        try:
            first = next(packets, None)
            if first is None or not can_skip(stream := cast(av.VideoStream, first.stream)):
                raise IrregularStream
            self._index = stream.index
            self._av1 = self._pool.hardware_av1(stream, first) if self._pool else None
            planner = Planner(stream, self._fps, self._cuts, self._fast)
            if not self._av1:
                self._idle[frozenset()].append(self._worker(stream.codec_context))
            plans = planner(parts(chain([first], packets), stream, sampler, self._source.load))
            yield from (self._with_cuts if self._cuts else self._without_cuts)(plans)
        except (av.FFmpegError, OSError) as error:
            raise IrregularStream from error

    def close(self) -> None:
        wait([each for each in self._pending if not each.cancel()])

"""A job's settings, and the worker that runs it on one engine."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from engine.base.constants import EC
from engine.base.errors import BadInput
from engine.base.events import Event
from engine.base.options import Ranking, Runtime, SearchOptions
from engine.base.prefetch import prefetch_map
from engine.base.storage import cache_key
from engine.captioner import Captioner, pipeline_of
from engine.extraction.clip import Clip
from engine.extraction.datasets import FeatureSet, open_set
from engine.extraction.index import READING
from engine.kinds.base import VIDEOS_PER_BATCH
from engine.kinds.loading import candidates
from engine.model.folder import SHIPPED, ModelFolder, model_path
from engine.output.results import Item, Result, transcript_of
from engine.timed_text.lines import TextOptions
from engine.timed_text.reader import recognizer_keys

_BATCH_BYTES = 256 << 20

Outcome = Result | BadInput


@dataclass(frozen=True)
class Job:
    """Captions; or, given segments, describes them; or, given what is `wanted`, locates that."""

    model: str | None = None
    backbone: str | None = None
    runtime: Runtime = field(default_factory=Runtime)
    options: SearchOptions = field(default_factory=SearchOptions)
    segments: tuple[tuple[float, float], ...] = ()
    wanted: tuple[str | Path, ...] = ()  # sentences and pictures
    ranking: Ranking = field(default_factory=lambda: Ranking(1, 1))
    explain: bool = False
    cache: str | None = None
    detector: str | None = None
    text: TextOptions = field(default_factory=TextOptions)
    views: bool = False  # whether results say which frames a writer should see

    def identity(self, model: ModelFolder) -> str:
        """The cache key of all settings that affect captions. Hits are never journalled."""
        manifest = model.manifest
        return cache_key(
            versions={"events": EC.EVENTS_VERSION, "reading": READING},
            manifest=manifest.key_fields(),
            engines=candidates(self.runtime, manifest.precision),
            effort="full" if manifest.regions else self.runtime.chosen_effort,
            options=asdict(self.options),  # their names are public
            segments=self.segments,
            text=recognizer_keys(self.text) or None,
        )

    def is_done_by(self, result: Result) -> bool:
        """A kept result may lack what only some runs need."""
        return not (
            (self.explain and result.explanations is None) or (self.views and result.views is None)
        )

    def with_absolute_paths(self) -> "Job":
        """The same job with absolute paths, for a process in another working folder."""
        is_shipped = model_path(self.model) in SHIPPED.values()  # each machine has its own copy
        model = self.model if is_shipped or not self.model else os.path.abspath(self.model)
        backbone, cache, detector = (
            each and os.path.abspath(each) for each in (self.backbone, self.cache, self.detector)
        )
        speech, screen = (
            os.path.abspath(each) if each and os.path.isdir(each) else each
            for each in (self.text.speech, self.text.screen_text)
        )
        text = replace(self.text, speech=speech, screen_text=screen)
        return replace(
            self, model=model, backbone=backbone, cache=cache, detector=detector, text=text
        )

    def captioner(self, model: ModelFolder) -> Captioner:
        chosen = asdict(self.runtime) | asdict(self.text)
        return Captioner(
            model, **chosen, backbone=self.backbone, detector=self.detector, cache=self.cache
        )


class Worker:
    def __init__(self, job: Job, model: ModelFolder) -> None:
        self._job, self._manifest, self._captioner = job, model.manifest, job.captioner(model)
        self._pipeline, self._locator = pipeline_of(self._captioner), None
        if job.wanted:
            from engine.jobs.locator import Locator

            self._locator = Locator(self._captioner, job.wanted, job.ranking)
        self._store: FeatureSet | None = None

    def close(self) -> None:
        if self._store:
            self._store.close()
            self._store = None

    def _from_store(self, item: Item, member: str) -> Clip:
        manifest = self._manifest
        if manifest.regions:
            raise BadInput(
                f"{item.path}: this model takes a features file for each input, not a store"
            )
        if self._store is None or self._store.path != item.path:
            self.close()
            self._store = open_set(item.path, manifest.streams)
        return self._pipeline.read(self._store.read(member, manifest.sizes.features), item.duration)

    def _without_decoding(self, item: Item) -> Clip | None:
        """The item's features, unless that takes decoding a video."""
        if item.member is not None:
            return self._from_store(item, item.member)
        if not item.is_video or item.duration is not None:  # a video with a duration is refused
            return self._pipeline.read(item.path, item.duration)
        if self._locator or self._job.text:  # recognizing is as slow as decoding
            return None
        return self._pipeline.cached(item.path, self._job.options)

    def _result(self, clip: Clip, events: Sequence[Event]) -> Result:
        result = Result(None, tuple(events), damage=clip.damage)
        if self._job.views:
            from engine.writer.views import views_of

            result = replace(result, views=views_of(clip, events, self._manifest.fps))
        if not self._job.explain:
            return result
        explanations = tuple(self._pipeline.explain(clip, events))
        said = transcript_of(clip.text)
        return replace(result, duration=clip.duration, explanations=explanations, transcript=said)

    def _events(self, item: Item, clip: Clip) -> list[Event]:
        job, captioner, options = self._job, self._captioner, self._job.options
        try:
            if job.segments:
                return captioner.describe(clip, job.segments, options=options)
            return captioner.caption(clip, options=options)
        except BadInput as error:  # a clip does not know its name
            raise BadInput(f"{item.path}: {error}") from error

    def _process_one(self, item: Item, clip: Clip | None) -> Outcome:
        try:
            if self._locator:
                return self._locator(clip or item.path)
            job = self._job
            if clip is None and not (
                job.explain or job.segments or job.views
            ):  # never all in memory
                events, damage = self._pipeline.caption(item.path, None, job.options)
                return Result(None, tuple(events), damage=damage)
            clip = clip or self._pipeline.read(item.path, options=job.options)
            return self._result(clip, self._events(item, clip))
        except BadInput as error:
            return error

    def _process_batch(self, batch: dict[Item, Clip]) -> Iterator[tuple[Item, Outcome]]:
        if batch:
            found = self._captioner.caption_many(batch.values(), options=self._job.options)
            for (item, clip), events in zip(batch.items(), found, strict=True):
                yield item, self._result(clip, events)
            batch.clear()

    def _video(self, item: Item) -> tuple[Item, Outcome]:
        try:
            return item, self._process_one(item, self._without_decoding(item))
        except BadInput as error:
            return item, error

    def __call__(self, items: Collection[Item]) -> Iterator[tuple[Item, Outcome]]:
        """Several videos are read at once, and share the backbone and the recognizers."""
        concurrency, outranked = self._pipeline.kind.concurrency, set[Item]()
        if self._locator and self._job.cache and self._manifest.backbone:
            outranked, nothing = self._locator.outranked(items), self._locator.nothing()
            yield from ((item, nothing) for item in items if item in outranked)
        left = (item for item in items if item not in outranked)
        for videos, run in groupby(left, lambda item: concurrency > 1 and item.is_video):
            work = (
                partial(prefetch_map, self._video, concurrency=concurrency)
                if videos
                else self._process_in_order
            )
            yield from work(run)

    def _process_in_order(self, items: Iterable[Item]) -> Iterator[tuple[Item, Outcome]]:
        """Features are searched in batches. Decoding is slow, so no result waits behind it."""
        batch: dict[Item, Clip] = {}
        for item in items:
            try:
                clip = self._without_decoding(item)
            except BadInput as error:
                yield item, error
                continue
            is_refused = clip and self._job.options.shots and not clip.cues  # and not its batch
            if clip is None or is_refused or self._job.segments or self._locator:
                yield from self._process_batch(batch)
                yield item, self._process_one(item, clip)
                continue
            batch[item] = clip
            size = sum(each.features.nbytes for each in batch.values())
            if len(batch) == VIDEOS_PER_BATCH or size > _BATCH_BYTES:
                yield from self._process_batch(batch)
        yield from self._process_batch(batch)

"""Runs a job over its videos. A bad one is reported, and the rest go on."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.base.build_cache import cache_root
from engine.base.console import progress_bar
from engine.base.errors import BadInput, EventcapError
from engine.base.prefetch import prefetch_map
from engine.base.storage import require_writable
from engine.captioner import Captioner, pipeline_of
from engine.extraction.clip import warn_of_damage
from engine.jobs.job import Job, Outcome, Worker
from engine.model.folder import ModelFolder
from engine.output.destinations import Destination
from engine.output.results import Item, Result

if TYPE_CHECKING:
    from engine.jobs.journal import Journal
    from engine.writer.writer import Writer

_log = logging.getLogger("eventcap")

_SECONDS_BETWEEN_NOTES = 60

Outcomes = Generator[tuple[Item, Outcome], None, None]
Executor = Callable[[Job, ModelFolder, Sequence[Item]], Outcomes]


def run_locally(job: Job, model: ModelFolder, items: Sequence[Item]) -> Outcomes:
    with closing(Worker(job, model)) as worker:
        yield from worker(items)


class JobRun:
    """`kept` is a folder for finished results; without it, a stopped run starts again."""

    def __init__(
        self,
        job: Job,
        model: ModelFolder,
        destination: Destination,
        kept: Path | None,
        writer: "Writer | None" = None,
    ) -> None:
        self._job, self._model, self._destination, self._kept = job, model, destination, kept
        self.journal: Journal | None = None
        self.finished = self.failed = 0
        self._writing = None
        if writer:
            from engine.jobs.writing import JobWriter

            self._writing = JobWriter(writer, model.manifest.fps, self._deliver)
        self._take = self._writing.add if self._writing else self._deliver

    def _deliver(self, item: Item, outcome: Outcome) -> None:
        try:
            if isinstance(outcome, BadInput):
                raise outcome
            self._destination.add(item, outcome)
            self.finished += 1
        except BadInput as error:
            _log.error("error: %s", str(error))
            self._destination.add(item, None)
            self.failed += 1

    def _unfinished(self, items: Sequence[Item]) -> list[Item]:
        """Delivers what an earlier run finished, and returns the rest."""
        if self._kept is None:
            return list(items)
        from engine.jobs.journal import Journal

        self.journal = Journal(self._kept, self._job, self._model, items)
        left = []
        for item in progress_bar(items, "checking", "video"):
            try:
                self._destination.check(item)
                result = self.journal.find(item)
            except BadInput as error:
                self._deliver(item, error)
                continue
            if result is None or not self._job.is_done_by(result):
                left.append(item)
            else:
                warn_of_damage(item.path, result.damage)
                self._take(item, result)
        if self.finished:
            _log.info("%d of %d were already done", self.finished, len(items))
        return left

    def _work(self, items: Sequence[Item], executor: Executor, total: int) -> None:
        noted = time.monotonic()
        with closing(executor(self._job, self._model, items)) as outcomes:
            shown = progress_bar(outcomes, "videos", "video", len(items)) if total > 1 else outcomes
            for item, outcome in shown:
                if self.journal and isinstance(outcome, Result):
                    self.journal.keep(item, outcome)
                self._take(item, outcome)
                # A log file gets no bar.
                if shown is outcomes and time.monotonic() - noted > _SECONDS_BETWEEN_NOTES:
                    noted = time.monotonic()
                    if total > 1:
                        _log.info("%d of %d done", self.finished, total)

    def __call__(self, items: Sequence[Item], executor: Executor | None) -> None:
        try:
            if left := self._unfinished(items):
                self._work(left, executor or run_locally, len(items))
            if self._writing:
                self._writing.finish()
            self._destination.finish()
        except (KeyboardInterrupt, EventcapError) as stop:
            if self._kept and self.finished:
                _log.info(
                    "%s with %d of %d done; the same command carries on from there",
                    "stopped" if isinstance(stop, EventcapError) else "interrupted",
                    self.finished,
                    len(items),
                )
            raise
        finally:
            if self._writing:
                self._writing.close()
        if self.failed and len(items) > 1:
            _log.error("%d of %d failed", self.failed, len(items))
        if self._writing:
            self._writing.unwritten.require_none()


def caption_library(
    job: Job,
    model: ModelFolder,
    items: Sequence[Item],
    destination: Destination,
    executor: Executor | None,
    writer: "Writer | None" = None,
) -> int:
    """Returns how many failed. Work for stdout is kept in the cache until all of it is done."""
    kept = destination.journal
    for_now = kept is None and len(items) > 1
    if for_now:
        kept = cache_root() / "unfinished"
    if kept is not None:
        try:
            require_writable(kept)
        except EventcapError as error:
            _log.warning("%s, so a stopped run will start again", str(error))
            kept = None
    run = JobRun(replace(job, views=bool(writer)), model, destination, kept, writer)
    run(items, executor)
    if for_now and run.journal and not run.failed:
        run.journal.forget()
    return run.failed


def save_features(captioner: Captioner, items: Sequence[Item], output: Path) -> Iterator[Path]:
    folder = pipeline_of(captioner).feature_folder(output)

    def save(item: Item) -> Path | BadInput:
        try:  # training finds features by the video's stem, so only namesakes get more
            return folder.add(item.path, None if item.key == item.path.stem else item.name)
        except BadInput as error:
            return error

    with closing(prefetch_map(save, items, pipeline_of(captioner).kind.concurrency)) as saved:
        for each in progress_bar(saved, "videos", "video", len(items)) if len(items) > 1 else saved:
            if isinstance(each, BadInput):
                logging.getLogger("eventcap").error("error: %s", str(each))
            else:
                yield each

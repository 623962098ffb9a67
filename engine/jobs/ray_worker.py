"""What runs in Ray's processes. Tasks and replies are pickled whole, as one column of bytes."""

import logging
import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any

from engine.base.errors import BadInput, EventcapError
from engine.extraction.fingerprints import content_hash, signature
from engine.jobs.job import Job, Outcome, Worker
from engine.kinds.registry import open_model
from engine.output.results import Item

_log = logging.getLogger("eventcap")

_ATTEMPTS = 3


class Attempts:
    """Counts attempts. Ray retries for ever, so a video that crashes workers must be dropped."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[int, ...]] = Counter()

    def add(self, places: tuple[int, ...]) -> int:
        self._counts[places] += 1
        return self._counts[places]

    def survived(self, places: tuple[int, ...]) -> None:
        del self._counts[places]


@dataclass(frozen=True)
class Reply:
    outcomes: list[tuple[int, Outcome]]  # by the item's place in the job
    notes: list[tuple[int, str]]  # the level and text of what was logged
    fault: EventcapError | None  # of the whole job, such as an engine that cannot run
    hashes: dict[str, str]  # of its videos by signature, or the driver would have to read them all


class RayWorker:
    def __init__(self, job: Job, identity: str, attempts: Any) -> None:
        self._job, self._identity, self._attempts = job, identity, attempts
        self._worker: Worker | None = None
        self._notes = BufferingHandler(1 << 30)
        _log.addHandler(self._notes)
        _log.setLevel(logging.INFO)

    def _opened(self) -> Worker:
        """Loads the model lazily, since Ray would obscure an error from the constructor."""
        if self._worker is None:
            model = open_model(self._job.model)
            if self._job.identity(model) != self._identity:
                raise EventcapError(f"a worker has another model at {model.path}")
            self._worker = Worker(self._job, model)
        return self._worker

    def _outcomes(self, places: dict[Item, int]) -> Iterator[tuple[Item, Outcome]]:
        import ray

        task = tuple(places.values())
        attempt = ray.get(self._attempts.add.remote(task))
        if attempt > 1 and len(places) > 1:  # one by one, so that a culprit costs no others
            for item, place in places.items():
                yield from self._outcomes({item: place})
        elif attempt > _ATTEMPTS:
            (item,) = places
            yield item, BadInput(f"{item.key}: {_ATTEMPTS} workers died on it")
        else:
            yield from self._opened()(places)
            ray.get(self._attempts.survived.remote(task))

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        places: dict[Item, int] = pickle.loads(row["task"])
        outcomes, fault, hashes = [], None, {}
        try:
            for item, outcome in self._outcomes(places):
                outcomes.append((places[item], outcome))
                if item.is_video and not (self._job.cache or self._job.wanted):
                    with suppress(BadInput):
                        state = signature(item.path)
                        hashes[state.key] = content_hash(item.path, state)
        except EventcapError as error:
            fault = error
        notes = [(each.levelno, each.getMessage()) for each in self._notes.buffer]
        self._notes.flush()
        return {"reply": pickle.dumps(Reply(outcomes, notes, fault, hashes))}

"""Checks each contender's output, then times them in interleaved rounds, so that drift cancels."""

import multiprocessing
import re
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.results import Row, Timing, Workload

Run = Callable[[Any, int], Any]  # takes an input and a batch size

# Thread pools spin for a moment after their work, which the next contender would pay for.
_PAUSE = 0.03


@dataclass(frozen=True)
class Contender:
    name: str
    open: Callable[[], Run]  # picklable, if the contender is to have a process
    # For each batch size, the number of rounds from one of its runs to the next.
    batches: Mapping[int, int] = field(default_factory=lambda: {1: 1})
    precision: str = "fp32"
    peer: bool = False
    default: bool = False
    extra: bool = False  # no target needs it, so a headline run leaves it out
    short_inputs: bool = False  # its cost is linear, so the schedule's short inputs suffice


@dataclass(frozen=True)
class Schedule:
    """How a workload is run: its rounds, inputs, correctness check and scoring."""

    rounds: int
    inputs: Callable[[int, int], tuple[Any, float]]  # (round, batch) -> (input, units)
    check: Callable[[Contender, int, Callable[[Any], Any]], None]  # also the warm-up
    # Quality metrics, from a contender's outputs by round.
    score: Callable[[Contender, dict[int, Any]], dict[str, float]] | None = None
    processes: bool = True  # one for each contender, which gives its peak memory
    repeats: int = 1  # calls in a timing, for work that is too short to time once
    short_inputs: Callable[[int, int], tuple[Any, float]] | None = None  # as `inputs`
    parts: Mapping[Workload, range] = field(default_factory=dict)  # rounds to report apart as well


class _Worker:
    def __init__(self, contender: Contender) -> None:
        self._run = contender.open()

    def run(self, given: Any, batch: int, repeats: int = 1) -> tuple[Any, float]:
        if repeats > 1:  # a short call would mostly measure the cold caches after the pause
            self._run(given, batch)
        start = time.perf_counter()
        for _ in range(repeats):
            output = self._run(given, batch)
        return output, (time.perf_counter() - start) / repeats

    def megabytes(self) -> float | None:
        return None


_process_worker: list[_Worker] = []  # in a contender's process, its worker


def _open_worker(contender: Contender) -> None:
    _process_worker.append(_Worker(contender))


def _worker_run(*arguments: Any) -> tuple[Any, float]:
    return _process_worker[0].run(*arguments)


def _worker_megabytes() -> float | None:
    # Not getrusage for the process itself: that figure starts from its parent's.
    status = Path("/proc/self/status")
    if not status.exists():
        return None
    (own,) = re.findall(r"VmHWM:\s*(\d+) kB", status.read_text())
    return max(int(own), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e6


class _ProcessWorker(_Worker):
    """The clock runs inside the process, so sending it the input is not timed."""

    def __init__(self, contender: Contender, stack: ExitStack) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._process = stack.enter_context(ProcessPoolExecutor(1, spawn))
        self._opened: Future[None] = self._process.submit(_open_worker, contender)

    def run(self, given: Any, batch: int, repeats: int = 1) -> tuple[Any, float]:
        self._opened.result()
        return self._process.submit(_worker_run, given, batch, repeats).result()

    def megabytes(self) -> float | None:
        return self._process.submit(_worker_megabytes).result()


def _output(worker: _Worker, batch: int, given: Any) -> Any:
    return worker.run(given, batch)[0]


def run_comparison(
    workload: Workload, contenders: Sequence[Contender], schedule: Schedule
) -> list[Row]:
    with ExitStack() as stack:
        workers = {
            each.name: _ProcessWorker(each, stack) if schedule.processes else _Worker(each)
            for each in contenders
        }
        entries = [(each, batch) for each in contenders for batch in each.batches]
        for contender, batch in entries:
            try:
                schedule.check(contender, batch, partial(_output, workers[contender.name], batch))
            except Exception as error:
                error.add_note(f"while checking {contender.name} at batch {batch}")
                raise

        timings: list[list[Timing]] = [[] for _ in entries]
        outputs: list[dict[int, Any]] = [{} for _ in entries]
        for round_ in range(schedule.rounds):
            # Odd rounds run in reverse, so that no contender always follows the same one.
            for at in range(len(entries))[:: -1 if round_ % 2 else 1]:
                contender, batch = entries[at]
                if round_ % contender.batches[batch]:
                    continue
                short = schedule.short_inputs if contender.short_inputs else None
                given, units = (short or schedule.inputs)(round_, batch)
                time.sleep(_PAUSE)
                output, seconds = workers[contender.name].run(given, batch, schedule.repeats)
                timings[at].append(Timing(round_, seconds, units))
                if schedule.score:
                    outputs[at][round_] = output
        peaks = {name: worker.megabytes() for name, worker in workers.items()}

    return [
        Row(
            part,
            contender.name,
            tuple(each for each in own if each.round in rounds),
            batch,
            contender.precision,
            contender.peer,
            contender.default,
            peaks[contender.name],
            schedule.score(contender, {at: made[at] for at in rounds})
            if schedule.score and len(made) == schedule.rounds
            else {},
        )
        for part, rounds in {**schedule.parts, workload: range(schedule.rounds)}.items()
        for (contender, batch), own, made in zip(entries, timings, outputs, strict=True)
    ]

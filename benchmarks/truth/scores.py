"""Turns the reader's marks into each contender's figures."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.truth.sheets import KEY, KEY_FORMAT, MARKS, MODEL, READER, Key
from benchmarks.truth.vlogs import source_of
from engine import EventcapError
from engine.base import records
from engine.base.text_files import read_text

_GRADES, _FLAG = ("true", "partly", "wrong"), "ungrammatical"
_LINE = re.compile(rf"(\d+) ([a-z]):? (true|(?:partly|wrong)(?: {_FLAG})?)")
_RESAMPLINGS = 2000


class Marked(NamedTuple):
    source: str
    default: bool
    confidence: float
    marks: dict[str, list[str]]  # by contender: the grade, and perhaps the flag


def read_marks(folder: Path) -> list[Marked]:
    try:
        events = records.loads(Key, read_text(folder / KEY), KEY_FORMAT).events
    except ValueError as error:
        raise EventcapError(f"{folder / KEY}: {error}") from error
    wanted = [f"{at} {letter}" for at, each in enumerate(events, 1) for letter in each.sentences]
    path, marks = folder / READER / MARKS, dict[str, list[str]]()
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (line := " ".join(line.partition("#")[0].lower().split())):
            continue
        if not (found := _LINE.fullmatch(line)):
            raise EventcapError(
                f"{path}: line {number}: {line!r} is not a number, a letter, and true, partly or "
                f"wrong; only the last two may be followed by {_FLAG}"
            )
        if (name := f"{int(found[1])} {found[2].upper()}") in marks or name not in wanted:
            fault = "is marked twice" if name in marks else "does not exist"
            raise EventcapError(f"{path}: line {number}: sentence {name} {fault}")
        marks[name] = found[3].split()
    if missing := [each for each in wanted if each not in marks]:
        raise EventcapError(f"{path}: sentence {missing[0]} has no mark ({len(missing)} in all)")
    return [
        Marked(
            source_of(each.video),
            each.default,
            each.confidence,
            {who: marks[f"{at} {letter}"] for who, letter in each.letters.items()},
        )
        for at, each in enumerate(events, 1)
    ]


def _share(events: Sequence[Marked], who: str = MODEL, mark: str = "true") -> float:
    return 100 * sum(mark in each.marks[who] for each in events) / len(events)


def _lead(events: Sequence[Marked], who: str) -> float:
    return _share(events) - _share(events, who)


def _halves(events: Sequence[Marked]) -> tuple[float, float]:
    """The model's share true in its more confident half, and in the other."""
    ranked = sorted(events, key=lambda each: -each.confidence)
    return _share(ranked[: len(ranked) // 2]), _share(ranked[len(ranked) // 2 :])


def _part(events: Sequence[Marked]) -> Iterator[str]:
    # Clips of one vlog share a person and a home, so whole vlogs are resampled.
    sources = sorted({each.source for each in events})
    groups = [[each for each in events if each.source == source] for source in sources]
    picks = np.random.default_rng(0).integers(len(groups), size=(_RESAMPLINGS, len(groups)))
    resamples = [[each for at in pick for each in groups[at]] for pick in picks]

    def interval(figure: Callable[[Sequence[Marked]], float]) -> str:
        low, high = np.percentile([figure(each) for each in resamples], [2.5, 97.5])
        return f"[{low:.0f}, {high:.0f}]"

    def cell(who: str, mark: str) -> str:
        count = sum(mark in each.marks[who] for each in events)
        share = partial(_share, who=who, mark=mark)
        return f"{count:3} = {share(events):.0f}% {interval(share)}"

    def row(name: str, cells: Sequence[str]) -> str:
        return f"  {name:<16} {''.join(f'{each:<23}' for each in cells)}".rstrip()

    yield f"{len(events)} events of {len(sources)} videos"
    yield row("", [f"  {mark}" for mark in (*_GRADES, _FLAG)])
    for who in events[0].marks:
        yield row(who, [cell(who, mark) for mark in (*_GRADES, _FLAG)])
    for who in events[0].marks:
        if who != MODEL:
            lead = partial(_lead, who=who)
            yield f"  true, {MODEL} minus {who}: {lead(events):+.0f} points {interval(lead)}"
    if len(events) > 1:
        (more, less), gap = _halves(events), interval(lambda each: np.subtract(*_halves(each)))
        yield (
            f"  true, {MODEL}'s more confident half {more:.0f}%, the other {less:.0f}%: "
            f"{more - less:+.0f} points {gap}"
        )


def report(events: Sequence[Marked], labelled_by: str) -> Iterator[str]:
    yield f"Marks are {labelled_by}-labelled. In brackets: a 95% bootstrap interval over videos."
    parts = {"All": events}
    if 0 < sum(each.default for each in events) < len(events):
        parts["Default search"] = [each for each in events if each.default]
        parts["Finer search"] = [each for each in events if not each.default]
    for title, own in parts.items():
        heading, *lines = _part(own)
        yield from ("", f"{title}: {heading}", *lines)

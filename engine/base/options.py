"""Option dataclasses and their validation."""

import math
import os
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Final, Literal, get_args

from engine.base.constants import EC
from engine.base.errors import EventcapError

EngineName = Literal["auto", "ort", "trt", "torch", "reference"]
DeviceName = Literal["cpu", "cuda"]
Precision = Literal["fp32", "fp16", "int8"]
Effort = Literal["quick", "careful", "full"]  # in the order of csrc/input/frame_selector.h
Search = Literal["dense", "paper"]

ENGINES: tuple[EngineName, ...] = get_args(EngineName)
DEVICES: tuple[DeviceName, ...] = get_args(DeviceName)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
EFFORTS: tuple[Effort, ...] = get_args(Effort)
SEARCHES: tuple[Search, ...] = get_args(Search)
SAVED_EFFORT: Final = "careful"  # by default, of saved features: each row is then a real frame's
MAX_THREADS = EC.MAX_THREADS


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise EventcapError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_count(name: str, value: object, least: int, most: int | None = None) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= (most or int(value)):
        allowed = f"of {least} or more" if most is None else f"from {least} to {most}"
        raise EventcapError(f"{name} must be a whole number {allowed}, not {value!r}")


def check_confidence(value: float) -> None:
    if not (isinstance(value, Real) and 0 <= value <= 1):
        raise EventcapError(f"min_confidence must be from 0 to 1, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How events are looked for. docs/model.md describes the two searches."""

    search: Search = "dense"
    rounds: int = EC.DEFAULT_ROUNDS  # of localizing captions to move the cuts
    beam: int = EC.DEFAULT_BEAM
    top_k: int | None = None  # keep only this many events, the most confident
    change_points: bool = True  # whether the dense search also reads boundaries off the features
    min_confidence: float = 0.0  # leave out events less confident than this
    no_overlaps: bool = False  # leave out an event that overlaps another which is kept
    windows: bool = True  # or else a long video is averaged down and searched as a whole
    event_length: float | None = None  # about how many seconds; by default the footage decides
    overlaps: bool = False  # add events that are longer than a window and span shorter ones
    shots: bool = False  # one event for each shot

    def __post_init__(self) -> None:
        _check_choice("search", self.search or "", SEARCHES)
        check_count("rounds", self.rounds, 0, EC.MAX_ROUNDS)
        check_count("beam", self.beam, 1, EC.MAX_BEAMS)
        if self.top_k is not None:
            check_count("top_k", self.top_k, 1)
        check_confidence(self.min_confidence)
        if self.shots and not (
            self.search == "dense" and self.change_points and self.windows
            and self.event_length is None and not self.overlaps
        ):  # fmt: skip
            raise EventcapError(
                "shots gives one event for each shot, so it takes no event_length, overlaps, "
                "paper search, no-change-points or no-windows"
            )
        if (length := self.event_length) is None:
            return
        if not (isinstance(length, Real) and 0 < length < math.inf):
            raise EventcapError(
                f"event_length must be a positive number of seconds, not {length!r}"
            )
        if self.search != "dense" or not self.change_points:
            raise EventcapError("event_length needs the dense search, with its change points")

    @property
    def in_order(self) -> bool:
        """Whether events are found in the order of time, and apart."""
        return self.search == "dense" and (self.no_overlaps or not self.overlaps)


@dataclass(frozen=True)
class Ranking:
    """How many of a query's hits to keep, over many videos."""

    top_k: int
    per_video: int
    min_confidence: float | None = None  # by default, those that are probably a match
    windows: bool = True

    def __post_init__(self) -> None:
        check_count("top_k", self.top_k, 1)
        check_count("per_video", self.per_video, 1)
        check_confidence(self.min_confidence or 0)

    @property
    def each(self) -> int:
        """The maximum number of hits from one video."""
        return min(self.per_video, self.top_k)


@dataclass(frozen=True)
class Runtime:
    """The engine, device and precision to run on. None leaves the choice to eventcap."""

    engine: str = "auto"
    device: str | None = None
    precision: str | None = None
    threads: int | None = None
    effort: str | None = None  # how many frames go through the backbone; by default "quick"

    def __post_init__(self) -> None:
        _check_choice("engine", self.engine or "", ENGINES)
        _check_choice("device", self.device, DEVICES)
        _check_choice("precision", self.precision, PRECISIONS)
        if self.threads is not None:
            check_count("threads", self.threads, 1, MAX_THREADS)
        _check_choice("effort", self.effort, EFFORTS)

    @property
    def chosen_effort(self) -> str:
        return self.effort or "quick"

    @property
    def thread_count(self) -> int:
        """By default the cores that this process may use, which in a container is not all."""
        if self.threads:
            return self.threads
        if hasattr(os, "sched_getaffinity"):
            return min(len(os.sched_getaffinity(0)), EC.MAX_DEFAULT_THREADS)
        return min(os.cpu_count() or 1, EC.MAX_DEFAULT_THREADS)

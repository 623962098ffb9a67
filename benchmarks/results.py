"""Benchmark results, as stored in pytest-benchmark's JSON."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from engine.base import records
from engine.base.errors import EventcapError, first_line

FORMAT = 1
_JSON_KEYS = {"workload": "contest", "timings": "turns"}  # where they differ from Row's fields

# The workloads that targets and the chart refer to.
ROUND = "Reference round"
FEATURES = "Stitched features"
PHONE, PHONE_4K, WEB = "Phone 1080p", "Phone 4K", "Web 1080p"
NATURAL = "Natural videos"
REPEATED = "Natural videos of repeated stills"
ALL_NATURAL = "Both kinds of natural video"
VIDEOS = "Stitched videos"
FIXED_CAMERA = "Fixed camera"
CLIPS = "Single clips"
BACKBONE = "backbone"
START_UP = "Features file"
VIDEO_START_UP = "Video file of two frames"
LONG_VIDEO = "A video file"
LONG_PHONE = "A phone's file"
MEMORY = "4K file"
COLD_SEARCH = "Search of a cache"

# And the contenders.
BASELINE = "batched PyTorch"
TRANSFORMERS, OPENVINO = "transformers, fp32", "OpenVINO, int8"
TORCH_PIXELS = "transformers and batched PyTorch"
CAREFUL = "FFmpeg into OpenVINO, int8", "FFmpeg into ONNX Runtime, int8"
FP32, INT8 = "eventcap, fp32", "eventcap, int8"
DEFAULT, EVERY_FRAME = "eventcap, default", "eventcap, every frame"

# What a row's `quality` may hold.
EMBEDDED, COSINE, F1, LIKENESS, MIOU = "% embedded", "Cosine", "F1", "Likeness", "mIoU"
AGREEMENT, PASSES = "F1 against every frame", "Passes"
SCORES = (EMBEDDED, COSINE, F1, LIKENESS, MIOU, "CIDEr", AGREEMENT, PASSES)
STAGES = ("% decoding and choosing frames", "% backbone", "% features to events")
# For each second of video: frames, FFmpeg's seconds of CPU for them, and the backbone's products.
DECODED, DECODING, GFLOP = "Frames decoded a second", "FFmpeg's seconds", "GFLOP"

# The tables, in their order on the page.
ROUND_TABLE, FEATURES_TABLE, VIDEO_TABLE = (
    "The reference round",
    "Features to events",
    "Video to events",
)
PROCESS_TABLE, SCALING_TABLE = "A whole process", "Ten times the work"
GRAPHS_TABLE, KERNELS_TABLE, PEAK_TABLE = "Graphs", "Kernels", "The machine's peak"
REGIONS_TABLE, FRAME_TABLE = "Features to regions", "A frame"
PIXELS_TABLE = "Pixels to regions"
TABLES = (
    VIDEO_TABLE,
    FRAME_TABLE,
    ROUND_TABLE,
    FEATURES_TABLE,
    PIXELS_TABLE,
    REGIONS_TABLE,
    PROCESS_TABLE,
    SCALING_TABLE,
    GRAPHS_TABLE,
    KERNELS_TABLE,
    PEAK_TABLE,
)


def region_workload_name(kind: str, trained: bool) -> str:
    return f"`{kind}`, {'trained' if trained else 'random weights'}"


def pixels_workload_name(kind: str) -> str:
    return f"`{kind}` from pixels"


@dataclass(frozen=True)
class Workload:
    """A task that several contenders are timed on. The first contender is the baseline."""

    table: str
    name: str
    unit: str  # times are shown for one of these
    sample: str = ""  # what the input was
    varied: bool = False  # whether rounds differ in their work, and not just in their values
    gflop: float | None = None  # in a unit's matrix products


@dataclass(frozen=True)
class Timing:
    round: int
    seconds: float
    units: float

    def __post_init__(self) -> None:
        if self.seconds <= 0 or self.units <= 0:
            raise ValueError("a timing's seconds and units must be positive")


@dataclass(frozen=True)
class Row:
    """One contender at one batch size."""

    workload: Workload
    name: str
    timings: tuple[Timing, ...]
    batch: int = 1
    precision: str = "fp32"
    peer: bool = False
    default: bool = False  # eventcap as it runs with no options
    megabytes: float | None = None  # the peak of the contender's process, over all its batches
    quality: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.timings:
            raise ValueError(f"{self.name} has no timings")

    def to_json(self) -> dict[str, Any]:
        return {_JSON_KEYS.get(name, name): value for name, value in asdict(self).items()}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Row":
        names = {key: name for name, key in _JSON_KEYS.items()}
        return records.parse(Row, {names.get(key, key): each for key, each in dict(stored).items()})

    def percentile(self, rank: float) -> float:
        """A percentile of the seconds per unit."""
        return float(np.percentile([each.seconds / each.units for each in self.timings], rank))

    @property
    def median(self) -> float:
        return self.percentile(50)

    @property
    def mean(self) -> float:
        return sum(each.seconds for each in self.timings) / sum(each.units for each in self.timings)

    def speedup(self, other: "Row") -> float:
        """Times as fast as `other`, compared within rounds, so that the machine's drift cancels."""
        theirs = {each.round: each.seconds / each.units for each in other.timings}
        pairs = [(theirs[e.round] * e.units, e.seconds) for e in self.timings if e.round in theirs]
        if not pairs:
            raise EventcapError(f"{self.name} and {other.name} share no round")
        slow, fast = np.array(pairs).T
        return float(slow.sum() / fast.sum() if self.workload.varied else np.median(slow / fast))


def best_batch(rows: Iterable[Row]) -> Row:
    """The fastest of one contender's rows."""
    first, *others = rows
    return max([first, *others], key=lambda row: row.speedup(first))


@dataclass(frozen=True)
class MachineInfo:
    cpu: str
    kernels: str
    cores: int
    threads: int
    quick: bool
    versions: dict[str, str]


@dataclass(frozen=True)
class Results:
    machine: MachineInfo
    rows: tuple[Row, ...]

    def workloads(self, table: str) -> list[Workload]:
        return list(dict.fromkeys(row.workload for row in self.rows if row.workload.table == table))

    def contenders(self, workload: str) -> dict[str, list[Row]]:
        """Each contender's rows, from its smallest batch up."""
        found: dict[str, list[Row]] = {}
        for row in self.rows:
            if row.workload.name == workload:
                found.setdefault(row.name, []).append(row)
        return found

    def peak(self, precision: str) -> float | None:
        """The best rate of multiplying in this precision, in GFLOP/s."""
        rates = [
            row.workload.gflop / row.percentile(0)
            for row in self.rows
            if row.workload.table == PEAK_TABLE
            and row.workload.gflop
            and row.precision == precision
        ]
        return max(rates, default=None)

    def floor(self, row: Row) -> float | None:
        """The least seconds for a unit: its products at the peak, and a video's decoding."""
        gflop, peak = row.quality.get(GFLOP, row.workload.gflop), self.peak(row.precision)
        if not (gflop and peak):
            return None
        return gflop / peak + row.quality.get(DECODING, 0) / self.machine.threads


def read_results(path: Path) -> Results:
    try:
        stored = json.loads(path.read_bytes())
        machine = records.loads(MachineInfo, json.dumps(stored["machine_info"]["eventcap"]), FORMAT)
        notes = [each["extra_info"] for each in stored["benchmarks"]]
        rows = tuple(Row.from_json(each["row"]) for each in notes if "row" in each)
    except (OSError, ValueError, RecursionError) as error:
        raise EventcapError(f"{path}: cannot read the results: {first_line(error)}") from error
    except (KeyError, TypeError) as error:
        raise EventcapError(f"{path}: not written by pytest benchmarks --benchmark-json") from error
    if not rows:
        raise EventcapError(f"{path}: it holds no CPU benchmark")
    return Results(machine, rows)

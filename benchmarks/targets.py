"""The speed that eventcap is held to on two CPU cores, and whether a run reached it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

from benchmarks import results as named
from benchmarks.results import FP32, INT8, Results, Row, best_batch
from engine.kinds.registry import DENSEVIDCAP, VSA

# With an instruction for int8 dot products, such as VNNI, and without.
_TIMES_TRANSFORMERS = {
    named.PHONE: (12, 6),
    named.PHONE_4K: (8, 6.5),
    named.WEB: (9, 4),
    named.NATURAL: (20, 8),
}


@dataclass(frozen=True)
class Target:
    claim: str
    measured: float | None
    bound: float
    unit: str = "x"
    at_most: bool = False

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        met = self.measured <= self.bound if self.at_most else self.measured >= self.bound
        return "met" if met else "**missed**"


def _against(own: Row | None, others: list[Row]) -> float | None:
    """Times as fast as the fastest of `others`."""
    return min((own.speedup(each) for each in others), default=None) if own else None


def _round(results: Results) -> Iterator[Target]:
    found = results.contenders(named.ROUND)
    baseline = found.get(named.BASELINE, [])[:1]
    for name, precision, bound in ((FP32, "fp32", 7), (INT8, "int8", 14)):
        rows = found.get(name, [])
        single, best = (rows[0], best_batch(rows)) if rows else (None, None)
        peers = [
            own for own in found.values() if own[0].peer and own[0].precision in ("fp32", precision)
        ]
        start = f"Reference round in {precision}, against"
        fastest = f"the fastest of {len(peers)} peers" + " in fp32" * (precision == "fp32")
        yield Target(f"{start} batched PyTorch", _against(single, baseline), bound)
        if len(peers) < 2:
            continue
        yield Target(f"{start} {fastest}", _against(single, [own[0] for own in peers]), 1)
        yield Target(
            f"{start} {fastest}, each at its best batch",
            _against(best, list(map(best_batch, peers))),
            1,
        )
    own = found[INT8][0] if INT8 in found else None
    share = 100 * floor / own.median if own and (floor := results.floor(own)) else None
    yield Target("Reference round in int8, share of its floor", share, 60, "%")


def _regions(results: Results) -> Iterator[Target]:
    for kind, trained in product((VSA, DENSEVIDCAP), (False, True)):
        found = results.contenders(workload := named.region_workload_name(kind, trained))
        theirs = [best_batch(found[named.BASELINE])] if named.BASELINE in found else []
        for name, precision in ((FP32, "fp32"), (INT8, "int8")):
            own = best_batch(found[name]) if name in found else None
            yield Target(
                f"{workload}, in {precision}, against batched PyTorch", _against(own, theirs), 3
            )


def _default(results: Results, workload: str) -> Row | None:
    own = [rows for rows in results.contenders(workload).values() if rows[0].default]
    return best_batch(own[0]) if own else None


def _speedup(results: Results, workload: str, peers: Callable[[Row], bool]) -> float | None:
    theirs = [best_batch(own) for own in results.contenders(workload).values() if peers(own[0])]
    return _against(_default(results, workload), theirs)


def _region_pixels(results: Results) -> Iterator[Target]:
    for workload in map(named.pixels_workload_name, (VSA, DENSEVIDCAP)):
        found = _speedup(results, workload, lambda row: row.name == named.TORCH_PIXELS)
        yield Target(f"{workload}, against PyTorch and `transformers`", found, 3)


def _videos(results: Results) -> Iterator[Target]:
    has_dots = results.machine.kernels.endswith(("vnni", "dot"))
    for workload, (with_dots, without) in _TIMES_TRANSFORMERS.items():
        found = _speedup(results, workload, lambda row: row.name == named.TRANSFORMERS)
        claim = f"{workload}, against `transformers` extracting features"
        yield Target(claim, found, with_dots if has_dots else without)
    for workload in _TIMES_TRANSFORMERS:
        found = _speedup(results, workload, lambda row: row.name in named.CAREFUL)
        yield Target(f"{workload}, against the faster careful peer", found, 1)

    def quality(workload: str, name: str) -> dict[str, float]:
        return next((row.quality for row in results.contenders(workload).get(name, [])), {})

    own, whole = (quality(named.ALL_NATURAL, each) for each in (named.DEFAULT, named.EVERY_FRAME))
    for score in (named.F1, named.LIKENESS, named.MIOU):
        lost = whole[score] - own[score] if score in own and score in whole else None
        yield Target(f"{score} lost on natural videos, against every frame", lost, 1, "", True)
    passes = quality(named.FIXED_CAMERA, named.DEFAULT).get(named.PASSES)
    yield Target("Passes found in `car-detection.mp4`", passes, 3, "")


def _processes(results: Results) -> Iterator[Target]:
    for workload, what, bound in (
        (named.START_UP, "A features file", 1),
        (named.COLD_SEARCH, "A search", 0.55),
    ):
        seconds = row.median if (row := _default(results, workload)) else None
        yield Target(f"{what}, from the start of the process", seconds, bound, " s", True)
    megabytes = row.megabytes if (row := _default(results, named.MEMORY)) else None
    yield Target("Peak memory on a 4K file", megabytes, 700, " MB", True)


def _scaling(results: Results) -> Iterator[Target]:
    for scaling in results.workloads(named.SCALING_TABLE):
        once, *tenfold = (rows[0] for rows in results.contenders(scaling.name).values())
        for row in tenfold:
            pair = f"{row.name}, against {once.name}"
            yield Target(f"Time for {pair}", once.speedup(row), 11, "x", True)
            if (
                once.megabytes
                and row.megabytes
                and scaling.name in (named.LONG_VIDEO, named.LONG_PHONE)
            ):
                yield Target(f"Memory for {pair}", row.megabytes / once.megabytes, 1.1, "x", True)
    if not results.workloads(named.SCALING_TABLE):
        yield Target("Time for ten times the work", None, 11, "x", True)


def targets(results: Results) -> Iterator[Target]:
    yield from _videos(results)
    yield from _round(results)
    found = _speedup(results, named.FEATURES, lambda row: row.name == named.BASELINE)
    yield Target("Features to events, against batched PyTorch", found, 15)
    yield from _region_pixels(results)
    if results.workloads(named.REGIONS_TABLE):
        yield from _regions(results)
    yield from _scaling(results)
    yield from _processes(results)

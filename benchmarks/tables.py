"""A run's results as Markdown."""

import math
from collections.abc import Iterator, Sequence

from benchmarks.results import (
    DECODED,
    PEAK_TABLE,
    SCALING_TABLE,
    SCORES,
    STAGES,
    TABLES,
    VIDEO_TABLE,
    Results,
    Row,
    Workload,
    best_batch,
)
from benchmarks.targets import targets

Cells = dict[str, str]


def figure(value: float) -> str:
    """To three digits, which is more than the noise allows."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def _signed(value: float) -> str:
    return "-" * (value < 0) + figure(abs(value))


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def _markdown(lines: Sequence[Cells]) -> str:
    """Leaves out the columns that are empty."""
    heads = [head for head in lines[0] if any(each[head] for each in lines)]
    cells = [heads, ["---"] * len(heads), *([each[head] for head in heads] for each in lines)]
    return "\n".join(f"| {' | '.join(each)} |" for each in cells)


def _machine_info(results: Results) -> str:
    machine = results.machine
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    quick = "**A quick run: it tries every row, and its figures mean nothing.** " * machine.quick
    return (
        f"{quick}{machine.cpu}, {machine.kernels} kernels. Cores: {machine.cores}. "
        f"Threads: {machine.threads}. {versions}."
    )


def target_table(results: Results) -> str:
    return _markdown(
        [
            {
                "Target": each.claim,
                "Wanted": f"{'at most' if each.at_most else 'at least'} {each.bound:,g}{each.unit}",
                "Measured": "" if each.measured is None else _signed(each.measured) + each.unit,
                "Result": each.verdict,
            }
            for each in targets(results)
        ]
    )


def _line(rows: Sequence[Row], baseline: Sequence[Row], alone: bool) -> Cells:
    first, best, workload = rows[0], best_batch(rows), rows[0].workload
    growth = workload.table == SCALING_TABLE
    name = first.name + " (default)" * (first.default and not first.name.endswith("default"))
    name += f", batch {first.batch}" * (first.batch > 1)
    swept = len(rows) > 1 or len(baseline) > 1
    ratio = baseline[0].speedup(first) if growth else first.speedup(baseline[0])
    return {
        "Work": f"{workload.name}, per {workload.unit}" if rows is baseline else "",
        "Contender": name,
        "Median": duration(first.median),
        "p95": duration(first.percentile(95)),
        "Rounds": str(len(first.timings)),
        "Times as long" if growth else "Times as fast": "" if alone else figure(ratio),
        "Best batch": f"{best.batch} of {', '.join(str(each.batch) for each in rows)}" * swept,
        "Median there": duration(best.median) * swept,
        "Times as fast there": figure(best.speedup(best_batch(baseline))) * swept,
        "Peak MB": f"{first.megabytes:,.0f}" if first.megabytes else "",
        **{
            score: f"{first.quality[score]:.1f}" if score in first.quality else ""
            for score in SCORES
        },
    }


def _floor(results: Results, workload: Workload) -> str:
    ours = [row for row in results.rows if row.workload == workload and not row.peer]
    parts = []
    for precision in dict.fromkeys(row.precision for row in ours):
        if workload.gflop and (peak := results.peak(precision)):
            floor = workload.gflop / peak
            fastest = min(row.median for row in ours if row.precision == precision)
            parts.append(
                f"{duration(floor)} in {precision} "
                f"({floor / fastest:.0%} of eventcap's best median)"
            )
    return (
        f" The floor for its {workload.gflop:.1f} GFLOP is {' and '.join(parts)}." if parts else ""
    )


def _peaks(results: Results) -> str:
    lines = [
        {
            "Product": row.workload.name,
            "Runtime": row.name,
            "Best GFLOP/s": figure(row.workload.gflop / row.percentile(0)),
            "Median GFLOP/s": figure(row.workload.gflop / row.median),
        }
        for row in results.rows
        if row.workload.table == PEAK_TABLE and row.workload.gflop
    ]
    return _markdown(lines)


def _profile_line(results: Results, row: Row) -> Cells:
    floor = results.floor(row)
    return {
        "Work": row.workload.name,
        "Contender": row.name,
        **{stage: f"{row.quality[stage]:.1f}" for stage in STAGES},
        DECODED: figure(row.quality[DECODED]) if DECODED in row.quality else "",
        "Times real time": figure(1 / row.mean),
        "Floor": duration(floor) if floor else "",
        "Share of the floor": f"{floor / row.mean:.0%}" if floor else "",
    }


def _profile(results: Results) -> Iterator[str]:
    if lines := [_profile_line(results, row) for row in results.rows if STAGES[0] in row.quality]:
        yield from ("### Where the CPU's time goes", _markdown(lines))


def _table(results: Results, workloads: Sequence[Workload]) -> Iterator[str]:
    lines = []
    for workload in workloads:
        found = list(results.contenders(workload.name).values())
        lines += [_line(rows, found[0], len(found) == 1) for rows in found]
    yield _markdown(lines)
    notes = [f"- {e.name}: {e.sample}.{_floor(results, e)}" for e in workloads if e.sample]
    if notes:
        yield "\n".join(notes)


def as_markdown(results: Results, chart: str | None = None) -> str:
    parts = [_machine_info(results), *([f"![Median times]({chart})"] if chart else [])]
    for table in TABLES:
        if workloads := results.workloads(table):
            parts.append(f"### {table}")
            parts += [_peaks(results)] if table == PEAK_TABLE else _table(results, workloads)
            parts += _profile(results) if table == VIDEO_TABLE else []
    return "\n\n".join(parts) + "\n"


def with_targets(results: Results) -> str:
    """For the terminal. The published page leaves the targets out."""
    return f"{as_markdown(results)}\n### Targets\n\n{target_table(results)}\n"

"""A bar chart of the main workloads."""

from pathlib import Path

from benchmarks import results as named
from benchmarks.results import Results, best_batch
from benchmarks.tables import duration
from engine.base.errors import Unavailable

_OURS, _PEER = "#1f6feb", "#a8b1ba"


def charted(results: Results) -> list[str]:
    names = named.PHONE, named.PHONE_4K, named.WEB, named.NATURAL, named.ROUND, named.FEATURES
    return [name for name in names if results.contenders(name)]


def draw(results: Results, path: Path) -> None:
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError as error:
        raise Unavailable(
            "the chart needs matplotlib; install eventcap with its [bench] extra"
        ) from error

    panels = [list(map(best_batch, results.contenders(name).values())) for name in charted(results)]
    heights = [len(rows) for rows in panels]
    # Text stays text and ids are fixed, so the file is small and changes only with the figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 9}):
        chart = Figure((7.5, 0.2 * sum(heights) + 0.4 * len(panels)), layout="constrained")
        grid = chart.subplots(len(panels), squeeze=False, height_ratios=heights)
        for (axes,), rows in zip(grid, panels, strict=True):
            times, workload = [row.median for row in rows], rows[0].workload
            colours = [_PEER if row.peer else _OURS for row in rows]
            bars = axes.barh([row.name for row in rows], times, color=colours)
            axes.bar_label(bars, list(map(duration, times)), padding=3)
            title = f"{workload.name}: median per {workload.unit}, at the best batch"
            axes.set_title(title, loc="left", fontsize=9, fontweight="bold")
            axes.set(xticks=[], xlim=(0, 1.15 * max(times)), ylim=(len(rows) - 0.5, -0.5))
            axes.tick_params(length=0)
            axes.set_frame_on(False)
        chart.savefig(path, metadata={"Date": None})

"""Turns the JSON of `pytest benchmarks --benchmark-json FILE` into tables and a chart."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from benchmarks.chart import charted, draw
from benchmarks.results import Results, read_results
from benchmarks.tables import as_markdown, with_targets
from engine.base.errors import EventcapError, first_line
from engine.base.storage import atomic
from engine.cli.command import Parser, run_command

BEGIN, END = "<!-- begin benchmarks.report -->", "<!-- end benchmarks.report -->"


def update_page(page: Path, results: Results) -> None:
    """Replaces what stands between the page's two marks, and writes the chart beside it."""
    try:
        before, _, rest = page.read_text("utf-8").partition(BEGIN)
    except (OSError, ValueError) as error:
        raise EventcapError(f"{page}: {first_line(error)}") from error
    _, marked, after = rest.partition(END)
    if not marked:
        raise EventcapError(f"{page}: it needs the lines {BEGIN} and {END}")
    chart = page.with_suffix(".svg")
    tables = as_markdown(results, quote(chart.name) if charted(results) else None)
    if charted(results):
        with atomic(chart) as scratch:
            draw(results, scratch)
    with atomic(page) as scratch:
        scratch.write_text(f"{before}{BEGIN}\n\n{tables}\n{END}{after}", "utf-8")


def _report(arguments: argparse.Namespace) -> None:
    results = read_results(arguments.results)
    if arguments.page:
        update_page(arguments.page, results)
    else:
        print(with_targets(results), end="")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.report", __doc__)
    parser.add_argument("results", type=Path, metavar="FILE")
    parser.add_argument(
        "--page",
        type=Path,
        metavar="PAGE",
        help="such as benchmarks/report.md: update it and its chart, and print nothing",
    )
    return run_command(parser, _report, argv)


if __name__ == "__main__":
    sys.exit(main())

"""This module turns a summary into Markdown tables, and into the data for ratios.gp.

With scripts/ on PYTHONPATH, `python3 -m comparing.report SAMPLES` prints the tables of a file.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common.command_line import run_script

from .samples import DEFAULT_SETTINGS, Counts, read_samples
from .summary import RowResults, Spread, Summary

_REGION_TARGET = 0.8

_PLAIN_COLUMNS = ["Work", "Default settings", "Peers and limits", "Target", "Ratio"]
_COMPARISON_COLUMNS = [
    "Work",
    "`zapctl bench`",
    "Peers and limits",
    "Target",
    "Ratio",
    "With `zap.h` alone",
]
_MODE_COLUMNS = [
    "Rate, and CPU time for each",
    "`busy`",
    "`adaptive`",
    "`sleep`",
    f"A region (target: {_REGION_TARGET} x `busy`)",
]
_FIGURE_COLUMNS = ["Figure", "Median (range)"]
_COUNT_COLUMNS = [
    "On `rdma`",
    "Work requests for each doorbell",
    "Completions for each operation",
    "Copies for each",
    "Registrations in all",
]


@dataclass(frozen=True)
class _Unit:
    """A value is divided by `scale`, and then followed by `suffix`."""

    suffix: str = ""
    scale: float = 1


def tables(summary: Summary) -> str:
    """A table that would have no rows is left out."""
    text = ""
    if rows := [row for row in summary.rows.values() if row.ours() == DEFAULT_SETTINGS]:
        text += _table(_PLAIN_COLUMNS, [_comparison_cells(row)[:-1] for row in rows])
    if rows := [row for row in summary.rows.values() if row.ours() != DEFAULT_SETTINGS]:
        text += "\n" + _table(_COMPARISON_COLUMNS, [_comparison_cells(row) for row in rows])
        text += "\n" + _table(_MODE_COLUMNS, [_mode_cells(row) for row in rows])
    if figures := summary.figures.items():
        cells = [[title, _with_range(Spread.of(values))] for title, values in figures]
        text += "\n" + _table(_FIGURE_COLUMNS, cells)
    if summary.counts:
        text += "\n" + _table(_COUNT_COLUMNS, [_count_cells(each) for each in summary.counts])
    return text.lstrip()


def plot_data(summary: Summary) -> str:
    """The result has a line for each row that has a reference, with its ratio and its target."""
    lines = []
    for title, results in summary.rows.items():
        if best := results.best_reference():
            ratio = results.ratio(results.ours(), best)
            numbers = (ratio.median, ratio.least, ratio.most, results.row.target)
            lines.append("\t".join([f"{title} / {best}", *(f"{each:g}" for each in numbers)]))
    return "".join(f"{line}\n" for line in lines)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(cells)} |\n" for cells in (columns, *rows))
    return header + "|---" * len(columns) + "|\n" + "".join(body)


def _comparison_cells(results: RowResults) -> list[str]:
    row = results.row
    others = [f"{name} {_rate_with_range(results, name)}" for name in results.peers_and_limits()]
    target = ratio = plain_ratio = ""
    if best := results.best_reference():
        target = f"{row.target:g} x {best}"
        ratio = _against_target(results.ratio(results.ours(), best), row.target)
        if "plain" in results.contenders:
            plain_ratio = _against_target(results.ratio("plain", best), row.target)
    ours = _rate_with_range(results, results.ours())
    return [row.title, ours, "<br>".join(others), target, ratio, plain_ratio]


def _mode_cells(results: RowResults) -> list[str]:
    region = ""
    if "region" in results.contenders:
        region = _against_target(results.ratio("region", "busy again"), _REGION_TARGET)
    modes = [_rate_and_cpu_time(results, mode) for mode in ("busy", "adaptive", "sleep")]
    return [results.row.title, *modes, region]


def _count_cells(counts: Counts) -> list[str]:
    return [
        counts.title,
        f"{counts.work_requests / counts.doorbells:.1f}",
        f"{counts.completions / counts.operations:.3f}",
        f"{counts.copies / counts.operations:.2f}",
        str(counts.registrations),
    ]


def _rate_and_cpu_time(results: RowResults, mode: str) -> str:
    """plain-zap stands in for a mode that has given no CPU time."""
    for contender in (mode, "plain"):
        if (cpu_us := results.cpu_us_per_op(contender)) is not None:
            rate = results.rate(contender).median
            unit = _rate_unit(results, rate)
            return f"{_rounded(rate / unit.scale)}{unit.suffix}, {_rounded(cpu_us)} µs"
    return ""


def _rate_with_range(results: RowResults, contender: str) -> str:
    rate = results.rate(contender)
    return _with_range(rate, _rate_unit(results, rate.median))


def _rate_unit(results: RowResults, ops_per_s: float) -> _Unit:
    if results.row.bytes_per_op > 0:
        return _Unit(" GB/s", 1e9 / results.row.bytes_per_op)
    if ops_per_s >= 1e6:
        return _Unit(" M/s", 1e6)
    if ops_per_s >= 1e3:
        return _Unit(" k/s", 1e3)
    return _Unit("/s")


def _against_target(ratio: Spread, target: float) -> str:
    return _with_range(ratio) + (", **missed**" if ratio.median < target else "")


def _with_range(spread: Spread, unit: _Unit = _Unit()) -> str:
    values = (spread.median, spread.least, spread.most)
    median, least, most = (_rounded(value / unit.scale) for value in values)
    return f"{median}{unit.suffix} ({least} to {most})"


def _rounded(number: float) -> str:
    for threshold, decimals in ((100, 0), (10, 1), (0.1, 2)):
        if number >= threshold:
            return f"{number:.{decimals}f}"
    return f"{number:.3f}"


def _main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m comparing.report", description=__doc__)
    parser.add_argument("samples", metavar="SAMPLES", type=Path)
    print(tables(Summary(read_samples(parser.parse_args().samples))), end="")
    return 0


if __name__ == "__main__":
    run_script("compare", _main)

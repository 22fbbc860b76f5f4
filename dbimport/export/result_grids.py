"""A table of results as people read it: a column for each metric and value of --cols, and beside it the gaps."""

import math
from collections import defaultdict
from typing import Any

from dbimport.export.grids import Estimate, Grid
from dbimport.tables import results
from dbimport.tables.layouts import Layout
from dbimport.tables.results import Cell, Results

_MOST_DECIMALS = 10
_SMALLEST_P = 0.001

_Column = dict[str, Any]
"""By the name of each row."""


def grid(table: Results, warnings: list[str]) -> Grid:
    rows = {cell.place.row.name: cell.place.row for cell in table.cells}
    headings = [trait.name for trait in max((row.each for row in rows.values()), key=len)]
    columns: list[tuple[str, _Column]] = [
        (heading, {name: row.each[at].text for name, row in rows.items() if at < len(row.each)})
        for at, heading in enumerate(headings)
    ]
    if not _has_columns(table):
        for at, trait in enumerate(table.cells[0].tuned.each):
            columns.append((trait.name, {cell.place.row.name: cell.tuned.each[at].text for cell in table.cells}))
    columns += _of_numbers(table)
    body = [[column.get(name) for _, column in columns] for name in rows]
    return Grid([title for title, _ in columns], body, [table.caption, *warnings])


def _has_columns(table: Results) -> bool:
    return any(cell.place.column.each for cell in table.cells)


def _of_numbers(table: Results) -> list[tuple[str, _Column]]:
    contests = defaultdict(list)
    by_column = defaultdict(list)
    metrics = list(dict.fromkeys(cell.metric.name for cell in table.cells))
    for cell in sorted(table.cells, key=lambda cell: (metrics.index(cell.metric.name), cell.place.column.order)):
        contests[cell.metric.name, cell.place.contest].append(cell)
        by_column[cell.metric.name, cell.place.column.name].append(cell)
    formats = {
        id(cell): form for rivals in contests.values() for form in [_format(rivals, table.layout)] for cell in rivals
    }
    best = {id(cell) for rivals in contests.values() for cell in results.best_of(rivals)}
    names_tuned = _has_columns(table)

    def estimate(cell: Cell) -> Estimate:
        runs = _count(cell) + (f", {cell.tuned.name}" if names_tuned and cell.tuned.each else "")
        return Estimate(_numbers(cell, formats[id(cell)], table.layout), runs, id(cell) in best)

    columns: list[tuple[str, _Column]] = []
    for (metric, _), cells in by_column.items():
        title = cells[0].place.column.title
        title = f"{metric}: {title}" if title and len(metrics) > 1 else title or metric
        columns.append((title, {cell.place.row.name: estimate(cell) for cell in cells}))
        if compared := [cell for cell in cells if cell.gap]:
            columns.append(("gap", {cell.place.row.name: _gap(cell, formats[id(cell)]) for cell in compared}))
    return columns


def _format(rivals: list[Cell], layout: Layout) -> str:
    """Enough decimals for two digits of the narrowest spread, and for no more than six of any estimate."""
    largest = max((abs(cell.summary.estimate) for cell in rivals if cell.summary.estimate), default=1.0)
    finest = min((margin for cell in rivals if (margin := _margin(cell, layout))), default=largest / 100)
    decimals = max(0, 1 - math.floor(math.log10(max(finest, largest / 1e4))))
    return f",.{decimals}f" if decimals <= _MOST_DECIMALS else ".3g"


def _margin(cell: Cell, layout: Layout) -> float | None:
    summary = cell.summary
    if summary.ci_low is None or summary.ci_high is None:
        return None
    return {"std": summary.std, "sem": summary.sem}.get(layout.spread, (summary.ci_high - summary.ci_low) / 2)


def _numbers(cell: Cell, form: str, layout: Layout) -> str:
    summary = cell.summary
    margin = _margin(cell, layout)
    if summary.estimate is None:
        return "-"
    if margin is None or layout.spread == "none":
        return format(summary.estimate, form)
    if layout.spread == "ci" and layout.stat != "mean":  # the interval need not be symmetric
        return f"{summary.estimate:{form}} [{summary.ci_low:{form}}, {summary.ci_high:{form}}]"
    return f"{summary.estimate:{form}} ± {margin:{form}}"


def _count(cell: Cell) -> str:
    n = cell.summary.n
    if cell.metric.is_reached_from_below is not None:
        return f"{n} of {cell.counted} reached"
    return f"n={n} of {len(cell.outcomes)}" if cell.left_out else f"n={n}"


def _gap(cell: Cell, form: str) -> Estimate | None:
    gap = cell.gap
    if gap is None or gap.gap is None:
        return None
    if gap.p_holm is None:
        return Estimate(f"{gap.gap:+{form}}", "untested", is_best=False)
    p = f"p<{_SMALLEST_P}" if gap.p_holm < _SMALLEST_P else f"p={gap.p_holm:.3f}"
    return Estimate(f"{gap.gap:+{form}} [{gap.gap_low:{form}}, {gap.gap_high:{form}}]", p, is_best=False)

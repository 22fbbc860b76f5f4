"""Writes any result in any format."""

import math
from collections import defaultdict
from typing import Literal, TextIO

from dbimport.checks.engine import Findings
from dbimport.export import formats, grids, run_grids
from dbimport.export.grids import Estimate, Grid
from dbimport.tables.differences import Comparison
from dbimport.tables.frames import Result
from dbimport.tables.ranking import RunTable
from dbimport.tables.results import Cell, Results

Format = Literal["table", "text", "markdown", "latex", "csv", "json", "jsonl"]
FOR_PEOPLE = {"table": grids.text, "text": grids.text, "markdown": grids.markdown, "latex": grids.latex}

_MOST_DECIMALS = 10


def write(result: Result, form: str, file: TextIO) -> None:
    table, remarks = result
    if isinstance(table, Findings) and not table.found:
        remarks.note("No findings.")
        if form in FOR_PEOPLE:
            return
    if form not in FOR_PEOPLE:
        formats.write(table.as_answer(), file.buffer, form)
        return
    if isinstance(table, Results):  # in LaTeX the notes are comments, which nobody sees
        grid = _of_results(table, remarks.warnings if form == "latex" else remarks.take_warnings())
    elif isinstance(table, RunTable):
        grid = run_grids.grid(table, remarks)
    else:
        answer = table.as_answer(for_people=True) if isinstance(table, Comparison) else table.as_answer()
        grid = Grid(answer.header, formats.rows(answer))
    file.writelines(f"{line}\n" for line in FOR_PEOPLE[form](grid))


def _of_results(results: Results, warnings: list[str]) -> Grid:
    rows = {cell.row.name: cell.row for cell in results.cells}
    in_order = sorted((cell.column for cell in results.cells), key=lambda column: column.order)
    columns = {column.name: column for column in in_order}
    rivals = defaultdict(list)
    for cell in results.cells:
        rivals[cell.contest].append(cell)

    estimates = {}
    for cells in rivals.values():
        decimals = _decimals(cells)
        best = {id(cell) for cell in results.best_of(cells)}
        for cell in cells:
            estimate = Estimate(_numbers(cell, decimals), _count(cell, results), id(cell) in best)
            estimates[cell.row.name, cell.column.name] = estimate

    headings = [trait.name for trait in max((row.each for row in rows.values()), key=len)]
    body = []
    for row in rows.values():
        names = [trait.text for trait in row.each] + [""] * (len(headings) - len(row.each))
        body.append([*names, *(estimates.get((row.name, column)) for column in columns)])
    titles = [column.title or results.tag for column in columns.values()]
    return Grid(headings + titles, body, [results.caption, *warnings])


def _decimals(cells: list[Cell]) -> int:
    """Enough for two digits of the narrowest interval, and for no more than six of any mean."""
    largest = max((abs(cell.summary.mean) for cell in cells if cell.summary.mean), default=1.0)
    finest = min((margin for cell in cells if (margin := _margin(cell))), default=largest / 100)
    return max(0, 1 - math.floor(math.log10(max(finest, largest / 1e4))))


def _margin(cell: Cell) -> float | None:
    low, high = cell.summary.ci_low, cell.summary.ci_high
    return None if low is None or high is None else (high - low) / 2


def _numbers(cell: Cell, decimals: int) -> str:
    spec = f",.{decimals}f" if decimals <= _MOST_DECIMALS else ".3g"
    return " ± ".join(format(each, spec) for each in (cell.summary.mean, _margin(cell)) if each is not None) or "-"


def _count(cell: Cell, results: Results) -> str:
    n = cell.summary.n
    if results.layout.reduction.kind == "reach":
        return f"{n} of {cell.counted} reached"
    return f"n={n} of {len(cell.outcomes)}" if cell.left_out else f"n={n}"

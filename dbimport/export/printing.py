"""Writes any result in any format."""

from typing import Literal, TextIO

from dbimport.checks.engine import Findings
from dbimport.export import formats, grids, result_grids, run_grids
from dbimport.export.grids import Grid
from dbimport.tables.differences import Comparison
from dbimport.tables.frames import Result
from dbimport.tables.ranking import RunTable
from dbimport.tables.results import Results

Format = Literal["table", "text", "markdown", "latex", "csv", "json", "jsonl"]
FOR_PEOPLE = {"table": grids.text, "text": grids.text, "markdown": grids.markdown, "latex": grids.latex}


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
        grid = result_grids.grid(table, remarks.warnings if form == "latex" else remarks.take_warnings())
    elif isinstance(table, RunTable):
        grid = run_grids.grid(table, remarks)
    else:
        answer = table.as_answer(for_people=True) if isinstance(table, Comparison) else table.as_answer()
        grid = Grid(answer.header, formats.rows(answer))
    file.writelines(f"{line}\n" for line in FOR_PEOPLE[form](grid))

"""The table of runs as people read it: what tells the runs apart, as far as it fits."""

import enum
import shutil
from typing import Any, NamedTuple

from dbimport.common.clock import local_date
from dbimport.common.names import claim_name
from dbimport.common.remarks import Remarks, counted, first_few
from dbimport.export import grids
from dbimport.export.grids import Grid
from dbimport.tables.ranking import Cell, Entry, RunTable, setting_cell

_LONGEST_VALUE = 32  # characters, of a setting that was not asked for
_LONGEST_EXPERIMENT = 20  # characters, where all runs have the same and room is short
_KEY_SETTINGS = 4  # that come before dates and steps
_LISTED_HEADINGS = 6
_WIDTH_WITHOUT_A_TERMINAL = 160


class _Need(enum.IntEnum):
    """Columns get their room in this order."""

    ALWAYS = 0
    HIGH = 1
    USUAL = 2
    LOW = 3
    LOWEST = 4


class _Column(NamedTuple):
    heading: str
    cell: Cell
    need: _Need


def grid(table: RunTable, remarks: Remarks) -> Grid:
    width = shutil.get_terminal_size((_WIDTH_WITHOUT_A_TERMINAL, 0)).columns
    entries = table.shown
    names = table.setting_names()
    varying = table.asked_for or (sorted(names) if len(table.entries) == 1 else table.telling_names())
    columns = _run_columns(table)
    columns += _setting_columns(table, varying, {column.heading for column in columns})
    fitted, too_wide = _fit(columns, entries, width)
    if too_wide and len({entry.run.experiment for entry in entries}) == 1:
        columns[0] = columns[0]._replace(cell=_shortened(columns[0].cell, _LONGEST_EXPERIMENT))
        fitted, too_wide = _fit(columns, entries, width)
    if too_wide:
        listed = f"{counted(len(too_wide), 'column')} ({first_few(too_wide, _LISTED_HEADINGS)})"
        remarks.note(f"Left out for lack of room: {listed}. --columns chooses settings.")
    if not table.asked_for and (constant := len(names) - len(varying)):
        remarks.note(
            f"Left out: {counted(constant, 'setting')} that all these runs share, or that name their folders. "
            "--columns '*' or --json gives all."
        )
    header = [column.heading for column in columns if column.heading in fitted]
    return Grid(header, zip(*(fitted[heading] for heading in header), strict=True))


def _run_columns(table: RunTable) -> list[_Column]:
    cells = table.run_columns()
    last_write_need = _Need.ALWAYS if table.sorted_by == table.last_write_heading() else _Need.USUAL
    columns = [
        _Column("experiment", cells["experiment"], _Need.ALWAYS),
        _Column("run", cells["run"], _Need.ALWAYS),
        _Column("started", lambda entry: local_date(entry.run.started_time), _Need.LOWEST),
        _Column("last_write", lambda entry: local_date(entry.last_write_time), last_write_need),
    ]
    if any(entry.run.missing for entry in table.shown):
        columns.append(_Column("logs", lambda entry: "missing" if entry.run.missing else None, _Need.ALWAYS))
    for metric in table.metrics:
        columns.append(_Column(metric.column, cells[metric.column], _Need.ALWAYS))
        if metric.step_column:
            columns.append(_Column(metric.step_column, cells[metric.step_column], _Need.USUAL))
    if any(map(_warning, table.shown)):
        columns.append(_Column("warning", _warning, _Need.ALWAYS))
    columns.append(_Column("labels", lambda entry: ",".join(entry.labels) or None, _Need.HIGH))
    columns.append(_Column("note", _shortened(lambda entry: entry.note, _LONGEST_VALUE), _Need.USUAL))
    return columns


def _setting_columns(table: RunTable, names: list[str], taken: set[str]) -> list[_Column]:
    if table.asked_for:
        return [_Column(claim_name(name, taken), setting_cell(name), _Need.ALWAYS) for name in names]
    needs = dict.fromkeys(table.briefest(names)[:_KEY_SETTINGS], _Need.HIGH) | {table.sorted_by: _Need.ALWAYS}
    return [
        _Column(claim_name(name, taken), _shortened(setting_cell(name), _LONGEST_VALUE), needs.get(name, _Need.LOW))
        for name in names
    ]


def _fit(columns: list[_Column], entries: list[Entry], width: int) -> tuple[dict[str, list[Any]], list[str]]:
    """The cells of the columns that fit, and the headings of those that do not. An empty column is neither."""
    fitted = {}
    too_wide = []
    room = width + grids.GAP
    for column in sorted(columns, key=lambda column: column.need):
        is_needed = column.need == _Need.ALWAYS
        if not is_needed and all(column.cell(entry) is None for entry in entries):
            continue
        if is_needed or len(column.heading) + grids.GAP <= room:
            cells = [column.cell(entry) for entry in entries]
            needed = grids.width_of(column.heading, cells) + grids.GAP
            if is_needed or needed <= room:
                fitted[column.heading] = cells
                room -= needed
                continue
        too_wide.append(column.heading)
    return fitted, too_wide


def _shortened(cell: Cell, characters: int) -> Cell:
    """Paths and ids differ at their ends, so the middle goes."""

    def shortened(entry: Entry) -> Any:
        value = cell(entry)
        if not isinstance(value, str) or len(value) <= characters:
            return value
        start = characters // 3
        return f"{value[:start]}...{value[start + 3 - characters :]}"

    return shortened


def _warning(entry: Entry) -> str | None:
    return next(
        (f"{metric.curve or metric.column} {each.caveat}" for metric, each in entry.readings.items() if each.caveat),
        None,
    )

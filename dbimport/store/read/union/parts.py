"""Each shard's part of the whole: its rows, under the ids and run names that they have among all shards."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.store import rows, tables
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.tables import Owner


class Part(NamedTuple):
    """One shard. It can be read for as long as its snapshot is open."""

    connection: sqlite3.Connection
    translations: dict[str, str]  # by a column's name, the SQL of its value in the whole

    def select(self, columns: Iterable[str], source: str) -> str:
        """`source` is what follows FROM."""
        values = [f"{self.translations.get(column, column)} AS {column}" for column in columns]
        return f"SELECT {', '.join(values)} FROM {source}"


def experiment_ids(state: Snapshot) -> dict[str, int]:
    """By name. They are numbered as a merge would."""
    ids: dict[str, int] = {}
    for opened in state.connections:
        for (name,) in opened.execute("SELECT experiment_name FROM Experiments ORDER BY experiment_id"):
            ids.setdefault(name, len(ids) + 1)
    return ids


def of_shards(state: Snapshot) -> list[Part]:
    """As in a merge, a shard's ids follow the highest of the shards before it."""
    experiments = experiment_ids(state)
    runs_by_shard = dict(state.by_shard(state.runs()))
    id_tables = {
        table.id_column: table.name for table in tables.TABLES if table.id_column and table.owner is not Owner.SHARED
    }
    shifts = dict.fromkeys(id_tables, 0)
    parts = []
    for opened in state.connections:
        translations = {column: f"CAST({column} + {shift} AS INTEGER)" for column, shift in shifts.items()}
        translations |= _experiment_translation(opened, experiments)
        translations |= _name_translations(opened, runs_by_shard.get(opened, {}))
        parts.append(Part(opened, translations))
        for column, table in id_tables.items():
            shifts[column] += opened.execute(f"SELECT coalesce(max({column}), 0) FROM {table}").fetchone()[0]
    return parts


def insert(target: sqlite3.Connection, table: str, columns: list[str], found: Iterable[tuple[object, ...]]) -> None:
    """In one transaction, which is much quicker than one for each row."""
    target.execute("SAVEPOINT inserting")
    target.executemany(rows.insert_statement(table, ", ".join(columns), 1), found)
    target.execute("RELEASE inserting")


def _experiment_translation(opened: sqlite3.Connection, ids: dict[str, int]) -> dict[str, str]:
    found = opened.execute("SELECT experiment_id, experiment_name FROM Experiments")
    cases = {f"experiment_id = {own_id}": str(ids[name]) for own_id, name in found if own_id != ids[name]}
    return _replacing("experiment_id", "INTEGER", cases)


def _name_translations(opened: sqlite3.Connection, runs_by_id: dict[int, RunRow]) -> dict[str, str]:
    """For the rare run that the snapshot has numbered, because one in another shard has its name."""
    in_table = {}
    in_views = {}
    for run_id, stored_name in opened.execute("SELECT run_id, run_name FROM Runs"):
        run = runs_by_id[run_id]
        if run.name != stored_name:
            in_table[f"run_id = {run_id}"] = _text(run.name)
            in_views[f"experiment = {_text(run.experiment)} AND run = {_text(stored_name)}"] = _text(run.name)
    return _replacing("run_name", "TEXT", in_table) | _replacing("run", "TEXT", in_views)


def _replacing(column: str, affinity: str, cases: dict[str, str]) -> dict[str, str]:
    """`cases` has a value for each condition. The CAST makes the result compare as the column itself does."""
    if not cases:
        return {}
    branches = " ".join(f"WHEN {condition} THEN {value}" for condition, value in cases.items())
    return {column: f"CAST(CASE {branches} ELSE {column} END AS {affinity})"}


def _text(value: str) -> str:
    """As a literal, since a view can have no parameters."""
    return f"CAST(x'{value.encode().hex()}' AS TEXT)"

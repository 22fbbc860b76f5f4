"""Inserts many rows a statement, which is about twice as fast as one each."""

import functools
import itertools
import json
import sqlite3
from collections.abc import Iterable, Sequence

_ROWS_PER_INSERT = 128

AMONG = "IN (SELECT value FROM json_each(?))"
"""A condition that takes any number of ids or names as the one parameter that among() makes."""


def among(values: Iterable[int | str]) -> str:
    return json.dumps(list(values))


@functools.cache
def insert_statement(target: str, columns: int, rows: int, replace: bool = False) -> str:
    # OR FAIL spares SQLite a statement journal; any failure rolls back the whole transaction anyway.
    return f"INSERT OR {'REPLACE' if replace else 'FAIL'} INTO {target} VALUES " + ",".join(
        [f"({','.join('?' * columns)})"] * rows
    )


def insert(connection: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]], replace: bool = False) -> None:
    if not rows:
        return
    columns, whole = len(rows[0]), len(rows) - len(rows) % _ROWS_PER_INSERT
    for start in range(0, whole, _ROWS_PER_INSERT):
        values = tuple(itertools.chain.from_iterable(rows[start : start + _ROWS_PER_INSERT]))
        connection.execute(insert_statement(table, columns, _ROWS_PER_INSERT, replace), values)
    connection.executemany(insert_statement(table, columns, 1, replace), rows[whole:])


def next_id(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT coalesce(max(rowid), 0) + 1 FROM {table}").fetchone()[0])

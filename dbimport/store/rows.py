"""Inserts many rows a statement, which is about twice as fast as one each."""

import functools
import itertools
import sqlite3
from collections.abc import Sequence

_ROWS_PER_INSERT = 64


@functools.cache
def insert_statement(target: str, columns: int, rows: int) -> str:
    # OR FAIL spares SQLite a statement journal; any failure rolls back the whole transaction anyway.
    return f"INSERT OR FAIL INTO {target} VALUES " + ",".join([f"({','.join('?' * columns)})"] * rows)


def insert(connection: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]]) -> None:
    if not rows:
        return
    columns, whole = len(rows[0]), len(rows) - len(rows) % _ROWS_PER_INSERT
    for start in range(0, whole, _ROWS_PER_INSERT):
        values = tuple(itertools.chain.from_iterable(rows[start : start + _ROWS_PER_INSERT]))
        connection.execute(insert_statement(table, columns, _ROWS_PER_INSERT), values)
    connection.executemany(insert_statement(table, columns, 1), rows[whole:])


def next_id(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT coalesce(max(rowid), 0) + 1 FROM {table}").fetchone()[0])

"""Inserts rows in bulk: through the feed, or else many to a statement, which is twice as fast as one each."""

import functools
import itertools
import json
import sqlite3
import struct
from collections.abc import Iterable, Sequence

from dbimport.events import native
from dbimport.events.framing import Bytes
from dbimport.store import feed, lulls

_ROWS_PER_INSERT = 128

Row = tuple[object, ...]

AMONG = "IN (SELECT value FROM json_each(?))"
"""A condition that takes any number of ids or names as the one parameter that among() makes."""


def among(values: Iterable[int | str]) -> str:
    return json.dumps(list(values))


# OR FAIL spares SQLite a statement journal, which is a temporary file. A failure rolls back the transaction anyway.
@functools.cache
def insert_statement(target: str, columns: int, rows: int) -> str:
    return f"INSERT OR FAIL INTO {target} VALUES " + ",".join([f"({','.join('?' * columns)})"] * rows)


@functools.cache
def _feed_statement(target: str, columns: int) -> str:
    return f"INSERT OR FAIL INTO {target} SELECT {', '.join(f'c{at}' for at in range(columns))} FROM {feed.TABLE}"


def _take_feed(connection: sqlite3.Connection, target: str, columns: int, rows: int) -> None:
    with lulls.lull(rows):
        taken = connection.execute(_feed_statement(target, columns)).rowcount
    if taken != rows:
        raise sqlite3.InternalError(f"{target} took {taken} of {rows} rows")


def insert(connection: sqlite3.Connection, table: str, rows: Sequence[Row]) -> None:
    if not rows:
        return
    width = len(rows[0])
    if feed.is_on(connection):
        native.kernel.feed_tuples(tuple(rows), width, lambda: _take_feed(connection, table, width, len(rows)))
        return
    whole = len(rows) - len(rows) % _ROWS_PER_INSERT
    for start in range(0, whole, _ROWS_PER_INSERT):
        values = tuple(itertools.chain.from_iterable(rows[start : start + _ROWS_PER_INSERT]))
        connection.execute(insert_statement(table, width, _ROWS_PER_INSERT), values)
    connection.executemany(insert_statement(table, width, 1), rows[whole:])


def insert_packed(connection: sqlite3.Connection, target: str, layout: struct.Struct, rows: Bytes) -> None:
    """`layout` has a q or a d for each column."""
    if not rows:
        return
    codes, count = layout.format.lstrip("="), len(rows) // layout.size
    if feed.is_on(connection):
        native.kernel.feed_packed(rows, codes, lambda: _take_feed(connection, target, len(codes), count))
        return
    many = struct.Struct("=" + codes * _ROWS_PER_INSERT)
    whole = len(rows) - len(rows) % many.size
    statement = insert_statement(target, len(codes), _ROWS_PER_INSERT)
    connection.executemany(statement, many.iter_unpack(memoryview(rows)[:whole]))
    insert(connection, target, list(layout.iter_unpack(rows[whole:])))


def next_id(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT coalesce(max(rowid), 0) + 1 FROM {table}").fetchone()[0])

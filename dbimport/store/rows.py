"""Inserts rows in bulk.

The *feed* is the kernel's virtual table, from which one INSERT ... SELECT takes any number of rows. That is a fifth
cheaper than binding parameters, and leaves the GIL to the loaders. A caller's own connection may lack it, and then gets
many rows to a statement, which is twice as fast as one each.
"""

import contextlib
import functools
import itertools
import json
import sqlite3
import struct
from collections.abc import Iterable, Sequence

from dbimport import native
from dbimport.common import lulls
from dbimport.events.framing import Bytes

FEED = "_dbimport_feed"
_ROWS_PER_INSERT = 128
_LONG_INSERT_ROWS = 1000  # fewer are done before a loader could use the time

Row = tuple[object, ...]

AMONG = "IN (SELECT value FROM json_each(?))"
"""A condition that takes any number of ids or names as the one parameter that among() makes."""


def among(values: Iterable[int | str]) -> str:
    return json.dumps(list(values))


# OR FAIL spares SQLite a statement journal, which is a temporary file. A failure rolls back the transaction anyway.
@functools.cache
def insert_statement(table: str, names: str, row_count: int) -> str:
    """`names` are those of the columns, separated by commas, here and below."""
    one_row = "(" + ",".join("?" for _ in names.split(",")) + ")"
    return f"INSERT OR FAIL INTO {table} ({names}) VALUES " + ",".join([one_row] * row_count)


@functools.cache
def _feed_statement(table: str, names: str) -> str:
    feed_columns = ", ".join(f"c{index}" for index, _ in enumerate(names.split(",")))
    return f"INSERT OR FAIL INTO {table} ({names}) SELECT {feed_columns} FROM {FEED}"


def has_feed(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute(f"SELECT 1 FROM {FEED}").close()
    except sqlite3.OperationalError:
        return False
    return True


def take_feed(connection: sqlite3.Connection, table: str, names: str, row_count: int) -> None:
    with lulls.lull() if row_count >= _LONG_INSERT_ROWS else contextlib.nullcontext():
        taken = connection.execute(_feed_statement(table, names)).rowcount
    if taken != row_count:
        raise sqlite3.InternalError(f"{table} took {taken} of {row_count} rows")


def insert(connection: sqlite3.Connection, table: str, names: str, rows: Sequence[Row]) -> None:
    """Each row has a value for each of `names`. SQLite is fastest when those are in the table's order."""
    if not rows:
        return
    if has_feed(connection):
        width = names.count(",") + 1
        native.kernel.feed_tuples(tuple(rows), width, lambda: take_feed(connection, table, names, len(rows)))
        return
    rest_start = len(rows) - len(rows) % _ROWS_PER_INSERT
    for start in range(0, rest_start, _ROWS_PER_INSERT):
        values = tuple(itertools.chain.from_iterable(rows[start : start + _ROWS_PER_INSERT]))
        connection.execute(insert_statement(table, names, _ROWS_PER_INSERT), values)
    connection.executemany(insert_statement(table, names, 1), rows[rest_start:])


def insert_packed(connection: sqlite3.Connection, table: str, names: str, layout: struct.Struct, rows: Bytes) -> None:
    """As insert(), for packed rows. `layout` has a q or a d for each column."""
    if not rows:
        return
    codes = layout.format.lstrip("=")
    if has_feed(connection):
        row_count = len(rows) // layout.size
        native.kernel.feed_packed(rows, codes, lambda: take_feed(connection, table, names, row_count))
        return
    many_rows = struct.Struct("=" + codes * _ROWS_PER_INSERT)
    rest_start = len(rows) - len(rows) % many_rows.size
    statement = insert_statement(table, names, _ROWS_PER_INSERT)
    connection.executemany(statement, many_rows.iter_unpack(memoryview(rows)[:rest_start]))
    insert(connection, table, names, list(layout.iter_unpack(rows[rest_start:])))


def next_id(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT coalesce(max(rowid), 0) + 1 FROM {table}").fetchone()[0])

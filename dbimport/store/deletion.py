"""Deleting what was imported from a file. Only `remove` does that, and a shard that gives a run to another."""

import sqlite3

from dbimport.store import rows, tables
from dbimport.store.scalars import layout
from dbimport.store.tables import Owner


def delete_points(connection: sqlite3.Connection, run_id: int, file_ids: list[int]) -> bool:
    """Deletes the rows of files of one run. Returns whether blobs may now be unused."""
    found = connection.execute(
        "SELECT series_id, tag_id, kind FROM Tags JOIN _series USING (tag_id) "
        f"WHERE run_id = ? AND file_id {rows.AMONG}",
        (run_id, rows.among(file_ids)),
    ).fetchall()
    had_blobs = False
    for series_id, tag_id, kind in found:
        _delete_series(connection, series_id)
        delete_tag_if_unused(connection, tag_id)
        had_blobs |= kind == "blob"
    for table in tables.contents_of(Owner.FILE):
        connection.executemany(f"DELETE FROM {table.name} WHERE {table.of_owner}", [(each,) for each in file_ids])
    return had_blobs


def delete_tag_if_unused(connection: sqlite3.Connection, tag_id: int) -> None:
    connection.execute(
        "DELETE FROM Tags WHERE tag_id = :tag AND NOT EXISTS (SELECT 1 FROM _series WHERE tag_id = :tag)",
        {"tag": tag_id},
    )


def _delete_series(connection: sqlite3.Connection, series_id: int) -> None:
    """Points and the rows of items go first, while the rows that lead to them are still there."""
    layout.delete_from(connection, series_id)
    for table in tables.owned_by(Owner.ITEM):
        connection.execute(
            f"DELETE FROM {table.name} WHERE item_id IN (SELECT item_id FROM _items WHERE series_id = ?)", (series_id,)
        )
    for table in tables.owned_by(Owner.SERIES):
        connection.execute(f"DELETE FROM {table.name} WHERE {table.of_owner}", (series_id,))

"""Takes points out of a series, in the caller's transaction. The caller then deletes the blobs that are unused."""

import sqlite3
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.store import rows, tables
from dbimport.store.pruning import marks
from dbimport.store.pruning.marks import SeriesKey
from dbimport.store.scalars import editing
from dbimport.store.tables import Owner

_ITEM = np.dtype([("item_id", np.int64), ("step", np.int64), ("wall_time", np.float64), ("orphaned", np.int64)])


class Points(NamedTuple):
    """The stored points of a series, by seq."""

    steps: Array
    wall_times: Array
    orphaned: Array
    item_ids: Array  # empty for scalars
    values: Array  # NaN for all but scalars


def read(connection: sqlite3.Connection, series: SeriesKey) -> Points:
    if series.kind == "scalar":
        scalars, orphaned = editing.read(connection, series.series_id)
        return Points(scalars["step"], scalars["wall_time"], orphaned, np.empty(0, np.int64), scalars["value"])
    sql = "SELECT item_id, step, wall_time, orphaned FROM _items WHERE series_id = ? ORDER BY seq"
    items = np.array(connection.execute(sql, (series.series_id,)).fetchall(), _ITEM)
    no_values = np.full(len(items), np.nan)
    return Points(items["step"], items["wall_time"], items["orphaned"] != 0, items["item_id"], no_values)


def drop(connection: sqlite3.Connection, series: SeriesKey, is_doomed: Array) -> None:
    """`is_doomed` goes by seq, and is true of some point."""
    points = read(connection, series)
    pruned = marks.load(connection, series)
    logged = pruned.locate(points.steps, points.wall_times)
    marks.save(connection, series, pruned.including(logged.marks[is_doomed], logged.places[is_doomed]))
    rearrange(connection, series, np.flatnonzero(~is_doomed), later_epochs=np.zeros(len(is_doomed), np.int64))
    connection.execute(
        "UPDATE _series SET points = ?, orphans = ?, loose = 0 WHERE series_id = ?",
        (int((~is_doomed).sum()), int(points.orphaned[~is_doomed].sum()), series.series_id),
    )


def rearrange(connection: sqlite3.Connection, series: SeriesKey, order: Array, later_epochs: Array) -> None:
    """Leaves the points whose seq is in `order`, in that order. `later_epochs` are by seq, and are added to theirs."""
    is_changed = (order != np.arange(len(order))) | (later_epochs[order] != 0)
    unchanged = int(is_changed.argmax()) if is_changed.any() else len(order)
    if series.kind == "scalar":
        editing.rearrange(connection, series.series_id, order, later_epochs, unchanged)
    else:
        _rearrange_items(connection, series, order, later_epochs, unchanged)


def drop_again(connection: sqlite3.Connection, series: SeriesKey) -> bool:
    """Drops the pruned points that a rebuild has just written. Returns whether there were any."""
    pruned = marks.load(connection, series)
    if not len(pruned.unplaced):
        return False
    points = read(connection, series)
    is_doomed = marks.are_among(pruned.locate(points.steps, points.wall_times).marks, pruned.unplaced)
    if not is_doomed.any():
        return False
    drop(connection, series, is_doomed)
    return True


def _rearrange_items(
    connection: sqlite3.Connection, series: SeriesKey, order: Array, later_epochs: Array, unchanged: int
) -> None:
    item_ids = read(connection, series).item_ids
    doomed = rows.among(np.delete(item_ids, order).tolist())
    for table in tables.owned_by(Owner.ITEM):
        connection.execute(f"DELETE FROM {table.name} WHERE item_id {rows.AMONG}", (doomed,))
    connection.execute(f"DELETE FROM _items WHERE item_id {rows.AMONG}", (doomed,))
    moving = order[unchanged:]
    connection.executemany(
        "UPDATE _items SET seq = ?, epoch = epoch + ? WHERE item_id = ?",
        np.column_stack([np.arange(unchanged, len(order)), later_epochs[moving], item_ids[moving]]).tolist(),
    )
    connection.execute(
        "UPDATE _series SET max_parts = (SELECT coalesce(max(position) + 1, 0) FROM _items CROSS JOIN _parts "
        "USING (item_id) WHERE series_id = :series AND position >= 0) WHERE series_id = :series",
        {"series": series.series_id},
    )

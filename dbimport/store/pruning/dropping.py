"""Takes points out of a series, in the caller's transaction. The caller then deletes the blobs that are unused."""

import sqlite3
from typing import NamedTuple

import numpy as np

from dbimport.events import columns
from dbimport.events.columns import ROW, SEGMENT, STRETCH
from dbimport.store import rows, tables
from dbimport.store.pruning import marks
from dbimport.store.pruning.marks import Array, SeriesKey
from dbimport.store.segments import OF_SERIES, SEGMENT_COLUMNS
from dbimport.store.tables import Owner

_ROW = np.dtype([("step", np.int64), ("wall_time", np.float64), ("value", np.float64)])
_SEGMENT = np.dtype([(name, np.int64) for name in ("first_seq", "first_id", "count", "epoch", "orphaned")])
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
        segments = _segments(connection, series)
        scalars = _scalars(connection, segments)
        orphaned = segments["orphaned"].repeat(segments["count"])
        return Points(scalars["step"], scalars["wall_time"], orphaned != 0, np.empty(0, np.int64), scalars["value"])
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
    rearranger = _rearrange_scalars if series.kind == "scalar" else _rearrange_items
    rearranger(connection, series, order, later_epochs, unchanged)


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


def _segments(connection: sqlite3.Connection, series: SeriesKey) -> Array:
    sql = f"SELECT first_seq, first_id, count, epoch, orphaned FROM _segments WHERE {OF_SERIES} ORDER BY first_seq"
    return np.fromiter(connection.execute(sql, (series.series_id,)), _SEGMENT)


def _id_ranges(segments: Array) -> list[tuple[int, int]]:
    return [(first_id, first_id + count) for first_id, count in segments[["first_id", "count"]].tolist()]


def _scalars(connection: sqlite3.Connection, segments: Array) -> Array:
    return np.frombuffer(b"".join(rows.read_points(connection, *ids) for ids in _id_ranges(segments)), _ROW)


def _rearrange_scalars(
    connection: sqlite3.Connection, series: SeriesKey, order: Array, later_epochs: Array, unchanged: int
) -> None:
    """Rewrites the first segment that changes, all later ones and all loose ones at the end of the table."""
    segments = _segments(connection, series)
    is_loose = segments["first_id"] < 0
    moving = segments[is_loose | (segments["first_seq"] + segments["count"] > unchanged)]
    if not len(moving):
        return
    first_seq = int(moving["first_seq"][0])
    taken = order[first_seq:] - first_seq
    kept = _scalars(connection, moving)[taken].tobytes()
    epochs = (moving["epoch"].repeat(moving["count"]) + later_epochs[first_seq:])[taken]
    orphaned = moving["orphaned"].repeat(moving["count"])[taken]

    connection.executemany("DELETE FROM _points WHERE id >= ? AND id < ?", _id_ranges(moving))
    connection.execute(f"DELETE FROM _segments WHERE {OF_SERIES} AND first_seq >= ?", (series.series_id, first_seq))

    starts = np.flatnonzero(np.diff(epochs, prepend=-1) | np.diff(orphaned, prepend=-1))
    stretches = b"".join(
        STRETCH.pack(series.series_id, first_seq + start, count, epochs[start], orphaned[start])
        for start, count in zip(starts, np.diff(starts, append=len(epochs)), strict=True)
    )
    new_segments = columns.segments(kept, stretches, rows.next_id(connection, "_points"))
    rows.insert_packed(connection, "_points", "step, wall_time, value", ROW, kept)
    rows.insert_packed(connection, "_segments", SEGMENT_COLUMNS, SEGMENT, new_segments)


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

"""What reading, writing and editing scalars share."""

import sqlite3

from dbimport.errors import SqliteCode, sqlite_code
from dbimport.events import columns
from dbimport.events.columns import ROW, SEGMENT
from dbimport.events.framing import Bytes
from dbimport.store import rows
from dbimport.store.pruning import PRUNED_POINTS

SEGMENTS = "_segments"
POINTS = "_points"

OF_SERIES = "loose IN (0, 1) AND series_id = ?"  # finds a series' segments by their key
SEGMENT_COLUMNS = (  # as in columns.SEGMENT
    "loose, series_id, first_seq, first_id, count, epoch, orphaned, "
    "min_step, max_step, min_value, max_value, min_at, max_at, nan_at"
)


def highest_step(with_orphans: str) -> str:
    """SQL for the series `s`. Its stored max_step counts orphans and pruned points, so with any, its points tell."""
    shown = f"series_id = s.series_id AND ({with_orphans} OR NOT orphaned)"
    return f"""
        CASE WHEN (orphans = 0 OR {with_orphans}) AND {PRUNED_POINTS} = 0 THEN max_step
             WHEN kind = 'scalar' THEN (SELECT max(max_step) FROM _segments WHERE loose IN (0, 1) AND {shown})
             ELSE (SELECT max(step) FROM _items WHERE {shown}) END"""


def append_points(connection: sqlite3.Connection, data: Bytes) -> None:
    """`data` is packed as ROWs, here and below. They get the next positive ids."""
    rows.insert_packed(connection, POINTS, "step, wall_time, value", ROW, data)


def add_points(connection: sqlite3.Connection, data: Bytes, stretches: bytes) -> None:
    """With their segments. `stretches` say whose they are."""
    add_segments(connection, columns.segments(data, stretches, rows.next_id(connection, POINTS)))
    append_points(connection, data)


def add_loose_points(connection: sqlite3.Connection, data: Bytes, first_id: int) -> None:
    numbered = [(*point, point_id) for point_id, point in enumerate(ROW.iter_unpack(data), first_id)]
    rows.insert(connection, POINTS, "step, wall_time, value, id", numbered)


def add_segments(connection: sqlite3.Connection, packed: Bytes) -> None:
    rows.insert_packed(connection, SEGMENTS, SEGMENT_COLUMNS, SEGMENT, packed)


def delete_from(connection: sqlite3.Connection, series_id: int, first_seq: int = 0) -> None:
    """The segments of a series that begin at or after a seq, with their points."""
    chosen = f"FROM _segments WHERE {OF_SERIES} AND first_seq >= ?"
    id_ranges = connection.execute(f"SELECT first_id, first_id + count {chosen}", (series_id, first_seq)).fetchall()
    connection.executemany("DELETE FROM _points WHERE id >= ? AND id < ?", id_ranges)
    connection.execute(f"DELETE {chosen}", (series_id, first_seq))


def read_points(connection: sqlite3.Connection, first_id: int, end_id: int) -> bytes:
    """As columns.ROWs. The kernel's aggregate packs them several times as fast as Python can fetch them."""
    points = "FROM _points WHERE id >= ? AND id < ?"
    ids = (first_id, end_id)
    try:
        return connection.execute(f"SELECT _dbimport_rows(value, wall_time, step) {points}", ids).fetchone()[0] or b""
    except sqlite3.OperationalError as error:
        if sqlite_code(error) != SqliteCode.ERROR:  # which a connection without the aggregate gives
            raise
    return columns.pack_rows(connection.execute(f"SELECT step, wall_time, value {points}", ids))


def first_points(connection: sqlite3.Connection, series_id: int, count: int) -> list[tuple[int, float, float]]:
    """As columns.ROWs."""
    sql = f"SELECT first_id, count FROM _segments WHERE {OF_SERIES} AND first_seq < ? ORDER BY first_seq"
    segments = connection.execute(sql, (series_id, count)).fetchall()
    data = b"".join(read_points(connection, first_id, first_id + min(size, count)) for first_id, size in segments)
    return list(ROW.iter_unpack(data))[:count]


def value_range(connection: sqlite3.Connection, series_id: int) -> tuple[float, float]:
    """The lowest and the highest value. Without a number they are infinite."""
    sql = f"SELECT coalesce(min(min_value), 9e999), coalesce(max(max_value), -9e999) FROM _segments WHERE {OF_SERIES}"
    low, high = connection.execute(sql, (series_id,)).fetchone()
    return low, high

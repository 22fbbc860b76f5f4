"""What reading, writing and editing scalars share."""

import sqlite3

from dbimport import native
from dbimport.errors import SqliteCode, sqlite_code
from dbimport.events import columns
from dbimport.events.columns import PACK_POINTS, ROW, SEGMENT
from dbimport.events.framing import Bytes
from dbimport.store import rows
from dbimport.store.pruning import PRUNED_POINTS
from dbimport.store.scalars import packs

SEGMENTS = "_segments"
POINTS = "_points"
PACKS = "_packs"
SLOTS = "_slots"
PACKED = 2**46
"""The id of a packed point is this, plus 16 times its pack_id, plus its slot."""

OF_SERIES = "loose IN (0, 1) AND series_id = ?"  # finds a series' segments by their key
SEGMENT_COLUMNS = (  # as in columns.SEGMENT
    "loose, series_id, first_seq, first_id, count, epoch, orphaned, "
    "min_step, max_step, min_value, max_value, min_at, max_at, nan_at, "
    "first_step, last_step, step_of_min, step_of_max, last_value"
)
_PACK_COLUMNS = ", ".join(packs.COLUMNS)
_IN_PACKS = "FROM _packs WHERE pack_id >= ? AND pack_id < ?"
_IN_ROWS = "FROM _points WHERE id >= ? AND id < ?"
_UNPACK = f"SELECT _dbimport_unpack({', '.join(reversed(packs.COLUMNS))}) {_IN_PACKS}"


def highest_step(with_orphans: str) -> str:
    """SQL for the series `s`. Its stored max_step counts orphans and pruned points, so with any, its points tell."""
    shown = f"series_id = s.series_id AND ({with_orphans} OR NOT orphaned)"
    return f"""
        CASE WHEN (orphans = 0 OR {with_orphans}) AND {PRUNED_POINTS} = 0 THEN max_step
             WHEN kind = 'scalar' THEN (SELECT max(max_step) FROM _segments WHERE loose IN (0, 1) AND {shown})
             ELSE (SELECT max(step) FROM _items WHERE {shown}) END"""


def next_packed_id(connection: sqlite3.Connection) -> int:
    return PACKED + PACK_POINTS * rows.next_id(connection, f"main.{PACKS}")


def append_packs(connection: sqlite3.Connection, data: Bytes, stretches: bytes) -> bytes:
    """`data` is packed as ROWs, here and below, and `stretches` say whose they are. Returns their SEGMENTs."""
    segments = columns.segments(data, stretches, next_packed_id(connection))
    if segments and rows.has_feed(connection):
        count = sum([-(-points // PACK_POINTS) for points in packs.counts(segments)])
        native.kernel.feed_packs(data, segments, lambda: rows.take_feed(connection, PACKS, _PACK_COLUMNS, count))
    elif segments:
        connection.executemany(rows.insert_statement(PACKS, _PACK_COLUMNS, 1), packs.packed(data, segments))
    return segments


def add_points(connection: sqlite3.Connection, data: Bytes, stretches: bytes) -> None:
    add_segments(connection, append_packs(connection, data, stretches))


def add_loose_points(connection: sqlite3.Connection, data: Bytes, first_id: int) -> None:
    numbered = [(*point, point_id) for point_id, point in enumerate(ROW.iter_unpack(data), first_id)]
    rows.insert(connection, POINTS, "step, wall_time, value, id", numbered)


def add_segments(connection: sqlite3.Connection, packed: Bytes) -> None:
    rows.insert_packed(connection, SEGMENTS, SEGMENT_COLUMNS, SEGMENT, packed)


def delete_from(connection: sqlite3.Connection, series_id: int, first_seq: int = 0) -> None:
    """The segments of a series that begin at or after a seq, with their points."""
    chosen = f"FROM _segments WHERE {OF_SERIES} AND first_seq >= ?"
    id_ranges = connection.execute(f"SELECT first_id, first_id + count {chosen}", (series_id, first_seq)).fetchall()
    delete_points(connection, id_ranges)
    connection.execute(f"DELETE {chosen}", (series_id, first_seq))


def delete_points(connection: sqlite3.Connection, id_ranges: list[tuple[int, int]]) -> None:
    """Each range is a whole segment's first id and end."""
    connection.executemany(f"DELETE {_IN_ROWS}", [ids for ids in id_ranges if ids[0] < PACKED])
    connection.executemany(f"DELETE {_IN_PACKS}", [_pack_ids(*ids) for ids in id_ranges if ids[0] >= PACKED])


def _pack_ids(first_id: int, end_id: int) -> tuple[int, int]:
    return (first_id - PACKED) // PACK_POINTS, (end_id - PACKED + PACK_POINTS - 1) // PACK_POINTS


def read_points(connection: sqlite3.Connection, first_id: int, end_id: int) -> bytes:
    """As columns.ROWs. The unused slots of packs within the range give rows too, which mean nothing."""
    if first_id < PACKED:
        ids = (first_id, end_id)
        data = _gathered(connection, f"SELECT _dbimport_rows(value, wall_time, step) {_IN_ROWS}", ids)
        if data is None:
            return columns.pack_rows(connection.execute(f"SELECT step, wall_time, value {_IN_ROWS}", ids))
        return data
    ids = _pack_ids(first_id, end_id)
    data = _gathered(connection, _UNPACK, ids)
    if data is None:
        data = b"".join(map(packs.unpacked, connection.execute(f"SELECT {_PACK_COLUMNS} {_IN_PACKS}", ids)))
    skipped = first_id % PACK_POINTS
    return data[skipped * ROW.size : (skipped + end_id - first_id) * ROW.size]


def _gathered(connection: sqlite3.Connection, sql: str, ids: tuple[int, int]) -> bytes | None:
    """The kernel's aggregates are several times as fast as Python. None if the connection lacks them."""
    try:
        return connection.execute(sql, ids).fetchone()[0] or b""
    except sqlite3.OperationalError as error:
        if sqlite_code(error) != SqliteCode.ERROR:
            raise
        return None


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

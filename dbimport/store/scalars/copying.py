"""Copies scalars from one database to another, or from rows to packs, where they get new ids."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from dbimport.events.columns import PACK_POINTS, SEGMENT, STRETCH
from dbimport.store import rows
from dbimport.store.scalars import layout, packs

_OF_A_STRETCH = "series_id, first_seq, count, epoch, orphaned"
_SEGMENTS_AT_ONCE = 256


def with_their_points(
    source: sqlite3.Connection, target: sqlite3.Connection, segments: Iterable[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Copies the points of each segment, and yields the segment's row for the target."""
    (next_loose_id,) = target.execute("SELECT max(id) + 1 FROM _points WHERE id < 0").fetchone()
    if next_loose_id is None:
        (next_loose_id,) = source.execute("SELECT min(id) FROM _points").fetchone()
    for segment in segments:
        points = layout.read_points(source, segment["first_id"], segment["first_id"] + segment["count"])
        if segment["loose"]:
            layout.add_loose_points(target, points, next_loose_id)
            yield segment | {"first_id": next_loose_id}
            next_loose_id += segment["count"]
        else:
            stretch = STRETCH.pack(*(segment[name] for name in _OF_A_STRETCH.split(", ")))
            fields = SEGMENT.unpack(layout.append_packs(target, points, stretch))
            yield dict(zip(layout.SEGMENT_COLUMNS.split(", "), fields, strict=True))


def merge_points(target: sqlite3.Connection) -> str:
    """Copies all points of the attached database `other`. Returns the SQL for the new first_id of its segments."""
    row_shift = rows.next_id(target, "main._points") - 1
    pack_shift = rows.next_id(target, "main._packs") - 1
    (loose_shift,) = target.execute(
        "SELECT coalesce((SELECT max(id) FROM main._points WHERE id < 0) + 1 - "
        "                (SELECT min(id) FROM other._points WHERE id < 0), 0)"
    ).fetchone()
    target.execute(
        "INSERT OR FAIL INTO main._points SELECT step, wall_time, value, id + iif(id < 0, ?, ?) FROM "
        "other._points WHERE id",
        (loose_shift, row_shift),
    )
    target.execute(
        f"INSERT OR FAIL INTO main._packs SELECT {', '.join(packs.COLUMNS)}, pack_id + ? FROM other._packs",
        (pack_shift,),
    )
    packed_shift = PACK_POINTS * pack_shift
    return (
        f"first_id + CASE WHEN loose THEN {loose_shift} WHEN first_id < {layout.PACKED} THEN {row_shift} "
        f"ELSE {packed_shift} END"
    )


def pack_old_rows(connection: sqlite3.Connection) -> None:
    """Those that an earlier format wrote. Each part frees the pages that the next takes."""
    sql = f"SELECT first_id, {_OF_A_STRETCH} FROM _segments WHERE loose = 0 AND first_id < ? ORDER BY first_id"
    old = connection.execute(sql, (layout.PACKED,)).fetchall()
    for start in range(0, len(old), _SEGMENTS_AT_ONCE):
        part = old[start : start + _SEGMENTS_AT_ONCE]
        id_ranges = [(first_id, first_id + count) for first_id, _, _, count, _, _ in part]
        data = b"".join(layout.read_points(connection, *ids) for ids in id_ranges)
        layout.delete_points(connection, id_ranges)
        keys = [(series_id, first_seq) for _, series_id, first_seq, *_ in part]
        connection.executemany("DELETE FROM _segments WHERE loose = 0 AND series_id = ? AND first_seq = ?", keys)
        layout.add_points(connection, data, b"".join(STRETCH.pack(*stretch) for _, *stretch in part))

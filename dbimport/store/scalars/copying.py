"""Copies scalars from one database to another, where they get new ids."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from dbimport.store import rows
from dbimport.store.scalars import layout


def with_their_points(
    source: sqlite3.Connection, target: sqlite3.Connection, segments: Iterable[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Copies the points of each segment to ids that leave no holes, and yields the segment's row for the target."""
    next_packed_id = rows.next_id(target, "_points")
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
            layout.append_points(target, points)
            yield segment | {"first_id": next_packed_id}
            next_packed_id += segment["count"]


def merge_points(target: sqlite3.Connection) -> str:
    """Copies all points of the attached database `other`. Returns the SQL for the new first_id of its segments."""
    packed_shift = rows.next_id(target, "main._points") - 1
    (loose_shift,) = target.execute(
        "SELECT coalesce((SELECT max(id) FROM main._points WHERE id < 0) + 1 - "
        "                (SELECT min(id) FROM other._points WHERE id < 0), 0)"
    ).fetchone()
    with_ids = (
        "INSERT OR FAIL INTO main._points (step, wall_time, value, id) "
        "SELECT step, wall_time, value, id + ? FROM other._points"
    )
    target.execute(f"{with_ids} WHERE id < 0", (loose_shift,))

    # SQLite looks up each id that it is given, which doubles the time. Ids without holes can be left to it.
    (packed_points,) = target.execute(  # a count without a condition reads no rows
        "SELECT (SELECT count(*) FROM other._points) - (SELECT count(*) FROM other._points WHERE id <= 0)"
    ).fetchone()
    if packed_points == rows.next_id(target, "other._points") - 1:
        target.execute(
            "INSERT OR FAIL INTO main._points (step, wall_time, value) "
            "SELECT step, wall_time, value FROM other._points WHERE id > 0 ORDER BY id"
        )
    else:
        target.execute(f"{with_ids} WHERE id > 0", (packed_shift,))
    return f"first_id + CASE WHEN loose THEN {loose_shift} ELSE {packed_shift} END"

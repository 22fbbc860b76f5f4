"""The scalars of one tag, in written order."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from dbimport.common.arrays import POINT, Array
from dbimport.events.columns import ROW
from dbimport.store.read import order
from dbimport.store.read.tags import ALL_STEPS, PointFilter, StepRange, TagRow, parameters
from dbimport.store.rows import among
from dbimport.store.scalars.layout import read_points

Landmark = Literal["min", "max", "last"]

_STRETCH_POINTS = 1 << 16  # segments are read together up to about this size

_SHOWN_SEGMENTS = "FROM _tag_segments WHERE tag_id = :tag_id AND (shown OR :orphans)"


def _landmark_sql(columns: str, condition: str, best_first: str) -> str:
    return f"""
        SELECT j.key, {columns} FROM json_each(:tag_ids) j CROSS JOIN _segments ON (loose, series_id, first_seq) = (
          SELECT loose, series_id, first_seq FROM _tag_segments
          WHERE tag_id = j.value AND (shown OR :orphans) AND {condition} ORDER BY {best_first} LIMIT 1)"""


_LANDMARKS = {  # the id, the step and the value. An earlier format's segments have only the id.
    "min": _landmark_sql(
        "first_id + min_at, step_of_min, min_value", "min_at NOT NULL", f"min_value, {order.SEGMENTS}"
    ),
    "max": _landmark_sql(
        "first_id + max_at, step_of_max, max_value", "max_at NOT NULL", f"max_value DESC, {order.SEGMENTS}"
    ),
    "last": _landmark_sql("first_id + count - 1, last_step, last_value", "1", order.SEGMENTS_NEWEST_FIRST),
}


class Stretch(NamedTuple):
    """Consecutive scalars of a tag."""

    points: Array  # of POINT
    orphaned: bool

    @classmethod
    def of(cls, rows: bytes, orphaned: bool, steps: StepRange) -> "Stretch":
        """Segments are read whole, so `rows` may have other steps too."""
        points = np.frombuffer(rows, POINT)
        return cls(points if steps == ALL_STEPS else points[steps.holds(points["step"])], orphaned)


class StepValue(NamedTuple):
    step: int
    value: float


@dataclass(slots=True)
class IdRange:
    first: int
    end: int
    orphaned: bool

    def is_continued_by(self, first_id: int, orphaned: bool) -> bool:
        return first_id == self.end and orphaned == self.orphaned and self.end - self.first < _STRETCH_POINTS


def stretches(tag: TagRow, wanted: PointFilter) -> Iterator[Stretch]:
    """In parts of bounded size."""
    for ids in id_ranges(tag, wanted):
        yield Stretch.of(read_points(tag.connection, ids.first, ids.end), ids.orphaned, wanted.steps)


def id_ranges(tag: TagRow, wanted: PointFilter) -> list[IdRange]:
    """Where its stretches are."""
    sql = f"""
        SELECT first_id, count, orphaned {_SHOWN_SEGMENTS} AND max_step >= :first AND min_step <= :last
        ORDER BY {order.SEGMENTS}"""
    ranges: list[IdRange] = []
    for first_id, size, orphaned in tag.connection.execute(sql, parameters(tag, wanted)):
        if ranges and ranges[-1].is_continued_by(first_id, orphaned):
            ranges[-1].end += size
        else:
            ranges.append(IdRange(first_id, first_id + size, bool(orphaned)))
    return ranges


def landmarks(tags: Iterable[TagRow], which: Landmark, orphans: bool) -> dict[TagRow, StepValue]:
    """The first lowest, the first highest or the last scalar of each that has one. The first two may be infinite.

    No point is scanned.
    """
    by_connection = defaultdict(list)
    for tag in tags:
        by_connection[tag.connection].append(tag)
    found = {}
    for connection, its_tags in by_connection.items():
        wanted = {"tag_ids": among(tag.tag_id for tag in its_tags), "orphans": orphans}
        for at, point_id, step, value in connection.execute(_LANDMARKS[which], wanted):
            if step is None:
                step, _, value = ROW.unpack(read_points(connection, point_id, point_id + 1))
            found[its_tags[at]] = StepValue(step, math.nan if value is None else value)
    return found


def count(tag: TagRow, orphans: bool) -> int:
    """Of its scalars."""
    sql = f"SELECT total(count) {_SHOWN_SEGMENTS}"
    return int(tag.connection.execute(sql, {"tag_id": tag.tag_id, "orphans": orphans}).fetchone()[0])


def step_range(tag: TagRow, orphans: bool) -> StepRange | None:
    """The lowest and the highest step of its scalars."""
    sql = f"SELECT min(min_step), max(max_step) {_SHOWN_SEGMENTS}"
    first, last = tag.connection.execute(sql, {"tag_id": tag.tag_id, "orphans": orphans}).fetchone()
    return None if first is None else StepRange(first, last)


def opening_at_or_below_zero(connection: sqlite3.Connection, series_ids: Iterable[int]) -> list[int]:
    """A quick sieve for the series whose first value may be 0 or less."""
    sql = """
        SELECT series_id FROM json_each(?)
        CROSS JOIN _segments ON loose IN (0, 1) AND series_id = value AND first_seq = 0
        WHERE min_value <= 0"""
    return [series_id for (series_id,) in connection.execute(sql, (among(series_ids),))]


def last_points(tag: TagRow, orphans: bool, count: int) -> Array:
    """As POINTs."""
    sql = f"SELECT first_id, count {_SHOWN_SEGMENTS} ORDER BY {order.SEGMENTS_NEWEST_FIRST} LIMIT :count"
    segments = tag.connection.execute(sql, {"tag_id": tag.tag_id, "orphans": orphans, "count": count}).fetchall()
    parts = []
    for first_id, size in segments:
        if count > 0:
            parts.append(read_points(tag.connection, first_id + max(0, size - count), first_id + size))
            count -= size
    return np.frombuffer(b"".join(reversed(parts)), POINT)

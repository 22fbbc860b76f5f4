"""Picks the points that a chart draws. The choice depends on the points alone, not on how they were imported."""

import bisect
import functools
import itertools
import math
import random
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from dbimport.events.columns import PACK_POINTS, ROW
from dbimport.store.read import order
from dbimport.store.rows import among
from dbimport.store.scalars.layout import PACKED, read_points

T = TypeVar("T")
Point = tuple[int, float | None, float | None]
"""Step, wall time and value, as SQLite returns them: None stands for NaN."""

_SEGMENTS = f"""
    SELECT first_id, count, min_value, min_at, max_value, max_at, nan_at
    FROM _tag_segments WHERE tag_id = ? AND shown ORDER BY {order.SEGMENTS}"""

_WITH_IDS = f"""
    SELECT step, wall_time, p.value, j.key FROM json_each(:ids) j CROSS JOIN _points p ON p.id = j.value
    UNION ALL
    SELECT step, wall_time, p.value, j.key FROM json_each(:ids) j
    CROSS JOIN _packed_points p ON pack_id = (j.value - {PACKED}) / {PACK_POINTS} AND slot = j.value % {PACK_POINTS}
    ORDER BY 4"""
_MAX_LANDMARKS = 5
_ALIKE_LENGTHS = 1.1  # tags that are logged together differ by a few points while their run is live


class _Segment(NamedTuple):
    """Consecutive points with consecutive ids, and how far into them the first of each kind of extreme is."""

    first_id: int
    points: int
    min_value: float
    min_at: int | None  # None if all its values are NaN
    max_value: float
    max_at: int | None
    nan_at: int | None


class _Outline(NamedTuple):
    """A tag's segments in written order, with the position of each one's first point."""

    segments: list[_Segment]
    starts: list[int]
    total: int


def evenly(items: Sequence[T], limit: int) -> Sequence[T]:
    """At most `limit` items, the last among them. 0 means all."""
    if not limit or len(items) <= limit:
        return items
    return [items[at * (len(items) - 1) // (limit - 1)] for at in range(limit)] if limit > 1 else items[-1:]


def scalars(connection: sqlite3.Connection, tag_id: int, limit: int, positions: list[int] | None = None) -> list[Point]:
    """At most `limit` points in written order: one from each interval, and the landmarks. 0 means all.

    The browser smooths a chart by averaging the points that it gets. So an interval's point is chosen without a look
    at its value: any preference for highs and lows would move the average.

    `positions`, from shared_positions(), replace that choice.
    """
    segments, starts, total = _outline(connection, tag_id)
    if positions is None:
        if not limit or total <= limit:
            parts = (read_points(connection, each.first_id, each.first_id + each.points) for each in segments)
            return list(ROW.iter_unpack(b"".join(parts)))
        landmarks = _landmarks(segments, starts, total)[:limit]
        positions = sorted({*landmarks, *_representatives(total, limit - _MAX_LANDMARKS)})

    ids = []
    for position in positions[: bisect.bisect_left(positions, total)]:
        index = bisect.bisect_right(starts, position) - 1
        ids.append(segments[index].first_id + position - starts[index])
    return _with_ids(connection, ids)


def _with_ids(connection: sqlite3.Connection, ids: list[int]) -> list[Point]:
    return [row[:-1] for row in connection.execute(_WITH_IDS, {"ids": among(ids)})]


def shared_positions(connection: sqlite3.Connection, tag_ids: list[int], limit: int) -> dict[int, list[int]]:
    """One choice for all tags of about one length, with the landmarks of each. By id, for those that need sampling."""
    outlines = {tag_id: _outline(connection, tag_id) for tag_id in tag_ids}
    groups: list[list[int]] = []
    previous_total = 0
    for tag_id in sorted(tag_ids, key=lambda each: outlines[each].total):
        if outlines[tag_id].total > previous_total * _ALIKE_LENGTHS:
            groups.append([])
        if previous_total := outlines[tag_id].total:
            groups[-1].append(tag_id)

    chosen: dict[int, list[int]] = {}
    for group in groups:
        total = outlines[group[-1]].total
        if not limit or total <= limit:
            continue
        by_rank = itertools.zip_longest(*(_landmarks(*outlines[tag_id]) for tag_id in reversed(group)))
        landmarks = list(dict.fromkeys(position for rank in by_rank for position in rank if position is not None))
        room = min(_MAX_LANDMARKS * len(group), max(limit // 2, _MAX_LANDMARKS), limit)
        chosen |= dict.fromkeys(group, sorted({*landmarks[:room], *_representatives(total, limit - room)}))
    return chosen


def _outline(connection: sqlite3.Connection, tag_id: int) -> _Outline:
    segments = list(map(_Segment._make, connection.execute(_SEGMENTS, (tag_id,))))
    starts = [0, *itertools.accumulate(segment.points for segment in segments)]
    return _Outline(segments, starts[:-1], total=starts[-1])


def _landmarks(segments: list[_Segment], starts: list[int], total: int) -> list[int]:
    """The positions of the last and first points, and of the first maximum, minimum and NaN: most wanted first."""
    highs = []
    lows = []
    nans = []
    for start, segment in zip(starts, segments, strict=True):
        if segment.min_at is not None and segment.max_at is not None:
            highs.append((-segment.max_value, start + segment.max_at))
            lows.append((segment.min_value, start + segment.min_at))
        if segment.nan_at is not None:
            nans.append(start + segment.nan_at)
    extremes = [position for _, position in (min(highs), min(lows))] if highs else []
    return list(dict.fromkeys([total - 1, 0, *extremes, *nans[:1]]))


def _representatives(total: int, max_intervals: int) -> list[int]:
    """One position in each interval. Their width is a power of two, so it holds until the series has doubled."""
    if max_intervals < 1:
        return []
    width = 1 << (math.ceil(total / max_intervals) - 1).bit_length()
    return [position for position in _one_in_each(max_intervals, width) if position < total]


@functools.lru_cache(maxsize=32)
def _one_in_each(intervals: int, width: int) -> tuple[int, ...]:
    """The place within each interval is random, since a fixed one would lock onto a period such as an epoch."""
    dice = random.Random(width)
    return tuple(interval * width + int(dice.random() * width) for interval in range(intervals))


_LAST_IDS = f"""
    SELECT j.value, (
      SELECT first_id + count - 1 FROM _tag_segments g WHERE g.tag_id = j.value AND shown
      ORDER BY {order.SEGMENTS_NEWEST_FIRST} LIMIT 1) FROM json_each(?) j"""


def last_scalars(connection: sqlite3.Connection, tag_ids: Iterable[int]) -> dict[int, Point]:
    """The last written point of each tag that has any to show."""
    ids = {tag_id: last for tag_id, last in connection.execute(_LAST_IDS, (among(tag_ids),)) if last is not None}
    return dict(zip(ids, _with_ids(connection, list(ids.values())), strict=True))

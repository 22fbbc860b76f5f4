"""Reads one series whole, and writes it again with some points left out or in another order."""

import sqlite3

import numpy as np

from dbimport.common.arrays import POINT, Array
from dbimport.events.columns import STRETCH
from dbimport.store.scalars import layout

_SEGMENT = np.dtype([(name, np.int64) for name in ("first_seq", "first_id", "count", "epoch", "orphaned")])


def read(connection: sqlite3.Connection, series_id: int) -> tuple[Array, Array]:
    """By seq: its POINTs, and which of them are orphans."""
    segments = _segments(connection, series_id)
    return _points_of(connection, segments), segments["orphaned"].repeat(segments["count"]) != 0


def rearrange(
    connection: sqlite3.Connection, series_id: int, order: Array, later_epochs: Array, unchanged: int
) -> None:
    """Rewrites the first segment that changes, all later ones and all loose ones at the end of the table."""
    segments = _segments(connection, series_id)
    is_loose = segments["first_id"] < 0
    moving = segments[is_loose | (segments["first_seq"] + segments["count"] > unchanged)]
    if not len(moving):
        return
    first_seq = int(moving["first_seq"][0])
    taken = order[first_seq:] - first_seq
    kept = _points_of(connection, moving)[taken].tobytes()
    epochs = (moving["epoch"].repeat(moving["count"]) + later_epochs[first_seq:])[taken]
    orphaned = moving["orphaned"].repeat(moving["count"])[taken]
    layout.delete_from(connection, series_id, first_seq)

    starts = np.flatnonzero(np.diff(epochs, prepend=-1) | np.diff(orphaned, prepend=-1))
    stretches = b"".join(
        STRETCH.pack(series_id, first_seq + start, count, epochs[start], orphaned[start])
        for start, count in zip(starts, np.diff(starts, append=len(epochs)), strict=True)
    )
    layout.add_points(connection, kept, stretches)


def deal_out(connection: sqlite3.Connection, series_id: int, shares: list[tuple[int, int]]) -> None:
    """Gives its points, in order, to some series: an id and a count for each. None of them is an orphan afterwards."""
    segments = _segments(connection, series_id)
    data = _points_of(connection, segments).tobytes()
    epochs = segments["epoch"].repeat(segments["count"])
    layout.delete_from(connection, series_id)
    stretches = []
    ends = np.cumsum([count for _, count in shares])
    for (taker, _), its_epochs in zip(shares, np.split(epochs, ends[:-1]), strict=True):
        numbers, starts, counts = np.unique(its_epochs, return_index=True, return_counts=True)
        stretches += [STRETCH.pack(taker, *each, 0) for each in zip(starts, counts, numbers, strict=True)]
    layout.add_points(connection, data, b"".join(stretches))


def _segments(connection: sqlite3.Connection, series_id: int) -> Array:
    sql = f"SELECT {', '.join(_SEGMENT.names or ())} FROM _segments WHERE {layout.OF_SERIES} ORDER BY first_seq"
    return np.fromiter(connection.execute(sql, (series_id,)), _SEGMENT)


def _points_of(connection: sqlite3.Connection, segments: Array) -> Array:
    ranges = segments[["first_id", "count"]].tolist()
    return np.frombuffer(
        b"".join(layout.read_points(connection, first, first + count) for first, count in ranges), POINT
    )

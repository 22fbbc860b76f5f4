"""Scalar points, and the segments that say whose they are.

Appending rows is the fastest thing that SQLite does, so points are appended in groups by series, and each group is
described by segments. A small poll would leave tiny segments for good. Its points go to negative ids instead, and are
packed once a series has enough of them. That way deletions never leave holes among the positive ids.
"""

import itertools
import operator
import sqlite3
from collections.abc import Callable

from dbimport.events import columns
from dbimport.events.columns import ROW
from dbimport.events.framing import Bytes
from dbimport.store import rows
from dbimport.store.series import Series

BLOCK_POINTS = 1024
OF_SERIES = "loose IN (0, 1) AND series_id = ?"  # finds a series' segments by their key
_FIRST_LOOSE_ID = -(2**46)  # small enough for exact arithmetic in a double
_INSERT_SIZES = (1024, 32, 1)
_SMALL_POLL_POINTS = 16  # from here on, a segment of their own costs less than moving them later


def _packing_threshold(series: Series) -> int:
    """Varies by series, so that a thousand live series do not all fall due in one poll."""
    return 24 + series.series_id % 32


class ScalarWriter:
    """Writes within one transaction. Nothing is certain to be in the tables before flush()."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._next_id = rows.next_id(connection, "_points")
        (last_loose,) = connection.execute("SELECT max(id) FROM _points WHERE id < 0").fetchone()
        self._next_loose_id: int = _FIRST_LOOSE_ID if last_loose is None else last_loose + 1
        self._rows = bytearray()
        self._parameters = {size: [0.0] * 3 * size for size in _INSERT_SIZES}
        self._loose_rows: list[tuple[float, ...]] = []
        self._loosened: set[int] = set()
        self._segments: list[tuple[object, ...]] = []

    def append(self, series: Series, epoch: int, data: Bytes) -> None:
        count = len(data) // ROW.size
        if series.points and count < _SMALL_POLL_POINTS and series.loose + count < _packing_threshold(series):
            self._describe(series, series.points, self._next_loose_id, epoch, False, data)
            self._loose_rows += [(at, *row) for at, row in enumerate(ROW.iter_unpack(data), self._next_loose_id)]
            self._next_loose_id += count
            self._loosened.add(series.series_id)
            series.loose += count
        elif series.loose:
            self._pack(series, epoch, data)
        else:
            self._append_packed(series, series.points, epoch, False, data)
        series.points += count

    def flush(self) -> None:
        self._insert_rows(_INSERT_SIZES)
        rows.insert(self._connection, "_points", self._loose_rows)
        rows.insert(self._connection, "_segments", self._segments)
        self._loose_rows, self._loosened, self._segments = [], set(), []

    def mark_orphans(self, series: Series, limit_of: Callable[[int], int | None]) -> int:
        """Orphans the points at or above their epoch's limit, restores the others, and returns how many orphans."""
        segments = self._connection.execute(
            f"SELECT first_seq, first_id, count, epoch, orphaned, min_step, max_step FROM _segments WHERE {OF_SERIES}",
            (series.series_id,),
        ).fetchall()
        orphans = 0
        for seq, first_id, count, epoch, was_orphaned, min_step, max_step in segments:
            limit = limit_of(epoch)
            if limit is not None and min_step < limit <= max_step:
                orphans += self._split(series, seq, first_id, count, epoch, limit)
                continue
            orphaned = limit is not None and min_step >= limit
            orphans += count * orphaned
            if orphaned != was_orphaned:
                self._connection.execute(
                    f"UPDATE _segments SET orphaned = ? WHERE {OF_SERIES} AND first_seq = ?",
                    (orphaned, series.series_id, seq),
                )
        self.flush()
        return orphans

    def _split(self, series: Series, seq: int, first_id: int, count: int, epoch: int, limit: int) -> int:
        self._connection.execute(f"DELETE FROM _segments WHERE {OF_SERIES} AND first_seq = ?", (series.series_id, seq))
        points = self._connection.execute(
            "SELECT step, wall_time, value FROM _points WHERE id >= ? AND id < ? ORDER BY id",
            (first_id, first_id + count),
        )
        orphans = done = 0
        for orphaned, group in itertools.groupby(points, key=lambda point: point[0] >= limit):
            stretch = list(group)
            self._describe(series, seq + done, first_id + done, epoch, orphaned, columns.pack_rows(stretch))
            done += len(stretch)
            orphans += len(stretch) * orphaned
        return orphans

    def _pack(self, series: Series, epoch: int, data: Bytes) -> None:
        """Moves a series' loose points to the end of the table, together with its new ones."""
        if series.series_id in self._loosened:
            self.flush()
        seq = series.points - series.loose
        loose = self._connection.execute(
            "SELECT epoch, orphaned, id, step, wall_time, value FROM _segments "
            "CROSS JOIN _points ON id >= first_id AND id < first_id + count "
            "WHERE loose = 1 AND series_id = ? ORDER BY first_seq, id",
            (series.series_id,),
        ).fetchall()
        self._connection.executemany("DELETE FROM _points WHERE id = ?", [point[2:3] for point in loose])
        self._connection.execute("DELETE FROM _segments WHERE loose = 1 AND series_id = ?", (series.series_id,))
        stretches = [
            (state, columns.pack_rows(point[3:] for point in points))
            for state, points in itertools.groupby(loose, key=operator.itemgetter(0, 1))
        ]
        if stretches[-1][0] == (epoch, False):
            data = stretches.pop()[1] + data
        for (its_epoch, orphaned), stretch in [*stretches, ((epoch, False), data)]:
            self._append_packed(series, seq, its_epoch, orphaned, stretch)
            seq += len(stretch) // ROW.size
        series.loose = 0

    def _append_packed(self, series: Series, seq: int, epoch: int, orphaned: bool, data: Bytes) -> None:
        self._describe(series, seq, self._next_id, epoch, orphaned, data)
        self._next_id += len(data) // ROW.size
        self._rows += data
        if len(self._rows) >= _INSERT_SIZES[0] * ROW.size:
            self._insert_rows(_INSERT_SIZES[:1])

    def _describe(self, series: Series, seq: int, first_id: int, epoch: int, orphaned: bool, data: Bytes) -> None:
        """Adds the segments for rows with consecutive ids."""
        start = 0
        while start < len(data):
            block = data[start : start + (BLOCK_POINTS - seq % BLOCK_POINTS) * ROW.size]
            count, extremes = len(block) // ROW.size, columns.extremes(block)
            self._segments.append(
                (int(first_id < 0), series.series_id, seq, first_id, count, epoch, int(orphaned), *extremes[1:])
            )
            if extremes[0] > series.newest_wall_time:
                series.newest_wall_time = extremes[0]
            if extremes[2] > series.max_step:
                series.max_step = extremes[2]
            start, seq, first_id = start + len(block), seq + count, first_id + count

    def _insert_rows(self, sizes: tuple[int, ...]) -> None:
        data, start = memoryview(self._rows), 0
        for size in sizes:
            statement, step = rows.insert_statement("_points (step, wall_time, value)", 3, size), size * ROW.size
            while start + step <= len(data):
                columns.fill(self._parameters[size], data[start : start + step])
                self._connection.execute(statement, self._parameters[size])
                start += step
        self._rows = bytearray(data[start:])

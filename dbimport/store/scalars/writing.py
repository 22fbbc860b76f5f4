"""Scalar points, and the segments that say whose they are.

Appending is the fastest thing that SQLite does, so points are appended in packs, in groups by series, and each group is
described by segments. A small poll would leave tiny segments for good. Its points are loose instead, and are packed
once a series has enough of them.
"""

import itertools
import operator
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from dbimport.events import columns
from dbimport.events.columns import ROW, STRETCH
from dbimport.store.scalars import layout
from dbimport.store.scalars.layout import OF_SERIES
from dbimport.store.write.series import Series

_FIRST_LOOSE_ID = -(2**46)  # small enough for exact arithmetic in a double
_SMALL_POLL_POINTS = 16  # from here on, a segment of their own costs less than moving them later


def _packing_threshold(series: Series) -> int:
    """Varies by series, so that a thousand live series do not all fall due in one poll."""
    return 24 + series.series_id % 32


@dataclass(slots=True)
class _Stretch:
    """Consecutive points of a series that can share a segment."""

    epoch: int
    orphaned: bool
    data: bytes  # packed as ROW


@dataclass(slots=True)
class _Pending:
    """Points that will be written together. The stretches describe exactly the rows of the pieces, in order."""

    stretches: list[bytes] = field(default_factory=list)  # packed as STRETCH
    pieces: list[bytes] = field(default_factory=list)  # packed as ROW

    def take(self) -> tuple[bytes, bytes]:
        """Returns their rows and their stretches, and starts afresh."""
        taken = b"".join(filter(None, self.pieces)), b"".join(self.stretches)  # one piece alone is not copied
        self.stretches.clear()
        self.pieces.clear()
        return taken


class ScalarWriter:
    """Writes within one transaction. Nothing is certain to be in the tables before flush()."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._packed = _Pending()
        self._loose = _Pending()
        self._loosened: set[int] = set()  # the series whose loose points are not all in the tables yet

    def append(self, data: bytes, groups: Iterable[tuple[Series, int, int]]) -> None:
        """`data` holds the rows of one series after another. `groups` says whose, of which epoch, and how many."""
        # The rows of `data` between these offsets go to the end of the table, in one piece.
        start = 0
        end = 0
        for series, epoch, count in groups:
            stays_loose = (
                series.points > 0 and count < _SMALL_POLL_POINTS and series.loose + count < _packing_threshold(series)
            )
            if stays_loose or series.loose:
                self._packed.pieces.append(data[start:end])
                start = end + count * ROW.size
                own_rows = data[end:start]
                if stays_loose:
                    self._add_loose(series, epoch, own_rows)
                else:
                    self._pack(series, epoch, own_rows)
            else:
                self._packed.stretches.append(STRETCH.pack(series.series_id, series.points, count, epoch, 0))
            series.points += count
            end += count * ROW.size
        self._packed.pieces.append(data[start:])

    def append_first(self, data: bytes, series_ids: range, epochs: Sequence[int], counts: Sequence[int]) -> None:
        """As append(), for series that had no points and have counted these already."""
        self._packed.stretches.append(columns.from_columns(series_ids, None, counts, epochs, None))
        self._packed.pieces.append(data)

    def flush(self) -> None:
        layout.add_points(self._connection, *self._packed.take())
        data, stretches = self._loose.take()
        if data:
            (last_id,) = self._connection.execute("SELECT max(id) FROM _points WHERE id < 0").fetchone()
            first_id = _FIRST_LOOSE_ID if last_id is None else last_id + 1
            layout.add_loose_points(self._connection, data, first_id)
            layout.add_segments(self._connection, columns.segments(data, stretches, first_id))
        self._loosened.clear()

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
            if orphaned:
                orphans += count
            if orphaned != was_orphaned:
                self._connection.execute(
                    f"UPDATE OR FAIL _segments SET orphaned = ? WHERE {OF_SERIES} AND first_seq = ?",
                    (orphaned, series.series_id, seq),
                )
        return orphans

    def _split(self, series: Series, seq: int, first_id: int, count: int, epoch: int, limit: int) -> int:
        """Cuts a segment wherever its steps cross the limit, and returns how many orphans it had."""
        self._connection.execute(f"DELETE FROM _segments WHERE {OF_SERIES} AND first_seq = ?", (series.series_id, seq))
        data = layout.read_points(self._connection, first_id, first_id + count)
        stretches = b""
        orphans = 0
        for orphaned, group in itertools.groupby(step >= limit for step, _, _ in ROW.iter_unpack(data)):
            size = len(list(group))
            stretches += STRETCH.pack(series.series_id, seq, size, epoch, orphaned)
            seq += size
            if orphaned:
                orphans += size
        if first_id < 0:
            layout.add_segments(self._connection, columns.segments(data, stretches, first_id))
        else:
            layout.delete_points(self._connection, [(first_id, first_id + count)])
            layout.add_points(self._connection, data, stretches)
        return orphans

    def _add_loose(self, series: Series, epoch: int, data: bytes) -> None:
        count = len(data) // ROW.size
        self._loose.stretches.append(STRETCH.pack(series.series_id, series.points, count, epoch, 0))
        self._loose.pieces.append(data)
        self._loosened.add(series.series_id)
        series.loose += count

    def _pack(self, series: Series, epoch: int, data: bytes) -> None:
        """Moves a series' loose points to the end of the table, together with its new ones."""
        if series.series_id in self._loosened:
            self.flush()
        stretches = self._take_loose(series)
        last = stretches[-1]
        if last.epoch == epoch and not last.orphaned:
            stretches.pop()
            data = last.data + data
        stretches.append(_Stretch(epoch, False, data))

        seq = series.points - series.loose
        for stretch in stretches:
            count = len(stretch.data) // ROW.size
            self._packed.stretches.append(STRETCH.pack(series.series_id, seq, count, stretch.epoch, stretch.orphaned))
            self._packed.pieces.append(stretch.data)
            seq += count
        series.loose = 0

    def _take_loose(self, series: Series) -> list[_Stretch]:
        """Deletes a series' loose points, and returns them in order."""
        points = self._connection.execute(
            "SELECT epoch, orphaned, id, step, wall_time, value FROM _segments "
            "CROSS JOIN _points ON id >= first_id AND id < first_id + count "
            "WHERE loose = 1 AND series_id = ? ORDER BY first_seq, id",
            (series.series_id,),
        ).fetchall()
        # The columns of that query, picked without a call into Python for each point.
        epoch_and_orphaned = operator.itemgetter(0, 1)
        id_alone = operator.itemgetter(slice(2, 3))
        step_time_and_value = operator.itemgetter(3, 4, 5)

        self._connection.executemany("DELETE FROM _points WHERE id = ?", map(id_alone, points))
        self._connection.execute("DELETE FROM _segments WHERE loose = 1 AND series_id = ?", (series.series_id,))
        return [
            _Stretch(epoch, orphaned, columns.pack_rows(map(step_time_and_value, alike)))
            for (epoch, orphaned), alike in itertools.groupby(points, key=epoch_and_orphaned)
        ]

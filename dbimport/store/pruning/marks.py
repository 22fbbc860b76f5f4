"""The tables _pruned and _pruned_series: which points of a file were pruned.

A point's mark is its step, the bits of its wall time, and how many points of the series had both before it. Unlike
seq, that stays the same when damage elsewhere in the file heals. A mark takes a few bytes once packed.
"""

import sqlite3
import zlib
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array

_MARK_WIDTH = 3
_NOT_READ_YET = -1
_OF_SERIES = "run_id = :run_id AND file_id = :file_id AND tag_name = :tag AND plugin_name = :plugin AND kind = :kind"


class SeriesKey(NamedTuple):
    """One tag in one file. All but `series_id` outlive a rebuild, and a join or its undoing."""

    series_id: int
    run_id: int  # of the file's directory
    file_id: int
    tag: str  # as the file has it, without a piece's prefix
    plugin: str
    kind: str


class Logged(NamedTuple):
    """The marks of the points that a series still has, and their positions among all that it has logged."""

    marks: Array
    places: Array  # what seq would be if nothing had been pruned
    total: int  # pruned points included


class Pruned(NamedTuple):
    """The pruned points of a series."""

    marks: Array
    places: Array  # of each mark among all logged points, or _NOT_READ_YET while its file is being read again

    @property
    def unplaced(self) -> Array:
        """The marks of the points that a rebuild of the file has not read yet."""
        marks: Array = self.marks[self.places == _NOT_READ_YET]
        return marks

    @property
    def placed(self) -> Array:
        places: Array = self.places[self.places != _NOT_READ_YET]
        return places

    def locate(self, steps: Array, wall_times: Array) -> Logged:
        """Takes all the stored points of the series, in order."""
        is_placed = self.places != _NOT_READ_YET
        total = len(steps) + int(is_placed.sum())
        is_stored = np.ones(total, bool)
        is_stored[self.places[is_placed]] = False
        marks = np.empty((total, _MARK_WIDTH), np.int64)
        marks[self.places[is_placed]] = self.marks[is_placed]
        marks[is_stored, 0] = steps
        marks[is_stored, 1] = time_bits(wall_times)
        marks[:, 2] = equals_before(marks[:, 0], marks[:, 1])
        return Logged(marks[is_stored], np.flatnonzero(is_stored), total)

    def including(self, marks: Array, places: Array) -> "Pruned":
        """These pruned points and some more."""
        is_placed = self.places != _NOT_READ_YET
        unplaced = self.unplaced[~are_among(self.unplaced, marks)]
        return Pruned(
            np.concatenate([self.marks[is_placed], marks, unplaced]),
            np.concatenate([self.places[is_placed], places, np.full(len(unplaced), _NOT_READ_YET)]),
        )


def time_bits(wall_times: Array) -> Array:
    return np.where(np.isnan(wall_times), np.nan, wall_times).view(np.int64)  # one NaN for all


def equals_before(steps: Array, times: Array) -> Array:
    """For each point, how many earlier ones have its step and its wall time."""
    order = np.lexsort((times, steps))  # stable
    ranks = np.arange(len(order))
    is_repeat = np.zeros(len(order), bool)
    is_repeat[1:] = (np.diff(steps[order]) == 0) & (np.diff(times[order]) == 0)
    counts = np.empty(len(order), np.int64)
    counts[order] = ranks - np.maximum.accumulate(np.where(is_repeat, 0, ranks))
    return counts


def are_among(marks: Array, others: Array) -> Array:
    whole = np.dtype((np.void, _MARK_WIDTH * marks.itemsize))
    return np.isin(np.ascontiguousarray(marks).view(whole).ravel(), np.ascontiguousarray(others).view(whole).ravel())


def load(connection: sqlite3.Connection, series: SeriesKey) -> Pruned:
    found = connection.execute(
        f"SELECT marks, places FROM _pruned LEFT JOIN _pruned_series ON series_id = :series_id WHERE {_OF_SERIES}",
        series._asdict(),
    ).fetchone()
    if found is None:
        return Pruned(np.empty((0, _MARK_WIDTH), np.int64), np.empty(0, np.int64))
    packed_marks, packed_places = found
    marks = _unpack(packed_marks, _MARK_WIDTH)
    return Pruned(marks, _unpack(packed_places, 1).ravel() if packed_places else np.full(len(marks), _NOT_READ_YET))


def save(connection: sqlite3.Connection, series: SeriesKey, pruned: Pruned) -> None:
    connection.execute(
        "INSERT INTO _pruned (run_id, file_id, tag_name, plugin_name, kind, end_offset, marks) "
        "SELECT :run_id, :file_id, :tag, :plugin, :kind, consumed, :marks FROM _files WHERE file_id = :file_id "
        "ON CONFLICT DO UPDATE SET end_offset = max(end_offset, excluded.end_offset), marks = excluded.marks",
        series._asdict() | {"marks": _pack(pruned.marks)},
    )
    connection.execute(
        "INSERT OR REPLACE INTO _pruned_series (series_id, pruned, places) VALUES (?, ?, ?)",
        (series.series_id, int((pruned.places != _NOT_READ_YET).sum()), _pack(pruned.places.reshape(-1, 1))),
    )


def _pack(table: Array) -> bytes:
    """Stores each row as its difference from the one before, a byte position at a time, which compresses well."""
    differences = np.ascontiguousarray(np.diff(table, axis=0, prepend=0), "<i8")
    return zlib.compress(differences.view(np.uint8).T.tobytes())


def _unpack(packed: bytes, width: int) -> Array:
    by_byte = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(8 * width, -1)
    return np.ascontiguousarray(by_byte.T).view("<i8").cumsum(axis=0)

"""Reads many series at once into one array, with a few statements for all, so that NumPy does the looping."""

import itertools
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import POINT, Array
from dbimport.events import columns
from dbimport.store.read import order
from dbimport.store.read.outlines import Outline
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.store.rows import among
from dbimport.store.scalars.ahead import Readers
from dbimport.store.scalars.layout import PACKED

_ROW = np.dtype((np.void, columns.ROW.size))
_SEGMENT = np.dtype([("series", np.int64), ("first_id", np.int64), ("count", np.int64)])

_SEGMENTS = f"""
    SELECT j.key, first_id, count FROM json_each(:tag_ids) j CROSS JOIN _tag_segments g ON g.tag_id = j.value
    WHERE (shown OR :orphans) AND max_step >= :first AND min_step <= :last ORDER BY j.key, {order.SEGMENTS}"""
BATCH_POINTS = 1 << 17


class Batch(NamedTuple):
    """The scalars of several series, one series after another, each in written order."""

    series: Array  # their positions in the caller's list. Only the last may go on in the next batch.
    sizes: Array  # how many rows each has here
    rows: Array  # of events.columns.ROW


def batches(state: Snapshot, series: Sequence[Outline], wanted: PointFilter, batch_points: int) -> Iterator[Batch]:
    """Only a series of over `batch_points` is split, and no batch has much over twice as many.

    Segments are read whole, so a batch may also hold points outside the range of steps.
    """
    readers = state.own(Readers)
    begun: list[Callable[[], Batch]] = []  # the next is read while the caller works on one
    shards = np.array([each.run.shard for each in series])
    for shard, connection in enumerate(state.connections):
        positions = np.flatnonzero(shards == shard)
        segments = _segments(connection, [series[at].tag_id for at in positions.tolist()], wanted)
        for part in _cut(segments, batch_points):
            begun.append(_begin(readers, connection, part, positions))
            if len(begun) > 1:
                yield begun.pop(0)()
    yield from (finish() for finish in begun)


def _segments(connection: sqlite3.Connection, tag_ids: list[int], wanted: PointFilter) -> Array:
    parameters = {"tag_ids": among(tag_ids), "orphans": wanted.orphans, **wanted.steps._asdict()}
    return np.fromiter(connection.execute(_SEGMENTS, parameters), _SEGMENT)


def _firsts(values: Array) -> Array:
    """Where each stretch of equal values begins."""
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))


def _cut(segments: Array, batch_points: int) -> Iterator[Array]:
    if not len(segments):
        return
    offsets = np.cumsum(segments["count"]) - segments["count"]
    firsts = _firsts(segments["series"])
    series_offsets = offsets[firsts].repeat(np.diff(firsts, append=len(segments)))
    part_offsets = offsets - (offsets - series_offsets) % batch_points
    for first, end in itertools.pairwise([*_firsts(part_offsets // batch_points), len(segments)]):
        yield segments[first:end]


def _begin(readers: Readers, connection: sqlite3.Connection, segments: Array, positions: Array) -> Callable[[], Batch]:
    """Reads in the order of ids, where most segments adjoin, and then puts the rows in the order of `segments`."""
    by_id = np.argsort(segments["first_id"])
    first_ids = segments["first_id"][by_id]
    counts = segments["count"][by_id]
    counts += np.where(first_ids >= PACKED, -counts % columns.PACK_POINTS, 0)  # with the unused slots
    read_offsets = np.cumsum(counts) - counts
    firsts = _firsts(first_ids - read_offsets)
    ranges = zip(first_ids[firsts].tolist(), np.add.reduceat(counts, firsts).tolist(), strict=True)
    begun = [readers.begin(connection, first, first + count) for first, count in ranges]

    def finish() -> Batch:
        rows = np.frombuffer(b"".join(wait_for_rows() for wait_for_rows in begun), _ROW)
        total = segments["count"].sum()
        shifts = read_offsets[np.argsort(by_id)] - (np.cumsum(segments["count"]) - segments["count"])
        in_order = rows.take(np.arange(total) + shifts.repeat(segments["count"])) if shifts.any() else rows[:total]
        starts = _firsts(segments["series"])
        return Batch(positions[segments["series"][starts]], np.add.reduceat(segments["count"], starts), in_order)

    return finish


class Ragged:
    """The points of several series, one series after another. None is empty, and none comes twice."""

    def __init__(self, series: Array, sizes: Array, points: Array) -> None:
        self.series = series  # their positions in the list that was read
        self.sizes = sizes
        self.ends = np.cumsum(sizes)
        self.starts = self.ends - sizes
        self.points = points  # of POINT
        self.steps = points["step"]
        self.values = np.ascontiguousarray(points["value"])

    def only(self, kept: Array) -> "Ragged":
        if kept.all():
            return self
        sizes = self.count(kept)
        return Ragged(self.series[sizes > 0], sizes[sizes > 0], self.points[kept])

    def spread(self, by_series: Array) -> Array:
        """Gives each point the value of its series."""
        return by_series.repeat(self.sizes)

    def count(self, marked: Array) -> Array:
        return np.add.reduceat(marked, self.starts, dtype=np.int64)

    def first(self, marked: Array) -> Array:
        """The index of each series' first marked point, or else its end."""
        found = np.append(np.flatnonzero(marked), len(marked))
        firsts: Array = found[np.searchsorted(found, self.starts)]
        return firsts.clip(max=self.ends)

    def after_last(self, marked: Array) -> Array:
        """The index after each series' last marked point, or else its start."""
        found = np.append(0, np.flatnonzero(marked) + 1)
        afters: Array = found[np.searchsorted(found, self.ends, "right") - 1]
        return afters.clip(min=self.starts)


def read(
    state: Snapshot, series: Sequence[Outline], wanted: PointFilter, batch_points: int = BATCH_POINTS
) -> Iterator[Ragged]:
    """In batches of bounded size. A long series goes on at the start of the next."""
    for batch in batches(state, series, wanted, batch_points):
        whole = Ragged(batch.series, batch.sizes, batch.rows.view(POINT))
        chosen = whole.only(wanted.steps.holds(whole.steps))
        if len(chosen.series):
            yield chosen

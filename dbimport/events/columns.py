"""Scalar points as packed bytes, so that no Python object exists for a point until SQLite needs one.

The kernel has a twin of each python_ function here. These are the fallback, and the reference in tests.
"""

import array
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Sequence

from dbimport import native
from dbimport.events.framing import Bytes

ROW = struct.Struct("=qdd")
"""Step, wall time, value."""
POINT = struct.Struct("=IIqdd")
"""The index of a key and of a record in one batch, then a ROW."""
GROUP = struct.Struct("=qqqdqd")
"""The index of a group of points, how many they are, then their Summary."""
STRETCH = struct.Struct("=qqqqq")
"""Consecutive points of a series: its id, the first's seq, how many they are, their epoch, and 1 if orphaned."""
SEGMENT = struct.Struct("=qqqqqqqqqdddddqqqqd")
"""A row of the table _segments. Positions are doubles, so that they can be NaN, which is stored as NULL."""

StoredRow = tuple[int, float | None, float | None]
"""A ROW as SQLite returns it, with None for NaN."""
Chunk = tuple[bytes, bytes, int]
"""POINTs, a packed index for each of their keys, and a number to add to those, which gives each key's group."""
Summary = tuple[int, float, int, float]
"""Of some points: the first's step and wall time, the highest step, and the newest usable wall time or 0."""

BLOCK_POINTS = 1024  # no segment spans a multiple of this in seq
PACK_POINTS = 16


def is_usable_time(wall_time: float | None) -> bool:
    return wall_time is not None and 0 < wall_time < math.inf


def pack_indexes(indexes: list[int]) -> bytes:
    return struct.pack(f"={len(indexes)}I", *indexes)


def to_columns(layout: struct.Struct, records: bytes) -> list[Sequence[int]]:
    """The columns of packed records. A double appears as the integer with the same bits."""
    width = layout.size // 8
    cells = array.array("q", records)
    return [cells[at::width] for at in range(width)]


def from_columns(first: Sequence[int], *others: Sequence[int] | None) -> bytes:
    """Packs columns of one length into records. None stands for zeros."""
    width = 1 + len(others)
    cells = array.array("q", bytes(8 * width * len(first)))
    for at, column in enumerate((first, *others)):
        if column:
            cells[at::width] = array.array("q", column)
    return cells.tobytes()


def python_pack_rows(rows: Iterable[StoredRow]) -> bytes:
    """Packs rows as SQLite returns them, with NULL for NaN."""
    return b"".join(
        ROW.pack(step, math.nan if wall_time is None else wall_time, math.nan if value is None else value)
        for step, wall_time, value in rows
    )


def python_group(chunks: tuple[Chunk, ...], groups: int) -> tuple[bytes, bytes]:
    """Sorts points into groups, keeping their order. Returns the rows, and a GROUP for each that is not empty."""
    rows = [bytearray() for _ in range(groups)]
    for points, table, base in chunks:
        targets = [rows[base + index] for index in memoryview(table).cast("I")]
        for key, row in struct.iter_unpack(f"=I4x{ROW.size}s", points):  # a POINT, without its record
            targets[key] += row
    found = [
        GROUP.pack(index, len(group_rows) // ROW.size, *_summarize_rows(memoryview(group_rows)))
        for index, group_rows in enumerate(rows)
        if group_rows
    ]
    return b"".join(rows), b"".join(found)


def _summarize_rows(rows: memoryview) -> Summary:
    return summarize(rows.cast("q")[::3].tolist(), list(rows.cast("d")[1::3].tolist()))


def summarize(steps: list[int], wall_times: list[float]) -> Summary:
    newest = max(wall_times)
    if not is_usable_time(newest):
        newest = max(filter(is_usable_time, wall_times), default=0.0)
    return steps[0], wall_times[0], max(steps), newest


def python_segments(rows: Bytes, stretches: Bytes, first_id: int) -> bytes:
    """The SEGMENTs of rows that belong to one STRETCH after another. With positive ids, each begins a pack."""
    segments = []
    rest = memoryview(rows)
    for series_id, seq, count, epoch, orphaned in STRETCH.iter_unpack(stretches):
        end = seq + count
        while seq < end:
            size = min(end - seq, BLOCK_POINTS - seq % BLOCK_POINTS)
            extremes = _extremes(rest[: size * ROW.size])
            is_loose = first_id < 0
            segments.append(SEGMENT.pack(is_loose, series_id, seq, first_id, size, epoch, orphaned, *extremes))
            rest = rest[size * ROW.size :]
            seq += size
            first_id += size
            first_id += -first_id % PACK_POINTS if first_id > 0 else 0
    return b"".join(segments)


def _extremes(rows: memoryview) -> tuple[float, ...]:
    """The fields of a SEGMENT from min_step on."""
    steps = rows.cast("q")[::3].tolist()
    values: list[float] = list(rows.cast("d")[2::3].tolist())
    numbers = list(itertools.filterfalse(math.isnan, values))
    nan_at = list(map(math.isnan, values)).index(True) if len(numbers) < len(values) else math.nan
    if not numbers:
        return min(steps), max(steps), *[math.nan] * 4, nan_at, steps[0], steps[-1], 0, 0, values[-1]
    low = min(numbers)
    high = max(numbers)
    min_at = values.index(low)
    max_at = values.index(high)
    landmarks = (steps[0], steps[-1], steps[min_at], steps[max_at], values[-1])
    return min(steps), max(steps), low, high, min_at, max_at, nan_at, *landmarks


group: Callable[[tuple[Chunk, ...], int], tuple[bytes, bytes]] = python_group
segments: Callable[[Bytes, Bytes, int], bytes] = python_segments
pack_rows: Callable[[Iterable[StoredRow]], bytes] = python_pack_rows
if native.AVAILABLE:
    group = native.kernel.group
    segments = native.kernel.segments
    pack_rows = native.kernel.pack_rows

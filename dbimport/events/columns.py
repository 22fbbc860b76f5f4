"""Scalar points as packed bytes, so that no Python object exists for a point until SQLite needs one.

The kernel has a twin of each python_ function here. These are the fallback, and the reference in tests.
"""

import itertools
import math
import struct
from collections.abc import Callable, Iterable

from dbimport.events import native
from dbimport.events.framing import Bytes

ROW = struct.Struct("=qdd")
"""Step, wall time, value."""
POINT = struct.Struct("=IIqdd")
"""The index of a key and of a record in one batch, then a ROW."""

StoredRow = tuple[int, float | None, float | None]
Extremes = tuple[float, int, int, float, float, int | None, int | None, int | None]
"""The newest usable wall time (0 if none), min and max step, min and max value, and where the first min, max and
NaN are."""


def is_usable_time(wall_time: float | None) -> bool:
    return wall_time is not None and 0 < wall_time < math.inf


def pack_indexes(indexes: list[int]) -> bytes:
    return struct.pack(f"={len(indexes)}I", *indexes)


def python_pack_rows(rows: Iterable[StoredRow]) -> bytes:
    """Packs rows as SQLite returns them, with NULL for NaN."""
    return b"".join(
        ROW.pack(step, math.nan if wall_time is None else wall_time, math.nan if value is None else value)
        for step, wall_time, value in rows
    )


def python_group(chunks: tuple[tuple[bytes, bytes], ...], groups: int) -> tuple[bytes, list[int]]:
    """Sorts points into groups, keeping their order. Returns the rows and the size of each group.

    Each chunk is points, and packed indexes that give the group of each of its keys.
    """
    rows = [bytearray() for _ in range(groups)]
    for points, table in chunks:
        targets = [rows[index] for index in memoryview(table).cast("I")]
        for key, row in struct.iter_unpack(f"=I4x{ROW.size}s", points):
            targets[key] += row
    return b"".join(rows), [len(group) // ROW.size for group in rows]


def python_extremes(rows: Bytes) -> Extremes:
    steps = memoryview(rows).cast("q")[::3].tolist()
    wall_times: list[float] = list(memoryview(rows).cast("d")[1::3].tolist())
    values: list[float] = list(memoryview(rows).cast("d")[2::3].tolist())
    newest = max(wall_times)
    if not is_usable_time(newest):
        newest = max(filter(is_usable_time, wall_times), default=0.0)
    numbers = list(itertools.filterfalse(math.isnan, values))
    nan_at = list(map(math.isnan, values)).index(True) if len(numbers) < len(values) else None
    if not numbers:
        return newest, min(steps), max(steps), math.nan, math.nan, None, None, nan_at
    low, high = min(numbers), max(numbers)
    return newest, min(steps), max(steps), low, high, values.index(low), values.index(high), nan_at


def python_fill(parameters: list[float], rows: Bytes) -> None:
    """Sets the parameters of an INSERT of many rows, in a list of the right size. Its twin may give steps as floats."""
    parameters[:] = memoryview(rows).cast("d").tolist()
    parameters[::3] = memoryview(rows).cast("q")[::3].tolist()


group: Callable[[tuple[tuple[bytes, bytes], ...], int], tuple[bytes, list[int]]] = python_group
extremes: Callable[[Bytes], Extremes] = python_extremes
fill: Callable[[list[float], Bytes], None] = python_fill
pack_rows: Callable[[Iterable[StoredRow]], bytes] = python_pack_rows
if native.AVAILABLE:
    pack_rows = native.kernel.pack_rows
    group, extremes, fill = native.kernel.group, native.kernel.extremes, native.kernel.fill

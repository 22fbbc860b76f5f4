"""Finds the trials that share one file, and gives each earlier one a row of _files, so that it is judged as a file.

A file is cut where it logs other settings and its busiest curve then goes back. That is known from the first point
after the settings, so it does not matter when imports ran. The file's own row keeps the last trial, which may still
grow.
"""

import itertools
import math
import sqlite3
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.store import files, rows
from dbimport.store.jobs.trials import Record, changes_in
from dbimport.store.pruning import dropping, marks
from dbimport.store.pruning.marks import Pruned, SeriesKey
from dbimport.store.records import FileState
from dbimport.store.scalars import editing

_SERIES = """
    SELECT series_id, f.run_id, file_id, tag_name, plugin_name, kind
    FROM _files f CROSS JOIN Tags t ON t.run_id = f.run_id CROSS JOIN _series USING (tag_id, file_id) WHERE file_id =
      ?"""
_DESCRIBE = """
    INSERT OR REPLACE INTO _series (series_id, tag_id, file_id, first_step, first_wall_time, max_step, newest_wall_time,
                                    points, orphans, loose, max_parts, cutoff)
    SELECT ?, tag_id, ?, ?, ?, ?, ?, ?, 0, 0, max_parts, 0x7fffffffffffffff FROM _series WHERE series_id = ?"""


class _Logged(NamedTuple):
    """All that a series has logged, pruned points included."""

    key: SeriesKey
    steps: Array
    times: Array
    is_stored: Array
    pruned: Pruned

    @classmethod
    def read(cls, connection: sqlite3.Connection, key: SeriesKey) -> "_Logged":
        points = dropping.read(connection, key)
        pruned = marks.load(connection, key)
        stored = pruned.locate(points.steps, points.wall_times)
        order = np.argsort(np.concatenate([stored.places, pruned.placed]))
        all_marks = np.concatenate([stored.marks, pruned.marks[pruned.places >= 0]])[order]
        return cls(key, all_marks[:, 0], all_marks[:, 1].copy().view(float), order < len(stored.places), pruned)


def cut(connection: sqlite3.Connection, file_id: int, records: list[Record]) -> list[int]:
    """Returns the ids of the new rows, oldest first. The file's series must not be folded into a joined run."""
    keys = list(map(SeriesKey._make, connection.execute(_SERIES, (file_id,))))
    series = [_Logged.read(connection, key) for key in keys]
    boundaries = _boundaries([each for each in series if each.key.kind == "scalar" and len(each.steps)], records)
    trials_of_points = [np.searchsorted(boundaries, each.times, "right") for each in series]
    if not boundaries or any((np.diff(trials) < 0).any() for trials in trials_of_points):
        return []  # wall times that go back would not say where a point belongs if the file were read again
    run_id, name = connection.execute("SELECT run_id, name FROM _files WHERE file_id = ?", (file_id,)).fetchone()
    first_time = min(float(each.times[0]) for each in series if len(each.times))
    new_ids = list(itertools.islice(itertools.count(rows.next_id(connection, "_files")), len(boundaries)))
    ranges = list(zip(new_ids, [first_time, *boundaries], boundaries, strict=False))
    files.save(connection, {run_id: [FileState(new_id, name, since) for new_id, since, _ in ranges]})
    rows.insert(connection, "_cuts", "file_id, since, until, whole_id", [(*each, file_id) for each in ranges])
    for each, trials in zip(series, trials_of_points, strict=True):
        _divide(connection, each, np.array([*new_ids, file_id])[trials])
    return new_ids


def _boundaries(scalars: list[_Logged], records: list[Record]) -> list[float]:
    """The wall times at which later trials begin."""
    if not scalars:
        return []
    all_times = np.sort(np.concatenate([each.times for each in scalars]))
    curves = [each for each in scalars if len(each.steps) > 1] or scalars
    settings_come_first = records[0].wall_time <= min(each.times[min(1, len(each.times) - 1)] for each in curves)
    record_times = np.array([record.wall_time for record in records])
    found = [-math.inf]
    for before, changed in changes_in(records):
        if settings_come_first:  # with the other settings that were logged since the last scalar
            last_scalar = all_times[: np.searchsorted(all_times, changed)].max(initial=-math.inf)
            boundary = float(record_times[np.searchsorted(record_times, last_scalar, "right")])
        else:
            boundary = math.nextafter(before, math.inf)
        places = [np.searchsorted(each.times, [found[-1], boundary]) for each in scalars]
        busiest, (start, end) = max(zip(scalars, places, strict=True), key=lambda pair: pair[1][1] - pair[1][0])
        if start < end < len(busiest.steps) and busiest.steps[end] <= busiest.steps[end - 1]:
            found.append(boundary)
    return found[1:]


def _divide(connection: sqlite3.Connection, series: _Logged, file_ids: Array) -> None:
    """`file_ids` has one for each point. The cutoff is one that no verdict gives, so that each part is judged anew."""
    key = series.key
    starts = np.flatnonzero(np.diff(file_ids, prepend=-1)).tolist()
    new_ids = itertools.count(rows.next_id(connection, "_series"))
    connection.execute(
        "DELETE FROM _pruned WHERE (run_id, file_id, tag_name, plugin_name, kind) = (?, ?, ?, ?, ?)", key[1:]
    )
    shares = []
    for start, end in itertools.pairwise([*starts, len(file_ids)]):
        part = key._replace(series_id=next(new_ids), file_id=int(file_ids[start]))
        steps, times = series.steps[start:end], series.times[start:end]
        stored = int(series.is_stored[start:end].sum())
        summary = (int(steps[0]), float(times[0]), int(steps.max()), float(times[np.isfinite(times)].max(initial=0)))
        connection.execute(_DESCRIBE, (part.series_id, part.file_id, *summary, stored, key.series_id))
        is_its = (series.pruned.places >= start) & (series.pruned.places < end)
        if is_its.any():
            marks.save(connection, part, Pruned(series.pruned.marks[is_its], series.pruned.places[is_its] - start))
        shares.append((part.series_id, stored))
    if key.kind == "scalar":
        editing.deal_out(connection, key.series_id, shares)
    else:
        item_ids = dropping.read(connection, key).item_ids.tolist()
        places = ((taker, seq) for taker, count in shares for seq in range(count))
        connection.executemany(
            "UPDATE _items SET series_id = ?, seq = ?, orphaned = 0 WHERE item_id = ?",
            [(*place, item_id) for place, item_id in zip(places, item_ids, strict=True)],
        )
    for table in ("_series", "_pruned_series"):
        connection.execute(f"DELETE FROM {table} WHERE series_id = ?", (key.series_id,))

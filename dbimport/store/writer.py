"""The one commit path.

Batches gather in memory and are written by commit(). Its transaction holds rows, tag metadata and file offsets
together, so every event is stored exactly once whatever kills the process. The write lock is held only meanwhile.
"""

import itertools
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from dbimport.events import columns
from dbimport.events.columns import POINT, Summary, is_usable_time
from dbimport.events.model import Item, Problem, Tag
from dbimport.store import catalog, deletion, files, restarts, rows
from dbimport.store.checkpoints import Checkpointer
from dbimport.store.connection import Store
from dbimport.store.items import ItemWriter
from dbimport.store.scalars import ScalarWriter
from dbimport.store.series import RunSeries, SeriesTable
from dbimport.store.state import EventBatch, FileChanged, FileRewound, FileState, LedgerChunk, Note, PathState, Run

MIN_COMMIT_BYTES = 6 << 20
MAX_COMMIT_BYTES = 28 << 20
_BYTES_PER_TAG = 256 * POINT.size  # a run with many tags commits later, so that its segments are not tiny
COMMIT_SECONDS = 1.0
_ROW_OBJECT_BYTES = 300  # roughly what an item or a tag costs in memory besides its data


@dataclass(slots=True)
class _Epoch:
    """The points of one file between two STARTs."""

    groups: dict[Tag, int] = field(default_factory=lambda: defaultdict(itertools.count().__next__))
    chunks: list[tuple[bytes, bytes]] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)


_Placed = tuple[RunSeries, int, int, _Epoch]
"""An epoch's points, after their run, file id and epoch."""


@dataclass(slots=True)
class _RunChanges:
    files: dict[int, FileState] = field(default_factory=dict)
    tags: list[Tag] = field(default_factory=list)
    epochs: dict[tuple[int, int], _Epoch] = field(default_factory=lambda: defaultdict(_Epoch))


@dataclass(slots=True)
class _Changes:
    since: float = field(default_factory=time.monotonic)
    row_bytes: int = 0  # these cost time to write
    data_bytes: int = 0  # of blobs and the like, which cost little but room
    runs: dict[Run, _RunChanges] = field(default_factory=lambda: defaultdict(_RunChanges))
    restarted_files: set[int] = field(default_factory=set)
    rewound: list[FileRewound] = field(default_factory=list)
    paths: dict[tuple[int, str], PathState | None] = field(default_factory=dict)
    ledger: list[tuple[int, LedgerChunk]] = field(default_factory=list)
    problems: list[tuple[int, list[tuple[Problem, int | None]]]] = field(default_factory=list)
    session_logs: list[tuple[object, ...]] = field(default_factory=list)


class SqliteWriter:
    def __init__(self, store: Store) -> None:
        self._store, self._checkpointer = store, Checkpointer(store.connection)
        self._commit_bytes = MIN_COMMIT_BYTES // 3  # until the first commit, SQLite has nothing to do
        self._changes = _Changes()

    def add_batch(self, batch: EventBatch) -> None:
        changes, decoded, file = self._changes, batch.decoded, batch.file
        run = changes.runs[batch.run]
        run.files[file.file_id] = file
        run.tags += decoded.new_tags
        epoch = run.epochs[file.file_id, batch.epoch]
        if decoded.points:
            epoch.chunks.append(
                (decoded.points, columns.pack_indexes(list(map(epoch.groups.__getitem__, decoded.keys))))
            )
        epoch.items += decoded.items
        changes.ledger.append((file.file_id, LedgerChunk(batch.offset, file.consumed, decoded.digests)))
        if problems := batch.problems():
            changes.problems.append((file.file_id, problems))
        changes.session_logs += [(file.file_id, batch.epoch, *log) for log in decoded.session_logs]
        if decoded.ends_with_start:
            changes.restarted_files.add(file.file_id)

        objects = 1 + len(decoded.items) + len(decoded.new_tags) + len(problems) + len(decoded.session_logs)
        changes.row_bytes += len(decoded.points) + objects * _ROW_OBJECT_BYTES
        changes.data_bytes += decoded.item_bytes
        if (
            changes.row_bytes >= max(self._commit_bytes, len(epoch.groups) * _BYTES_PER_TAG)
            or changes.row_bytes + changes.data_bytes >= MAX_COMMIT_BYTES
            or time.monotonic() - changes.since >= COMMIT_SECONDS
        ):
            self._commit_bytes = MIN_COMMIT_BYTES
            self._checkpointer.before_large_commit()
            self.commit()

    def add_note(self, note: Note) -> None:
        if isinstance(note, FileRewound):
            if note.run in self._changes.runs:
                self.commit()
            self._changes.rewound.append(note)
        elif not isinstance(note, FileChanged):
            self._changes.paths[note.run.run_id, note.name] = note.path
            return
        elif note.problem:
            self._changes.problems.append((note.file.file_id, [(note.problem, None)]))
        self._changes.runs[note.run].files[note.file.file_id] = note.file

    def commit(self) -> None:
        changes = self._changes
        if not (changes.runs or changes.paths):
            return
        with self._store.transaction() as connection:
            for run, its in changes.runs.items():
                if run.name is None and not all(file.barred for file in its.files.values()):
                    catalog.publish_runs(connection, [run])
            frees_blobs = False
            for run, file, keep in changes.rewound:
                frees_blobs |= deletion.delete_points(connection, run.run_id, file.file_id, keep)
                deletion.delete_ledger(connection, file.file_id)
            _write_bookkeeping(connection, changes)
            _write_points(connection, changes)
            if frees_blobs:
                deletion.delete_unused_blobs(connection)
            self._checkpointer.wait()
        self._checkpointer.after_commit()
        self._changes = _Changes()

    def close(self) -> None:
        """Drops what is not committed."""
        self._changes = _Changes()
        self._checkpointer.close()


def _write_bookkeeping(connection: sqlite3.Connection, changes: _Changes) -> None:
    files.save(connection, ((run.run_id, file) for run, its in changes.runs.items() for file in its.files.values()))
    files.save_paths(connection, changes.paths)
    files.extend_ledgers(connection, changes.ledger)
    for file_id, problems in changes.problems:
        files.add_problems(connection, file_id, problems)
    rows.insert(connection, "_session_logs", changes.session_logs)
    catalog.update_started_times(connection, (run.run_id for run in changes.runs))


def _write_points(connection: sqlite3.Connection, changes: _Changes) -> None:
    table = SeriesTable(connection, [run.run_id for run in changes.runs])
    restarted_runs = restarts.concerned(table)
    scalars, items = ScalarWriter(connection), ItemWriter(connection)
    first: list[_Placed] = []  # a run's first points, which no restart concerns, as with most runs of a sweep
    later: list[_Placed] = []
    for run, its in changes.runs.items():
        series = table.runs[run.run_id]
        is_first = not series.tag_ids and len(its.epochs) == 1 and run.run_id not in restarted_runs
        series.ids_of(its.tags)
        for (file_id, epoch), points in its.epochs.items():
            (first if is_first else later).append((series, file_id, epoch, points))
            for item in points.items:
                items.append(series.to_append(item.tag, file_id, _summary(item)), epoch, item)
    _write_first_scalars(scalars, first)
    _write_later_scalars(scalars, later)
    scalars.flush()
    items.flush()
    for run_id, its_files in restarted_runs.items():
        restarts.apply(table.runs[run_id], its_files, changes.restarted_files, scalars, items)
    table.save()


def _write_first_scalars(scalars: ScalarWriter, epochs: list[_Placed]) -> None:
    data, groups = _group(epochs)
    stretches = []
    for series, file_id, epoch, points in epochs:
        stretches += series.add_finished(points.groups, file_id, epoch, groups)
    scalars.append_first(data, stretches)


def _write_later_scalars(scalars: ScalarWriter, epochs: list[_Placed]) -> None:
    data, groups = _group(epochs)
    appended = [
        (series.to_append(tag, file_id, summary), epoch, count)
        for series, file_id, epoch, points in epochs
        for tag, (count, summary) in zip(points.groups, groups, strict=False)
        if count
    ]
    scalars.append(data, appended)


def _group(epochs: list[_Placed]) -> tuple[bytes, Iterator[tuple[int, Summary]]]:
    """The rows of each epoch's each tag, and their count and summary. A skipped tag, or a histogram's, has none."""
    chunks, base = [], 0
    for _, _, _, points in epochs:
        chunks += [(its_points, indexes, base) for its_points, indexes in points.chunks]
        points.chunks.clear()
        base += len(points.groups)
    data, counts, summaries = columns.group(tuple(chunks), base)
    return data, zip(counts, summaries, strict=True)


def _summary(item: Item) -> Summary:
    return item.step, item.wall_time, item.step, item.wall_time if is_usable_time(item.wall_time) else 0.0

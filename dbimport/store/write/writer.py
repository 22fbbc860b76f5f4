"""The one commit path.

Batches gather in memory and are written by commit(). Its transaction holds rows, tag metadata and file offsets
together, so every event is stored exactly once whatever kills the process. The write lock is held only meanwhile.
"""

import dataclasses
import functools
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dbimport.common.clock import Clock
from dbimport.events.columns import POINT
from dbimport.events.model import Decoded, Problem
from dbimport.settings import summaries
from dbimport.settings.model import Rank
from dbimport.store import blobs, catalog, files, hparams, rows, setting_layers
from dbimport.store.checkpoints import Checkpointer
from dbimport.store.connection import connect_tuned, path_of
from dbimport.store.jobs import family, sorting
from dbimport.store.joins import rules, upkeep
from dbimport.store.records import FileState, LedgerChunk, PathState, Run
from dbimport.store.transactions import Store
from dbimport.store.write import points, pruned
from dbimport.store.write.messages import EventBatch, Note, PathChanged, RereadEnded

if TYPE_CHECKING:
    from dbimport.store.write.sifting import Sieves

_BYTES_PER_TAG = 256 * POINT.size  # a run with many tags commits later, so that its segments are not tiny
_WEIGHT_OF_ROWS = 0.4  # against blobs, in what a commit holds, since each further commit of many tags is dear
_ROW_OBJECT_BYTES = 300  # roughly what an item or a tag costs in memory besides its data


@dataclass(frozen=True)
class CommitPolicy:
    """A commit is due as soon as any one of these limits is reached."""

    row_bytes: int = 6 << 20  # of rows, which cost time to write
    total_bytes: int = 28 << 20  # of rows, blobs and the like, which cost memory
    seconds: float = 1.0  # since the commit before


@dataclass(slots=True)
class _Changes:
    """All that the next commit will write."""

    since: float  # when the commit before it ended, by the monotonic clock
    row_bytes: int = 0  # these cost time to write
    data_bytes: int = 0  # of blobs and the like, which cost little but room
    runs: dict[Run, points.RunChanges] = field(default_factory=lambda: defaultdict(points.RunChanges))
    restarted_files: set[int] = field(default_factory=set)
    runs_with_new_texts: set[int] = field(default_factory=set)  # of those that hold settings
    runs_with_new_hparams: set[int] = field(default_factory=set)
    read_again: dict[int, list[EventBatch]] = field(default_factory=dict)  # by file id
    ended_rereads: list[RereadEnded] = field(default_factory=list)
    paths: dict[tuple[int, str], PathState | None] = field(default_factory=dict)
    ledger: list[tuple[int, LedgerChunk]] = field(default_factory=list)
    problems: list[tuple[int, list[tuple[Problem, int | None]]]] = field(default_factory=list)
    session_logs: list[tuple[object, ...]] = field(default_factory=list)

    def add_points(self, run: Run, file: FileState, epoch: int, decoded: Decoded) -> int:
        """Returns how many scalar tags the file has in this commit."""
        self.session_logs += [(file.file_id, epoch, *log) for log in decoded.session_logs]
        if decoded.ends_with_start:
            self.restarted_files.add(file.file_id)
        for tag in {item.tag for item in decoded.items}:
            if tag.kind == "text" and summaries.may_hold_settings(tag.name):
                self.runs_with_new_texts.add(run.run_id)
            elif tag.name == hparams.TAG:
                self.runs_with_new_hparams.add(run.run_id)
        return self.runs[run].add(file, epoch, decoded)

    def hand_to_jobs(self, job_of_file: dict[int, int]) -> None:
        """A loader knows only its directory's run, but a file may be an earlier job's."""
        by_id = {run.run_id: run for run in self.runs}
        for run, changed in list(self.runs.items()) if job_of_file else ():
            for file_id in [file_id for file_id in changed.files if job_of_file.get(file_id, run.run_id) != run.run_id]:
                job_id = job_of_file[file_id]
                job = by_id.setdefault(job_id, dataclasses.replace(run, run_id=job_id, name=run.directory))
                changed.hand_over(file_id, self.runs[job])
                if run.run_id in self.runs_with_new_texts:
                    self.runs_with_new_texts.add(job_id)


class SqliteWriter:
    """Takes the loaders' messages, on one thread, and commits them when its policy says so.

    Outside commit() it has no transaction open. If a commit fails, the writer must be closed and not used again.
    """

    def __init__(self, store: Store, policy: CommitPolicy, clock: Clock, may_leave_wal: bool = False) -> None:
        """`may_leave_wal` says that nobody is meant to read the database until the writer is closed."""
        self._policy = policy
        self._may_leave_wal = may_leave_wal
        self._clock = clock
        self._store = store
        self.on_commit: Callable[[], None] = lambda: None
        path = path_of(store.connection)
        self._checkpointer = Checkpointer(store.connection, lambda: connect_tuned(path))
        self._row_bytes_limit = policy.row_bytes // 3  # the first commit comes early, since SQLite is idle until then
        self._changes = _Changes(self._clock.monotonic())

    def add_batch(self, batch: EventBatch) -> None:
        self._commit_other_reading(batch)
        changes = self._changes
        decoded = batch.decoded
        file = batch.file
        problems = batch.problems()
        tag_count = 0
        if batch.again:
            changes.read_again.setdefault(file.file_id, []).append(batch)
            changes.runs[batch.run].concerns_every_tag = True
        else:
            tag_count = changes.add_points(batch.run, file, batch.epoch, decoded)
            if decoded.size:  # a metric file's START takes no bytes
                changes.ledger.append((file.file_id, LedgerChunk(batch.offset, file.consumed, decoded.digests)))
            if problems:
                changes.problems.append((file.file_id, problems))

        objects = 1 + len(decoded.items) + len(decoded.new_tags) + len(problems) + len(decoded.session_logs)
        changes.row_bytes += len(decoded.points) + objects * _ROW_OBJECT_BYTES
        changes.data_bytes += decoded.item_bytes
        if self._is_commit_due(tag_count):
            self._row_bytes_limit = self._policy.row_bytes
            if self._may_leave_wal and changes.data_bytes > max(changes.row_bytes, self._policy.row_bytes):
                self._checkpointer.leave_wal()
            self._checkpointer.take_over()
            self.commit()

    def _commit_other_reading(self, batch: EventBatch) -> None:
        """Each reading of a file goes on from what the one before has stored, so no commit holds two."""
        file_id = batch.file.file_id
        if batch.again and batch.begins_reading:
            run_changes = self._changes.runs.get(batch.run)
            is_pending = run_changes is not None and file_id in run_changes.files
        else:
            is_pending = not batch.again and file_id in self._changes.read_again
        if is_pending:
            self.commit()

    def _is_commit_due(self, tag_count: int) -> bool:
        changes = self._changes
        return (
            changes.row_bytes >= max(self._row_bytes_limit, tag_count * _BYTES_PER_TAG)
            or changes.row_bytes * _WEIGHT_OF_ROWS + changes.data_bytes >= self._policy.total_bytes
            or self._clock.monotonic() - changes.since >= self._policy.seconds
        )

    def add_note(self, note: Note) -> None:
        if isinstance(note, PathChanged):
            self._changes.paths[note.run.run_id, note.name] = note.path
            return
        if isinstance(note, RereadEnded):
            self._changes.ended_rereads.append(note)
        elif note.problem:
            self._changes.problems.append((note.file.file_id, [(note.problem, None)]))
        self._changes.runs_with_new_texts.add(note.run.run_id)
        run_changes = self._changes.runs[note.run]
        run_changes.files[note.file.file_id] = note.file
        run_changes.concerns_every_tag = True

    def commit(self) -> None:
        changes = self._changes
        if not (changes.runs or changes.paths):
            return
        may_publish = any(run.name is None for run in changes.runs)
        with self._store.transaction(uses_names=may_publish) as connection:
            self._write(connection, changes)
            self._checkpointer.before_commit()
        self._checkpointer.after_commit()
        self.on_commit()
        self._changes = _Changes(self._clock.monotonic())

    def close(self) -> None:
        """Drops what is not committed."""
        self._changes = _Changes(self._clock.monotonic())
        self.on_commit = lambda: None  # it may refer to this writer, and a cycle would wait for the garbage collector
        self._checkpointer.close()

    def _write(self, connection: sqlite3.Connection, changes: _Changes) -> None:
        home_ids = {run.run_id for run in changes.runs} | {run_id for run_id, _ in changes.paths}
        job_of_file = family.owners_of_files(connection, home_ids)
        changes.hand_to_jobs(job_of_file)
        by_id = {run.run_id: changed for run, changed in changes.runs.items()}

        def tags_concerned(run_id: int) -> set[str] | None:
            if run_id not in by_id or by_id[run_id].concerns_every_tag or run_id in changes.runs_with_new_texts:
                return None
            return by_id[run_id].tag_names()

        returning = _returning_runs(changes)
        first_new_tag = rows.next_id(connection, "Tags")
        catalog.publish_runs(connection, returning)
        written = {*by_id, *(job_of_file.values() if changes.read_again else ())}
        with upkeep.writing_to(connection, written, tags_concerned):
            if changes.read_again or changes.ended_rereads:
                self._sift(connection, changes)
                changes.hand_to_jobs(job_of_file)
            _write_bookkeeping(connection, changes)
            points.write(connection, changes.runs, changes.restarted_files)
            frees_blobs = pruned.drop_again(connection, changes.ledger)
            setting_layers.replace(connection, Rank.NEWER, {run_id: [] for run_id in changes.runs_with_new_hparams})
            setting_layers.refresh_texts(connection, changes.runs_with_new_texts)
        if frees_blobs:
            blobs.delete_unused_blobs(connection)
        sorting.review(connection, home_ids)
        has_new_tags = rows.next_id(connection, "Tags") != first_new_tag
        if returning or has_new_tags:  # some sub-runs are known only by their tags
            rules.apply(connection, by_id)

    def _sift(self, connection: sqlite3.Connection, changes: _Changes) -> None:
        """Adds to `changes` what is new in the batches that were read again."""
        self._sieves.prepare(connection, [batches[0] for batches in changes.read_again.values()])
        for file_id, batches in changes.read_again.items():
            run = batches[0].run
            noted = next((each.files[file_id] for each in changes.runs.values() if file_id in each.files), None)
            for batch in batches:
                for sieve, new in self._sieves.sift(connection, batch):
                    changes.add_points(run, sieve.file, new.epoch, new.decoded)
                    if new.chunk:
                        changes.ledger.append((file_id, new.chunk))
            whole, *trials = self._sieves.by_file[file_id]
            if noted:
                changes.runs[run].files[file_id] = noted._replace(epoch=whole.file.epoch)
            for sieve in (whole, *trials):
                changes.runs[run].placements += sieve.take_placements()
        for ended in changes.ended_rereads:
            self._sieves.by_file.pop(ended.file.file_id, None)

    @functools.cached_property
    def _sieves(self) -> "Sieves":
        from dbimport.store.write.sifting import Sieves  # NumPy is slow to load, and few imports need it

        return Sieves()


def _returning_runs(changes: _Changes) -> list[Run]:
    """Those that were removed, and now have a file that is not barred."""
    return [
        run
        for run, changed in changes.runs.items()
        if run.name is None and not all(file.barred for file in changed.files.values())
    ]


def _write_bookkeeping(connection: sqlite3.Connection, changes: _Changes) -> None:
    files.save(connection, {run.run_id: changed.files.values() for run, changed in changes.runs.items()})
    files.save_paths(connection, changes.paths)
    files.extend_ledgers(connection, changes.ledger)
    for ended in changes.ended_rereads:
        files.replace_problems(connection, ended.file.file_id, ended.end, ended.problems)
    for file_id, problems in changes.problems:
        files.add_problems(connection, file_id, problems)
    names = "file_id, epoch, step, wall_time, status, checkpoint_path, message"
    rows.insert(connection, "_session_logs", names, changes.session_logs)
    catalog.update_started_times(connection, (run.run_id for run in changes.runs))

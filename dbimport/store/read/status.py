"""The state of a database: its counts and problems, where its logs are, and up to when it is current."""

import contextlib
import os
import sqlite3
from collections import defaultdict
from typing import NamedTuple

from dbimport.common.clock import SYSTEM_CLOCK, Clock
from dbimport.store import lock
from dbimport.store.journal import path_of
from dbimport.store.read.snapshot import Snapshot

_COUNTS = """
    SELECT experiment_name AS experiment, count(*) AS runs, sum(missing) AS missing_runs,
           coalesce(sum(points), 0) AS points, coalesce(sum(orphans), 0) AS orphans
    FROM Experiments JOIN Runs USING (experiment_id) LEFT JOIN (
      SELECT run_id, sum(points) AS points, sum(orphans) AS orphans FROM _series JOIN Tags USING (tag_id)
      GROUP BY run_id) USING (run_id)
    GROUP BY experiment_name"""
_HOUR = 3600
_DAY = 24 * _HOUR


class Counts(NamedTuple):
    """How much some runs hold."""

    runs: int
    missing_runs: int  # those of `runs` whose logs are gone
    points: int
    orphans: int


class ProblemRow(NamedTuple):
    """A row of the `problems` view. The problem of a whole directory has no file or offset."""

    experiment: str
    run: str
    file: str | None
    byte_offset: int | None
    kind: str
    message: str


def counts_by_experiment(connection: sqlite3.Connection) -> dict[str, Counts]:
    """Leaves out experiments that have no runs."""
    return {
        experiment: Counts(runs, missing_runs, points, orphans)
        for experiment, runs, missing_runs, points, orphans in connection.execute(_COUNTS)
    }


def problems(connection: sqlite3.Connection) -> list[ProblemRow]:
    sql = "SELECT experiment, run, file, byte_offset, kind, message FROM problems"
    return list(map(ProblemRow._make, connection.execute(sql)))


def journal(connection: sqlite3.Connection) -> str:
    """Either "wal" or "rollback", which stands for all of SQLite's other modes."""
    (mode,) = connection.execute("PRAGMA journal_mode").fetchone()
    return "wal" if mode == "wal" else "rollback"


def last_import(state: Snapshot) -> float:
    """What was logged before this time has been imported. Of shards, the oldest counts."""
    return min(map(_last_import_into, state.connections))


def mention_if_stale(state: Snapshot, clock: Clock = SYSTEM_CLOCK) -> None:
    """Gives the age of the last import, if that is over an hour and no importer is running."""
    unattended = [opened for opened in state.connections if not lock.holder(path_of(opened))]
    age = max((clock.time() - _last_import_into(opened) for opened in unattended), default=0)
    if age > _HOUR:
        state.remarks.note(
            f"The last import was {_in_words(age)} ago. To add what was logged since: dbimport reload LOGDIR"
        )


def _in_words(seconds: float) -> str:
    if seconds >= 2 * _DAY:
        return f"{seconds // _DAY:.0f} days"
    if seconds >= 2 * _HOUR:
        return f"{seconds // _HOUR:.0f} hours"
    return f"{seconds // 60:.0f} minutes"


def _last_import_into(opened: sqlite3.Connection) -> float:
    (recorded,) = opened.execute("SELECT last_import FROM _state").fetchone()
    return _last_write(path_of(opened)) if recorded is None else float(recorded)


def _last_write(path: str) -> float:
    """Stands in where no import has recorded its time, as when none has caught up yet."""
    written = os.path.getmtime(path)
    with contextlib.suppress(FileNotFoundError):
        wal = os.stat(f"{path}-wal")
        if wal.st_size:  # a reader creates an empty one
            return max(written, wal.st_mtime)
    return written


def with_run_directories(state: Snapshot) -> dict[str, set[str]]:
    """Each log directory's location, with the directories of its runs and pieces, removed ones included."""
    sql = "SELECT location, coalesce(directory, '.') FROM _sources LEFT JOIN _run_dirs USING (source_id)"
    found = defaultdict(set)
    for connection in state.connections:
        for location, directory in connection.execute(sql):
            found[location].add(directory)
    return found

"""One consistent reading of a database."""

import contextlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dbimport.store import connection
from dbimport.store.connection import Path


class RunRow(NamedTuple):
    experiment: str
    name: str
    shard: int  # which of the snapshot's connections has it
    run_id: int
    started_time: float | None
    missing: bool
    directory: str


class Snapshot(NamedTuple):
    connections: list[sqlite3.Connection]

    def revisions(self) -> tuple[int, ...]:
        return tuple(map(connection.revision, self.connections))

    def experiments(self) -> set[str]:
        sql = "SELECT experiment_name FROM Experiments"
        return {name for opened in self.connections for (name,) in opened.execute(sql)}

    def runs(self) -> list[RunRow]:
        """In order of experiment and name."""
        sql = """
            SELECT experiment_name, run_name, run_id, started_time, missing, directory
            FROM Experiments JOIN Runs USING (experiment_id) JOIN _run_dirs USING (run_id)"""
        return sorted(
            RunRow(experiment, name, shard, run_id, started_time, bool(missing), directory)
            for shard, opened in enumerate(self.connections)
            for experiment, name, run_id, started_time, missing, directory in opened.execute(sql)
        )

    def by_shard(self, runs: Iterable[RunRow]) -> Iterator[tuple[sqlite3.Connection, dict[int, RunRow]]]:
        """Each connection that has some of `runs`, with those by id."""
        groups: dict[int, dict[int, RunRow]] = defaultdict(dict)
        for run in runs:
            groups[run.shard][run.run_id] = run
        return ((self.connections[shard], its_runs) for shard, its_runs in groups.items())


@contextlib.contextmanager
def connections(db: Path, writable: bool = False) -> Iterator[list[sqlite3.Connection]]:
    with contextlib.closing(connection.open_existing(db, writable)) as opened:
        yield [opened]


@contextlib.contextmanager
def take(db: Path) -> Iterator[Snapshot]:
    with connections(db) as opened, contextlib.ExitStack() as stack:
        for each in opened:
            stack.enter_context(connection.snapshot(each))
        yield Snapshot(opened)


@contextlib.contextmanager
def editing(db: Path) -> Iterator[Snapshot]:
    """A snapshot that may be changed. The changes are committed at its end."""
    with connections(db, writable=True) as opened, contextlib.ExitStack() as stack:
        for each in opened:
            stack.enter_context(connection.transaction(each))
        yield Snapshot(opened)

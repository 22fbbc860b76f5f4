"""One consistent reading of a database, or of each shard in a directory."""

import contextlib
import dataclasses
import functools
import logging
import os
import posixpath
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from dbimport.common.names import Path, claim_name
from dbimport.common.remarks import Remarks
from dbimport.errors import DatabaseRefusedError
from dbimport.store import connection, migrations, shards, transactions
from dbimport.store.config import DEFAULT_CONFIG, StoreConfig

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Place(NamedTuple):
    """Where a run's logs are, or were."""

    experiment: str
    directory: str


class RunRow(NamedTuple):
    """A run as one snapshot has it. Runs sort by experiment and name, which together are unique."""

    experiment: str
    name: str
    shard: int  # which of the snapshot's connections has it
    run_id: int
    started_time: float | None
    missing: bool
    directory: str

    @property
    def place(self) -> Place:
        return Place(self.experiment, self.directory)

    @property
    def parent_place(self) -> Place:
        """That of no run if its directory is just below the root, which is the parent of unrelated runs."""
        return Place(self.experiment, posixpath.dirname(self.directory))


class Snapshot:
    """Open transactions on one file, or on each shard of a directory."""

    def __init__(self, connections: list[sqlite3.Connection]) -> None:
        self.connections = connections
        self.held = contextlib.ExitStack()  # what must end with a reading
        self.remarks = Remarks()  # those that nobody takes are logged at its end
        self.held.callback(self.remarks.log)
        self._results: dict[object, Any] = {}
        self._own: dict[object, Any] = {}
        self.held.callback(self._own.clear)  # they refer to the snapshot, and a cycle would keep its memory

    def once(self, read: "Callable[[Snapshot], T]") -> T:
        """What `read` gave at its first call. It does not see what an edit has changed since."""
        if read not in self._results:
            self._results[read] = read(self)
        result: T = self._results[read]
        return result

    def own(self, make: "Callable[[Snapshot], T]") -> T:
        """As once(), for what ends with this snapshot and so is never shared."""
        if make not in self._own:
            self._own[make] = make(self)
        result: T = self._own[make]
        return result

    def share(self, results: dict[object, Any]) -> None:
        """Has `once` use and fill those of other snapshots, which must have the same revisions."""
        self._results = results

    def revisions(self) -> tuple[int, ...]:
        return tuple(map(transactions.revision, self.connections))

    def experiments(self) -> set[str]:
        sql = "SELECT experiment_name FROM Experiments"
        return {name for opened in self.connections for (name,) in opened.execute(sql)}

    def runs(self) -> list[RunRow]:
        """In order of experiment and name."""
        return list(self.once(Snapshot._read_runs))

    def _read_runs(self) -> list[RunRow]:
        sql = """
            SELECT experiment_name, run_name, run_id, started_time, missing, directory
            FROM Experiments JOIN Runs USING (experiment_id) JOIN _run_dirs USING (run_id)"""
        found = sorted(
            RunRow(experiment, name, shard, run_id, started_time, bool(missing), directory)
            for shard, opened in enumerate(self.connections)
            for experiment, name, run_id, started_time, missing, directory in opened.execute(sql)
        )
        names_are_unique = len({(run.experiment, run.name) for run in found}) == len(found)
        return found if names_are_unique else _with_unique_names(found)

    def by_shard(self, runs: Iterable[RunRow]) -> Iterator[tuple[sqlite3.Connection, dict[int, RunRow]]]:
        """Each connection that has some of `runs`, with those by id."""
        groups: dict[int, dict[int, RunRow]] = defaultdict(dict)
        for run in runs:
            groups[run.shard][run.run_id] = run
        for shard, runs_by_id in groups.items():
            yield self.connections[shard], runs_by_id


def _with_unique_names(runs: list[RunRow]) -> list[RunRow]:
    """A shard cannot know that `rename` gave a new run's name to one in another. As in one file, it gets a number."""
    taken: dict[str, set[str]] = defaultdict(set)
    renamed_first = sorted(runs, key=lambda run: run.name == run.directory)
    return sorted(run._replace(name=claim_name(run.name, taken[run.experiment])) for run in renamed_first)


@contextlib.contextmanager
def connections(
    db: Path, writable: bool = False, config: StoreConfig = DEFAULT_CONFIG
) -> Iterator[list[sqlite3.Connection]]:
    """To one file, or to each shard of a directory."""
    if not os.path.isdir(db):
        with contextlib.closing(connection.open_existing(db, writable, config)) as only:
            yield [only]
        return
    with contextlib.ExitStack() as stack:
        found = shards.found_in(db)
        opened = shards.open_all(stack, db, found, writable, config)
        if not opened:
            raise DatabaseRefusedError(f"{os.fspath(db)} is a directory with no shards in it, not a database.")
        if len(opened) < found[0].total:
            _mention_absent_shards(os.fspath(db), len(opened), found[0].total)
        yield opened


@functools.cache  # so that a server says it once
def _mention_absent_shards(folder: str, present: int, total: int) -> None:
    logger.warning("%s has %d of its %d shards so far, so some runs may be absent.", folder, present, total)


@contextlib.contextmanager
def take(db: Path, config: StoreConfig = DEFAULT_CONFIG) -> Iterator[Snapshot]:
    with connections(db, config=config) as opened, contextlib.ExitStack() as stack:
        for each in opened:
            stack.enter_context(transactions.snapshot(each))
        state = Snapshot(opened)
        with state.held:
            yield state


@contextlib.contextmanager
def editing(db: Path, config: StoreConfig = DEFAULT_CONFIG, only_renames: bool = False) -> Iterator[Snapshot]:
    """A snapshot that may be changed. The changes are committed at its end."""
    with connections(db, writable=True, config=config) as opened, contextlib.ExitStack() as stack:
        for each in opened:
            # Exclusive, so that all shards commit.
            stack.enter_context(transactions.transaction(each, exclusive=True, only_renames=only_renames))
        state = Snapshot(opened)
        with state.held:
            yield state


@contextlib.contextmanager
def rehearsing(db: Path) -> Iterator[Snapshot]:
    """As editing(), but nothing is kept, not even the migration of an earlier format."""
    config = dataclasses.replace(DEFAULT_CONFIG, migrates=False)
    with connections(db, writable=True, config=config) as opened, contextlib.ExitStack() as stack:
        for each in opened:
            stack.enter_context(transactions.rehearsal(each))
            migrations.take_pending(each, config.steps)
        state = Snapshot(opened)
        with state.held:
            yield state

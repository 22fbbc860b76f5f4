"""Merges databases: all of them, or none."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from dbimport.common.arguments import checked
from dbimport.common.names import Path
from dbimport.errors import DbImportError, UsageError
from dbimport.export import outputs
from dbimport.manage.kinship import Kinship
from dbimport.store import catalog, connection, journal, migrations, transactions
from dbimport.store.config import DEFAULT_CONFIG, StoreConfig
from dbimport.store.edit import merging
from dbimport.store.edit.clashes import Claims
from dbimport.store.lock import ImporterLock
from dbimport.store.read import snapshot

_LISTED_CLASHES = 5


@checked
def merge(inputs: Path | Iterable[Path], db: Path, *, same_experiments: bool = False) -> int:
    """Adds databases and directories of shards to the file `db`, which may be new. Returns how many runs they had.

    If any names clash, or it fails, it changes nothing. `same_experiments` vouches that experiments of one name and
    one path are parts of one.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    return Merger(db, same_experiments=same_experiments).merge(given)


@dataclass
class _Survey:
    """What the inputs hold."""

    paths: list[str] = field(default_factory=list)  # one for each file or shard
    runs: int = 0
    show_orphans: bool = False  # any of them does


@dataclass(frozen=True)
class Merger:
    """Merges into the file `db`. All inputs reach it in one transaction or one rename, and none is ever written."""

    db: Path
    config: StoreConfig = DEFAULT_CONFIG
    absorb: Callable[[sqlite3.Connection, str], None] = merging.absorb
    same_experiments: bool = False

    def merge(self, inputs: list[Path]) -> int:
        if not inputs:
            raise UsageError("Give at least one database to merge.")
        if os.path.isdir(self.db):
            raise UsageError("Merge into one ordinary file, not into shards.")
        with ImporterLock(os.fspath(self.db)) as lock:
            exists = os.path.exists(self.db) and os.path.getsize(self.db) > 0
            survey = self._survey(inputs, exists)
            if not exists:
                with outputs.replacing(self.db) as draft:
                    self._build(draft, survey, is_result=True)
            elif len(survey.paths) == 1:
                self._add_to_existing(survey.paths[0], lock)
            else:  # one transaction can attach only a few databases
                with outputs.draft_beside(self.db) as draft:
                    self._build(draft, survey, is_result=False)
                    self._add_to_existing(draft, lock)
        return survey.runs

    def _survey(self, inputs: list[Path], target_exists: bool) -> _Survey:
        """Raises if the inputs cannot be merged."""
        survey = _Survey()
        claims = Claims()
        kinship = Kinship(self.config)
        clashes: list[str] = []
        if target_exists:
            with snapshot.take(self.db, self.config) as state:
                (target,) = state.connections
                if catalog.shard(target):
                    raise UsageError("Merge into one ordinary file, not into a shard.")
                claims.add(target)
                kinship.add(target)
        for each in inputs:
            with snapshot.take(each, self.config) as state:
                for shard in state.connections:
                    clashes += claims.add(shard)
                    kinship.add(shard)
                    survey.paths.append(connection.path_of(shard))
                survey.runs += len(state.runs())
                survey.show_orphans |= catalog.shows_orphans(state.connections[0])
        if target_exists and any(os.path.samefile(self.db, path) for path in survey.paths):
            raise UsageError("A database cannot be merged into itself.")
        if clashes:
            listed = "; ".join(clashes[:_LISTED_CLASHES])
            if len(clashes) > _LISTED_CLASHES:
                listed += f"; and {len(clashes) - _LISTED_CLASHES} more"
            raise DbImportError(f"Nothing was merged, because names clash: {listed}. See: dbimport rename experiment")
        if not self.same_experiments:
            kinship.check()
        return survey

    def _build(self, draft: str, survey: _Survey, is_result: bool) -> None:
        with contextlib.closing(connection.connect(draft)) as target:
            connection.prepare(target, config=self.config)
            usual_journal = journal.current(target)
            journal.apply(target, "rollback")  # nobody reads a draft, and WAL would write it twice
            with transactions.transaction(target):
                catalog.set_shows_orphans(target, survey.show_orphans)
            for path in survey.paths:
                self._add(target, path)
            if is_result:  # reading any other draft in WAL mode would leave its -wal and -shm behind
                journal.apply(target, usual_journal)

    def _add_to_existing(self, path: str, lock: ImporterLock) -> None:
        with contextlib.closing(connection.connect(self.db, busy_seconds=self.config.busy_seconds)) as target:
            connection.prepare(target, config=self.config, held_lock=lock)
            self._add(target, path)

    def _add(self, target: sqlite3.Connection, path: str) -> None:
        """Two kinds of input come by way of a copy.

        One of an older format is migrated there, since a step may fill in what it adds. One that cannot be locked
        could change while it is attached.
        """
        with contextlib.ExitStack() as stack:
            original = stack.enter_context(contextlib.closing(connection.open_existing(path, config=self.config)))
            uri = connection.reading_uri(original)
            if uri is None or migrations.pending(original, self.config.steps):
                draft = stack.enter_context(outputs.draft_beside(f"{os.fspath(self.db)}-input"))
                copy = stack.enter_context(contextlib.closing(connection.connect(draft)))
                original.backup(copy)
                journal.apply(copy, "rollback")
                migrations.apply(copy, self.config.steps, f"a copy of {path}")
                uri = connection.reading_uri(copy)
            assert uri
            self.absorb(target, uri)

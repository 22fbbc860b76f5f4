"""Renames, removes and merges. The logs are never touched."""

import contextlib
import os
from collections.abc import Callable, Iterable

from dbimport import names
from dbimport.errors import DbImportError, NoMatchError, UsageError
from dbimport.query import snapshot
from dbimport.query.selection import Selection, among_runs, no_match
from dbimport.query.snapshot import RunRow, Snapshot
from dbimport.store import catalog, connection, editing, merging
from dbimport.store.connection import Path
from dbimport.store.lock import ImporterLock

_LISTED_CLASHES = 5


def _new_name(name: str) -> str:
    if not name:
        raise UsageError("A name cannot be empty.")
    return names.globs(name)[0]


def rename_run(db: Path, old: str, new: str, experiment: str | None) -> None:
    (old,), new = names.globs(old), _new_name(new)
    with snapshot.editing(db) as state:
        runs = among_runs(state.runs(), Selection(names.globs(experiment)))
        found = [run for run in runs if run.name == old]
        if not found:
            raise NoMatchError(no_match("run", old, {run.name for run in runs}))
        if len(found) > 1:
            raise UsageError(
                f"{old!r} is in {found[0].experiment!r} and in {found[1].experiment!r}. Name the experiment."
            )
        if new != old and any(run[:2] == (found[0].experiment, new) for run in runs):
            raise UsageError(f"{found[0].experiment!r} has a run called {new!r} already.")
        editing.rename_run(state.connections[found[0].shard], found[0].run_id, new)


def rename_experiment(db: Path, old: str, new: str) -> None:
    (old,), new = names.globs(old), _new_name(new)
    with snapshot.editing(db) as state:
        known = state.experiments() | {source.name for each in state.connections for source in catalog.sources(each)}
        if old not in known:
            raise NoMatchError(no_match("experiment", old, known))
        if new != old and new in known:
            raise UsageError(f"There is an experiment called {new!r} already.")
        for each in state.connections:
            editing.rename_experiment(each, old, new)


def remove(db: Path, selection: Selection, only_missing: bool, confirm: Callable[[list[RunRow]], bool]) -> list[RunRow]:
    """No lock is held while `confirm` waits for an answer."""
    if not (selection.experiments or selection.runs or only_missing):
        raise UsageError("Say what to remove: some runs, an experiment, or the missing runs.")

    def chosen(state: Snapshot) -> list[RunRow]:
        return [run for run in among_runs(state.runs(), selection) if run.missing or not only_missing]

    with snapshot.take(db) as state:
        offered = chosen(state)
    if not offered or not confirm(offered):
        return []
    with snapshot.editing(db) as state:
        agreed = {run[:4] for run in offered}
        doomed = [run for run in state.runs() if run[:4] in agreed and (run.missing or not only_missing)]
        for each, by_id in state.by_shard(doomed):
            editing.remove_runs(each, list(by_id))
    return doomed


def readmit(db: Path, selection: Selection) -> list[RunRow]:
    """Removed runs go by their directories, since their names went with them."""
    with snapshot.editing(db) as state:
        removed = sorted(
            RunRow(experiment, directory, shard, run_id, None, False, directory)
            for shard, each in enumerate(state.connections)
            for experiment, directory, run_id in editing.barred_runs(each)
        )
        if not removed:
            raise NoMatchError("Nothing has been removed from this database.")
        chosen = among_runs(removed, selection)
        for each, by_id in state.by_shard(chosen):
            editing.readmit_runs(each, list(by_id))
    return chosen


def vacuum(db: Path) -> None:
    with snapshot.connections(db, writable=True) as opened:
        for each in opened:
            editing.vacuum(each)


def merge(inputs: Path | Iterable[Path], db: Path) -> int:
    """Adds databases and directories of shards to the file `db`, which may be new. Returns how many runs they had.

    If any names clash it changes nothing. Each database goes in whole or not at all.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    claims, clashes, runs, show_orphans = merging.Claims(), [], 0, False
    paths: list[str] = []
    for each, is_input in [(db, False)] * os.path.exists(db) + [(each, True) for each in given]:
        with snapshot.take(each) as state:
            for opened in state.connections:
                clashes += claims.add(opened, connection.path_of(opened))
            if is_input:
                paths += map(connection.path_of, state.connections)
                runs += len(state.runs())
                show_orphans = show_orphans or catalog.shows_orphans(state.connections[0])
            elif os.path.isdir(db) or catalog.shard(state.connections[0]):
                raise UsageError("Merge into one ordinary file, not into shards.")
    if os.path.exists(db) and any(os.path.samefile(db, path) for path in paths):
        raise UsageError("A database cannot be merged into itself.")
    if clashes:
        listed = "; ".join(clashes[:_LISTED_CLASHES])
        if more := len(clashes[_LISTED_CLASHES:]):
            listed += f"; and {more} more"
        raise DbImportError(f"Nothing was merged, because names clash: {listed}. Rename one side first.")

    is_new = not os.path.exists(db)
    with contextlib.closing(connection.connect(db)) as target, ImporterLock(os.fspath(db)):
        connection.prepare(target)
        if is_new:
            with connection.transaction(target):
                catalog.set_shows_orphans(target, show_orphans)
        for path in paths:
            merging.absorb(target, path)
    return runs

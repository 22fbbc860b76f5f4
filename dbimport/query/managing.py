"""Renames and removes the runs that a user names. The logs are never touched."""

from collections.abc import Callable

from dbimport import names
from dbimport.errors import NoMatchError, UsageError
from dbimport.query import snapshot
from dbimport.query.selection import Selection, among_runs, no_match
from dbimport.query.snapshot import RunRow, Snapshot
from dbimport.store import catalog, editing
from dbimport.store.connection import Path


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
        for connection in state.connections:
            editing.rename_experiment(connection, old, new)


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
        for connection, by_id in state.by_shard(doomed):
            editing.remove_runs(connection, list(by_id))
    return doomed


def readmit(db: Path, selection: Selection) -> list[RunRow]:
    """Removed runs go by their directories, since their names went with them."""
    with snapshot.editing(db) as state:
        removed = sorted(
            RunRow(experiment, directory, shard, run_id, None, False, directory)
            for shard, connection in enumerate(state.connections)
            for experiment, directory, run_id in editing.barred_runs(connection)
        )
        if not removed:
            raise NoMatchError("Nothing has been removed from this database.")
        chosen = among_runs(removed, selection)
        for connection, by_id in state.by_shard(chosen):
            editing.readmit_runs(connection, list(by_id))
    return chosen


def vacuum(db: Path) -> None:
    with snapshot.connections(db, writable=True) as opened:
        for connection in opened:
            editing.vacuum(connection)

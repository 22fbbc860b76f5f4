"""Runs as a database of their own."""

import os
import sqlite3

from dbimport.common.names import Path
from dbimport.errors import NoMatchError, UsageError
from dbimport.export import outputs
from dbimport.runs import settings
from dbimport.runs.selection import Selection, chosen_runs, warn_of_missing, warn_of_pruned
from dbimport.settings.model import Layer, Rank, Settings, same
from dbimport.store import catalog, setting_layers
from dbimport.store.edit import extracting
from dbimport.store.edit.extracting import ChosenRuns
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import ALL_STEPS

_BORROWED_RANK = Rank.HPARAMS + 2  # whatever a later import lends the run wins over it


def write(state: Snapshot, selection: Selection, kind: str | None, path: Path) -> None:
    if selection.tags or selection.points.steps != ALL_STEPS or kind:
        raise UsageError(
            "A database takes whole runs, so that its imports can go on where they were. "
            "To choose tags, steps or a kind, export as tfevents, and import that."
        )
    _check_free(path)
    runs = chosen_runs(state, selection)
    if not runs:
        raise NoMatchError("The selection has no runs.")
    warn_of_missing(state, runs)
    warn_of_pruned(state, runs)
    shards = [
        ChosenRuns(source, {run.run_id: run.name for run in runs if run.shard == shard})
        for shard, source in enumerate(state.connections)
    ]
    hyperparameters = settings.hyperparameters(state, state.runs()).by_run
    with outputs.replacing(path) as draft:
        with extracting.new_database(draft) as target:
            new_ids = extracting.extract(target, shards)
            catalog.set_shows_orphans(target, selection.points.orphans or catalog.shows_orphans(state.connections[0]))
            _keep_borrowed(target, {new_ids[run.shard, run.run_id]: hyperparameters.get(run, {}) for run in runs})
        _check_free(path)  # an import may have begun there meanwhile


def _check_free(path: Path) -> None:
    """SQLite would apply a journal that an earlier database has left to the new one."""
    real_path = os.path.realpath(path)
    for name in (os.fspath(path), f"{real_path}-wal", f"{real_path}-journal"):
        if os.path.exists(name):
            raise UsageError(f"{name} exists already, and will not be overwritten. Give a new name for the database.")


def _keep_borrowed(target: sqlite3.Connection, originals: dict[int, Settings]) -> None:
    """Stores the hyperparameters that runs had from a parent or a sub-run which was not copied.

    `originals` are the hyperparameters that each run has in the source, by its id in the copy.
    """
    copy = Snapshot([target])
    in_copy = settings.hyperparameters(copy, copy.runs()).by_run
    layers = {}
    for run in copy.runs():
        original = originals[run.run_id]
        copied = in_copy.get(run, {})
        _check_unchanged(run, original, copied)
        if original.keys() - copied.keys():
            layers[run.run_id] = [Layer("hparams", _BORROWED_RANK, "hparams", original)]
    setting_layers.replace(target, Rank.HPARAMS, layers)


def _check_unchanged(run: RunRow, original: Settings, copied: Settings) -> None:
    """Which sub-run lends to a parent depends on the others, so leaving some out can make another one lend."""
    for name, value in copied.items():
        if name not in original or not same(value, original[name]):
            raise UsageError(
                f"In the copy, {run.name!r} would get a wrong value of {name!r} from a sub-run. "
                "Select all the sub-runs of a run that have hyperparameters, or none of them."
            )

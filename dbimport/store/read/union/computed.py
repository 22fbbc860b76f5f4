"""The public views and tables that are more than the rows of each shard, one after another."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dbimport.store import earlier_formats, migrations, setting_layers
from dbimport.store.read import status
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.union import parts

Row = tuple[Any, ...]

# What the view `settings` reads besides Experiments and layers, each with the condition for the rows that it needs.
_BEHIND_SETTINGS = {
    "Runs": "1",
    "_run_dirs": "1",
    "_hparams": "1",
    "Tags": "1",
    "_files": "1",
    "_series": "1",
    "_pruned_series": "1",
    "_items": "series_id IN (SELECT series_id FROM Tags JOIN _series USING (tag_id) WHERE plugin_name = 'hparams')",
}


@contextlib.contextmanager
def empty_database() -> Iterator[sqlite3.Connection]:
    """A temporary one, of the latest format."""
    with contextlib.closing(sqlite3.connect("", isolation_level=None)) as empty:
        empty.execute("BEGIN")
        migrations.create(empty, migrations.STEPS)
        yield empty


def _experiments(state: Snapshot) -> list[Row]:
    return [(experiment_id, name) for name, experiment_id in parts.experiment_ids(state).items()]


def _problems(state: Snapshot) -> list[Row]:
    """A directory that cannot be listed is a problem in every shard, and counts once."""
    problems: list[Row] = []
    for part in state.once(parts.of_shards):
        known = set(problems)
        found = part.connection.execute(part.select(status.ProblemRow._fields, "problems"))
        problems += [problem for problem in found if problem not in known]
    return problems


def _settings(state: Snapshot) -> Iterator[Row]:
    """A run may lend its hyperparameters to one in another shard, so the view is run over all shards' runs at once."""
    with empty_database() as whole:
        parts.insert(whole, "Experiments", ["experiment_id", "experiment_name"], _experiments(state))
        for part in state.once(parts.of_shards):
            _copy_layers(part, whole)
            for table, condition in _BEHIND_SETTINGS.items():
                columns = [name for (name,) in whole.execute("SELECT name FROM pragma_table_info(?)", (table,))]
                found = part.connection.execute(part.select(columns, f"{table} WHERE {condition}"))
                parts.insert(whole, table, columns, found)
        yield from whole.execute("SELECT * FROM settings")


def _copy_layers(part: parts.Part, whole: sqlite3.Connection) -> None:
    earlier_formats.derive_settings(part.connection)
    new_ids = setting_layers.copy_in(whole, part.connection.execute("SELECT layer_id, plain, special FROM _layers"))
    columns = ["run_id", "family", "slot", "rank", "origin", "layer_id"]
    found = part.connection.execute(part.select(columns, "_run_layers"))
    parts.insert(whole, "_run_layers", columns, ((*use, new_ids[layer_id]) for *use, layer_id in found))


ROWS: dict[str, Callable[[Snapshot], Iterable[Row]]] = {
    "Experiments": _experiments,
    "problems": _problems,
    "settings": _settings,
}

"""What is stored about runs besides their points: settings, hyperparameters, labels and notes."""

from collections import defaultdict
from collections.abc import Iterable

from dbimport.settings.model import Layer, Settings
from dbimport.store import catalog, earlier_formats, hparams, setting_layers
from dbimport.store.read.snapshot import RunRow, Snapshot


def layers(state: Snapshot, runs: list[RunRow]) -> dict[RunRow, list[Layer]]:
    """Of each run, in no order."""
    found = {}
    for connection, runs_by_id in state.by_shard(runs):
        earlier_formats.derive_settings(connection)
        by_id = setting_layers.load_all(connection)
        found.update({run: by_id[run_id] for run_id, run in runs_by_id.items()})
    return found


def labels(state: Snapshot, runs: list[RunRow]) -> dict[RunRow, list[str]]:
    """Of each run that has any, in order."""
    found = defaultdict(list)
    for connection, runs_by_id in state.by_shard(runs):
        for run_id, label in connection.execute("SELECT run_id, label FROM _labels ORDER BY run_id, label"):
            if run_id in runs_by_id:
                found[runs_by_id[run_id]].append(label)
    return dict(found)


def notes(state: Snapshot, runs: list[RunRow]) -> dict[RunRow, str]:
    """Of each run that has one."""
    return {
        runs_by_id[run_id]: note
        for connection, runs_by_id in state.by_shard(runs)
        for run_id, note in connection.execute("SELECT run_id, note FROM _notes")
        if run_id in runs_by_id
    }


def logged(state: Snapshot, runs: Iterable[RunRow], as_settings: bool) -> dict[RunRow, Settings]:
    """The newest hyperparameters of each run that has logged any."""
    sql = f"""
        SELECT t.run_id, name, value, type FROM _newest_hparams n CROSS JOIN Tags t USING (tag_id)
        CROSS JOIN {"_hparams_as_settings" if as_settings else "_hparams"} USING (item_id)
        WHERE tag = '_hparams_/session_start_info'"""
    found = {}
    for connection, runs_by_id in state.by_shard(runs):
        by_id: dict[int, Settings] = defaultdict(dict)
        for run_id, name, value, value_type in connection.execute(sql):
            by_id[run_id][name] = hparams.typed(value, value_type)
        found.update({runs_by_id[run_id]: settings for run_id, settings in by_id.items() if run_id in runs_by_id})
    return found


def definitions(state: Snapshot) -> dict[str, str]:
    """The expression of each name that `define` has stored."""
    return {name: text for each in state.connections for name, text in catalog.definitions(each).items()}

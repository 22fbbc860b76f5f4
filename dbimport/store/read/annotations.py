"""What is stored about runs besides their points: settings, hyperparameters, labels and notes."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from dbimport.settings.model import JsonText, Layer, Settings, Value, number
from dbimport.store import earlier_formats, setting_layers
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


def logged(state: Snapshot, runs: Iterable[RunRow]) -> dict[RunRow, Settings]:
    """The newest hyperparameters of each run that has logged any."""
    sql = """
        SELECT t.run_id, name, value, type FROM _newest_hparams n CROSS JOIN Tags t USING (tag_id)
        CROSS JOIN _hparams USING (item_id) WHERE tag = '_hparams_/session_start_info'"""
    found = {}
    for connection, runs_by_id in state.by_shard(runs):
        by_id: dict[int, Settings] = defaultdict(dict)
        for run_id, name, value, value_type in connection.execute(sql):
            by_id[run_id][name] = _typed(value, value_type)
        found.update({runs_by_id[run_id]: settings for run_id, settings in by_id.items() if run_id in runs_by_id})
    return found


def of_directory(connection: sqlite3.Connection, run_id: int) -> Settings:
    """The newest hyperparameters in the files of one run, or of one piece of a joined run."""
    sql = """
        SELECT name, value, type FROM _hparams WHERE item_id = (
          SELECT item_id FROM main.Tags t INDEXED BY _tags_by_run CROSS JOIN _tag_items USING (tag_id)
          WHERE t.run_id IN (:run, (SELECT joined_id FROM _pieces WHERE run_id = :run))
            AND tag_name = '_hparams_/session_start_info' AND plugin_name = 'hparams'
            AND file_id IN (SELECT file_id FROM _files WHERE run_id = :run)
          ORDER BY replaced, wall_time DESC, file_time DESC, file DESC, seq DESC LIMIT 1)"""
    return {name: _typed(value, value_type) for name, value, value_type in connection.execute(sql, {"run": run_id})}


def _typed(value: Any, value_type: str) -> Value:
    if value_type == "number":
        return math.nan if value is None else number(float(value))
    if value_type == "bool":
        return bool(value)
    if value_type == "json":
        return JsonText(value)
    return None if value is None else str(value)

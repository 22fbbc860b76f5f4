"""Which findings `--on-finding` has told of. The record is the run's, so it follows renames and moves."""

import json
import sqlite3

from dbimport.store import checkpoints, transactions


def told(connection: sqlite3.Connection) -> dict[int, list[str]]:
    """By run id."""
    found = connection.execute("SELECT run_id, alerts FROM _run_dirs WHERE alerts != '[]'")
    return {run_id: json.loads(keys) for run_id, keys in found}


def add(connection: sqlite3.Connection, run_id: int, key: str) -> None:
    """The revision stays, since no importer or reader has cached this."""
    sql = "UPDATE _run_dirs SET alerts = json_insert(alerts, '$[#]', ? || '') WHERE run_id = ?"
    with checkpoints.left_to_the_importer(connection):
        transactions.while_busy(connection, lambda: connection.execute(sql, (key, run_id)))

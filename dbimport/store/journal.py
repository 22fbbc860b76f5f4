"""Chooses between WAL and a rollback journal.

WAL coordinates through shared memory, so it is unsafe when processes on several machines open one file.
"""

import logging
import os
import sqlite3
from typing import Literal

from dbimport.errors import UsageError
from dbimport.store import mounts

logger = logging.getLogger(__name__)

Journal = Literal["wal", "rollback"]


def choose(path: str, wanted: Journal | None, mounts_file: str) -> Journal:
    if wanted not in (None, "wal", "rollback"):
        raise UsageError(f"The journal must be 'wal' or 'rollback', not {wanted!r}.")
    if wanted:
        return wanted
    if path and (mount := mounts.holding(path, mounts_file)).is_network:
        logger.warning(
            "%s is on %s, where WAL is unsafe, so it uses a rollback journal and readers wait for commits. "
            "A local disk is faster; --journal wal overrides this.",
            path,
            mount.filesystem,
        )
        return "rollback"
    return "wal"


def current(connection: sqlite3.Connection) -> Journal:
    return "wal" if connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal" else "rollback"


def apply(connection: sqlite3.Connection, journal: Journal) -> None:
    if current(connection) != journal:
        connection.execute("PRAGMA journal_mode = wal" if journal == "wal" else "PRAGMA journal_mode = delete")


def path_of(connection: sqlite3.Connection) -> str:
    """The database's file, or "" if it is in memory."""
    usual_factory = connection.text_factory
    connection.text_factory = bytes  # a file's name need not be UTF-8
    try:
        _number, _schema, file = connection.execute("PRAGMA database_list").fetchone()
    finally:
        connection.text_factory = usual_factory
    return os.fsdecode(file)


def sync_wal(connection: sqlite3.Connection) -> None:
    """Waits until the WAL is on the disk. SQLite holds no lock on that file, so closing it drops none."""
    with open(f"{path_of(connection)}-wal", "r+b") as wal:
        os.fsync(wal.fileno())

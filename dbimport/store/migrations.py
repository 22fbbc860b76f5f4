"""The format of a database, and the steps from one format to the next.

format1.sql is the first format, and each step leads to the next. schema.sql lists where they end, and makes a new
database in a quarter of their time. A test writes it, so it cannot differ. SQLite's user_version holds the format.

The first command that writes applies the pending steps. They commit together with the version, so whatever stops it
leaves the old format or the latest, whole. Reading never migrates: earlier_formats.py shows it any as the latest.

To change the format, append a step to STEPS, and list any new table in tables.py. Never edit a released step.
"""

import importlib
import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dbimport.errors import DatabaseRefusedError, SqliteCode, sqlite_code
from dbimport.store import checkpoints, old_rows, setting_layers
from dbimport.store.transactions import transaction

logger = logging.getLogger(__name__)

APPLICATION_ID = int.from_bytes(b"dbim", "big")
EMPTY = 0
"""The version of a database that has no schema yet."""

_FIRST_VERSION = 1
_TENSORBOARD_APPLICATION_ID = 0xFEEDABEE
_MIN_SQLITE = (3, 37)


class Step(NamedTuple):
    """One change of format. `change` runs inside a transaction and must not end it: use run_script() for SQL."""

    description: str  # for the log, such as "adds notes to runs"
    change: Callable[[sqlite3.Connection], None]


def _to_format_2(connection: sqlite3.Connection) -> None:
    _run_file(connection, "format2.sql")


def _to_format_3(connection: sqlite3.Connection) -> None:
    old_rows.mend(connection)
    connection.create_function("_layer_digest", 2, setting_layers.digest_of)
    _run_file(connection, "format3.sql")
    setting_layers.respell(connection)
    setting_layers.derive(connection)
    connection.execute("UPDATE _settings_files SET stamp = ''")  # they are parsed better now
    importlib.import_module("dbimport.store.jobs.sorting").review_all(connection)  # which imports this module


STEPS: tuple[Step, ...] = (
    Step("adds settings, labels, notes and joins", _to_format_2),
    Step("takes out secrets, knows files by digests, and makes a run of each job", _to_format_3),
)


def latest_version(steps: Sequence[Step]) -> int:
    return _FIRST_VERSION + len(steps)


def version(connection: sqlite3.Connection) -> int:
    """The format of a database that is known to be ours."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def checked_version(connection: sqlite3.Connection, steps: Sequence[Step], path: str) -> int:
    """The format, or EMPTY. Refuses a later format and any schema but ours, having written nothing."""
    if sqlite3.sqlite_version_info < _MIN_SQLITE:
        raise DatabaseRefusedError(f"dbimport needs SQLite 3.37 or later; this Python has {sqlite3.sqlite_version}.")
    try:
        application, found, objects = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.DatabaseError as error:
        if sqlite_code(error) != SqliteCode.NOTADB:
            raise
        raise DatabaseRefusedError("That file is not an SQLite database. It was left untouched.") from error

    latest = latest_version(steps)
    if application == APPLICATION_ID and _FIRST_VERSION <= found <= latest:
        return int(found)
    if application == 0 and found == 0 and objects == 0:
        return EMPTY
    if application == APPLICATION_ID:
        cause = f"has format version {found}, and this dbimport reads version {latest}. Upgrade dbimport"
    elif application & 0xFFFFFFFF == _TENSORBOARD_APPLICATION_ID:  # SQLite returns it with a sign
        cause = "is a TensorBoard 1.x database. Import the logs into a new file"
    else:
        cause = "belongs to another program. Choose another file"
    raise DatabaseRefusedError(f"{path or 'The database'} {cause}; this one was left untouched.")


def pending(connection: sqlite3.Connection, steps: Sequence[Step]) -> Sequence[Step]:
    """The steps that a database of ours has not had, in order."""
    return steps[version(connection) - _FIRST_VERSION :]


def apply(connection: sqlite3.Connection, steps: Sequence[Step], label: str) -> None:
    """Brings a database to the latest format, and logs that under `label`."""
    if not pending(connection, steps):
        return
    with transaction(connection):
        taken = pending(connection, steps)  # none, if another writer came first
        take_pending(connection, steps)
    if taken:
        checkpoints.after_upgrade(connection)
        changes = "; and ".join(step.description for step in taken)
        logger.warning("Migrated %s to format %d, which %s.", label, latest_version(steps), changes)


def create(connection: sqlite3.Connection, steps: Sequence[Step]) -> None:
    """Gives an empty database the latest format, in the caller's transaction."""
    if tuple(steps[: len(STEPS)]) == STEPS:
        _run_file(connection, "schema.sql")
        reached = latest_version(STEPS)
    else:  # as for the model of an earlier format
        _run_file(connection, "format1.sql")
        reached = _FIRST_VERSION
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {reached}")
    take_pending(connection, steps)


def take_pending(connection: sqlite3.Connection, steps: Sequence[Step]) -> None:
    """Brings a database to the latest format, in the caller's transaction."""
    with old_rows.overwriting_what_is_deleted(connection):
        for step in pending(connection, steps):
            _take_step(connection, step)


def run_script(connection: sqlite3.Connection, script: str) -> None:
    """Runs statements that each end a line. Unlike executescript(), it does not commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
    connection.execute(statement)  # the last needs no semicolon


def _run_file(connection: sqlite3.Connection, name: str) -> None:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        run_script(connection, file.read())


def _take_step(connection: sqlite3.Connection, step: Step) -> None:
    reached = version(connection) + 1
    step.change(connection)
    if not connection.in_transaction:
        raise sqlite3.ProgrammingError(f"The step to format {reached} ended its transaction.")
    connection.execute(f"PRAGMA user_version = {reached}")

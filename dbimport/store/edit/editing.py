"""What `rename` and `remove` change. Each runs in the caller's transaction; an importer notices the new revision."""

import itertools
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.events.model import SKIPPABLE
from dbimport.store import blobs, catalog, deletion, files, tables
from dbimport.store.records import FileState
from dbimport.store.rows import AMONG, among
from dbimport.store.tables import Owner


class BarredRun(NamedTuple):
    """A run that has barred files."""

    experiment: str
    directory: str
    run_id: int


def rename_run(connection: sqlite3.Connection, run_id: int, name: str) -> None:
    """Imports find a run by its directory, so they leave the name alone."""
    connection.execute("UPDATE Runs SET run_name = ? WHERE run_id = ?", (name, run_id))


def rename_experiment(connection: sqlite3.Connection, old: str, new: str) -> None:
    connection.execute("UPDATE Experiments SET experiment_name = ? WHERE experiment_name = ?", (new, old))
    connection.execute("UPDATE _sources SET name = ? WHERE name = ?", (new, old))


def locations_of(connection: sqlite3.Connection, run_ids: Iterable[int]) -> dict[int, str]:
    """The log directory of each run, by its id."""
    sql = f"SELECT run_id, location FROM _run_dirs JOIN _sources USING (source_id) WHERE run_id {AMONG}"
    return dict(connection.execute(sql, (among(run_ids),)))


def add_files(connection: sqlite3.Connection, files_by_run: dict[int, list[FileState]]) -> None:
    """The files get their ids here."""
    file_ids = itertools.count(catalog.next_file_id(connection))
    numbered = {run_id: [file._replace(file_id=next(file_ids)) for file in new] for run_id, new in files_by_run.items()}
    files.save(connection, numbered)


def remove_runs(connection: sqlite3.Connection, run_ids: list[int]) -> None:
    """Their files stay on record, barred, so that they are known wherever and under whatever name they turn up."""
    parameters = (among(run_ids),)
    frees_blobs = False
    for run_id, its_files in files.load(connection, run_ids).items():
        frees_blobs |= deletion.delete_points(connection, run_id, [file.file_id for file in its_files])
    connection.execute(f"UPDATE _files SET barred = 1 WHERE run_id {AMONG}", parameters)
    for table in tables.contents_of(Owner.RUN):
        connection.execute(f"DELETE FROM {table.name} WHERE run_id {AMONG}", parameters)
    catalog.drop_empty_experiments(connection)
    if frees_blobs:
        blobs.delete_unused_blobs(connection)


def is_removed(connection: sqlite3.Connection, run_id: int) -> bool:
    sql = "SELECT 1 FROM Runs WHERE run_id = :run UNION ALL SELECT 1 FROM _pieces WHERE run_id = :run"
    return connection.execute(sql, {"run": run_id}).fetchone() is None


def hand_over_bars(connection: sqlite3.Connection, removed_id: int, heir_id: int) -> None:
    """Forgets a removed run. Its barred files go to another run of the same directory."""
    connection.execute("UPDATE _files SET run_id = ? WHERE run_id = ?", (heir_id, removed_id))
    connection.execute("UPDATE _run_dirs SET home_id = ? WHERE home_id = ?", (heir_id, removed_id))
    for table in tables.owned_by(Owner.RUN):
        connection.execute(f"DELETE FROM {table.name} WHERE {table.of_owner}", (removed_id,))


def hand_over_cuts(connection: sqlite3.Connection, removed_id: int, heir_id: int) -> None:
    """For a removed run that is back as another. Trials that were cut from its files now refer to the other's."""
    twins = connection.execute(
        "SELECT heir.file_id, gone.file_id FROM _files gone JOIN _files heir USING (head) "
        "WHERE gone.run_id = ? AND heir.run_id = ? AND gone.consumed",
        (removed_id, heir_id),
    )
    connection.executemany("UPDATE _cuts SET whole_id = ? WHERE whole_id = ?", twins.fetchall())


def barred_runs(connection: sqlite3.Connection) -> list[BarredRun]:
    found = connection.execute(
        "SELECT name, directory, run_id FROM _sources JOIN _run_dirs USING (source_id) "
        "WHERE run_id IN (SELECT run_id FROM _files WHERE barred)"
    )
    return [BarredRun(*row) for row in found]


def readmit_runs(connection: sqlite3.Connection, run_ids: list[int]) -> None:
    """Forgets their barred files, which the next import then takes for new."""
    parameters = (among(run_ids),)
    barred_files = f"SELECT file_id FROM _files WHERE barred AND run_id {AMONG}"
    connection.execute(  # a trial comes back when the file that it was cut from is read again
        "UPDATE _files SET left_out = ? WHERE file_id IN (SELECT whole_id FROM _cuts WHERE file_id IN "
        f"({barred_files}))",
        (" ".join(SKIPPABLE), *parameters),
    )
    still_needed = "SELECT whole_id FROM _cuts CROSS JOIN _files USING (file_id) WHERE NOT barred"
    connection.execute(  # it keeps its offset, since reading it as new would bring its earlier trials in twice
        f"UPDATE _files SET barred = 0, left_out = ? WHERE file_id IN ({barred_files}) AND file_id IN ({still_needed})",
        (" ".join(SKIPPABLE), *parameters),
    )
    for table in tables.owned_by(Owner.FILE):
        connection.execute(f"DELETE FROM {table.name} WHERE file_id IN ({barred_files})", parameters)
    connection.execute(f"DELETE FROM _files WHERE file_id IN ({barred_files})", parameters)
    homes = f"SELECT coalesce(home_id, run_id) FROM _run_dirs WHERE run_id {AMONG}"
    connection.execute(f"DELETE FROM _paths WHERE run_id IN ({homes})", parameters)

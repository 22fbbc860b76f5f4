"""What was imported from each event file, in the form in which it can be compared with the logs."""

import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.events.framing import DIGEST_BYTES
from dbimport.store.records import LedgerChunk
from dbimport.store.rows import AMONG, among


class ImportedFile(NamedTuple):
    """An event file, and where the last import found it."""

    file_id: int
    location: str
    directory: str
    name: str
    has_checksums: bool


_FILES = "SELECT whole_id, location, directory, name, checksum FROM _file_places f"


def file(connection: sqlite3.Connection, file_id: int) -> ImportedFile:
    return ImportedFile(*connection.execute(f"{_FILES} WHERE file_id = ?", (file_id,)).fetchone())


def files_of(connection: sqlite3.Connection, run_id: int) -> list[ImportedFile]:
    """Those of a run or of all its pieces from which something was read, and not removed since."""
    sql = f"""{_FILES} WHERE consumed AND NOT barred
        AND f.run_id IN (SELECT :run UNION ALL SELECT run_id FROM _pieces WHERE joined_id = :run)"""
    return list(map(ImportedFile._make, connection.execute(sql, {"run": run_id})))


def ledger(connection: sqlite3.Connection, file_id: int, beyond: int = 0) -> list[LedgerChunk]:
    """The chunks that end beyond an offset, in order."""
    found = connection.execute(
        "SELECT start_offset, end_offset, digests FROM _ledger WHERE file_id = ? AND end_offset > ? "
        "ORDER BY start_offset",
        (file_id, beyond),
    )
    return list(map(LedgerChunk._make, found))


def directories_by_experiment(connection: sqlite3.Connection) -> dict[str, list[int]]:
    """The run ids of each experiment that has a run, those of its pieces and its removed runs included."""
    found = connection.execute(
        "SELECT name, json_group_array(run_id) FROM _sources CROSS JOIN _run_dirs USING (source_id) "
        "WHERE name IN (SELECT experiment_name FROM Experiments) GROUP BY name"
    )
    return {name: json.loads(run_ids) for name, run_ids in found}


def fingerprints(connection: sqlite3.Connection, run_ids: Iterable[int]) -> set[tuple[float | None, bytes]]:
    """For each file of these directories, barred or not, the time and the digest of its first record."""
    found = connection.execute(
        f"""
        SELECT first_wall_time, (
          SELECT substr(digests, 1, {DIGEST_BYTES}) FROM _ledger l
          WHERE l.file_id = (SELECT whole_id FROM _file_places p WHERE p.file_id = f.file_id)
          ORDER BY start_offset LIMIT 1) AS digest
        FROM _files f WHERE run_id {AMONG} AND digest NOT NULL""",
        (among(run_ids),),
    )
    return set(found)


def seen_paths(connection: sqlite3.Connection, location: str) -> set[tuple[str, str]]:
    """The directory and the name of each path that an import has seen in a log directory."""
    found = connection.execute(
        "SELECT directory, p.name FROM _sources CROSS JOIN _run_dirs USING (source_id) "
        "CROSS JOIN _paths p USING (run_id) WHERE location = ?",
        (location,),
    )
    return set(found)

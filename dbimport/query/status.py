"""What a database holds, how far it is behind its logs, and who is importing."""

import contextlib
import os
import sqlite3
from typing import Any

from dbimport import names
from dbimport.loading import loader, sources
from dbimport.store import catalog, connection, files, lock
from dbimport.store.connection import Path
from dbimport.store.state import Source

_PROBLEM_COLUMNS = ("experiment", "run", "file", "byte_offset", "kind", "message")


def status(db: Path, scan: bool = True) -> dict[str, Any]:
    """`scan` lists the log directories, to learn how many bytes have not been imported."""
    with contextlib.closing(connection.open_existing(db)) as opened, connection.snapshot(opened):
        experiments = _experiments(opened)
        its_sources = [_source(opened, source, scan) for source in catalog.sources(opened)]
        problems = opened.execute("SELECT * FROM problems ORDER BY experiment, run, file, byte_offset").fetchall()
        purging = not catalog.shows_orphans(opened)
        journal = "wal" if opened.execute("PRAGMA journal_mode").fetchone()[0] == "wal" else "rollback"
    importer = lock.holder(os.fspath(db))
    return {
        "database": names.from_os(os.fspath(db)),
        "format_version": connection.FORMAT_VERSION,
        "database_bytes": os.path.getsize(db),
        "journal": journal,
        "purge_orphaned_data": purging,
        **{key: sum(each[key] for each in experiments) for key in ("runs", "missing_runs", "points", "orphans")},
        "bytes_behind": sum(source["bytes_behind"] or 0 for source in its_sources) if scan else None,
        "importers": [importer] if importer else [],
        "experiments": experiments,
        "sources": its_sources,
        "problems": [dict(zip(_PROBLEM_COLUMNS, problem, strict=True)) for problem in problems],
    }


def _experiments(opened: sqlite3.Connection) -> list[dict[str, Any]]:
    found = opened.execute(
        "SELECT experiment_name, count(*), sum(missing), total(points), total(orphans) "
        "FROM Experiments JOIN Runs USING (experiment_id) LEFT JOIN ("
        "  SELECT run_id, sum(points) AS points, sum(orphans) AS orphans FROM _series JOIN _files USING (file_id) "
        "  GROUP BY run_id) USING (run_id) "
        "GROUP BY experiment_name ORDER BY experiment_name"
    )
    return [
        {"name": name, "runs": runs, "missing_runs": missing, "points": int(points), "orphans": int(orphans)}
        for name, runs, missing, points, orphans in found
    ]


def _source(opened: sqlite3.Connection, source: Source, scan: bool) -> dict[str, Any]:
    checksum, exclude, skip = source.options
    return {
        "location": source.location,
        "experiment": source.name,
        "checksum": checksum,
        "exclude": list(exclude),
        "skip": sorted(skip),
        "bytes_behind": _bytes_behind(opened, source) if scan else None,
    }


def _bytes_behind(opened: sqlite3.Connection, source: Source) -> int | None:
    """None if the directory cannot be listed from here."""
    listing = sources.locate(names.to_os(source.location)).scan(source.options.exclude)
    if listing.unreadable and not listing.runs:
        return None
    runs, behind = catalog.runs(opened, source), 0
    for directory, entries in listing.runs.items():
        if directory not in runs:
            behind += sum(entry.size for entry in entries.values())
        elif loader.changed_names(run := runs[directory], entries):
            behind += loader.backlog_bytes(run, entries, files.load(opened, [run.run_id])[run.run_id])
    return behind

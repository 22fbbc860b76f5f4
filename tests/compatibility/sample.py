"""Writes the sample of the current format version: python -m tests.compatibility.sample.

A sample is a zip file with a database, the logs as it last saw them, and what its views held. The logs are imported
from fsspec's memory, so that the database names no machine's path.
"""

import contextlib
import sqlite3
import tempfile
import zipfile
from pathlib import Path

import fsspec

import dbimport
from dbimport.store.connection import FORMAT_VERSION
from tests import logs

URL = "memory://sample"


def reload(ws, **options):
    memory = fsspec.filesystem("memory")
    with contextlib.suppress(FileNotFoundError):
        memory.rm(URL, recursive=True)
    memory.put(str(ws.logs), URL, recursive=True)
    return dbimport.reload(URL, ws.db, **options)


def fill(ws):
    """Gives every table a row: each kind of data, a restart, damage, small polls, and runs that were edited or lost."""
    ws.write(logs.version(), logs.hparams({"lr": 0.1, "name": "é", "on": True}), logs.graph(), run="all")
    ws.append(logs.scalars(range(1500)), logs.scalar(5, float("nan"), "odd"), logs.histogram(), run="all")
    ws.append(logs.image(b"png"), logs.image(b"png", 1), logs.text("words"), run="all")
    ws.append(logs.tensor("own", "plugin", shape=[2], float_val=[1, 2]), run="all")
    ws.append(logs.tensor("tf2", "scalars", float_val=[1]), logs.flip(logs.scalar(1), 20), logs.text("more"), run="all")
    ws.write(logs.scalars(range(100)), run="resumed")
    ws.write(logs.start(50, 2000), logs.scalars(range(50, 60), since=2001), run="resumed", name=logs.OTHER)
    for number, run in enumerate(("old name", "removed", "gone")):
        ws.write(logs.scalar(number), run=run)
    reload(ws, name="exp")
    ws.append(logs.scalar(1500), logs.scalar(1501)[:20], run="all")
    (ws.logs / "gone" / logs.FILE).unlink()
    dbimport.open(ws.db).rename_run("old name", "new name")
    dbimport.open(ws.db).remove(run="removed")
    reload(ws)


def contents(db, columns):
    """By name, so that a column that is added later changes nothing."""
    return {view: sorted(map(repr, logs.query(db, f"SELECT {its} FROM {view}"))) for view, its in columns.items()}


def public_columns(db):
    sql = """SELECT m.name, (SELECT group_concat(name, ', ') FROM pragma_table_info(m.name))
        FROM sqlite_master m WHERE type IN ('table', 'view') AND m.name NOT GLOB '_*'"""
    return dict(logs.query(db, sql))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        ws = logs.Workspace(Path(folder))
        fill(ws)
        with contextlib.closing(sqlite3.connect(ws.db)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        columns = public_columns(ws.db)
        with zipfile.ZipFile(Path(__file__).with_name(f"v{FORMAT_VERSION}.zip"), "x", zipfile.ZIP_LZMA) as sample:
            sample.writestr("expected.txt", repr((columns, contents(ws.db, columns))))
            for path in (ws.db, *ws.logs.rglob("*tfevents*")):
                sample.write(path, path.relative_to(ws.path))

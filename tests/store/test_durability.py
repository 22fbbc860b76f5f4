"""What has been reported as written is on the disk, and a mount whose locks fail is named."""

import contextlib
import json
import os
import sqlite3

import pytest

import dbimport
from dbimport.importing.config import ImportConfig, Tuning
from dbimport.importing.importer import Importer
from dbimport.importing.requests import Request
from dbimport.store import connection, journal
from dbimport.store.config import StoreConfig
from dbimport.store.lock import ImporterLock
from dbimport.store.write.writer import CommitPolicy
from tests import logs

NORMAL, EXTRA = 1, 3


@pytest.fixture
def history(monkeypatch):
    """The inode of each file that Python syncs, and "rename" for each rename."""
    seen = []
    fsync, replace = os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: (seen.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    monkeypatch.setattr(os, "replace", lambda *paths: (seen.append("rename"), replace(*paths)))
    return seen


@pytest.mark.parametrize("journal", ["wal", "rollback"])
def test_only_large_commits_to_a_wal_put_off_their_sync_and_the_import_makes_up_for_it(ws, history, journal):
    levels = []

    class Recording(sqlite3.Connection):
        def execute(self, sql, *parameters):
            if sql == "COMMIT":
                levels.append(super().execute("PRAGMA synchronous").fetchone()[0])
                history.clear()
            return super().execute(sql, *parameters)

    ws.write(logs.scalars(range(3000)))
    tuning = Tuning(batch_records=500, commits=CommitPolicy(row_bytes=10_000))
    with contextlib.closing(connection.connect(ws.db, factory=Recording)) as own:
        importer = Importer(lambda: own, ImportConfig(journal=journal, tuning=tuning))
        importer.add(Request.parse(ws.logs))
        importer.step()
        assert own.execute("PRAGMA synchronous").fetchone() == (EXTRA,)
        if journal == "wal":
            assert NORMAL in levels and (levels[-1] == EXTRA or os.stat(f"{ws.db}-wal").st_ino in history)
        else:
            assert set(levels) == {EXTRA}
    with contextlib.closing(connection.open_existing(ws.db, writable=True)) as editor:
        assert editor.execute("PRAGMA synchronous").fetchone() == (EXTRA,)


@pytest.mark.parametrize("name, options", [("out.csv", {}), ("out.db", {}), ("pictures", {"kind": "images"})])
def test_an_export_is_synced_before_it_takes_its_name_and_its_folder_after(ws, history, name, options):
    ws.write(logs.scalar(1), logs.image(b"png"))
    ws.reload()
    output = ws.path / name
    dbimport.open(ws.db).export(output, **options)
    renamed_at = history.index("rename")
    assert {path.stat().st_ino for path in (output, *output.rglob("*"))} <= set(history[:renamed_at])
    assert ws.path.stat().st_ino in history[renamed_at:]


def mounted(ws, line):
    (ws.path / "mounts").write_text(f"server:/x / {line} 0 0\n")
    return StoreConfig(mounts_file=str(ws.path / "mounts"))


@pytest.mark.parametrize("line, is_named", [("lustre rw,noflock", True), ("lustre rw", True), ("lustre flock", False)])
def test_a_mount_that_refuses_locks_is_named(ws, line, is_named):
    class WithoutLocks(sqlite3.Connection):
        def execute(self, sql, *parameters):
            if "database_list" not in sql:
                raise sqlite3.OperationalError("disk I/O error")
            return super().execute(sql, *parameters)

    expected = (dbimport.DatabaseRefusedError, "noflock.*local disk") if is_named else (sqlite3.Error, "I/O")
    with contextlib.closing(WithoutLocks(ws.db)) as opened, pytest.raises(expected[0], match=expected[1]):
        connection.prepare(opened, config=mounted(ws, line))


@pytest.mark.parametrize("line", ["lustre rw,localflock", "nfs rw,nolock,local_lock=all"])
def test_where_locks_are_local_an_importer_on_another_machine_keeps_everyone_out(ws, monkeypatch, line):
    config = mounted(ws, line)
    ws.write(logs.scalar(1))
    note = ws.path / f"{ws.db.name}-lock"
    note.write_text(json.dumps({"pid": 1, "host": "node7"}))
    assert ws.reload().points == 1  # where locks work, a note without one is a dead importer's

    monkeypatch.setattr(journal, "FILE", config.mounts_file)
    with ImporterLock(str(ws.db)):
        connection.open_existing(ws.db, config=config).close()
    note.write_text(json.dumps({"pid": 1, "host": "node7"}))
    for attempt in (ws.reload, lambda: connection.open_existing(ws.db, config=config)):
        with pytest.raises(dbimport.ImporterBusyError, match=f"node7.*option {line.split(',')[1]}.*delete"):
            attempt()

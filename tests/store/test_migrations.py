import contextlib
import dataclasses
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dbimport
from dbimport.errors import ImporterBusyError
from dbimport.manage import renaming
from dbimport.manage.merging import Merger
from dbimport.store import connection, migrations
from dbimport.store.config import StoreConfig
from dbimport.store.connection import FORMAT_VERSION
from dbimport.store.lock import ImporterLock
from dbimport.store.migrations import Step
from dbimport.store.read import snapshot
from tests import logs, seams


def add_remarks(opened):
    migrations.run_script(
        opened,
        """CREATE TABLE _remarks (note TEXT);
        ALTER TABLE Runs ADD COLUMN note TEXT;
        UPDATE Runs SET note = 'was ' || run_name""",
    )


def with_steps(*changes):
    return StoreConfig(steps=(*migrations.STEPS, *(Step("adds notes", change) for change in changes)))


NEXT = with_steps(add_remarks)


@pytest.fixture
def old(ws):
    ws.write(logs.scalars(range(50)), logs.image(b"png"))
    ws.reload()
    return ws


def version(db):
    return logs.query(db, "PRAGMA user_version")[0][0]


def everything(db):
    with contextlib.closing(sqlite3.connect(db)) as opened:
        return version(db), list(opened.iterdump())


def migrate(db, config):
    connection.open_existing(db, writable=True, config=config).close()


def merge_another(ws):
    dbimport.reload(ws.logs, ws.path / "other.db", name="other")
    Merger(ws.db, NEXT).merge([ws.path / "other.db"])


@pytest.mark.parametrize(
    "write",
    [
        lambda ws: seams.reload(ws, store=NEXT),
        lambda ws: renaming.rename_run(ws.db, "run", "new", None, NEXT),
        merge_another,
    ],
    ids=["import", "rename", "merge"],
)
def test_the_first_write_migrates_and_says_so_once(old, write, caplog):
    write(old)
    migrate(old.db, NEXT)
    assert version(old.db) == FORMAT_VERSION + 1
    assert old.column("SELECT DISTINCT note FROM Runs") == ["was run"]
    assert old.count("scalars WHERE experiment = 'exp'") == 50
    assert caplog.text.count(f"Migrated {old.db} to format {FORMAT_VERSION + 1}, which adds notes.") == 1


def test_reading_never_migrates_and_refuses_only_a_later_format(old):
    before = everything(old.db)
    with snapshot.take(old.db, NEXT) as state:
        assert [run.name for run in state.runs()] == ["run"]
    assert everything(old.db) == before
    migrate(old.db, NEXT)
    with pytest.raises(dbimport.DatabaseRefusedError, match="Upgrade dbimport"):
        connection.open_existing(old.db)


def test_a_new_database_is_like_a_migrated_one(old, caplog):
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    migrate(old.db, NEXT)
    migrated = old.rows(schema), version(old.db), logs.dump(old.db)
    caplog.clear()
    old.db = old.path / "new.db"
    seams.reload(old, store=NEXT)
    assert (old.rows(schema), version(old.db), logs.dump(old.db)) == migrated
    assert "Migrated" not in caplog.text


def test_a_failing_step_is_undone_with_those_before_it(old):
    def fail(opened):
        opened.execute("DROP TABLE _remarks")
        opened.execute("DELETE FROM _packs")
        raise OSError("no space")

    before = everything(old.db)
    with pytest.raises(OSError, match="no space"):
        migrate(old.db, with_steps(add_remarks, fail))
    assert everything(old.db) == before
    migrate(old.db, with_steps(add_remarks, lambda opened: opened.execute("INSERT INTO _remarks VALUES ('mended')")))
    assert (version(old.db), old.count("_remarks")) == (FORMAT_VERSION + 2, 1)


def test_a_step_that_commits_is_an_error(old):
    with pytest.raises(sqlite3.ProgrammingError, match="ended its transaction"):
        migrate(old.db, with_steps(lambda opened: opened.execute("COMMIT")))
    assert version(old.db) == FORMAT_VERSION


def stall_in_mid_step(opened):
    add_remarks(opened)
    opened.execute("DELETE FROM _packs")
    opened.execute("INSERT INTO _remarks VALUES (zeroblob(8 << 20))")  # more than the cache, so it reaches the disk
    print("stalled", flush=True)
    sys.stdin.read()


@pytest.mark.parametrize("journal", ["wal", "rollback"])
def test_a_kill_in_mid_step_leaves_the_old_format_whole(old, journal):
    old.reload(journal=journal)
    before = everything(old.db)
    script = f"from {__name__} import *; migrate(sys.argv[1], with_steps(stall_in_mid_step))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, old.db], cwd=Path(__file__).parents[2], **pipes) as child:
        assert child.stdout.readline().strip() == b"stalled"
        child.kill()
        child.wait()
    connection.open_existing(old.db).close()
    assert everything(old.db) == before
    migrate(old.db, NEXT)
    assert version(old.db) == FORMAT_VERSION + 1


@pytest.mark.parametrize("with_lock", [True, False], ids=["with the lock", "on a filesystem without locks"])
def test_of_two_racing_writers_one_takes_the_step(old, with_lock):
    both_saw_it_pending = threading.Barrier(2, timeout=30)
    taken = []

    def change(opened):
        taken.append(opened)
        add_remarks(opened)

    def write():
        config = with_steps(change)
        with contextlib.closing(connection.connect(old.db)) as opened:
            statements = []

            def meet_after_the_first_look(statement):
                statements.append(statement)
                if statements.count("PRAGMA user_version") == 1 and statements[-2:-1] == ["PRAGMA user_version"]:
                    both_saw_it_pending.wait()

            if with_lock:
                both_saw_it_pending.wait()
                connection.prepare(opened, config=config)
            else:
                opened.set_trace_callback(meet_after_the_first_look)
                migrations.apply(opened, config.steps, "it")
            return migrations.version(opened)

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write), pool.submit(write)]
    assert [writer.result() for writer in writers] == [FORMAT_VERSION + 1] * 2
    assert len(taken) == 1 and not both_saw_it_pending.broken


def test_an_importer_stops_once_a_later_release_has_migrated_between_its_steps(old):
    multiplexer = dbimport.DbImportMultiplexer(lambda: sqlite3.connect(old.db))
    multiplexer.AddRunsFromDirectory(old.logs, "exp")
    migrate(old.db, NEXT)
    old.append(logs.scalar(50))
    with pytest.raises(dbimport.DatabaseRefusedError, match="Upgrade dbimport"):
        multiplexer.Reload()
    assert old.count("scalars") == 50


def test_nothing_is_migrated_under_a_running_importer(old):
    with ImporterLock(str(old.db)), pytest.raises(ImporterBusyError, match="must be migrated"):
        migrate(old.db, dataclasses.replace(NEXT, busy_seconds=0))
    assert version(old.db) == FORMAT_VERSION


@pytest.mark.parametrize("exists", [False, True])
def test_older_inputs_are_merged_as_if_migrated_and_stay_as_they_are(old, exists):
    newer = old.path / "newer.db"
    dbimport.reload(old.logs, newer, name="newer")
    migrate(newer, NEXT)
    target = old.path / "out" / "all.db"
    target.parent.mkdir()
    if exists:
        dbimport.reload(old.logs, target, name="target")
    before = everything(old.db)
    assert Merger(target, NEXT).merge([old.db, newer]) == 2
    assert [name for name in os.listdir(target.parent) if name not in ("all.db-wal", "all.db-shm")] == ["all.db"]
    assert logs.query(target, "SELECT note FROM Runs") == [("was run",)] * (2 + exists)
    assert logs.query(target, "SELECT count(*) FROM scalars") == [(50 * (2 + exists),)]
    assert version(target) == FORMAT_VERSION + 1 and everything(old.db) == before

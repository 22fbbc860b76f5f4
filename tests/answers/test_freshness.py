import contextlib
import os
import sqlite3
import time
import zipfile
from pathlib import Path

import pytest

import dbimport
from dbimport.common.clock import SYSTEM_CLOCK
from dbimport.importing.config import ImportConfig
from dbimport.importing.importer import Importer
from dbimport.importing.requests import OptionChanges, Request
from dbimport.logdirs.location import Pace
from dbimport.store import connection
from dbimport.store.lock import ImporterLock
from dbimport.store.read import snapshot, status
from dbimport.store.shards import Shard
from tests import logs, seams


def at(moment):
    return SYSTEM_CLOCK._replace(time=lambda: moment)


def last_import(db):
    with snapshot.take(db) as state:
        return status.last_import(state)


def test_an_import_that_finds_nothing_is_recorded_and_keeps_the_revision(ws):
    seams.reload(ws, clock=at(1000))
    revision = ws.rows("SELECT revision FROM _state")
    seams.reload(ws, clock=at(1001))
    assert last_import(ws.db) == 1001 and ws.rows("SELECT revision FROM _state") == revision


def test_polls_are_recorded_every_ten_minutes(ws):
    now = [0]
    with contextlib.closing(connection.connect(ws.db)) as opened:
        importer = Importer(lambda: opened, ImportConfig(clock=SYSTEM_CLOCK._replace(time=lambda: now[0])))
        importer.add(Request.parse(ws.logs, "exp", OptionChanges.parse()))
        for now[0], recorded in [(1000, 1000), (1599, 1000), (1600, 1600), (1700, 1600)]:
            importer.step(Pace(1, 1))
            assert last_import(ws.db) == recorded


def test_a_reader_does_not_fail_an_import_that_finds_nothing(ws):
    seams.reload(ws, clock=at(1000), journal="rollback")
    with contextlib.closing(sqlite3.connect(ws.db)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM Runs").fetchall()
        assert not seams.reload(ws, clock=at(2000)).errors
    assert last_import(ws.db) == 1000


def test_the_oldest_shard_counts_and_survives_a_merge(ws):
    ws.write(logs.scalar(1))
    ws.db = ws.path / "shards"
    for number, moment in enumerate([3000, 1000, 2000]):
        seams.reload(ws, clock=at(moment), shard=Shard(number, 3))
    dbimport.merge(ws.db, ws.path / "merged.db")
    assert last_import(ws.db) == last_import(ws.path / "merged.db") == 1000


def test_format_1_goes_by_its_file(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "compatibility" / "v1.zip").extractall(tmp_path)
    db = next(tmp_path.rglob("*.db"))
    os.utime(db, (1234, 1234))
    assert last_import(db) == 1234


@pytest.mark.parametrize(("hours", "age"), [(0.9, None), (1.5, "90 minutes"), (30, "30 hours"), (100, "4 days")])
def test_runs_says_how_old_an_import_is_unless_one_is_running(ws, hours, age):
    ws.write(logs.scalar(1))
    seams.reload(ws, clock=at(time.time() - hours * 3600))
    said = ws.command("runs").stderr
    assert f"The last import was {age} ago." in said if age else not said
    with ImporterLock(str(ws.db)):
        assert not ws.command("runs").stderr


def test_runs_shows_and_sorts_by_when_each_last_wrote(ws):
    ws.write(logs.scalar(1, wall_time=90_000), logs.scalar(2, wall_time=5000), run="a")
    ws.write(logs.scalar(1), logs.image(b"x", wall_time=180_000), run="b")
    ws.write(logs.version(), run="empty")
    ws.reload()
    db = dbimport.open(ws.db)
    db.annotate(run="a", label="good")
    table = db.runs(sort="last_write_time", descending=True, arrow=True)
    assert table.column_names[-1] == "last_write_time"
    assert table["last_write_time"].to_pylist() == [180_000, 90_000, None]
    narrow = os.environ | {"TZ": "UTC", "COLUMNS": "30"}
    lines = ws.command("runs", "--sort", "last_write", "--descending", env=narrow).stdout.splitlines()
    assert lines[2].split() == ["exp", "b", "1970-01-03", "02:00"]

    db.annotate(run="a", set={"last_write_time": 7})
    assert db.runs(run="a").iloc[0][["last_write_time", "last_write_time (2)"]].tolist() == [7, 90_000]

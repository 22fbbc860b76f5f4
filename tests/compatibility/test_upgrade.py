"""What the release of format 1 wrote, as a file and as a directory of shards, on its way to the latest format."""

import contextlib
import shutil
import signal
import sqlite3
import subprocess
import sys
import zipfile

import pytest

import dbimport
from dbimport.store import migrations
from tests import logs
from tests.compatibility import sample

STORED_SETTINGS = [{"seed": seed, "depth": seed, "epochs": 10 + seed} for seed in range(4)]
ALL_SETTINGS = [each | {"lr": lr} for each, lr in zip(STORED_SETTINGS, [1e-3, 2e-3, 3e-3, 4e-3], strict=True)]

KILLED_AT_A_STATEMENT = """
import os, signal, sys
from dbimport.store import config, connection, migrations

def die_at(statement):
    if sys.argv[2] in statement:
        os.kill(os.getpid(), signal.SIGKILL)

def change(opened):
    opened.execute("PRAGMA cache_size = 1")  # so that what is not committed reaches the disk
    opened.set_trace_callback(die_at)
    migrations.STEPS[0].change(opened)

steps = (migrations.Step("is killed", change), *migrations.STEPS[1:])
connection.open_existing(sys.argv[1], writable=True, config=config.StoreConfig(steps=steps)).execute("SELECT 'after'")
"""


@pytest.fixture
def released(ws):
    ws.columns, ws.expected = sample.unpack("v1-sweep.zip", ws)
    return ws


@pytest.fixture(params=["test.db", "shards"])
def old(released, request):
    released.db = released.path / request.param
    return released


def files_of(db):
    return sorted(db.glob("*.db")) if db.is_dir() else [db]


def formats(db):
    return [logs.query(file, "PRAGMA user_version")[0][0] for file in files_of(db)]


def rows(db, sql):
    return sorted((row for file in files_of(db) for row in logs.query(file, sql)), key=repr)


def assert_whole(ws, db):
    """Ids differ from file to file, so the views are compared, and not the tables."""
    for view, columns in ws.columns.items():
        if view.islower():
            assert sorted(map(repr, rows(db, f"SELECT {columns} FROM {view}"))) == ws.expected[view]
    assert set(rows(db, "PRAGMA integrity_check")) == {("ok",)}


def settings(db):
    runs = dbimport.open(db).runs().sort_values("run")
    return runs.filter(ALL_SETTINGS[0]).to_dict("records")


def everything(db):
    with contextlib.closing(sqlite3.connect(db)) as opened:
        return formats(db), list(opened.iterdump())


def test_reading_gives_points_and_stored_settings_and_changes_no_byte(old):
    shutil.rmtree(old.logs)
    before = [file.read_bytes() for file in files_of(old.db)]
    db = dbimport.open(old.db)
    assert len(db.scalars("loss")) == 86 and len(db.scalars("loss", where="epochs > 12")) == 23
    assert [blob.data for blob in db.blobs("sound")] == [b"wav"] * 4
    assert settings(old.db) == STORED_SETTINGS
    assert db.status()["format_version"] == 1
    assert "hparams" in dbimport.SqliteDataProvider(old.db).list_plugins(experiment_id="")
    assert set(formats(old.db)) == {1} and [file.read_bytes() for file in files_of(old.db)] == before


def test_sql_has_the_new_views_before_the_upgrade(released):
    db = dbimport.open(released.db)
    assert db.sql("SELECT value FROM settings WHERE name = 'epochs' ORDER BY 1").value.tolist() == [10, 11, 12, 13]
    assert db.sql("SELECT count(*) AS n, count(sample_rate) AS rates FROM audio").values.tolist() == [[4, 0]]
    assert formats(released.db) == [1]


def test_the_first_write_upgrades_with_the_logs_gone_and_says_so_once(old):
    shutil.rmtree(old.logs)
    first, second = (old.command("annotate", "-r", "*", "--label", label) for label in "ab")
    assert (first.returncode, second.returncode) == (0, 0) and "Migrated" not in second.stderr
    assert [first.stderr.count(f"Migrated {file} to format 3") for file in files_of(old.db)] in ([1], [1, 1])
    assert set(formats(old.db)) == {3} and settings(old.db) == STORED_SETTINGS
    assert_whole(old, old.db)
    assert rows(old.db, "SELECT count, sum, sum_squares FROM histogram_sums") == [(7, None, None)] * 4
    assert rows(old.db, "SELECT label, sample_rate, data FROM audio") == [(None, None, b"wav")] * 4


def test_the_next_reload_adds_the_settings_of_files_and_reads_no_event(old):
    shards = {"shards": 2} if old.db.is_dir() else {}
    assert sample.reload(old, **shards).events == 0
    assert settings(old.db) == ALL_SETTINGS
    assert_whole(old, old.db)

    old.append(logs.histogram(1), run="seed=0")
    assert sample.reload(old, **shards).events == 1
    assert rows(old.db, "SELECT step, sum FROM histogram_sums WHERE run = 'seed=0'") == [(0, None), (1, 5.5)]


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize(
    "statement", ["CREATE VIEW problems", "user_version = 2", "user_version = 3", "COMMIT", "SELECT 'after'"]
)
@pytest.mark.matrix(4)
def test_a_kill_leaves_format_1_whole_or_format_3_complete(released, journal, statement):
    released.rows(f"PRAGMA journal_mode = {journal}")
    before = everything(released.db)
    undisturbed = shutil.copy(released.db, released.path / "undisturbed.db")
    command = [sys.executable, "-c", KILLED_AT_A_STATEMENT, released.db, statement]
    assert subprocess.run(command, cwd=logs.ROOT).returncode == -signal.SIGKILL

    assert settings(released.db) == STORED_SETTINGS
    with contextlib.closing(sqlite3.connect(undisturbed, isolation_level=None)) as opened:
        migrations.apply(opened, migrations.STEPS, "it")
    assert everything(released.db) == (everything(undisturbed) if "after" in statement else before)
    assert sample.reload(released).events == 0 and settings(released.db) == ALL_SETTINGS


def test_the_upgrade_touches_nothing_that_grows_with_the_scalars(released):
    touched = set()

    def note(action, first, second, *_):
        if action != sqlite3.SQLITE_ALTER_TABLE:  # a new column changes no row
            touched.update([first, second])
        return sqlite3.SQLITE_OK

    with contextlib.closing(sqlite3.connect(released.db, isolation_level=None)) as opened:
        opened.set_authorizer(note)
        migrations.apply(opened, migrations.STEPS, "it")
    grow_with_the_scalars = {"_points", "_segments"}
    assert all(released.count(table) for table in grow_with_the_scalars)
    assert "_items" in touched and touched.isdisjoint(grow_with_the_scalars)


def test_shards_of_both_formats_are_read_and_merged_together(released):
    shards = released.path / "shards"
    sample.reload(released, shards, shard="0/2")
    assert formats(shards) == [3, 1]
    assert len(dbimport.open(shards).scalars("loss", where="epochs >= 10")) == 86

    merged = released.path / "merged.db"
    assert dbimport.merge(shards, merged) == 4
    assert (formats(merged), formats(shards)) == ([3], [3, 1])
    assert_whole(released, merged)
    assert 0 < len(rows(merged, "SELECT run FROM settings WHERE name = 'lr'")) < 4
    assert sample.reload(released, merged).events == 0 and settings(merged) == ALL_SETTINGS


def test_merging_into_format_1_upgrades_it(released):
    newer = released.path / "newer.db"
    dbimport.reload(released.logs / "seed=0", newer, name="newer")
    dbimport.merge(newer, released.db)
    assert formats(released.db) == [3]
    assert released.rows("SELECT experiment, value FROM settings WHERE name = 'lr'") == [("newer", 1e-3)]
    assert released.rows("SELECT count(*), count(sum) FROM histogram_sums") == [(5, 1)]


def test_a_dry_run_of_a_join_does_not_migrate(old):
    files = files_of(old.db)
    before = [file.read_bytes() for file in files]
    db = dbimport.open(old.db)
    first_run = db.runs().run[0]
    rehearsed = db.join(run=first_run, name="joined", dry_run=True)
    assert [file.read_bytes() for file in files] == before
    assert db.join(run=first_run, name="joined") == rehearsed != []


def write_jobs(ws):
    """v2-jobs.zip has the database that release 995399c made of these logs."""
    ws.write(logs.TWO_TRIALS, run="one file")
    for at, name in ((3000, logs.FILE), (4000, logs.OTHER)):
        ws.write(logs.hparams({"lr": at}, at), logs.scalars(range(1, 9), since=at), run="two files", name=name)
        ws.write(logs.scalars(range(1, 9), since=at), run="rerun", name=name)
    ws.append(logs.scalar(8, tag="test", wall_time=3009), run="rerun")


def test_an_upgrade_tells_jobs_apart_without_the_logs(ws):
    with zipfile.ZipFile(logs.ROOT / "tests" / "compatibility" / "v2-jobs.zip") as archive:
        archive.extractall(ws.path)
    assert ws.count("Runs") == 3
    dbimport.open(ws.db).annotate(run="rerun", note="upgrades it")
    assert ws.count("Runs") == 5 and ws.count("scalars WHERE tag = 'test'") == 0
    write_jobs(ws)
    views = (*logs.VIEWS, "settings")
    assert logs.dump(ws.db, views) == ws.clean_import(views)

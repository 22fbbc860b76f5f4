import contextlib
import os
import sqlite3

import pytest

import dbimport
from dbimport.store import connection, journal, migrations
from dbimport.store.config import StoreConfig
from dbimport.store.lock import ImporterLock
from tests import logs, seams
from tests.logs import scalar, scalars

POINT = "tag step wall_time"
COLUMNS = {
    "scalars": f"{POINT} value seq",
    "texts": f"{POINT} text seq",
    "histograms": f"{POINT} count min max buckets seq",
    "blobs": "tag plugin step wall_time position data seq",
    "tensors": "tag plugin step wall_time dtype shape data seq",
}
COLUMNS |= {f"all_{view}": f"{columns} file orphaned" for view, columns in COLUMNS.items()} | {
    "scalar_summary": "tag count first_step last_step last_value min_value step_of_min max_value step_of_max",
    "hparams": "name value type",
    "session_logs": "step wall_time status checkpoint_path message file",
    "problems": "file byte_offset kind message",
}


def test_the_views_have_their_promised_columns(ws):
    ws.reload()
    found = {view: " ".join(ws.column("SELECT name FROM pragma_table_info(?)", view)) for view in COLUMNS}
    assert found == {view: f"experiment run {columns}" for view, columns in COLUMNS.items()}


def test_the_tables_keep_tensorboards_names(ws):
    ws.write(logs.version(999), scalar(1))
    ws.reload()
    assert ws.rows(
        "SELECT experiment_name, run_name, started_time, tag_name, display_name, plugin_name, plugin_data "
        "FROM Experiments JOIN Runs USING (experiment_id) JOIN Tags USING (run_id)"
    ) == [("exp", "run", 999, "loss", "", "scalars", b"")]


def work_done(ws, sql):
    """How many hundred instructions SQLite runs: a measure of time that noise cannot touch."""
    ticks = []
    with contextlib.closing(sqlite3.connect(ws.db)) as opened:
        opened.set_progress_handler(lambda: ticks.append(1), 100)
        assert opened.execute(sql).fetchall()
    return len(ticks)


@pytest.mark.parametrize("view", ["scalars", "all_scalars", "texts", "blobs", "scalar_summary"])
@pytest.mark.parametrize("where", ["run = 'r0'", "tag = 't0'", "run = 'r0' AND tag = 't0'"])
def test_filters_use_an_index(ws, view, where):
    def write(numbers):
        for n in numbers:
            ws.write(scalar(0, tag=f"t{n}"), logs.text("x", tag=f"t{n}"), logs.image(b"png", tag=f"t{n}"), run=f"r{n}")
        ws.reload()
        return work_done(ws, f"SELECT * FROM {view} WHERE {where}")

    assert write([0]) + 2 >= write(range(1, 150))


@pytest.mark.parametrize("view", ["scalars", "all_scalars"])
def test_joining_two_tags_is_linear_and_the_summary_scans_no_points(ws, view):
    join = f"SELECT count(*) FROM {view} a JOIN {view} b USING (run, step) WHERE a.tag = 'a' AND b.tag = 'b'"
    costs = []
    for steps in (range(1000), range(1000, 4000)):
        ws.append(scalars(steps, "a"), scalars(steps, "b"))
        ws.reload()
        costs.append(work_done(ws, join))
    assert costs[1] < 5 * costs[0]
    assert work_done(ws, "SELECT * FROM scalar_summary") < 40


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it needs /proc")
def test_a_poll_makes_no_temporary_file(ws):
    statements, culprits = [], []

    def trace(statement):
        if any("etilqs" in os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")):
            culprits.append(statements[-1])
        statements.append(statement)

    ws.write(scalars(range(9)))
    ws.reload()
    with contextlib.closing(connection.connect(ws.db)) as opened:
        multiplexer = dbimport.DbImportMultiplexer(lambda: opened)
        multiplexer.AddRunsFromDirectory(ws.logs, "exp")
        opened.set_trace_callback(trace)
        for step in range(9, 70, 6):
            ws.append(scalars(range(step, step + 6)), logs.image(b"%d" % step), logs.histogram())
            multiplexer.Reload()
    assert "COMMIT" in statements and culprits[:1] == []


def test_small_polls_are_packed(ws):
    with dbimport.DbImportMultiplexer(lambda: sqlite3.connect(ws.db)) as multiplexer:
        multiplexer.AddRunsFromDirectory(ws.logs, "exp")
        for step in range(0, 1200, 3):
            ws.append(scalars(range(step, step + 3)))
            multiplexer.Reload()
    assert ws.count("_segments") < 70 and ws.count("_ledger") < 5
    assert ws.count("_points") < 60 and ws.rows(logs.UNOWNED_POINTS) == [(0, 0)]
    ws.rows("VACUUM")
    assert logs.dump(ws.db) == ws.clean_import()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE mine (x)", "another program"),
        ("PRAGMA application_id = -17978386; CREATE TABLE Runs (x)", "TensorBoard 1.x"),
        (f"PRAGMA application_id = {migrations.APPLICATION_ID}; PRAGMA user_version = 99", "version 99"),
        (None, "not an SQLite database"),
    ],
)
def test_other_files_are_refused_untouched(ws, script, cause):
    if script:
        with contextlib.closing(sqlite3.connect(ws.db)) as opened:
            opened.executescript(script)
    else:
        ws.db.write_text("notes " * 100)
    before = ws.db.read_bytes()
    with pytest.raises(dbimport.DatabaseRefusedError, match=cause):
        ws.reload()
    assert ws.db.read_bytes() == before
    assert sorted(os.listdir(ws.path)) == ["logs", "test.db"]


def test_a_second_importer_is_told_who_holds_the_lock_but_readers_go_on(ws):
    ws.write(scalar(1))
    ws.reload()
    with ImporterLock(str(ws.db)):
        refused, status = ws.command("reload", "logs"), ws.command("status")
    assert refused.returncode == 1 and f"pid {os.getpid()}" in refused.stderr
    assert status.returncode == 0 and f"running, pid {os.getpid()}" in status.stdout
    assert ws.command("reload", "logs").returncode == 0


def test_a_network_filesystem_gets_a_rollback_journal_unless_overridden(ws, caplog):
    mounts = ws.path / "mounts"
    mounts.write_text(f"/dev/a / ext4 rw 0 0\nserver:/x {ws.path} nfs4 rw 0 0\n/dev/b {ws.path}/te ext4 rw 0 0\n")
    ws.write(scalar(1))
    for options, mode in [
        ({}, "delete"),
        ({"journal": "wal"}, "wal"),
        ({}, "wal"),
        ({"journal": "rollback"}, "delete"),
    ]:
        seams.reload(ws, store=StoreConfig(mounts_file=str(mounts)), **options)
        assert (ws.column("PRAGMA journal_mode"), ws.steps()) == ([mode], [1])
    assert caplog.text.count("nfs4") == 1


@pytest.mark.parametrize("kind", ["dvs", "vboxsf", "fuse", "fuse.mountpoint-s3", "fuseblk", "ext4"])
def test_filesystems_that_may_be_shared_are_recognised(ws, kind):
    (ws.path / "mounts").write_text(f"device / {kind} rw 0 0\n")
    expected = "wal" if kind in ("fuseblk", "ext4") else "rollback"
    assert journal.choose(str(ws.db), None, str(ws.path / "mounts")) == expected


def test_a_path_through_a_link_and_back_means_what_it_does_to_the_system(ws):
    ws.write(scalar(1))
    (ws.path / "real" / "inner").mkdir(parents=True)
    (ws.path / "link").symlink_to(ws.path / "real" / "inner")
    dbimport.reload(ws.logs, ws.path / "link/../x.db")
    assert (ws.path / "real/x.db").exists() and not (ws.path / "x.db").exists()
    assert len(dbimport.open(ws.path / "link/../x.db").scalars()) == 1


def test_vacuum_says_what_it_freed(ws):
    ws.write(logs.image(os.urandom(2_000_000)))
    ws.reload()
    before = ws.db.stat().st_size
    said = ws.command("remove", "--run", "run", "--yes", "--vacuum").stderr
    assert f"Freed {(before - ws.db.stat().st_size) / 1e6:.1f} MB." in said
    assert "Freed 0 bytes" in ws.command("remove", "--vacuum").stderr

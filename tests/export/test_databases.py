"""`export --format sqlite` gives the chosen runs, whole, and nothing of the others."""

import shutil
import zipfile

import pytest

import dbimport
from dbimport.store import tables
from tests import logs
from tests.board import servers

VIEWS = (*logs.VIEWS, "settings", "labels", "notes", "pieces")


def rows_of(db, runs):
    """What every view has of these runs."""
    opened = dbimport.open(db)
    listed = ", ".join("?" for _ in runs)
    found = {view: opened.sql(f"SELECT * FROM {view} WHERE run IN ({listed})", runs) for view in VIEWS}
    return {view: sorted(map(repr, frame.values.tolist())) for view, frame in found.items()}


def assert_is_compact(db):
    assert logs.query(db, "PRAGMA integrity_check") == [("ok",)] and logs.query(db, "PRAGMA freelist_count") == [(0,)]
    assert logs.query(db, logs.UNOWNED_POINTS) == [(0, 0)]


@pytest.fixture
def filled(ws, sweep):
    ws.db = ws.path / "whole.db"
    ws.write(b"depth: 1", run="r0", name="config.yaml")
    ws.append(logs.record(logs.value_event("sound", audio={"encoded_audio_string": bytes(9000)})), run="r0")
    ws.write(logs.TWO_TRIALS, run="search")
    for piece in ("job/0", "job/1"):
        ws.write(logs.scalars(range(3000)), run=piece)
    for piece in ("SECRET/0", "SECRET/1"):
        ws.write(logs.scalar(0, tag="SECRET"), logs.image(b"SECRET" * 2000), logs.image(b"same"), run=piece)
    ws.reload(link="images")
    db = dbimport.open(ws.db)
    db.join(regex=r"(job|SECRET)/\d")
    db.annotate(run="r1", label="best", note="words", set={"mine": 1})
    db.annotate(run="SECRET", label="SECRET", note="SECRET", set={"SECRET": 1})
    return db


def test_all_runs_take_every_table_along(ws, filled):
    filled.prune("scalars", run="r2", keep_last=3)
    filled.export(ws.path / "copy.sqlite")
    assert [table.name for table in tables.TABLES if not ws.count(table.name)] == ["_source_problems"]
    ws.reload(link=())
    for table in tables.TABLES:
        count = f"SELECT count(*) FROM {table.name}"
        assert logs.query(ws.path / "copy.sqlite", count) == ws.rows(count), table.name
    assert_is_compact(ws.path / "copy.sqlite")


def test_chosen_runs_are_whole_and_stand_alone(ws, filled):
    chosen, copy = ["r0", "r1", "job"], ws.path / "copy.db"
    assert ws.command("export", "-o", copy, *(f"--run={run}" for run in chosen)).returncode == 0
    assert b"SECRET" not in copy.read_bytes()
    assert sorted(path.name for path in ws.path.glob("*copy*")) == ["copy.db"] and not list(ws.path.glob(".dbimport*"))
    assert_is_compact(copy)
    ws.reload(link=())
    expected = rows_of(ws.db, chosen)
    shutil.rmtree(ws.logs)
    assert rows_of(copy, chosen) == expected and expected["blobs"] and expected["pieces"] and expected["settings"]
    assert sorted(dbimport.open(copy).runs()["run"]) == sorted(chosen)


def test_it_can_be_served_merged_reloaded_and_parted(ws, filled):
    filled.export(ws.path / "a.db", run=["r0*", "job"])
    filled.export(ws.path / "b.db", run="r1*")
    assert dbimport.merge([ws.path / "a.db", ws.path / "b.db"], ws.path / "both.db") == 9
    ws.db = ws.path / "a.db"
    with servers.ours(ws) as board:
        assert sorted(board.json("runs")) == ["job", "r0", "r0/1700000000.5"]
    dbimport.open(ws.db).join(run="job", undo=True)
    ws.append(logs.scalars(range(45, 48), since=3000), run="r0", name=logs.OTHER)
    ws.reload(link=())
    assert logs.dump(ws.db) == ws.clean_import()


@pytest.mark.parametrize("source", ["test.db", "shards"])
def test_format_1_and_shards_are_read_as_they_are(ws, source):
    with zipfile.ZipFile(logs.ROOT / "tests/compatibility/v1-sweep.zip") as archive:
        archive.extractall(ws.path)
    ws.db = ws.path / source
    files = [ws.db] if ws.db.is_file() else sorted(ws.db.glob("*.db"))
    before = [file.read_bytes() for file in files]
    chosen = sorted(dbimport.open(ws.db).runs()["run"])[1:]
    dbimport.open(ws.db).export(ws.path / "copy.db", run=chosen)
    expected = rows_of(ws.db, chosen)
    assert rows_of(ws.path / "copy.db", chosen) == expected and expected["settings"] and expected["scalars"]
    assert [file.read_bytes() for file in files] == before
    assert_is_compact(ws.path / "copy.db")


def test_shards_become_one_file(ws, sweep):
    ws.reload(shards=3)
    dbimport.open(ws.db).export(ws.path / "copy.db")
    ws.db = ws.path / "copy.db"
    assert logs.dump(ws.db) == ws.clean_import() and ws.count("_sources") == 1
    assert ws.reload().events == 0


def test_a_run_keeps_the_hyperparameters_of_a_sub_run_that_is_left_behind(ws, filled):
    filled.export(ws.path / "a.db", run="r2")
    dbimport.open(ws.path / "a.db").export(ws.path / "b.db")
    for copy in (ws.path / "a.db", ws.path / "b.db"):
        assert logs.query(copy, "SELECT run, name, value, origin FROM settings") == [("r2", "lr", 2, "hparams")]
        assert list(dbimport.open(copy).runs(where="lr = 2")["run"]) == ["r2"]


@pytest.mark.parametrize("sub_runs", [("1700000001.5", "1700000002.5"), ("first", "second")])
def test_a_selection_that_would_change_a_runs_hyperparameters_is_refused(ws, sub_runs):
    ws.write(logs.scalars(range(3)), run="job")
    for lr, name in enumerate(sub_runs):
        ws.write(logs.hparams({"lr": lr}), run=f"job/{name}")
    ws.reload()
    db, copy = dbimport.open(ws.db), ws.path / "copy.db"
    with pytest.raises(dbimport.UsageError, match="'job' would get a wrong value of 'lr'"):
        db.export(copy, run=["job", f"job/{sub_runs[0]}"])
    assert not copy.exists()
    db.export(copy, run="job*")
    assert logs.dump(copy, ["settings"]) == logs.dump(ws.db, ["settings"])


def test_pruned_points_stay_out_of_both_exports(ws):
    ws.write(logs.scalars(range(2000)), run="other")
    ws.write(logs.scalars(range(2000)))
    ws.reload()
    db = dbimport.open(ws.db)
    db.prune("scalars", run="run", keep_every=500)
    kept = ws.column("SELECT step FROM scalars WHERE run = 'run' ORDER BY step")
    db.export(ws.path / "out", format="tfevents", run="run")
    dbimport.reload(ws.path / "out", ws.path / "again.db")
    assert list(dbimport.open(ws.path / "again.db").scalars()["step"]) == kept and len(kept) < 10
    db.export(ws.path / "copy.db", run="run")
    ws.db = ws.path / "copy.db"
    ws.append(logs.scalar(2000))
    ws.reload()
    assert ws.column("SELECT step FROM scalars WHERE run = 'run' ORDER BY step") == [*kept, 2000]


def test_it_runs_beside_a_watch(ws):
    ws.write(logs.scalars(range(100)))
    with logs.Daemon(ws, "watch", ws.logs, "--name", "exp") as daemon:
        logs.eventually(lambda: ws.command("export", "-o", "first.db").returncode == 0)
        ws.append(logs.scalars(range(100, 105), since=2000))
        logs.eventually(lambda: ws.count("scalars") == 105)
        dbimport.open(ws.db).export(ws.path / "copy.db")
        assert daemon.process.poll() is None
    ws.db = ws.path / "copy.db"
    assert ws.steps() == list(range(105))
    ws.append(logs.scalars(range(105, 200), since=3000))
    assert ws.reload().points == 95 and ws.steps() == list(range(200))


def test_what_cannot_apply_is_refused_and_nothing_is_overwritten(ws):
    ws.write(logs.scalars(range(3)))
    ws.reload()
    db = dbimport.open(ws.db)
    for options in ({"tag": "loss"}, {"steps": "1:"}, {"kind": "scalars"}):
        with pytest.raises(dbimport.UsageError, match="whole runs"):
            db.export(ws.path / "copy.db", **options)
    (ws.path / "stale.db-wal").write_bytes(b"old")
    for name in (ws.db, ws.path / "stale.db"):
        with pytest.raises(dbimport.UsageError, match="exists already"):
            db.export(name)
    assert sorted(path.name for path in ws.path.glob("*.db")) == ["test.db"] and ws.steps() == [0, 1, 2]


@pytest.mark.parametrize("form", ["sqlite", "tfevents"])
def test_a_linked_blob_that_is_gone_fails_the_export(ws, form):
    file = ws.write(logs.image(b"picture" * 1000))
    ws.reload(link="images")
    file.unlink()
    result = ws.command("export", "--format", form, "-o", "out")
    assert result.returncode == 1 and logs.FILE in result.stderr
    assert not (ws.path / "out").exists() and not list(ws.path.glob(".dbimport*"))

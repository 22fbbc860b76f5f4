import json
import os
import platform
import shutil
import signal
import sqlite3
import subprocess
import sys

import pandas as pd
import pytest

import dbimport
from dbimport.store import merging, shards
from tests import logs
from tests.board import servers


@pytest.fixture
def sweep(ws):
    for run in range(12):
        ws.write(logs.scalars(range(50 + run)), logs.image(b"same"), logs.image(b"%d" % run), run=f"r{run}")
        ws.append(logs.histogram(), logs.text("t"), logs.flip(logs.scalar(1), 20), logs.start(0, 1500), run=f"r{run}")
        ws.write(logs.scalars(range(40, 45), since=2000), run=f"r{run}", name=logs.OTHER)
        ws.write(logs.hparams({"lr": run % 3}), run=f"r{run}/1700000000.5")
    ws.db = ws.path / "shards"


def dump(folder):
    parts = [logs.dump(path) for path in folder.glob("*.db")]
    return {view: sorted((row for part in parts for row in part[view]), key=repr) for view in logs.VIEWS}


def test_the_hash_is_stable():
    assert [next(n for n in range(8) if shards.Shard(n, 8).holds(run)) for run in (".", "a", "run/é")] == [2, 2, 0]


def test_shards_hold_what_one_file_would_and_read_as_one(ws, sweep):
    assert ws.reload(shards=3).runs == 24
    assert sorted(os.listdir(ws.db)) == [f"shard-00{number}-of-003.db" for number in range(3)]
    assert dump(ws.db) == ws.clean_import()
    for path in ws.db.iterdir():
        assert logs.query(path, "PRAGMA journal_mode") == [("delete",)] and logs.query(path, "SELECT * FROM Runs")

    dbimport.reload(ws.logs, ws.path / "one.db", name="exp")
    many, one = dbimport.open(ws.db), dbimport.open(ws.path / "one.db")
    for method, options in (("scalars", {}), ("texts", {}), ("runs", {"max": "loss"}), ("groups", {"group_by": "lr"})):
        pd.testing.assert_frame_equal(getattr(many, method)(**options), getattr(one, method)(**options))
    assert list(many.blobs()) == list(one.blobs())
    ws.append(logs.scalar(99), run="r1")
    for key in ("runs", "points", "orphans", "bytes_behind", "experiments", "sources", "problems"):
        assert many.status()[key] == one.status()[key] != 0
    assert ws.command("export").stdout == logs.run_command("export", "--db", one.path).stdout
    assert ws.command("plot").returncode == 0 and "merge" in ws.command("sql", "SELECT 1").stderr
    with servers.ours(ws) as board:
        assert len(board.json("runs")) == 24 and len(board.sessions()) == 3
        for run in range(12):
            query = board.json("plugin/images/images", run=f"r{run}", tag="picture")[-1]["query"]
            assert logs.get(f"{board.url}/data/plugin/images/individualImage?{query}")[1] == b"%d" % run

    many.rename_experiment("exp", "new")
    assert len(many.remove(run="r1*")) == 6 and ws.reload().runs == 18
    assert set(many.runs().experiment) == {"new"}


def test_one_shard_at_a_time_as_an_array_job_or_a_daemon(ws, sweep):
    assert ws.command("reload", ws.logs, "--name", "exp", "--shard", "0/2").returncode == 0
    result = ws.command("status", "--json")
    assert "1 of its 2 shards" in result.stderr and json.loads(result.stdout)["bytes_behind"] > 0
    with logs.Daemon(ws, "watch", ws.logs, "--name", "exp", "--shard", "1/2") as daemon:
        daemon.says("up to date")
        result = ws.command("reload", ws.logs)
        assert result.returncode == 1 and "shard-001-of-002.db: Another importer" in result.stderr
    assert dbimport.reload(ws.logs, ws.db / "shard-000-of-002.db").points == 0
    assert dump(ws.db) == ws.clean_import()
    for wrong in (["--shard", "2/2"], ["--shards", 3], ["--shards", 0], ["--shard", "0/2", "--journal", "wal"]):
        assert ws.command("reload", ws.logs, *wrong).returncode == 2


def test_a_shard_whose_writer_was_killed_in_a_commit_can_be_read(ws, sweep):
    ws.reload(shards=1)
    script = """import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1]); db.execute("PRAGMA cache_size = 1"); db.execute("UPDATE _points SET value = 0")
db.execute("UPDATE _blobs SET data = zeroblob(1000000)"); os._exit(0)"""
    before = dbimport.open(ws.db).scalars()
    subprocess.run([sys.executable, "-c", script, *ws.db.iterdir()], check=True)
    assert len(os.listdir(ws.db)) == 2
    pd.testing.assert_frame_equal(dbimport.open(ws.db).scalars(), before)


def test_dask_local(ws, sweep):
    result = ws.command("reload", "logs", "--name", "exp", "--shards", 3, "--dask", "local", "--json")
    assert result.returncode == 0 and json.loads(result.stdout)["problem_count"] == result.stderr.count("Warning") == 12
    assert dump(ws.db) == ws.clean_import()


def die_after_a_commit(marker):
    """Runs on each worker. The first of them to commit points is killed there and then."""
    from dbimport.loading import pipeline
    from dbimport.store import writer

    run, writer.COMMIT_SECONDS = pipeline.run, 0

    def dying(jobs, consume, *rest):
        def consume_and_die(message):
            consume(message)
            if hasattr(message, "decoded"):
                try:
                    os.mkdir(marker)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

        return run(jobs, consume_and_die, *rest)

    pipeline.run = dying


def test_a_worker_killed_in_the_middle_of_a_task(ws, sweep):
    import distributed

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        client.run(die_after_a_commit, ws.path / "killed")
        result = ws.command(
            "reload", "logs", "--name", "exp", "--shards", 4, "--dask", cluster.scheduler_address, "--json"
        )
        assert result.returncode == 0 and (ws.path / "killed").exists()
        assert ws.reload(dask=client).points == 0
    assert dump(ws.db) == ws.clean_import()
    assert json.loads(result.stdout)["points"] < dbimport.open(ws.db).status()["points"], "it resumed"


def test_the_largest_shards_start_first(ws):
    import distributed

    for run, points in enumerate([10, 400, 30, 900, 200, 5, 70, 600]):
        ws.write(logs.scalars(range(points)), run=f"r{run}")
    ws.db = ws.path / "shards"
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        ws.reload(shards=4, dask=client)
    by_time = sorted(ws.db.glob("*.db"), key=lambda path: path.stat().st_mtime_ns)
    sizes = [logs.query(path, "SELECT count(*) FROM scalars")[0][0] for path in by_time]
    assert sizes == sorted(sizes, reverse=True) and len(set(sizes)) == 4 and by_time != sorted(by_time)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has this setting")
def test_a_task_reuses_buffers_and_leaves_the_worker_as_it_was():
    code = """if True:
        import resource
        from dbimport import allocator
        def faults():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(100):
                b"x" * int(1e6 + _)
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        before = faults()
        with allocator.reusing_buffers():
            during = faults()
        print(before, during, faults())"""
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"})
    before, during, after = map(int, output.split())
    assert 10 * during < min(before, after)


def test_a_database_with_holes_among_its_points_merges_whole(ws):
    for run in "abc":
        ws.write(logs.scalars(range(50)), logs.scalar(ord(run), tag="own"), run=run)
    ws.reload()
    dbimport.open(ws.db).remove(run="b")
    assert dbimport.merge(ws.db, ws.path / "merged.db") == 2
    assert logs.dump(ws.path / "merged.db") == logs.dump(ws.db)
    assert logs.query(ws.path / "merged.db", "PRAGMA journal_mode") == [("wal",)]


def test_merged_shards_equal_one_import_and_resume(ws, sweep):
    def grow(step):
        for run in range(12):
            ws.append(logs.scalar(step, wall_time=3000 + step), run=f"r{run}", name=logs.OTHER)

    ws.reload(shards=3)
    grow(45)
    ws.reload()
    folder, ws.db = ws.db, ws.path / "merged.db"
    assert "Merged 24 runs" in ws.command("merge", folder).stderr
    assert logs.dump(ws.db) == ws.clean_import() and ws.count("_blobs WHERE data = x'73616d65'") == 1
    assert ws.reload().bytes == 0
    for step in range(46, 110):
        grow(step)
        ws.reload()
    assert logs.dump(ws.db) == ws.clean_import() and ws.rows("PRAGMA integrity_check") == [("ok",)]


def test_a_clash_of_names_is_reported_and_never_mixed(ws):
    ws.write(logs.scalar(1))
    ws.reload()
    before, other = logs.dump(ws.db), ws.path / "other.db"
    shutil.copy(ws.db, ws.path / "copy.db")
    (ws.logs / "run").rename(ws.logs / "theirs")
    dbimport.reload(shutil.copytree(ws.logs, ws.path / "elsewhere"), other, name="exp")
    for name, message in (
        ("copy", "the run 'run' of 'exp' is in"),
        ("other", "is other logs"),
    ):
        result = ws.command("merge", f"{name}.db")
        assert result.returncode == 1 and message in result.stderr and logs.dump(ws.db) == before
    assert ws.command("merge", ws.db).returncode == 2

    dbimport.open(other).rename_experiment("exp", "colleague")
    theirs = other.read_bytes()
    assert dbimport.merge(other, ws.db) == 1 and other.read_bytes() == theirs
    assert sorted(ws.rows("SELECT experiment, run FROM scalars")) == [("colleague", "theirs"), ("exp", "run")]


def test_merge_knows_every_table_and_id(ws):
    ws.reload()
    tables = ws.column("SELECT name FROM sqlite_master WHERE type = 'table'")
    assert set(tables) - set(merging._TABLES) == {
        "_state",
        "_sources",
        "_source_problems",
        "Experiments",
        "_points",
        "_blobs",
    }
    ids = {row[1] for table in tables for row in ws.rows(f"PRAGMA table_info({table})") if row[1].endswith("_id")}
    assert ids == {*merging._OWNERS, *merging._MAPPED, "first_id"}


def test_a_later_shard_follows_the_earlier_ones(ws, sweep):
    ws.reload(shard="0/2", skip="images")
    dbimport.open(ws.db).rename_experiment("exp", "new")
    ws.reload(name=None)
    db = dbimport.open(ws.db)
    assert list(db.runs().experiment) == ["new"] * 24 and not list(db.blobs())

    logs.query(ws.db / "shard-001-of-002.db", "UPDATE _sources SET name = 'apart'")  # as two that start at once may be
    logs.query(ws.db / "shard-001-of-002.db", "UPDATE Experiments SET experiment_name = 'apart'")
    with pytest.raises(dbimport.DbImportError, match="and 'apart' in"):
        dbimport.merge(ws.db, ws.path / "all.db")
    db.rename_experiment("apart", "new")
    assert dbimport.merge(ws.db, ws.path / "all.db") == 24


def test_a_reader_cannot_leave_an_edit_half_done(ws, sweep, monkeypatch):
    ws.reload(shards=2)
    monkeypatch.setattr("dbimport.store.connection.connect.__defaults__", ("rwc", 0.1))
    reader = sqlite3.connect(ws.db / "shard-000-of-002.db").execute("SELECT * FROM Runs")
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        dbimport.open(ws.db).rename_experiment("exp", "new")
    reader.connection.close()
    assert set(dbimport.open(ws.db).runs().experiment) == {"exp"}


def test_a_name_that_another_shard_has_taken_gets_a_number(ws):
    ws.db = ws.path / "shards"
    ws.write(logs.scalar(1), run="a")
    ws.reload(shards=2)
    dbimport.open(ws.db).rename_run("a", "d")
    ws.write(logs.scalar(2), run="d")
    ws.reload()
    assert dbimport.open(ws.db).scalars()[["run", "step"]].values.tolist() == [["d", 1], ["d (2)", 2]]
    ws.db = ws.db / "shard-000-of-002.db"
    assert "shard 0/2" in ws.command("reload", ws.logs).stderr and "shard 0/2" in ws.command("status").stdout


def test_colleagues_whose_logs_had_one_path(ws):
    for step, name in enumerate(("first", "second")):
        ws.write(logs.scalar(step))
        dbimport.reload(ws.logs, ws.path / f"{name}.db", name=name)
    dbimport.merge([ws.path / "first.db", ws.path / "second.db"], ws.db)
    ws.append(logs.scalar(2))
    assert ws.reload(name="second").points == 1
    assert sorted(ws.rows("SELECT experiment, step FROM scalars")) == [("first", 0), ("second", 1), ("second", 2)]


@pytest.mark.parametrize("exists", [False, True])
def test_an_interrupted_merge_changes_nothing(ws, sweep, monkeypatch, exists):
    ws.reload(shards=3)
    target, absorb = ws.path / "out" / "all.db", merging.absorb
    target.parent.mkdir()
    if exists:
        dbimport.reload(ws.logs / "r1", target)

    def interrupted(connection, path):
        if "shard-002" in path:
            raise KeyboardInterrupt
        absorb(connection, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(merging, "absorb", interrupted)
        dbimport.merge(ws.db, target)
    assert [path.name for path in target.parent.iterdir() if path.suffix[-3:] not in ("wal", "shm")] == [
        "all.db"
    ] * exists
    dbimport.merge(ws.db, target)
    assert len(dbimport.open(target).runs()) == 24 + 2 * exists


def test_what_one_side_skipped_is_picked_up_after_a_merge(ws):
    for run in "ab":
        ws.write(logs.image(run.encode()), run=run)
    dbimport.reload(ws.logs, ws.path / "other.db", name="exp", exclude="a", skip="images")
    ws.reload(exclude="b")
    dbimport.merge(ws.path / "other.db", ws.db)
    ws.reload(exclude=[])
    assert logs.dump(ws.db) == ws.clean_import()

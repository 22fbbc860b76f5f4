import json
import os
import platform
import signal
import subprocess
import sys

import pandas as pd
import pytest

import dbimport
from dbimport.store import shards
from tests import logs
from tests.board import servers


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
    assert ws.command("plot").returncode == 0 and "merge" in ws.command("sql", "SELECT * FROM _points").stderr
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
db = sqlite3.connect(sys.argv[1]); db.execute("PRAGMA cache_size = 1"); db.execute("UPDATE _packs SET v0 = 0")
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
    from dbimport.store.write.writer import SqliteWriter

    add_batch = SqliteWriter.add_batch

    def commit_and_die(writer, batch):
        add_batch(writer, batch)
        writer.commit()
        try:
            os.mkdir(marker)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    SqliteWriter.add_batch = commit_and_die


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
        from dbimport.importing import allocator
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

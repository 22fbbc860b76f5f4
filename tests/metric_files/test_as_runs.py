"""Runs of metric files, which have no wall times, are runs like any other."""

import json
import os
import shutil

import pytest

import dbimport
from tests import logs, s3
from tests.board import servers
from tests.metric_files.writing import OLD, curve, json_lines, mlflow_run, points, put, trainer_state


@pytest.fixture
def mixture(ws):
    for seed in range(3):
        put(ws, f"csv/version_{seed}/metrics.csv", curve(range(50), offset=seed))
        put(ws, f"csv/version_{seed}/hparams.yaml", f"seed: {seed}\nlr: 0.1\n")
    put(ws, "hf/checkpoint-3/trainer_state.json", trainer_state([1, 2, 3]))
    mlflow_run(ws, "mlruns/0/abc", {"loss": [5, 4]}, {"lr": "0.2"})
    ws.write(logs.scalars(range(3, 9), since=OLD), logs.hparams({"lr": 0.3}, OLD))
    ws.reload()


@pytest.fixture
def bucket(monkeypatch):
    with s3.running(lambda environment: [monkeypatch.setenv(*each) for each in environment.items()]) as server:
        server.client.create_bucket(Bucket="metrics")
        yield server


@pytest.mark.parametrize(
    "words",
    [
        ["runs", "--min", "loss"],
        ["runs", "--show", "mean(rate(loss))"],
        ["table", "loss", "--rows", "lr"],
        ["check"],
        ["diff", "csv/version_0", "run"],
        ["plot", "loss", "-o", "a.png"],
        ["plot", "loss", "--x", "time", "-o", "a.png"],
        ["plot", "loss", "--x", "wall", "--group-by", "lr", "-o", "a.svg"],
        ["export", "--format", "json"],
        ["status"],
        ["tags"],
    ],
    ids=" ".join,
)
def test_every_command_copes(ws, mixture, words):
    result = ws.command(*words)
    assert result.returncode == 0, result.stderr
    assert "1970" not in result.stdout
    assert ("3 run(s) have no wall times" in result.stderr) == ("--x" in words)


def test_they_are_in_the_answers_and_convert_to_events(ws, mixture):
    with dbimport.open(ws.db) as db:
        assert db.runs(min="loss").run[0] == "csv/version_0"
        db.export(ws.path / "events", format="tfevents")
    dbimport.reload(ws.path / "events", ws.path / "again.db")
    sql = "SELECT tag, step, wall_time, round(value, 5) FROM scalars ORDER BY 1, 2, 4"
    assert logs.query(ws.path / "again.db", sql) == ws.rows(sql)


def test_the_dashboards_get_valid_json(ws, mixture):
    def refuse(word):
        raise AssertionError(word)

    with servers.ours(ws) as board:
        _, body = logs.get(f"{board.url}/data/plugin/scalars/scalars?run=csv/version_0&tag=loss")
    assert [step for _, step, _ in json.loads(body, parse_constant=refuse)] == list(range(50))


@pytest.mark.parametrize("kind", ["zip", "gztar", "s3"])
def test_archives_and_buckets(ws, mixture, kind, request):
    expected = points(ws), ws.rows("SELECT run, name, value FROM settings ORDER BY 1, 2")
    ws.db = ws.path / "other.db"
    if kind == "s3":
        request.getfixturevalue("bucket").upload(ws.logs, "metrics")
        dbimport.reload("s3://metrics/logs", ws.db)
    else:
        dbimport.reload(shutil.make_archive(ws.path / "all", kind, ws.logs), ws.db)
    assert (points(ws), ws.rows("SELECT run, name, value FROM settings ORDER BY 1, 2")) == expected


def test_a_resumed_job_counts_once_and_joins(ws):
    put(ws, "version_9/metrics.csv", curve(range(70), offset=-1))
    put(ws, "version_10/metrics.csv", curve(range(50, 100)))
    ws.reload()
    assert "Counted once, as a job that was resumed: version_9 + version_10" in ws.command("table", "loss").stdout
    joined = ws.command("join", "--run", "version_*", "--as", "job")
    assert joined.returncode == 0, joined.stderr
    assert ws.steps() == list(range(100))
    assert ws.rows("SELECT last_step, step_of_min FROM scalar_summary") == [(99, 49)]


def test_seeds_in_one_folder_are_left_out_until_they_are_split(ws):
    for seed in range(3):
        put(ws, f"a/seed{seed}.csv", curve(range(5), offset=seed))
    ws.reload(metrics=["seed*.csv"])
    assert "`dbimport split` makes them runs" in ws.command("table", "loss").stdout
    assert ws.command("split", "--run", "a").returncode == 0
    assert sorted(ws.column("SELECT max_value FROM scalar_summary")) == [1, 2, 3]


def test_folds_in_one_file_are_left_out_until_repeats_says_which_counts(ws):
    put(ws, "a/metrics.csv", curve(range(3)))
    folds = [{"step": step, "loss": fold + 0.5, "fold": fold} for fold in (1, 2) for step in range(3)]
    put(ws, "folds/metrics.jsonl", json_lines(*folds))
    ws.reload()
    assert "folds has a metric file that holds several trials" in ws.command("table", "loss").stdout
    with dbimport.open(ws.db) as db:
        assert db.table("loss").n.tolist() == [1]
        assert db.table("loss", run="folds", repeats="mean")["mean"].tolist() == [2]


@pytest.mark.parametrize("deleted", ["run", "experiment"])
def test_a_run_that_is_deleted_in_mlflow_stops_counting_until_it_is_restored(ws, deleted):
    def counted():
        ws.reload()
        with dbimport.open(ws.db) as db:
            return sorted(db.runs().run)

    mlflow_run(ws, "mlruns/1/bad", {"loss": [1, 0]})
    mlflow_run(ws, "mlruns/2/good", {"loss": [5, 4]})
    assert counted() == ["mlruns/1/bad", "mlruns/2/good"]
    if deleted == "run":
        mlflow_run(ws, "mlruns/1/bad", {}, stage="deleted")
    else:
        os.renames(ws.logs / "mlruns/1", ws.logs / "mlruns/.trash/1")
    assert counted() == ["mlruns/2/good"] and ws.count("scalars") == 4
    if deleted == "run":
        mlflow_run(ws, "mlruns/1/bad", {})
    else:
        os.renames(ws.logs / "mlruns/.trash/1", ws.logs / "mlruns/1")
    assert counted() == ["mlruns/1/bad", "mlruns/2/good"] and not ws.count("labels")


def test_half_a_line_in_a_bucket_waits_for_its_end(ws, bucket):
    for text, values in (("step,a\n1,0.5\n2,0.1", [0.5]), ("step,a\n1,0.5\n2,0.125\n", [0.5, 0.125])):
        put(ws, "a/metrics.csv", text)
        bucket.upload(ws.logs, "metrics", prefix="growing")
        dbimport.reload("s3://metrics/growing", ws.db)
        assert ws.column("SELECT value FROM all_scalars ORDER BY step") == values


def test_the_import_op_sink_takes_them_too(ws, mixture):
    pytest.importorskip("tensorflow")
    expected = logs.dump(ws.db)
    ws.db = ws.path / "op.db"
    assert ws.reload(sink="import-op").op_values == 6  # those of the event file
    assert logs.dump(ws.db) == expected

import concurrent.futures
import os
import shutil
import signal
import urllib.parse
import urllib.request

import psutil
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import summary_v2 as hp

import dbimport
from tests import logs
from tests.board import servers


def steps(board, run="run"):
    return [point[1] for point in board.chart(run, "loss") or ()]


def test_it_imports_in_the_background_on_loopback_without_tensorflow(ws):
    with servers.ours(ws, "logs", "--interval", 0.05, "--metrics-port", 0) as board:
        assert board.json("runs") == []
        ws.write(logs.scalar(1))
        logs.eventually(lambda: steps(board) == [1])
        assert logs.get(board.daemon.says(r"(http://\S+)/metrics")[1] + "/healthz")[0] == 200
        process = psutil.Process(board.daemon.process.pid)
        assert {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"} <= {"127.0.0.1", "::1"}
        assert not any("libtensorflow" in each.path for each in process.memory_maps())
        process.terminate()
        assert board.daemon.process.wait(60) == 0
    assert os.listdir(ws.logs) == ["run"] and os.listdir(ws.logs / "run") == [logs.FILE]


def test_it_serves_beside_watch_and_sixteen_viewers_get_no_error(ws):
    ws.write(logs.scalar(0))
    with logs.Daemon(ws, "watch", "logs", "--interval", 0.01) as watch:
        watch.says("up to date")
        with servers.ours(ws) as board, concurrent.futures.ThreadPoolExecutor(16) as pool:
            views = [pool.submit(steps, board) for _ in range(100)]
            while not views[-1].done():
                ws.append(logs.scalars(range(1, 50)))
            assert all(view.result()[0] == 0 for view in views)
            ws.append(logs.scalar(777))
            logs.eventually(lambda: steps(board)[-1] == 777)


def test_it_serves_a_read_only_file_with_the_logs_gone(ws):
    ws.write(logs.scalars(range(10)))
    ws.db = ws.path / "archive" / "test.db"
    ws.db.parent.mkdir()
    ws.reload()
    shutil.rmtree(ws.logs)
    ws.db.chmod(0o444)
    ws.db.parent.chmod(0o555)
    options = ("--path-prefix", "/behind/proxy", "--samples-per-plugin", "scalars=2")
    with servers.ours(ws, *options, prefix=logs.AS_ORDINARY_USER) as board:
        assert board.url.endswith("/behind/proxy") and steps(board) == [0, 9]
    assert os.listdir(ws.db.parent) == ["test.db"]
    ws.db.parent.chmod(0o755)


def test_run_names_experiments_and_what_is_not_found(ws):
    names = ["plain", "a/path é", "a", "/abs/100%"]
    for number, name in enumerate(names):
        ws.write(logs.scalar(number), run=f"{number}/run")
        ws.write(logs.scalar(number), run=f"{number}/other[1]")
        dbimport.reload(ws.logs / str(number), ws.db, name=name)
    with servers.ours(ws, "--runs", "run", "--runs", "plain/other[1]") as board:
        assert sorted(board.json("runs")) == sorted([f"{name}/run" for name in names] + ["plain/other[1]"])
        for number, name in enumerate(names):
            assert steps(board, f"{name}/run") == [number]
            for safe in ("", "/") if name[0] != "/" else ("",):
                one = servers.Board(f"{board.url}/experiment/{urllib.parse.quote(name, safe=safe)}")
                assert steps(one) == [number] and one.json("environment")["experiment_name"] == name
        assert servers.Board(f"{board.url}/experiment/nope").get("runs")[0] == 404
        for route, query in (
            ("scalars/scalars", {"run": "nope", "tag": "loss"}),
            ("scalars/scalars", {"run": "plain/run", "tag": "nope"}),
            ("histograms/histograms", {"run": "plain/run", "tag": "loss"}),
            ("images/individualImage", {"blob_key": "nope"}),
            ("graphs/graph", {"run": "plain/run"}),
        ):
            assert board.get(f"plugin/{route}", **query)[0] == 404, route


def test_the_hparams_table_has_the_keys_and_metrics_of_all_runs(ws):
    def declare(hparams, metric):
        return logs.record(Event(summary=hp.hparams_config_pb(hparams, [hp.Metric(metric)])))

    ws.write(declare([hp.HParam("opt", hp.Discrete(["sgd"]))], "loss"), logs.hparams({"opt": "sgd", "a": 1}), run="1")
    ws.write(declare([hp.HParam("b")], "acc"), logs.hparams({"opt": "adam", "a": "None", "b": True}), run="2")
    ws.write(logs.hparams({"c": 0}), logs.hparams({"c": 3}, wall_time=2000), run="3")
    for run, tag in (("1", "loss"), ("2", "acc"), ("3/eval", "score")):
        ws.append(logs.scalar(1, tag=tag), run=run)
    ws.reload()
    with servers.ours(ws) as board:
        columns = {info["name"].rstrip(): info for info in board.hparams("experiment")["hparamInfos"]}
        assert sorted(columns) == ["a", "b", "c", "opt"]
        assert columns["opt"]["domainDiscrete"] == ["sgd", "(not set)", "adam"]
        assert {
            metric["name"]["tag"]: servers.settings_of(group)
            for group in board.sessions()
            for metric in group["metricValues"]
        } == {"loss": {"opt": "sgd", "a": "1"}, "acc": {"opt": "adam", "a": "None", "b": "true"}, "score": {"c": "3"}}


def test_a_run_with_settings_has_one_row_even_if_it_never_logged_them(ws):
    for run, rate in (("a", 0.1), ("b", 0.2)):
        ws.write(logs.scalar(1, 5), run=run)
        ws.write(logs.hparams({"lr": rate}), run=f"{run}/1700000000.5")
    ws.reload()
    with servers.ours(ws, "--runs", "a", "--runs", "b", "--runs", "b/*") as board:
        rows = {group["sessions"][0]["name"]: group for group in board.sessions()}
        assert {name: row["hparams"] for name, row in rows.items()} == {"a": {"lr": 0.1}, "b/1700000000.5": {"lr": 0.2}}
        assert [metric["value"] for metric in rows["a"]["metricValues"]] == [5]
    only_lent = dbimport.SqliteDataProvider(ws.db, runs="a")
    assert only_lent.list_plugins(experiment_id="") == ["hparams", "scalars"]


def test_the_projector_reads_the_log_directory_whatever_else_the_database_holds(ws):
    ws.write(logs.scalar(1))
    (ws.logs / "run" / "vectors.tsv").write_text("1\t2\n3\t4\n")
    (ws.logs / "run" / "projector_config.pbtxt").write_text(
        'embeddings { tensor_name: "e" tensor_path: "vectors.tsv" }'
    )
    dbimport.reload(shutil.copytree(ws.logs, ws.path / "other"), ws.db)
    with servers.ours(ws, "logs") as board:
        assert board.json("plugin/projector/runs") == ["run"]
        assert len(board.get("plugin/projector/tensor", run="run", name="e")[1]) == 16


def test_the_importer_and_the_server_end_together(ws):
    def importers():
        return dbimport.open(ws.db).status()["importers"]

    with servers.ours(ws, "logs") as board:
        second = ws.command("serve", "logs", "--port", 0)
        assert second.returncode == 1 and "Another importer" in second.stderr
        psutil.Process(importers()[0]["pid"]).kill()
        assert board.daemon.process.wait(60) == 1 and "ended unexpectedly" in board.daemon.log
    with servers.ours(ws, "logs", "--interval", 3600) as board:
        board.daemon.says("up to date")
        ws.write(logs.scalar(1))
        board.daemon.process.send_signal(signal.SIGHUP)
        logs.eventually(lambda: steps(board) == [1])
    logs.eventually(lambda: not importers())


def test_mistakes_get_a_line(ws):
    missing = ws.command("serve", "--port", 0)
    assert missing.returncode == 1 and "no database" in missing.stderr and not ws.db.exists()
    ws.reload()
    assert ws.command("serve", "--path-prefix", "no-slash").returncode == 2
    assert ws.command("serve", "--samples-per-plugin", "many").returncode == 2
    with servers.ours(ws) as board:
        taken = ws.command("serve", "--port", board.url.rpartition(":")[2])
        assert taken.returncode == 1 and "already in use" in taken.stderr


def test_a_linked_image_whose_logs_are_gone_shows_the_cause(ws):
    events = ws.write(logs.image(b"png"))
    ws.reload(link=["images"])
    events.unlink()
    with servers.ours(ws) as board:
        (image,) = board.json("plugin/images/images", run="run", tag="picture")
        url = f"{board.url.rstrip('/')}/data/plugin/images/individualImage?{image['query']}"
        status, picture = logs.get(urllib.request.Request(url, headers={"Accept": "image/*"}))
        assert (status, logs.get(url)[0]) == (200, 404)
        assert picture.startswith(b"<svg") and b"linked" in picture

"""What other programs read from the running product: routes, metrics, exit codes, JSON fields and columns.

Everything here is observed through the command and the public names, so this file also runs against an old release.
Add lines to outputs.txt freely. To change or drop one breaks somebody's program.
"""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import dbimport
from tests import logs

LISTED = Path(__file__).with_name("outputs.txt").read_text().splitlines()
KINDS = {"column", "exit", "json", "log", "metric", "route"}
BOARD_ROUTES = (
    "/",
    "/data/environment",
    "/data/plugins_listing",
    "/data/runs",
    "/data/plugin/scalars/tags",
    "/data/plugin/scalars/scalars?run=run&tag=loss",
    "/experiment/exp/",
    "/experiment/exp/data/runs",
    "/experiment/exp/data/plugin/scalars/scalars?run=run&tag=loss",
    "/experiment/unknown/data/runs",
)


def assert_listed(kind, observed):
    assert sorted({f"{kind} {line}" for line in observed}) == [line for line in LISTED if line.startswith(f"{kind} ")]


def fields(value, path=""):
    """The path of every key in a JSON value, such as .sources[].location."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from fields(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, f"{path}[]")


@pytest.fixture
def ws(ws):
    """One run with a hyperparameter, each kind that has a table, and a damaged record."""
    ws.write(logs.hparams({"lr": 0.1}), logs.scalars(range(3)), logs.flip(logs.scalar(3), 20))
    ws.append(logs.text("words"), logs.histogram())
    return ws


def clashing_arguments(ws):
    """Two log directories that claim the same run, so that the second cannot be imported."""
    (ws.path / "other" / "run").mkdir(parents=True)
    (ws.path / "other" / "run" / logs.FILE).write_bytes(logs.scalar(9))
    return ["logs", "other", "--name", "exp", "--name", "exp"]


def watch(ws, *arguments):
    return logs.Daemon(ws, "watch", *arguments, "--interval", 0.05, "--max-interval", 0.1, "--metrics-port", 0)


def metrics_url(daemon):
    return daemon.says(r"(http://127.0.0.1:\d+)/metrics")[1]


def test_the_list_is_sorted_and_has_only_kinds_that_are_checked():
    assert sorted(set(LISTED)) == LISTED
    assert {line.split()[0] for line in LISTED} == KINDS


def test_routes(ws):
    observed = []
    with watch(ws, "logs", "--name", "exp") as daemon:
        url = metrics_url(daemon)
        daemon.says("up to date")
        observed += [f"watch {route} -> {logs.get(url + route)[0]}" for route in ("/metrics", "/healthz", "/other")]
        with contextlib.closing(sqlite3.connect(ws.db)) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            ws.append(logs.scalar(4))
            logs.eventually(lambda: logs.get(f"{url}/healthz")[0] != 200)
            status, _ = logs.get(f"{url}/healthz")
        observed.append(f"watch /healthz while failing -> {status}")
    with (
        logs.Daemon(ws, "serve", "--port", 0, "--metrics-port", 0) as plain,
        logs.Daemon(ws, "serve", "--port", 0, "--path-prefix", "/prefix") as prefixed,
    ):
        for daemon, prefix in ((plain, ""), (prefixed, "/prefix")):
            url = daemon.says(r"TensorBoard is at (http://localhost:\d+)")[1] + prefix
            observed += [f"serve {prefix}{route} -> {logs.get(url + route)[0]}" for route in BOARD_ROUTES]
        url = metrics_url(plain)
        observed += [f"serve --metrics-port {path} -> {logs.get(url + path)[0]}" for path in ("/metrics", "/healthz")]
    assert_listed("route", observed)


def test_metrics(ws):
    with watch(ws, "logs") as daemon:
        daemon.says("up to date")
        logs.eventually(lambda: b"dbimport_findings" in logs.get(f"{metrics_url(daemon)}/metrics")[1])
        _, body = logs.get(f"{metrics_url(daemon)}/metrics")
    observed = [
        # Which process metrics there are is up to Prometheus's library.
        "process_*" if family.name.startswith("process_") else f"{sample.name} {family.type} {sorted(sample.labels)}"
        for family in text_string_to_metric_families(body.decode())
        for sample in family.samples
    ]
    assert_listed("metric", [line.removesuffix(" []") for line in observed])


def test_exit_codes(ws):
    (ws.path / "foreign.db").write_text("not a database")
    results = {
        "a missing database": ws.command("runs"),
        "a foreign database": logs.run_command("reload", "logs", "--db", "foreign.db", cwd=ws.path),
        "reload with damage": ws.command("reload", "logs", "--name", "exp"),
        "reload of a missing directory": ws.command("reload", "absent"),
        "an unknown flag": ws.command("runs", "--no-such-flag"),
        "a selection that matches nothing": ws.command("runs", "--run", "absent"),
        "a selection that matches": ws.command("runs", "--run", "run"),
    }
    with watch(ws, "logs") as daemon:
        daemon.says("up to date")
        results["reload beside another importer"] = ws.command("reload", "logs")
        daemon.process.terminate()
        daemon.process.wait(60)
    results["watch after SIGTERM"] = daemon.process
    results["reload with a clash of names"] = ws.command("reload", *clashing_arguments(ws))
    assert_listed("exit", [f"{result.returncode}: {case}" for case, result in results.items()])


def test_json_fields(ws):
    ws.write(logs.scalar(1), run="second")
    for value, name in enumerate((logs.FILE, logs.OTHER)):
        ws.write(logs.scalar(1, value, "side"), logs.scalar(2, value, "side"), run="search", name=name)
    printed = {"reload": ws.command("reload", *clashing_arguments(ws), "--json").stdout}
    with watch(ws, "logs") as daemon:
        daemon.says("up to date")
        printed["status"] = ws.command("status", "--json").stdout
    printed["runs"] = ws.command("runs", "--min", "loss", "--json").stdout
    printed["tags"] = ws.command("tags", "--json").stdout
    printed["join"] = ws.command("join", "-r", "run", "--as", "job", "--dry-run", "--json").stdout
    printed["split"] = ws.command("split", "-r", "search", "--dry-run", "--json").stdout
    printed["prune"] = ws.command("prune", "--kind", "text", "--keep-last", 0, "--dry-run", "--json").stdout
    printed["table"] = ws.command("table", "loss", "--rows", "lr", "--json").stdout
    printed["diff"] = ws.command("diff", "run", "second", "--json").stdout
    printed["export"] = ws.command("export", "--format", "json").stdout
    assert_listed("json", [f"{name} {field}" for name, text in printed.items() for field in fields(json.loads(text))])


def test_fields_of_json_log_lines(ws):
    with watch(ws, *clashing_arguments(ws), "--log-format", "json") as daemon:
        daemon.says("up to date")
    entries = [json.loads(line) for line in daemon.log.splitlines()]
    assert_listed("log", [f"{entry['level']} {field}" for entry in entries for field in fields(entry)])


def test_columns_of_the_reading_calls(ws):
    ws.reload()
    db = dbimport.open(ws.db)
    frames = {
        "scalars()": db.scalars(),
        "scalars(orphans)": db.scalars(orphans=True),
        "scalars(wide)": db.scalars(wide=True),
        "texts()": db.texts(),
        "histograms()": db.histograms(),
        "hparams()": db.hparams(),
        "tags()": db.tags(),
        "check()": db.check(),
        "runs(min,max,last)": db.runs(min="loss", max="loss", last="loss"),
        "groups()": db.groups(group_by="lr"),
    }
    assert_listed("column", [f"{call} {column}" for call, frame in frames.items() for column in frame.columns])

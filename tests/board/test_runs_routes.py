"""The routes behind the Runs tab."""

import io
import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from werkzeug.test import Client
from werkzeug.wrappers import Request, Response

import dbimport
from dbimport.board import lanes
from tests import logs
from tests.board import servers
from tests.board.runs_tab import assert_draws_the_same


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two experiments whose runs are namesakes. One run has a spike, and one ends in NaN."""
    ws = logs.Workspace(tmp_path_factory.mktemp("tab"))
    for experiment in "ab":
        for number in range(4):
            values = [2 + number + math.sin(step) / 10 for step in range(20_000 if number == 0 else 5000)]
            values[777] = 50 if (experiment, number) == ("a", 0) else values[777]
            values[-1] = math.nan if (experiment, number) == ("b", 3) else values[-1]
            settings = logs.hparams({"lr": number // 2, "seed": number % 2, "same": 1})
            ws.write(settings, *map(logs.scalar, range(len(values)), values), run=f"{experiment}/r{number}")
        dbimport.reload(ws.logs / experiment, ws.db, name=experiment)
    with servers.ours(ws, "--path-prefix", "/tb") as board:
        yield ws, board


def test_the_table_has_what_varies_and_follows_a_condition(served):
    _, board = served
    table = board.ask("table", where="lr = 1 and experiment = 'b'")
    assert (table["total"], table["runs"], table["varying"]) == (8, ["b/r2", "b/r3"], ["seed"])
    assert table["settings"][1:] == [{"name": "seed", "values": [0, 1], "absent": []}]
    assert table["metrics"][0]["values"][1] == {"number": "nan"}
    table = board.ask("table", metrics=[["max", "loss"]], settings=["same"])
    assert (table["metrics"][0]["values"][0], table["metrics"][0]["steps"][0]) == (50, 777)
    assert "ends in nan" in table["warnings"][0] and "NaN" not in board.daemon.log
    assert board.ask("table", where="lr > 5")["runs"] == []
    assert servers.Board(f"{board.url}/experiment/a").ask("table")["runs"] == ["r0", "r1", "r2", "r3"]


@pytest.mark.parametrize(
    "route, view, words, position",
    [
        ("kind", {"tag": "min(loss) + sed"}, "No scalar tag matches 'sed'", 12),
        ("table", {"metrics": [["median", "loss"]]}, "A metric is", None),
        ("table", {"where": "\ud800"}, "not valid JSON", None),
        ("chart", {"tag": "loss", "smoothing": "much"}, "smoothing is not a float", None),
        ("chart", {"tag": "loss", "zoom": [2, 1]}, "lower x limit", None),
        ("chart", {"tag": "loss", "x": "tokens"}, "No x axis", None),
        ("diff", {"runs": ["gone"]}, "None of the selected", None),
        ("names", [], "not a JSON object", None),
    ],
)
def test_errors_name_their_cause_and_place(served, route, view, words, position):
    status, body = served[1].post(route, view)
    assert status == 400 and words in json.loads(body)["error"] and json.loads(body)["position"] == position


@pytest.mark.parametrize(
    "where, words, position",
    [
        ("lr < < 1", "syntax error", 5),
        ("lr < 1 and sed = 2", "Did you mean 'seed'", 11),
        ("started > '3 May'", "date", 10),
    ],
)
def test_under_a_wrong_condition_the_last_good_one_holds(served, where, words, position):
    table = served[1].ask("table", where=where, good_where="lr = 1")
    assert words in table["where_error"]["message"] and table["where_error"]["position"] == position
    assert table["where"] == "lr = 1" and len(table["runs"]) == 4


def test_columns_that_are_sorted_or_filtered_by_stay_and_one_run_has_its_settings(served):
    def columns(**view):
        return [each["name"] for each in served[1].ask("table", **view)["settings"]]

    assert columns(where="lr = 1") == columns(where="run in ['r0', 'r1']", sorted_settings=["lr"]) == ["lr", "seed"]
    assert columns(where="run = 'r0' and experiment = 'a'") == ["lr", "same", "seed"]
    assert "go without quotes" in served[1].ask("table", where='lr < "1e-3"')["warnings"][0]


def test_a_zoom_shows_logged_points_and_says_what_it_leaves_out(served):
    def panels(**view):
        return served[1].ask("chart", tag="loss", where="experiment = 'a'", **view)["panels"]

    assert [line["x"] for line in panels(group_by=["lr"], zoom=[9.9, 10.1])[0]["lines"]] == [[9, 10, 11]] * 2
    assert panels(group_by=["lr"], zoom=[10.2, 10.4])[0]["lines"][0]["x"] == [10, 11]
    assert [each["remark"] for each in panels(panel_by=["lr"], zoom=[9000, 9100])] == [None, "No points in this range."]
    (negative,) = served[1].ask("chart", tag="loss - 2", runs=["a/r0"], log_y=True)["panels"]
    assert "0 or less" in negative["remark"]


def test_a_group_has_one_colour_in_the_panels_of_its_experiments(served):
    chart = served[1].ask("chart", tag="loss", group_by=["lr"], panel_by=["experiment"])
    assert [[line["colour"] for line in panel["lines"]] for panel in chart["panels"]] == [[0, 1], [0, 1]]


def test_findings_names_and_diffs(served):
    _, board = served
    found = {each["run"]: each["findings"][0] for each in board.ask("findings")["runs"]}
    assert (found["a/r0"]["finding"], found["a/r0"]["step"], found["b/r3"]["finding"]) == ("spike", 777, "non-finite")
    assert board.ask("names")["settings"][0] == {"name": "lr", "values": [0, 1]}
    lr, loss = board.ask("diff", runs=["b/r2", "a/r0"])["rows"]
    assert (lr["values"], loss["x"], loss["gap"]) == ([1, 0], 4999, pytest.approx(-2))


def test_a_chart_is_smoothed_from_every_point_and_keeps_its_spike(served):
    ws, board = served
    exact = dbimport.open(ws.db).scalars("loss", experiment="a", run="r0", smoothing=0.99).value
    (line,) = board.ask("chart", tag="loss", runs=["a/r0"], smoothing=0.99)["panels"][0]["lines"]
    assert line["name"] == "a/r0" and len(line["x"]) < 6000 and max(line["raw"]) == 50
    assert line["y"] == pytest.approx(exact[line["x"]].tolist())
    (line,) = board.ask("chart", tag="loss", runs=["a/r0"], smoothing=0.99, zoom=[775.5, 778.5])["panels"][0]["lines"]
    assert line["x"] == [775, 776, 777, 778, 779] and line["y"] == pytest.approx(exact[775:780].tolist())
    chart = board.ask("chart", tag="loss", where="experiment = 'a'", group_by=["lr"])
    assert chart["legend"][0]["label"] == "lr=0 (n=1-2)" and chart["panels"][0]["y_limits"][1] < 6
    assert chart["notes"][-1] == "r0 logged 50 at step 777, far beyond the axis."


@pytest.mark.parametrize(
    "view",
    [
        {"where": "seed = 1", "smoothing": 0.5, "log_y": True},
        {"runs": ["a/r1", "a/r2"], "x": "time", "zoom": [10, 100]},
        {"runs": ["a/r1", "b/r2"], "log_x": True},
        {"runs": ["a/r1"], "log_x": True, "zoom": [0, 100], "zoom_y": [-1, 3]},
        {"group_by": ["seed"], "zoom": [1e6, 2e6]},
        {"group_by": ["lr"], "panel_by": ["experiment"], "band": "std"},
    ],
)
def test_the_copied_command_draws_the_same(served, view, tmp_path):
    chart = served[1].ask("chart", tag="loss", columns=1500, **view)
    assert_draws_the_same(chart["command"], chart, tmp_path)


def test_downloads_have_every_point(served):
    ws, board = served

    def download(**view):
        status, body = board.get("plugin/dbimport_runs/download", view=json.dumps(view))
        assert status == 200
        return pd.read_csv(io.BytesIO(body))

    assert len(download(tags=["loss"], zoom=[1, 2])) == 70_000
    spike = download(tags=["loss"], runs=["a/r0"], smoothing=0.9).iloc[777]
    assert spike.value == 50 and spike.smoothed == pytest.approx(6.8, abs=0.1)
    found = download(tags=["loss"], where="experiment = 'a'", group_by=["lr"], smoothing=0.5)
    for column, smoothing in (("mean", 0), ("smoothed_mean", 0.5)):
        groups = dbimport.open(ws.db).groups("loss", experiment="a", group_by="lr", smoothing=smoothing)
        assert found[column].tolist() == pytest.approx(groups["mean"].tolist())
    assert download(table=True, settings=["momentum"]).momentum.isna().all()
    assert download(table=True, where="seed = 1", settings=["lr"]).lr.tolist() == [0, 1, 0, 1]


def edit(board, view=None, **headers):
    origin = "/".join(board.url.split("/")[:3])
    return board.post("annotate", view or {"runs": ["run"], "label": ["x"]}, **{"Origin": origin} | headers)[0]


def test_edits_come_only_from_the_page(ws):
    ws.write(logs.scalars(range(3)))
    ws.reload()
    with servers.ours(ws) as board:
        port = board.url.rpartition(":")[2]
        assert edit(board, Origin="http://elsewhere.test") == edit(board, Origin="") == 403
        assert edit(board, Origin="http://localhost:1", **{"Sec-Fetch-Site": "same-origin"}) == 403
        assert edit(board, Origin=f"http://rebound.test:{port}", Host=f"rebound.test:{port}") == 403
        assert edit(board, **{"Content-Type": "text/plain"}) == 403
        assert board.get("plugin/dbimport_runs/annotate", view='{"runs": ["run"], "label": ["x"]}')[0] == 403
        assert ws.count("labels") == 0 and board.ask("table")["runs"] == ["run"]

        before = board.ask("state")
        assert before["no_edits"] is None and edit(board, {"runs": ["run"], "label": ["hidden"], "note": "<b>"}) == 200
        assert board.ask("state")["revision"] != before["revision"]
        assert board.ask("table")["runs"] == board.json("runs") == []
        assert board.ask("table", hidden=True)["notes"] == ["<b>"]


@pytest.mark.parametrize("flags, status", [([], 403), (["--allow-edits"], 200)])
def test_edits_beyond_loopback_need_a_flag(ws, flags, status):
    ws.write(logs.scalar(1))
    ws.reload()
    with logs.Daemon(ws, "serve", "--port", 0, "--bind-all", *flags) as daemon:
        port = daemon.says(r"TensorBoard is at http://\S+:(\d+)")[1]
        board = servers.Board(f"http://localhost:{port}")
        assert edit(board) == status and bool(board.ask("state")["no_edits"]) == (status == 403)
        assert edit(board, Origin="https://proxy.test", **{"Sec-Fetch-Site": "same-origin"}) == status
        assert edit(board, Origin="https://proxy.test", **{"Sec-Fetch-Site": "cross-site"}) == 403
        assert edit(board, Origin="http://rebound.test", Host="rebound.test") == 403


def test_a_read_only_database_takes_no_edits(ws):
    ws.write(logs.scalar(1))
    ws.reload()
    ws.db.chmod(0o444)
    with servers.ours(ws, prefix=logs.AS_ORDINARY_USER) as board:
        assert board.ask("state")["no_edits"] == "The database is read-only." and edit(board) == 403


def test_cheap_requests_pass_heavy_ones_and_equal_ones_share_an_answer():
    arrived = threading.Semaphore(0)
    may_finish = threading.Event()
    built = []

    @Request.application
    def app(request):
        if request.path != "/cheap":
            arrived.release()
            lanes.expect(series=1000, points=0)
            built.append(request.path)
            assert may_finish.wait(60)
        return Response(request.path + request.get_data(as_text=True))

    layered = lanes.Lanes(app)
    with ThreadPoolExecutor(9) as viewers:
        first = viewers.submit(Client(layered).post, "/first")
        logs.eventually(lambda: built)
        others = [viewers.submit(Client(layered).post, "/same", data="!") for _ in range(8)]
        assert all(arrived.acquire(timeout=60) for _ in range(10))  # the first has arrived in both lanes
        assert Client(layered).get("/cheap").text == "/cheap" and not first.done()
        may_finish.set()
        assert [each.result().text for each in others] == ["/same!"] * 8
    assert len(built) < 9

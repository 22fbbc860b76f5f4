"""Every dashboard's routes, beside stock TensorBoard's. Each allowance here is a row of docs/tensorboard.md."""

import json
import shutil

import pytest

from tests import logs, writers
from tests.board import servers

EVERYTHING = ("scalars", "images", "histograms", "distributions", "audio", "text", "pr_curves", "mesh")
MANY = "--samples_per_plugin=" + ",".join(f"{plugin}=100000" for plugin in EVERYTHING)
NOT_FLOAT32 = {("torch/main", "precise")}


@pytest.fixture(scope="module", params=["shared", "writers"])
def boards(request, tmp_path_factory, real_logs):
    ws = logs.Workspace(tmp_path_factory.mktemp(request.param))
    if request.param == "writers":
        for writer in writers.WRITERS:
            shutil.copytree(real_logs(writer), ws.logs / writer)
    elif logs.SHARED.exists():
        shutil.copytree(logs.SHARED, ws.logs, dirs_exist_ok=True)
    else:
        pytest.skip("the real event files in ../shared are absent")
    ws.reload()
    with (
        servers.ours(ws, MANY) as ours,
        servers.stock(ws.logs, ws.path / "stock.log", MANY, "--extra_data_server_flags=--checksum") as stock,
    ):
        ours.damaged = set(ws.column("SELECT run FROM problems"))
        ours.is_complete = request.param == "writers"
        yield ours, stock


def as_stock_keeps(points, step):
    """Stock drops a point as soon as a later one has the same step or a lower one."""
    kept = []
    for point in points:
        while kept and kept[-1][step] >= point[step]:
            kept.pop()
        kept.append(point)
    return kept


def within_outer_edges(buckets):
    """Stock lets the edges of an empty outer bucket lie beyond the histogram's min or max, and so be reversed."""
    if not any(count for *_, count in buckets):
        return buckets
    low, high = buckets[0][0], buckets[-1][1]
    return [[min(max(left, low), high), min(max(right, low), high), count] for left, right, count in buckets]


def listing(boards, route, optional=False):
    """Compares a listing by run and tag, and returns the pairs in it."""
    ours, stock = (
        {(run, tag): info for run, tags in board.json(route).items() for tag, info in tags.items()} for board in boards
    )
    assert {key: info for key, info in ours.items() if key not in NOT_FLOAT32} == stock
    assert stock or (optional and not boards[0].is_complete)
    return stock


def test_runs_and_active_dashboards(boards):
    ours, stock = boards
    assert sorted(set(ours.json("runs")) - ours.damaged) == sorted(set(stock.json("runs")) - ours.damaged)
    listed = ours.json("plugins_listing")
    assert listed.pop("dbimport_runs")["enabled"]
    assert listed == stock.json("plugins_listing")


@pytest.mark.parametrize("plugin", ["scalars", "histograms", "distributions"])
@pytest.mark.matrix(3)
def test_numbers(boards, plugin):
    for run, tag in listing(boards, f"plugin/{plugin}/tags"):
        ours, stock = (board.json(f"plugin/{plugin}/{plugin}", run=run, tag=tag) for board in boards)
        if plugin == "histograms":
            stock = [[wall_time, step, within_outer_edges(buckets)] for wall_time, step, buckets in stock]
        assert as_stock_keeps(ours, 1) == stock, (run, tag)


def test_text(boards):
    ours, stock = ({run: sorted(tags) for run, tags in board.json("plugin/text/tags").items()} for board in boards)
    assert ours == stock and stock
    for run, tag in ((run, tag) for run, tags in stock.items() for tag in tags):
        ours, theirs = (board.json("plugin/text/text", run=run, tag=tag) for board in boards)
        assert as_stock_keeps(ours, "step") == theirs


@pytest.mark.parametrize("plugin, route", [("images", "individualImage"), ("audio", "individualAudio")])
def test_media(boards, plugin, route):
    def fetch(board, **query):
        found = board.json(f"plugin/{plugin}/{plugin}", **query)
        return [
            point | {"query": logs.get(f"{board.url}/data/plugin/{plugin}/{route}?{point['query']}")} for point in found
        ]

    for (run, tag), info in listing(boards, f"plugin/{plugin}/tags", optional=plugin == "audio").items():
        for sample in range(info["samples"]):
            ours, stock = (fetch(board, run=run, tag=tag, sample=sample) for board in boards)
            stock = [point | {"contentType": "audio/wav"} for point in stock] if plugin == "audio" else stock
            assert as_stock_keeps(ours, "step") == stock and stock[0]["query"][0] == 200


def test_time_series(boards):
    ours, stock = (board.json("plugin/timeseries/tags") for board in boards)
    for run, tag in NOT_FLOAT32 if boards[0].is_complete else ():
        ours["scalars"]["runTagInfo"][run].remove(tag)
    assert ours == stock

    def fetch(board, request):
        (response,) = board.json("plugin/timeseries/timeSeries", requests=json.dumps([request]))
        for point in (point for points in response["runToSeries"].values() for point in points if "imageId" in point):
            point["imageId"] = board.get("plugin/timeseries/imageData", imageId=point["imageId"])
        return response["runToSeries"]

    scalars = {tag for tags in stock["scalars"]["runTagInfo"].values() for tag in tags}
    requests = [{"plugin": "scalars", "tag": tag} for tag in scalars]
    for run, tags in stock["histograms"]["runTagInfo"].items():
        requests += [{"plugin": "histograms", "run": run, "tag": tag} for tag in tags]
    for tag, runs in stock["images"]["tagRunSampledInfo"].items():
        requests += [{"plugin": "images", "run": run, "tag": tag, "sample": 0} for run in runs]
    for request in requests:
        mine, theirs = (fetch(board, request) for board in boards)
        for point in (point for points in theirs.values() for point in points if "bins" in point):
            buckets = within_outer_edges([[each["min"], each["max"], each["count"]] for each in point["bins"]])
            point["bins"] = [{"min": left, "max": right, "count": count} for left, right, count in buckets]
        assert {run: as_stock_keeps(points, "step") for run, points in mine.items()} == theirs and theirs


def test_pr_curves(boards):
    for run, tag in listing(boards, "plugin/pr_curves/tags"):
        ours, stock = (board.json("plugin/pr_curves/pr_curves", run=run, tag=tag)[run] for board in boards)
        assert as_stock_keeps(ours, "step") == stock


def test_mesh(boards):
    for run, tag in listing(boards, "plugin/mesh/tags", optional=True):
        ours, stock = (board.json("plugin/mesh/meshes", run=run, tag=tag) for board in boards)
        assert sorted(ours, key=str) == sorted(stock, key=str)
        for content_type in ("VERTEX", "FACE", "COLOR"):
            query = {"run": run, "tag": tag, "content_type": content_type, "step": stock[0]["step"]}
            mine, theirs = (board.get("plugin/mesh/data", **query) for board in boards)
            assert mine == theirs and theirs[0] == 200


def test_custom_scalars(boards):
    ours, stock = (board.json("plugin/custom_scalars/layout") for board in boards)
    assert ours == stock and stock["category"]
    for run in {run for run, _ in listing(boards, "plugin/scalars/tags")}:
        ours, stock = (board.json("plugin/custom_scalars/scalars", run=run, tag="(?i).*loss") for board in boards)
        assert {tag: as_stock_keeps(its, 1) for tag, its in ours["tag_to_events"].items()} == stock["tag_to_events"]


def test_graphs(boards):
    ours, stock = (board.json("plugin/graphs/info") for board in boards)
    for run in boards[0].damaged:
        ours.pop(run, None), stock.pop(run, None)
    assert ours == stock and stock
    for run, info in stock.items():
        requests = [("graph", {})] * info["run_graph"]
        for tag, has in info["tags"].items():
            requests += [("graph", {"tag": tag})] * has["op_graph"] + [("run_metadata", {"tag": tag})] * has["profile"]
            requests += [("graph", {"tag": tag, "conceptual": "true"})] * has["conceptual_graph"]
        for route, query in requests:
            mine, theirs = (board.get(f"plugin/graphs/{route}", run=run, **query) for board in boards)
            assert mine == theirs and theirs[0] == 200, (run, route, query)


def test_hparams_show_what_stock_does_and_the_keys_of_all_runs(boards):
    ours, stock = ({group["name"]: group for group in board.sessions()} for board in boards)
    without_the_plugin = set() if boards[0].is_complete else {"hf-trainer"}  # its settings are text summaries
    assert ours.keys() == stock.keys() | without_the_plugin
    for name, group in stock.items():
        assert servers.settings_of(ours[name]) == servers.settings_of(group)
    for name, group in stock.items():
        assert all(metric in ours[name]["metricValues"] for metric in group["metricValues"])
        assert [session["name"] for session in group["sessions"]] == [s["name"] for s in ours[name]["sessions"]]
    columns, theirs = ({info["name"] for info in board.hparams("experiment")["hparamInfos"]} for board in boards)
    logged = theirs | {key for group in stock.values() for key in group["hparams"]}
    assert {key.replace("/", ".").rstrip() for key in columns} >= {key.replace("/", ".") for key in logged} and theirs

"""Every dashboard in real Chromium. DBIMPORT_SCREENSHOTS names a folder for pictures of them."""

import json
import os
import re
import shutil

import pytest

import dbimport
from tests import logs
from tests.board import servers

CHROMIUM = next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)
FLAGS = [
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no Chromium on PATH; .ci/run installs it")


def open_categories(page):
    for heading in page.locator("tf-category-paginated-view button.heading:visible:not([open-button])").all():
        heading.click()


def choose_graph(page, run, tag=None, kind=None):
    for index, choice in enumerate(filter(None, (run, tag))):
        page.locator("tf-graph-controls paper-dropdown-menu").nth(index).click()
        page.locator("tf-graph-controls paper-item:visible", has_text=choice).first.click()
    if kind:
        page.locator("tf-graph-controls paper-radio-button", has_text=kind).click()


# The tab, what to do there, and something that exists only once data has been drawn.
DASHBOARDS = {
    "timeseries": ("timeseries", None, "scalar-card tb-data-table-content-row:has-text('live')"),
    "scalars": ("scalars", open_categories, "tf-scalar-card .line-plot path[d*='L']"),
    "custom_scalars": (
        "custom_scalars",
        open_categories,
        "tf-custom-scalar-multi-line-chart-card .line-plot path[d*='L']",
    ),
    "images": ("images", open_categories, "tf-image-loader img[src*='individualImage']"),
    "audio": ("audio", open_categories, "tf-audio-loader audio[src*='individualAudio']"),
    "histograms": ("histograms", open_categories, "vz-histogram-timeseries path.outline[d*='L']"),
    "distributions": ("distributions", open_categories, "vz-distribution-chart path[d*='L']"),
    "text": ("text", open_categories, "tf-text-loader strong:text-is('bold')"),
    "pr_curves": ("pr_curves", open_categories, "tf-pr-curve-card .line-plot path[d*='L']"),
    "mesh": ("mesh", open_categories, "tf-mesh-loader canvas"),
    "hparams": ("hparams", None, "tf-hparams-table-view :text-is('adam')"),
    "op_graph": ("graphs", lambda page: choose_graph(page, "torch/main"), "tf-graph-scene g.node[data-name='Linear']"),
    "keras_graph": (
        "graphs",
        lambda page: choose_graph(page, "keras/train", "keras", "Conceptual"),
        "tf-graph-scene g.node[data-name='sequential']",
    ),
    "run_metadata": (
        "graphs",
        lambda page: choose_graph(page, "tensorflow/v1", "step0", "Profile"),
        "#compute-time-radio-button:not([disabled])",
    ),
}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory, real_logs, browser):
    ws = logs.Workspace(tmp_path_factory.mktemp("browser"))
    for writer in ("tensorflow", "torch"):
        shutil.copytree(real_logs(writer), ws.logs / writer)
    ws.write(logs.scalars(range(3), tag="a_live_tag"), run="live")
    with (
        servers.ours(ws, ws.logs, "--interval", 0.1) as ours,
        servers.stock(ws.logs, ws.path / "stock.log") as stock,
    ):
        ours.daemon.says("up to date")
        yield ws, browser, ours, stock


def visit(browser, board, name):
    """Waits until the dashboard has drawn, and returns the console's errors."""
    tab, act, drawn = DASHBOARDS[name]
    errors = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(f"{board.url}/#{tab}", wait_until="networkidle")
        if act:
            act(page)
        page.locator(drawn).first.wait_for(state="attached")
        if name == "images":
            logs.eventually(lambda: page.locator(drawn).first.evaluate("image => image.naturalWidth") == 24)
        if name == "audio":
            logs.eventually(lambda: page.locator(drawn).first.evaluate("audio => audio.duration") == 0.1)
        page.wait_for_timeout(300)
        assert page.evaluate("window.injected") is None
        if folder := os.environ.get("DBIMPORT_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}.png")
    return {re.sub(r"localhost:\d+", "localhost", error) for error in errors}


@pytest.mark.parametrize("name", DASHBOARDS)
@pytest.mark.matrix(5)
def test_the_dashboard_draws_with_no_errors_of_ours(site, name):
    _, browser, ours, stock = site
    errors = visit(browser, ours, name)
    if name == "hparams":  # The browser reports where a trial's line stops, for want of a value. Stock draws no line.
        errors = {error for error in errors if not re.match(r"Error: <(path|circle)> attribute .*NaN", error)}
    assert not errors or errors <= visit(browser, stock, name)


def test_an_appended_point_appears(site):
    ws, browser, ours, _ = site
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{ours.url}/experiment/{str(ws.logs).replace('/', '%2F')}/#timeseries")
        card = page.locator("scalar-card", has_text="a_live_tag")
        card.wait_for(timeout=90_000)
        ws.append(logs.scalar(3, 4321, tag="a_live_tag"), run="live")

        def is_shown():
            page.locator("button.reload-button").click()
            page.wait_for_timeout(300)
            return "4,321" in card.inner_text()

        logs.eventually(is_shown)


ODD_NAMES = [".", "./x", "../../x", "/abs/100% é", "sweep/data", "defaultExperimentId", "<b>"]
DEPTHS = [{"depth": 10}, {"depth": "None"}, {"depth": 5, "warmup": True}, {"depth": -7, "warmup": False}]
POINTS = 3000


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    ws = logs.Workspace(tmp_path_factory.mktemp("sweep"))
    for number, values in enumerate(DEPTHS):
        constant = {f"a{index}": 1 for index in range(6)}
        ws.write(logs.hparams(values | constant), run=f"sweep/trial{number}")
        ws.write(logs.scalars(range(POINTS)), run=f"sweep/trial{number}/validation")
    dbimport.reload(ws.logs / "sweep", ws.db, name="sweep")
    assert ws.command("rename", "run", "trial0", "best").returncode == 0
    for number, name in enumerate(ODD_NAMES):
        ws.write(logs.scalar(1), run=f"{number}/run{number}")
        dbimport.reload(ws.logs / str(number), ws.db, name=name)
    return ws


@pytest.fixture(scope="module", params=["direct", "behind nginx"])
def url(request, sweep):
    if request.param == "direct":
        with servers.ours(sweep) as board:
            yield board.url
    else:
        with servers.ours(sweep, "--path-prefix", "/tb") as board, servers.nginx(sweep.path, board) as proxied:
            yield proxied


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        yield context.new_page()


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path().read_text()


@pytest.mark.matrix(1)
def test_downloads_have_every_point(page, url):
    page.goto(f"{url}/experiment/sweep/#timeseries")
    page.locator("scalar-card button[aria-label='More line chart options']").first.click()
    page.get_by_role("menuitem").filter(has_text="Download data").click()
    page.locator("data_download_dialog select").select_option(label="trial1/validation")
    assert len(downloaded(page, page.locator("data_download_dialog a", has_text="CSV")).splitlines()) == POINTS + 1
    assert len(json.loads(downloaded(page, page.locator("data_download_dialog a", has_text="JSON")))) == POINTS
    assert page.url.startswith(f"{url}/experiment/sweep/")

    link = page.locator("data_download_dialog a", has_text="JSON").evaluate("link => link.href")
    assert len(json.loads(logs.get(link)[1])) == POINTS

    query = "run=trial1/validation&tag=loss"
    for route in (f"scalars/scalars?{query}", f"custom_scalars/download_data?{query}&format=json"):
        assert page.evaluate("async to => (await (await fetch(to)).json()).length", f"data/plugin/{route}") == POINTS


def test_hparams_draws_every_trial_and_sorts_and_filters_mixed_settings(page, url):
    page.goto(f"{url}/experiment/sweep/#hparams")
    page.locator("tf-hparams-query-pane paper-checkbox", has_text="true").wait_for()
    page.locator("tf-hparams-table-view :text-is('warmup')").wait_for()
    page.locator("paper-tab", has_text="PARALLEL").click()
    lines = page.locator("tf-hparams-parallel-coords-plot .background path")
    logs.eventually(lambda: lines.count() == len(DEPTHS), seconds=20)

    by_depth = [{"hparam": "depth ", "order": "ORDER_ASC"}]
    board = servers.Board(f"{url}/experiment/sweep")
    found = board.hparams("session_groups", colParams=by_depth, allowedStatuses=["STATUS_UNKNOWN"], sliceSize=9)
    assert [group["hparams"]["depth "].strip() for group in found["sessionGroups"]] == ["-7", "5", "10", "None"]
    (renamed,) = (group for group in found["sessionGroups"] if group["sessions"][0]["name"] == "best")
    assert [metric["name"] for metric in renamed["metricValues"]] == [{"group": "validation", "tag": "loss"}]


def test_an_unknown_experiment_links_to_a_page_for_each(page, url):
    assert page.goto(f"{url}/experiment/nope/").status == 404
    links = dict(page.locator("a").evaluate_all("links => links.map(link => [link.textContent, link.href])"))
    assert links.keys() == {"sweep", *ODD_NAMES}
    for number, name in enumerate(ODD_NAMES):
        assert servers.Board(links[name]).json("runs") == [f"run{number}"]
    page.goto(links["."])
    page.locator("runs-data-table", has_text="run0").wait_for()
    assert page.url.startswith(links["."])


def test_hparams_shows_the_few_of_1400_settings_that_vary_with_their_types(ws, page):
    constant = "".join(f"  joint{number}: {number}\n" for number in range(1400))
    for number, optimizer in enumerate(["adam", "sgd", "lion"]):
        varying = f"lr: {number + 1}e-3\noptimizer: {optimizer}\nwarm: {number > 0}\nwidths: [8, {number}]\n"
        ws.write(f"env:\n{constant}{varying}".encode(), run=optimizer, name="config.yaml")
        ws.write(logs.scalars(range(3)), run=optimizer)
    ws.reload()
    with servers.ours(ws, "--where", "lr < 3e-3") as board:
        infos = board.hparams("experiment")["hparamInfos"]
        types = {info["name"]: info["type"].removeprefix("DATA_TYPE_") for info in infos if info["differs"]}
        assert types == {"lr": "FLOAT64", "optimizer": "STRING", "warm": "BOOL", "widths": "STRING"}
        assert len(infos) == len(types) + 100

        page.set_default_timeout(90_000)
        page.goto(f"{board.url}/#hparams")
        table = page.locator("tf-hparams-table-view")
        for text in (*types, "0.0010000", "sgd", "true", "[8, 1]"):
            table.get_by_text(text, exact=True).first.wait_for()
        assert table.get_by_text("lion").count() == 0
        page.locator("tf-hparams-query-pane paper-checkbox", has_text="sgd").click()
        table.get_by_text("[8, 1]").wait_for(state="hidden")

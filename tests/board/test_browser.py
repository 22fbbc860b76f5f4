"""Every dashboard in real Chromium. DBIMPORT_SCREENSHOTS names a folder for pictures of them."""

import os
import re
import shutil

import pytest

from tests import logs
from tests.board import servers

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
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
def site(tmp_path_factory, real_logs):
    from playwright.sync_api import sync_playwright

    ws = logs.Workspace(tmp_path_factory.mktemp("browser"))
    for writer in ("tensorflow", "torch"):
        shutil.copytree(real_logs(writer), ws.logs / writer)
    ws.write(logs.scalars(range(3), tag="a_live_tag"), run="live")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser,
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
def test_the_dashboard_draws_with_no_errors_of_ours(site, name):
    _, browser, ours, stock = site
    errors = visit(browser, ours, name)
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

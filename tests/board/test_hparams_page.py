"""The HParams dashboard in real Chromium."""

import math
import os

import pytest

import dbimport
from tests import logs
from tests.board import servers, test_browser

pytestmark = test_browser.pytestmark
browser = test_browser.browser
LINES = "tf-hparams-parallel-coords-plot .background path"
DRAWN = "paths => paths.filter(path => path.getTotalLength() > 0).length"


@pytest.fixture(scope="module")
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        yield context.new_page()


def assert_draws(page, url, count):
    page.goto(f"{url}/#hparams")
    page.locator("paper-tab", has_text="PARALLEL").click()
    logs.eventually(lambda: page.locator(LINES).evaluate_all(DRAWN) == count, seconds=20)


def in_order(board, column, order="ORDER_ASC"):
    asked = {"colParams": [column | {"order": order}], "allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 9}
    return board.hparams("session_groups", **asked)["sessionGroups"]


def test_a_diverged_trial_and_one_without_a_setting_are_last_and_are_drawn(ws, page):
    for width, loss in zip((128, 16, 1024, 1e-25), (0.9, math.nan, 0.2, 0.5), strict=True):
        ws.write(logs.hparams({"width": width, "lr": 1 / width}), logs.scalar(1, loss), run=f"w{width}")
    ws.reload()
    with servers.ours(ws) as board:
        for order, expected in (("ORDER_ASC", [0.2, 0.5, 0.9]), ("ORDER_DESC", [0.9, 0.5, 0.2])):
            trials = in_order(board, {"metric": {"tag": "loss"}}, order)
            assert [trial["metricValues"][0]["value"] for trial in trials] == pytest.approx([*expected, "NaN"])
        assert_draws(page, board.url, 4)

        ws.write(logs.hparams({"lr": 1}), run="late")
        ws.reload()
        assert len(in_order(board, {"hparam": "width", "filterInterval": {"minValue": 100, "maxValue": 2000}})) == 3
        widths = [trial["hparams"]["width "].strip() for trial in in_order(board, {"hparam": "width "})]
        assert widths == ["1e-25", "16", "128", "1024", "(not set)"]
        page.goto("about:blank")
        assert_draws(page, board.url, 5)


@pytest.mark.skipif(not logs.SHARED.exists(), reason="the real event files in ../shared are absent")
def test_every_trial_of_real_logs_is_drawn(ws, page):
    """With DBIMPORT_ALL_LOGS, in every real directory."""
    logdirs = [logs.SHARED.with_name("settings") / "lightning-hparams", logs.SHARED / "lightning-many-versions"]
    if os.environ.get("DBIMPORT_ALL_LOGS"):
        logdirs = [each for root in (logs.SHARED, logs.SHARED.with_name("settings")) for each in root.iterdir()]
    names = {f"{each.parent.name}-{each.name}": each for each in logdirs if each.is_dir()}
    names = [name for name, logdir in names.items() if dbimport.reload(logdir, ws.db, name=name).files]
    with servers.ours(ws) as everything:
        for name in names:
            board = servers.Board(f"{everything.url}/experiment/{name}")
            if board.json("plugins_listing")["hparams"]["enabled"] and (trials := board.sessions()):
                print(name, len(trials))
                assert_draws(page, board.url, min(len(trials), 100))
        experiment = servers.Board(f"{everything.url}/experiment/logdirs-lightning-many-versions").hparams("experiment")
        metrics = [each["name"]["tag"] for each in experiment["metricInfos"]]
        assert "val_loss" in metrics[:5] and metrics[-1] == "hp_metric"

"""The report, opened from a file with the network off."""

import json
import random
import re
import shlex
import subprocess

import pytest

import dbimport
from tests import logs
from tests.board import test_browser

browser = test_browser.browser
pytestmark = test_browser.pytestmark
HOSTILE = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture
def opened(browser):
    context = browser.new_context(offline=True)
    page = context.new_page()
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(path):
        page.goto(path.as_uri())
        page.locator("#runs tr[data-run]").first.wait_for()
        return page

    yield open_report
    context.close()
    assert errors == []
    assert len([url for url in requests if not url.startswith("data:")]) == 1


@pytest.fixture
def sweep(ws):
    for lr in (1, 2):
        for seed in range(20):
            values = [lr + seed / 100 + 1 / (1 + step) for step in range(100)]
            values[-1] = float("nan") if (lr, seed) == (2, 3) else values[-1]
            settings = logs.hparams({"lr": lr, "seed": seed, "data": f"/srv/private/sets/v{lr}", HOSTILE: HOSTILE})
            ws.write(settings, *map(logs.scalar, range(100), values), run=f"lr{lr}-{seed}")
    dbimport.reload(ws.logs, ws.db)
    dbimport.open(ws.db).annotate(run="lr1-0", note=f"{HOSTILE} see {ws.logs}/x", label="<b>")


def test_it_sorts_searches_zooms_and_prints(ws, sweep, opened):
    result = ws.command("report", "--table", "min(loss)", "--rows", "lr", "--title", HOSTILE, "--experiment", ws.logs)
    assert result.returncode == 0, result.stderr
    page = opened(ws.path / "report.html")
    rows, lines = page.locator("#runs tr[data-run]"), page.locator(".chart .line")
    assert page.title() == page.locator("h1").inner_text() == HOSTILE
    assert page.locator("img").count() == 0 and HOSTILE in page.get_by_label("Notes", exact=True).inner_text()
    assert "non-finite" in page.get_by_label("Findings", exact=True).inner_text()
    assert page.locator("figure strong").inner_text().startswith("1.105")
    assert "hidden" not in page.locator("figcaption").inner_text()

    assert (rows.first.get_attribute("data-run"), lines.count()) == ("lr1-0", 40)
    page.get_by_role("button", name="min(loss)").click()
    assert rows.first.get_attribute("data-run") == "lr2-19"
    page.get_by_role("searchbox").fill("non-fin lr=2")
    assert (rows.all_inner_texts()[0].split()[0], rows.count(), lines.count()) == ("lr2-3", 1, 1)
    page.get_by_role("searchbox").fill("")

    ticks = page.locator(".x-tick").all_text_contents()
    page.get_by_label("Chart of loss.").press("+")
    assert 20 < float(page.locator(".x-tick").first.text_content()) < 40
    page.get_by_role("button", name="Reset the zoom").click()
    assert page.locator(".x-tick").all_text_contents() == ticks

    page.pdf(path=ws.path / "report.pdf")
    printed = subprocess.run(["pdftotext", ws.path / "report.pdf", "-"], capture_output=True, text=True).stdout
    assert len(re.findall(r"lr\d-\d+", printed)) >= 80  # in the table and in the legend

    commands = page.locator(".command").all_inner_texts()
    assert [shlex.split(command)[1] for command in commands] == ["table", "runs", "plot", "check"]
    outputs = [logs.run_command(*shlex.split(command)[1:], cwd=ws.path) for command in commands]
    assert [each.returncode for each in outputs] == [0] * 4
    assert page.locator("figure strong").inner_text() in outputs[0].stdout


def test_it_holds_no_path_of_the_machine(ws, sweep, opened):
    other = ws.path / "with space" / "logs"
    other.mkdir(parents=True)
    (other / logs.FILE).write_bytes(logs.scalars(range(3)))
    (other / "config.yaml").write_text(
        "a: sqlite:////srv/x/db\nb: /opt/a/lib:/srv/b/lib\nc: /srv/My Data/private/x\n"
        "d: host:/srv/c/d\ne: /srv/lr=1,seed=2/private/e\nf: C:\\Users\\A private\\p\\w\n"
    )
    dbimport.reload(other, ws.db)
    dbimport.open(ws.db).report(ws.path / "a.html", table="loss", group_by="data", steps=(5, None))
    text = (ws.path / "a.html").read_text()
    assert not re.search(f"{ws.path.name}|/srv|private|with space", text)
    page = opened(ws.path / "a.html")
    assert "…/v1" in page.locator(".legend").inner_text() and page.locator(".band").count() >= 2
    assert "--steps 5:" in page.locator(".command").first.inner_text()


def test_charts_are_thinned_to_fit_and_keep_a_spike(ws, monkeypatch):
    monkeypatch.setattr("dbimport.board.report.contents._BYTES_OF_ALL_CHARTS", 35_000)  # a run's share of 100 by 20
    dice = random.Random(0)
    for run in range(10):
        ws.write(*(logs.scalar(step, 99 if step == 777 else dice.random()) for step in range(3000)), run=str(run))
    ws.reload()
    dbimport.open(ws.db).report(ws.path / "a.html")
    (data,) = re.findall(r'id="contents">(.*)</script>', (ws.path / "a.html").read_text())
    lines = json.loads(data)["charts"][0]["panels"][0]["lines"]
    assert 15_000 < len(data) < 40_000 and [max(line["y"]) for line in lines] == [99] * 10


@pytest.mark.parametrize("arguments", [["-o", "logs/a.html"], ["-o", "a.pdf"], ["--table", "absent"], ["absent"]])
def test_a_refusal_writes_nothing(ws, arguments):
    ws.write(logs.scalars(range(3)))
    ws.reload()
    assert ws.command("report", *arguments).returncode == 2
    assert not [*ws.path.rglob("*.html"), *ws.path.rglob("*.pdf")]

"""The Runs tab's page in real Chromium."""

import contextlib
import io
import math
import re
import shlex
import sqlite3

import pytest
from PIL import Image
from playwright.sync_api import expect

import dbimport
from tests import logs
from tests.board import servers, test_browser, walking
from tests.board.runs_tab import opened

pytestmark = test_browser.pytestmark
browser = test_browser.browser
expect.set_options(timeout=10_000)

POINTS = 5000
RUNS = ["r1", "r2", "r3", "r10"]
HOSTILE = "<img src=x onerror=top.injected=1><a href='x'>%{x}`&amp;"


@pytest.fixture(scope="module")
def context(browser):
    """One for all tests, so that TensorBoard's script comes from its cache."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as shared:
        # TensorBoard saves its theme a moment after it is chosen, and no test may get another's.
        shared.add_init_script("if (location.protocol === 'http:') localStorage.removeItem('_tb_global_settings')")
        yield shared


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Under a prefix. In the sweep, r1 has a spike, r2 stops early, r3 ends in NaN and r10 has no depth."""
    ws = logs.Workspace(tmp_path_factory.mktemp("tab"))
    for number, run in enumerate(RUNS):
        values = [2 + number + math.sin(step) / 10 for step in range(3000 if run == "r2" else POINTS)]
        values[777] = 50 if run == "r1" else values[777]
        values[-1] = math.nan if run == "r3" else values[-1]
        settings = {"optimizer": "adam" if number < 2 else "sgd", "odd name": number % 2}
        settings |= {} if run == "r10" else {"depth": 8 + number}
        ws.write(logs.hparams(settings), *map(logs.scalar, range(len(values)), values), run=f"sweep/{run}")
    for run in (HOSTILE, "__proto__"):
        ws.write(logs.hparams({HOSTILE: run}), logs.scalars(range(5), tag=HOSTILE, since=1001), run=f"hostile/{run}")
    ws.write(*(logs.scalars(range(2), tag=f"tag{number}") for number in range(500)), run="wide/run")
    for experiment in ("sweep", "hostile", "wide"):
        dbimport.reload(ws.logs / experiment, ws.db, name=experiment)
    with servers.ours(ws, "--path-prefix", "/tb") as board:
        yield ws, f"{board.url}/experiment"


def test_the_table_sorts_filters_and_completes(context, site):
    with opened(context, f"{site[1]}/sweep") as tab:
        expect(tab.cells("run")).to_have_text(RUNS)
        for column, order in [("depth", RUNS), ("depth", ["r3", "r2", "r1", "r10"])]:
            tab.button(column).click()
            expect(tab.cells("run")).to_have_text(order)
        tab.button("last(loss)").dblclick()
        expect(tab.cells("run")).to_have_text(["r10", "r2", "r1", "r3"])
        tab.row("r1").get_by_text("spike").click()
        expect(tab.frame.get_by_role("dialog")).to_contain_text("loss at step 777")
        tab.page.keyboard.press("Escape")

        tab.button("Columns").click()
        tab.button("max(loss)").click()
        tab.frame.get_by_role("checkbox", name="depth").uncheck()
        tab.page.keyboard.press("Escape")
        expect(tab.cells("setting:depth")).to_have_count(0)
        expect(tab.row("r1").locator("[data-column='metric:max(loss)']")).to_have_text("50")
        expect(tab.find(".warnings")).to_contain_text("ends in nan")

        tab.type_and_complete("odd", "= 1 and opt", "= s", "and mi", "l", "> 0")
        expect(tab.where).to_have_value('`odd name` = 1 and optimizer = "sgd" and min(loss) > 0')
        expect(tab.cells("run")).to_have_text(["r10"])
        assert tab.csv("Download the table as CSV").run.tolist() == ["r10"]
        tab.filter("optimizer = '😀' or dept > 1")
        expect(tab.find("#where-error mark")).to_have_text("dept")
        expect(tab.cells("run")).to_have_text(["r10"])
        tab.where.fill("depth > 1")
        tab.where.press("Tab")
        expect(tab.where).to_have_value("depth > 1")
        tab.filter("depth > 99")
        expect(tab.find(".table-message")).to_contain_text("No run meets")
        expect(tab.find("#where-error")).to_be_empty()

        routes = [url.rpartition("/")[2] for url in tab.requests]
        assert routes.index("table") < routes.index("findings")
        assert tab.where.evaluate("() => [...document.fonts].some(face => face.status === 'loaded')")


def test_the_keyboard_selects_and_zooms_and_the_view_survives_a_reload(context, site):
    with opened(context, f"{site[1]}/sweep", smoothing="much", band="wide") as tab:
        expect(tab.rows).to_have_count(4)
        tab.find("#runs").focus()
        for key in ("ArrowDown", "Space", "Shift+ArrowDown"):
            tab.page.keyboard.press(key)
        expect(tab.find("#diff tr", has_text="depth")).to_have_text("depth89")
        expect(tab.find(".legend li")).to_have_text(["r1", "r2"])
        tab.frame.get_by_label("Log y").press("Space")
        tab.plot("loss").press("+")
        tab.filter("depth < 10")
        tab.frame.get_by_label("Filter tags").fill("^lo")
        tab.page.wait_for_url(re.compile("runs.tags"))
        address = tab.page.url

        tab.page.get_by_role("tab", name="Time Series").click()
        tab.page.locator("metrics-tag-filter input").fill("rewrites the query")
        tab.page.wait_for_url(re.compile("tagFilter"))
        tab.page.get_by_role("tab", name="Runs").click()
        tab.page.wait_for_url(re.compile("#dbimport_runs"))
        tab.page.reload()
        expect(tab.find("#runs [aria-selected=true] [data-column=run]")).to_have_text(["r1", "r2"])
        expect(tab.where).to_have_value("depth < 10")
        expect(tab.find(".legend li")).to_have_text(["r1", "r2"])
        chart = tab.chart("loss")
        assert chart["log_y"] and chart["panels"][0]["x_limits"] == pytest.approx([1150, 3850], abs=1)
        assert tab.page.url.partition("#")[2] == address.partition("#")[2]

        for button, background in [("Light", "rgb(255, 255, 255)"), ("Dark", "rgb(48, 48, 48)")]:
            tab.page.locator("app-header-dark-mode-toggle button").click()
            tab.page.get_by_role("menuitem", name=button).click()
            expect(tab.find("body")).to_have_css("background-color", background)
            colour = tab.row("r1").locator(".swatch").evaluate("swatch => getComputedStyle(swatch).backgroundColor")
            expect(tab.find(".plot .line").first).to_have_css("stroke", colour)


def test_learning_rates_are_in_order_of_size_and_no_number_is_broken_across_lines(context, ws):
    rates = [1e-05, 0.0001, 0.0003, 0.001]
    runs = [f"a_rather_long_name_of_a_run_{rate:.5f}".rstrip("0") for rate in rates]
    for run, rate in zip(runs, rates, strict=True):
        ws.write(logs.hparams({"lr": rate}), logs.scalar(0, rate * 9.87654), run=run)
    ws.reload()
    with servers.ours(ws) as board, opened(context, board.url, groupBy=["lr"]) as tab:
        expect(tab.cells("run")).to_have_text(runs)
        expect(tab.find(".legend li")).to_have_text([f"lr={rate} (n=1)" for rate in rates])
        tab.row(runs[3]).click()
        tab.row(runs[0]).click()
        gap = tab.find("#diff .scalar td").last
        count_lines = """cell => {
            const text = new Range();
            text.selectNodeContents(cell);
            return text.getClientRects().length;
        }"""
        assert gap.evaluate(count_lines) == 1


def test_groups_have_bands_and_everything_downloads(context, site):
    with opened(context, f"{site[1]}/sweep", smoothing=0.5) as tab:
        expect(tab.find(".legend li")).to_have_text(RUNS)
        assert max(tab.lines("loss")[0]["raw"]) == 50
        assert len(tab.csv("Download all shown tags as CSV")) == 3 * POINTS + 3000

        tab.frame.get_by_label("Group by").click()
        tab.frame.get_by_role("checkbox", name="optimizer").check()
        tab.page.keyboard.press("Escape")
        expect(tab.find(".legend li").first).to_have_text("optimizer=adam (n=1-2, over depth, odd name)")
        expect(tab.find(".chart footer")).to_contain_text("Dotted where it has fewer runs")
        expect(tab.find(".chart footer")).to_contain_text("Runs in one group differ in depth, odd name.")
        dotted, area = (tab.find(part).first.bounding_box() for part in (".dotted", ".plot-area"))
        assert 0.56 < (dotted["x"] - area["x"]) / area["width"] < 0.62
        expect(tab.find(".chart footer")).to_contain_text("r1 logged 50 at step 777")
        assert set(tab.csv("Download as CSV").optimizer) == {"adam", "sgd"}
        picture = Image.open(io.BytesIO(tab.download("Download as PNG"))).convert("RGB")
        legend = picture.crop((0, picture.height - 200, picture.width, picture.height))
        assert (0x1F, 0x77, 0xB4) in {colour for _, colour in legend.getcolors(1 << 16)}

        tab.frame.get_by_label("Panel by").click()
        tab.frame.get_by_role("checkbox", name="odd name").check()
        tab.page.keyboard.press("Escape")
        expect(tab.find(".panel")).to_have_count(2)
        tab.button("Copy as command").click()
        tab.where.press("Control+v")
        words = shlex.split(tab.where.input_value())
        assert words[:2] == ["dbimport", "plot"] and words[words.index("--panel-by") + 1] == "odd name"


def test_names_stay_text(context, site):
    with opened(context, f"{site[1]}/hostile") as tab:
        expect(tab.cells("run")).to_have_text(["__proto__", HOSTILE])
        tab.frame.get_by_label("Select all runs").check()
        expect(tab.find("#diff tbody tr").nth(1)).to_contain_text(HOSTILE * 2)
        for button, field in [("Label", "New label"), ("Note", "Note")]:
            tab.button(button).click()
            tab.frame.get_by_label(field, exact=True).fill(HOSTILE)
            tab.button("Save").click()
        expect(tab.cells("labels")).to_have_text([HOSTILE] * 2)
        expect(tab.cells("note")).to_have_text([HOSTILE] * 2)
        tab.find(".plot-area").hover()
        expect(tab.find(".tooltip")).to_contain_text(f"{HOSTILE}22")
        tab.type_and_complete("img", "is not null and count(img", "> 0")
        tab.page.wait_for_url(re.compile("runs.where"))
        expect(tab.find(".table-frame")).to_have_attribute("aria-busy", "false")
        expect(tab.find("#where-error")).to_be_empty()
        expect(tab.rows).to_have_count(2)
        assert tab.find("img, a").count() == 0 and tab.page.evaluate("window.injected") is None


def test_only_charts_in_sight_are_fetched(context, site):
    with opened(context, f"{site[1]}/wide") as tab:
        expect(tab.find("[data-tag=tag1] .legend")).to_be_visible()
        assert sum(url.endswith("/chart") for url in tab.requests) < 12 and tab.find(".chart").count() < 50
        tab.find(".cards-end").scroll_into_view_if_needed()
        tab.find("[data-tag=tag40]").scroll_into_view_if_needed()
        expect(tab.find("[data-tag=tag40] .line")).to_have_count(1)
        expect(tab.find("[data-tag=tag1] .line")).to_have_count(0)
        tab.frame.get_by_label("Filter tags").fill("g499$")
        expect(tab.find(".chart h2")).to_have_text(["tag499"])


def test_live_runs_edits_and_an_outage(context, ws):
    with servers.ours(ws, ws.logs, "--interval", 0.1) as board, opened(context, board.url) as tab:
        expect(tab.find(".table-message")).to_contain_text("no runs yet")
        for run in "ab":
            ws.write(logs.scalars(range(POINTS)), run=run)
        logs.eventually(lambda: len(board.ask("table")["runs"]) == 2)
        tab.reload_data()
        tab.row("a").click()
        expect(tab.row("b")).to_be_visible()
        expect(tab.find(".legend li")).to_have_text(["a"])
        assert len(tab.lines("loss")[0]["x"]) < POINTS
        for _ in range(2):
            tab.drag("loss", (0.5, 0.3), (0.55, 0.3))
            tab.settle()
        expect(tab.find(".plot .marker").first).to_be_visible()
        steps = tab.lines("loss")[0]["x"]
        assert steps == list(range(steps[0], steps[-1] + 1)) and 2490 < steps[0] < steps[-1] < 2800

        tab.button("Note").first.click()
        expect(tab.frame.get_by_label("Note", exact=True)).to_be_focused()
        tab.page.keyboard.type("half")
        ws.append(logs.scalar(POINTS, 4321), run="a")
        expect(tab.cells("metric:last(loss)").first).to_have_text("4,321")
        tab.page.keyboard.type(" typed")
        tab.button("Save").click()
        expect(tab.cells("note")).to_have_text(["half typed", ""])
        assert tab.lines("loss")[0]["x"] == steps
        tab.find(".plot-area").dblclick()
        logs.eventually(lambda: tab.lines("loss")[0]["x"][-1] == POINTS, seconds=20)

        tab.button("Hide").click()
        expect(tab.cells("run")).to_have_text(["b"])
        tab.frame.get_by_label("Show hidden").check()
        tab.button("Unhide").click()
        expect(tab.cells("labels")).to_have_count(0)
        tab.button("Label").click()
        expect(tab.frame.get_by_label("New label")).to_be_focused()
        tab.page.keyboard.type("best\n")
        expect(tab.cells("labels")).to_have_text(["best", ""])
        assert ws.column("SELECT label FROM labels") == ["best"]
        tab.button("Label").click()
        tab.button("Remove best").click()
        tab.button("Save").click()
        expect(tab.cells("labels")).to_have_count(0)

        tab.page.route("**/dbimport_runs/*", lambda route: route.abort())
        tab.filter("run = 'b'")
        tab.reload_data()
        expect(tab.find(".banner")).to_contain_text("does not answer")
        expect(tab.rows).to_have_count(2)
        tab.page.unroute_all()
        tab.reload_data()
        expect(tab.cells("run")).to_have_text(["b"])
        expect(tab.find(".banner")).to_be_empty()
        tab.expect_failed_requests()


@pytest.mark.matrix(0)
def test_ten_thousand_runs_in_read_only_shards(context, ws):
    for number in range(10_000):
        ws.write(logs.scalar(0, number), run=f"r{number}")
    ws.db = ws.path / "shards"
    ws.reload(shards=2)
    for file in ws.db.iterdir():
        file.chmod(0o444)
    with servers.ours(ws, prefix=logs.AS_ORDINARY_USER) as board, opened(context, board.url) as tab:
        tab.page.goto(board.url)
        expect(tab.find("#run-count")).to_have_text("10,000 runs")
        expect(tab.find(".chart .warning")).to_contain_text("60 of 10,000")
        tab.row("r2").click()
        tab.page.keyboard.press("End")
        expect(tab.row("r9999")).to_be_in_viewport()
        expect(tab.button("Run")).to_be_in_viewport()
        assert tab.rows.count() < 40
        tab.row("r9998").click(modifiers=["Shift"])
        expect(tab.find(".selection")).to_contain_text("9,997 selected")
        expect(tab.button("Hide")).to_be_disabled()
        expect(tab.button("Hide")).to_have_attribute("title", "The database is read-only.")


def test_expressions_are_columns_and_charts_and_a_dot_selects_its_run(context, site):
    with opened(context, f"{site[1]}/sweep") as tab:
        expect(tab.rows).to_have_count(4)
        tab.button("Columns").click()
        tab.button("Expression").click()
        tab.add_expression("argmax(los)")
        expect(tab.find("#expression-error mark")).to_have_text("los)")
        tab.expect_failed_requests()
        tab.add_expression("argmax(loss) + depth")
        expect(tab.cells("metric:argmax(loss) + depth").first).to_have_text("785")

        tab.button("Add a chart of an expression").click()
        for part in ("mi", "lo"):
            tab.page.keyboard.insert_text(part)
            tab.page.keyboard.press("Tab")
        tab.page.keyboard.press("Enter")
        expect(tab.card("min(loss)").locator(".dot")).to_have_count(3)
        expect(tab.card("min(loss)")).to_contain_text("'r10'. The first has no number as its depth")
        box = tab.find(".dot").nth(1).bounding_box()
        tab.page.mouse.click(box["x"] + 4, box["y"] + 4)
        expect(tab.find("#runs [aria-selected=true] [data-column=run]")).to_have_text(["r2"])
        assert tab.csv("Download as CSV", "min(loss)").x.tolist() == [8, 9, 10]
        tab.button("against depth").click()
        tab.frame.get_by_role("dialog").get_by_text("optimizer").click()
        expect(tab.card("min(loss)").locator(".x-tick")).to_have_text(["adam", "sgd"])


def test_a_selection_outlives_a_filter_and_values_are_told_apart(context, ws):
    runs = [f"a_long_name_of_a_run_with_lr_0.001_and_batch_128_and_seed_{number:02}" for number in range(40)]
    for run, value in zip(runs, ["1", '"1"', "null", '"null"'] * 10, strict=True):
        ws.write(logs.scalar(0), run=run)
        ws.write(b'{"kind": %s}' % value.encode(), run=run, name="config.json")
    ws.reload()
    with servers.ours(ws) as board, opened(context, board.url, selected=["gone"]) as tab:
        expect(tab.find(".warnings")).to_contain_text("no longer here: gone")
        tab.find(".table-scroller").evaluate("table => table.scrollTop = 500")
        tab.button("kind").click()
        expect(tab.row(runs[0])).to_be_in_viewport()
        for number in range(4):
            tab.filter(f"run like '*_0{number}'")
            tab.row(runs[number]).click()
        expect(tab.find(".selection")).to_contain_text("4 selected, 3 not listed")
        expect(tab.find("#diff .setting td")).to_have_text(["1", '"1"', "null", '"null"'])
        expect(tab.find("#diff .setting td").last).to_be_in_viewport(ratio=1)
        tab.find(".more").click()
        expect(tab.frame.get_by_label("Settings", exact=True)).to_have_text('kind"null"')


def test_no_edit_is_lost_or_made_unseen(context, ws):
    ws.write(logs.scalars(range(100)))
    ws.reload()
    with servers.ours(ws) as board, opened(context, board.url, where="no_such > 1", selected=["run"]) as tab:
        note = tab.frame.get_by_label("Note", exact=True)
        for before, after in (("", "first"), ("first", "second")):
            tab.button("Note").first.click()
            expect(note).to_have_value(before)
            note.fill(after)
            tab.button("Save").click()
            expect(tab.cells("note")).to_have_text([after])

        tab.button("Note").first.click()
        note.fill("mine")
        dbimport.open(ws.db).annotate(run="run", note="theirs")
        tab.button("Save").click()
        expect(tab.find(".problem")).to_contain_text("It now reads: “theirs”")
        with contextlib.closing(sqlite3.connect(ws.db)) as other:
            other.execute("BEGIN IMMEDIATE")
            tab.button("Save").click()
            expect(tab.find("dialog")).to_contain_text("Waiting for another program's lock")
            tab.button("Cancel").click()
            expect(tab.find("dialog")).to_have_count(0)
        tab.expect_failed_requests()

        tab.drag("loss", (0.8, 0.5), (1, 0.5))
        tab.settle()
        ws.append(logs.scalars(range(100, 200), since=1100))
        ws.reload()
        tab.reload_data()
        logs.eventually(lambda: tab.chart("loss")["panels"][0]["x_limits"][1] > 199, seconds=20)
        assert ws.column("SELECT note FROM notes") == ["theirs"]


def test_a_short_random_walk(context, ws):
    walking.walk(ws, context, moves=14, seed=1, address_share=0)

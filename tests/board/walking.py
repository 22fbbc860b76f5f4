"""A seeded random walk through the Runs tab in Chromium: python -m tests.board.walking MOVES SEED.

After each move the page has logged no error, and no edit is lost. After some, the address opens the same view, the
copied command draws the same lines, and the download has the logged points.
"""

import math
import random
import sys
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import logs
from tests.board import servers, test_browser
from tests.board.runs_tab import Tab, assert_draws_the_same, opened

FILTERS = [
    "",
    "",
    "lr = 0.1",
    "algo = 'sac' or seed = 0",
    "min(loss) < 9",
    "run = 'r1'",
    "lr >",
    "lr = 7",
    "nothing = 1",
]
SETTINGS = ["algo", "lr", "seed"]
TAG = "loss"
_SEEN = """body => {
    const texts = (selector) => [...body.querySelectorAll(selector)].map((each) => each.textContent);
    const card = body.querySelector("[data-tag=loss]");
    return {
        headings: texts("#runs th").filter((text) => text !== "Findings"),
        runs: texts("#runs [data-column=run]"),
        selected: texts(".selection [role=status]"),
        card: card && [card.className.includes("widened"), card.querySelector("footer").textContent],
        strokes: [...(card?.querySelectorAll(".line") ?? [])].map((line) => line.getAttribute("stroke")),
    };
}"""


class Walk:
    def __init__(self, ws, rng):
        self.ws, self.rng = ws, rng
        self.tab = None
        self.logged = {}  # by run, the values of TAG
        self.notes = {}
        self.is_filter_wrong = False
        for _ in range(5):
            self.start_run()
        ws.reload()

    def start_run(self):
        number = len(self.logged)
        settings = {"algo": ["ppo", "sac", "td3"][number % 3], "lr": [0.1, 0.01][number % 2], "seed": number // 2}
        self.ws.write(logs.hparams(settings, 1000 + number), run=f"r{number}")
        self.logged[f"r{number}"] = []
        self.extend(f"r{number}", self.rng.choice([20, 150, 400]))

    def extend(self, run, count):
        values = self.logged[run]
        for step in range(len(values), len(values) + count):
            values.append(self.rng.choices([self.rng.randrange(-8, 64) / 16, 41, math.nan], [200, 1, 1])[0])
            time = 2000 + int(run[1:]) + step
            self.ws.append(
                logs.scalar(step, values[-1], TAG, time), logs.scalar(step, 8 * step, "tokens", time), run=run
            )

    def some_row(self):
        rows = self.tab.rows.all()
        return self.rng.choice(rows) if rows else None

    def has_chart(self):
        return self.tab.card(TAG).locator(".plot-area").count() > 0

    def filter(self):
        condition = self.rng.choice(FILTERS)
        self.is_filter_wrong = condition in ("lr >", "nothing = 1")
        self.tab.filter(condition)

    def sort(self):
        if self.some_row():
            self.rng.choice(self.tab.find("#runs th button").all()).click()

    def select(self):
        if row := self.some_row():
            row.locator(".clipped").first.click()

    def group(self):
        self.tab.choose("Group by", self.rng.choice(SETTINGS))

    def panel(self):
        self.tab.choose("Panel by", self.rng.choice(SETTINGS))

    def axis(self):
        self.tab.frame.get_by_label("Horizontal axis").click()
        self.tab.frame.get_by_role("dialog").get_by_text(
            self.rng.choice(["step", "time", "tokens"]), exact=True
        ).click()

    def scale(self):
        self.tab.frame.get_by_label(self.rng.choice(["Log x", "Log y"])).click()

    def smooth(self):
        weight = self.tab.frame.get_by_label("Smoothing weight")
        weight.fill(self.rng.choice(["0", "0.6", "0.99"]))
        weight.press("Enter")

    def zoom(self):
        if not self.has_chart():
            return
        if self.rng.random() < 0.5:
            self.tab.drag(TAG, *((self.rng.uniform(0.02, 0.98), self.rng.uniform(0.02, 0.98)) for _ in range(2)))
        else:
            self.tab.plot(TAG).first.press(self.rng.choice(["+", "-", "0", "ArrowLeft", "ArrowRight"]))

    def widen(self):
        if self.has_chart():
            self.tab.card(TAG).get_by_label("Full width").click()

    def edit(self):
        if not (row := self.some_row()):
            return
        run = row.get_attribute("data-run")
        self.tab.find("#runs").press("Escape")
        self.tab.row(run).locator(".clipped").first.click()
        self.tab.button("Note").first.click()
        box = self.tab.frame.get_by_label("Note", exact=True)
        expect(box).to_have_value(self.notes.get(run, ""))
        self.notes[run] = self.notes.get(run, "") + self.rng.choice("abc")
        box.fill(self.notes[run])
        self.tab.button("Save").click()
        expect(self.tab.row(run).locator("[data-column=note]")).to_have_text(self.notes[run])
        if self.rng.random() < 0.7:
            self.tab.button("Clear the selection").click()

    def train(self):
        if len(self.logged) < 7 and self.rng.random() < 0.4:
            self.start_run()
        else:
            self.extend(self.rng.choice(list(self.logged)), 30)
        self.ws.reload()
        with self.tab.page.expect_response("**/table"):
            self.tab.reload_data()

    def check_address(self):
        if self.is_filter_wrong:  # the last good one is not in the address
            return
        with self.tab.page.context.new_page() as page:
            other = Tab(page)
            page.goto(self.tab.page.url)
            eventually_equal(*(lambda tab=tab: tab.find("body").evaluate(_SEEN) for tab in (self.tab, other)))
            assert not other.errors

    def check_command(self):
        if self.has_chart():
            chart = self.tab.chart(TAG)
            assert self.tab.card(TAG).locator(".line").count() == sum(len(each["lines"]) for each in chart["panels"])
            assert_draws_the_same(self.tab.copied(TAG), chart, self.ws.path)

    def check_download(self):
        if not self.has_chart():
            return
        found = self.tab.csv("Download as CSV", TAG)
        if "group" in found:
            logged = [value for values in self.logged.values() for value in values if math.isfinite(value)]
            assert "x" in found or set(found["max"].dropna()) <= set(logged)
            return
        assert set(found.run) >= {entry["label"] for entry in self.tab.chart(TAG)["legend"]}
        for run, points in found.groupby("run"):
            assert points.value.tolist() == pytest.approx(self.logged[run], nan_ok=True)


def eventually_equal(first, second):
    try:
        logs.eventually(lambda: first() == second(), seconds=20)
    except AssertionError:
        assert first() == second()


def walk(ws, context, moves, seed, address_share=0.15):
    """Opening the address takes seconds, so it is done after only a share of the moves, and after the last."""
    rng = random.Random(seed)
    state = Walk(ws, rng)
    kinds = [state.filter, state.sort, state.select, state.group, state.panel, state.axis, state.scale, state.smooth]
    kinds += [state.zoom, state.zoom, state.widen, state.edit, state.train]
    with servers.ours(ws) as board, opened(context, board.url, tags="^loss$") as state.tab:
        expect(state.tab.find(".legend li")).to_have_count(5)
        for number in range(1, moves + 1):
            move = rng.choice(kinds)
            print(number, move.__name__, state.tab.page.url.partition("#")[2], flush=True)
            move()
            state.tab.settle()
            assert not state.tab.errors and "Traceback" not in board.daemon.log
            assert dict(ws.rows("SELECT run, note FROM notes")) == state.notes
            state.check_command()
            state.check_download()
            if rng.random() < address_share or number == moves:
                state.check_address()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=test_browser.CHROMIUM, args=test_browser.FLAGS) as browser,
    ):
        context = browser.new_context(viewport={"width": 1280, "height": 900})
        walk(logs.Workspace(Path(folder)), context, *map(int, sys.argv[1:3]), *map(float, sys.argv[3:]))

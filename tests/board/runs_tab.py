"""The Runs tab in Chromium, as a viewer uses it."""

import contextlib
import io
import json
import re
import shlex
import urllib.parse

import numpy as np
import pandas as pd
import pytest

import dbimport
from dbimport.cli import cli


class Tab:
    def __init__(self, page):
        self.page = page
        self.frame = page.frame_locator("iframe[src*=dbimport_runs]")
        self.find = self.frame.locator
        self.rows = self.find("#runs tr[data-run]")
        self.where = self.frame.get_by_label("Filter runs by a condition")
        self.errors = []
        self.requests = []
        page.on("console", self._on_console)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.charts = {}  # the latest response for each tag
        page.on("response", self._on_response)
        page.on("request", lambda request: self.requests.append(request.url))

    def _on_console(self, message):
        """Under a prefix, TensorBoard's own page misses its fonts. That the tab's own load is tested apart."""
        if message.type == "error" and "/font-roboto/" not in message.location["url"]:
            self.errors.append(message.text)

    def _on_response(self, response):
        if response.url.endswith("/chart"):
            self.charts[response.request.post_data_json["tag"]] = response

    def button(self, name):
        return self.frame.get_by_role("button", name=name, exact=True)

    def row(self, run):
        return self.rows.filter(has=self.frame.get_by_text(run, exact=True))

    def cells(self, column):
        return self.find(f"#runs td[data-column='{column}']")

    def plot(self, tag):
        return self.frame.get_by_label(f"Chart of {tag}.")

    def card(self, tag):
        return self.frame.get_by_role("article", name=tag, exact=True)

    def settle(self):
        """Waits until nothing is on its way."""
        for _ in range(2):
            self.find("body").evaluate("() => new Promise(done => requestAnimationFrame(() => setTimeout(done, 20)))")
            self.find("body:not(:has([aria-busy=true])) .table-frame").wait_for()

    def chart(self, tag):
        """What the server last said of it."""
        self.settle()
        return self.charts[tag].json()

    def lines(self, tag):
        return self.chart(tag)["panels"][0]["lines"]

    def drag(self, tag, start, end):
        """The ends are shares of the width and the height of its first panel."""
        area = self.card(tag).locator(".plot-area").first
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        for (across, down), act in ((start, self.page.mouse.down), (end, self.page.mouse.up)):
            self.page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"], steps=2)
            act()

    def choose(self, chooser, setting):
        """Ticks or unticks one, under Group by or Panel by."""
        self.frame.get_by_label(chooser).click()
        self.frame.get_by_role("checkbox", name=re.compile(f"^{setting}( varies)?$")).click()
        self.page.keyboard.press("Escape")

    def add_expression(self, text):
        self.frame.get_by_label("Expression", exact=True).fill(text)
        self.page.keyboard.press("Enter")

    def copied(self, tag):
        self.card(tag).get_by_label("Copy as command").click()
        return self.find(".toast").inner_text().removeprefix("Copied: ")

    def filter(self, condition):
        self.where.fill(condition)
        self.where.press("Enter")

    def type_and_complete(self, *parts):
        """Presses Tab between the parts of a condition, and Enter after them."""
        self.where.click()
        self.find("#where-suggestions small:text-is('setting')").first.wait_for()
        for number, part in enumerate(parts):
            if number:
                self.page.keyboard.press("Tab")
            self.page.keyboard.insert_text(part)
        self.page.keyboard.press("Enter")

    def download(self, name, tag=None):
        with self.page.expect_download() as download:
            (self.card(tag).get_by_label(name) if tag else self.button(name).first).click()
        return download.value.path().read_bytes()

    def csv(self, name, tag=None):
        return pd.read_csv(io.BytesIO(self.download(name, tag)), float_precision="round_trip")

    def reload_data(self):
        self.page.locator("button.reload-button").click()

    def expect_failed_requests(self):
        self.errors[:] = [error for error in self.errors if not error.startswith("Failed to load resource")]


@contextlib.contextmanager
def opened(context, url, **view):
    """Fails if the page logs an error, which a breach of its content policy does, or asks another origin."""
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in view.items()}
    parts = "".join(f"&runs.{name}={urllib.parse.quote(text)}" for name, text in texts.items())
    with context.new_page() as page:
        tab = Tab(page)
        tab.page.goto(f"{url}/#dbimport_runs{parts}")
        yield tab
    assert not tab.errors, tab.errors
    origin = "/".join(url.split("/")[:3])
    assert [each for each in tab.requests if not each.removeprefix("blob:").startswith((origin, "data:"))] == []


def assert_draws_the_same(command, chart, folder):
    """The command's figure has the limits, the lines and the colours of the tab's."""
    _, name, *arguments = shlex.split(command)
    given = cli.commands[name].make_context(name, arguments).params
    del given["path"], given["tags"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # which takes most of the time
        axes = dbimport.open(given.pop("db")).plot(output=folder / "p.png", **given)
    for ax, panel in zip(axes if isinstance(axes, list) else [axes], chart["panels"], strict=True):
        assert [limit * panel["x_unit"] for limit in ax.get_xlim()] == pytest.approx(panel["x_limits"])
        assert ax.get_ylim() == pytest.approx(panel["y_limits"])
        assert (ax.get_xscale() == "log", ax.get_yscale() == "log") == (chart["log_x"], chart["log_y"])
        assert [text.get_text() for text in ax.texts] == [panel["remark"]] * bool(panel["remark"])
        drawn = [line for line in ax.lines if line.get_linewidth() == 1.5]
        for theirs, ours in zip(drawn, panel["lines"], strict=True):
            assert theirs.get_color() == f"C{ours['colour']}"
            y = theirs.get_ydata()
            is_solid = np.isfinite(y)
            assert y[is_solid] == pytest.approx(np.array(ours["y"], float)[is_solid])
            assert theirs.get_xdata() * panel["x_unit"] == pytest.approx(ours["x"])

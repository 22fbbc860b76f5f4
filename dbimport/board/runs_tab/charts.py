"""One tag's chart as JSON, and its points as CSV."""

import dataclasses
import math
from typing import Any

import numpy as np

from dbimport.board import lanes
from dbimport.board.runs_tab import commands
from dbimport.board.runs_tab.page import Page, colour_of
from dbimport.board.runs_tab.tables import Json
from dbimport.board.runs_tab.views import View
from dbimport.charts.lines import Line, label_of
from dbimport.charts.panels import NothingToDrawError, y_limits
from dbimport.common import names
from dbimport.common.arrays import Array
from dbimport.common.names import natural_order
from dbimport.errors import NoMatchError, UsageError
from dbimport.store.read import tags

MAX_LINES = 60

_COLUMNS_OF_ALL_LINES = 6000  # which bounds the size of an answer
_FEWEST_COLUMNS = 150


def tag_names(page: Page, view: View) -> Json:
    """The scalar tags that the chosen runs have."""
    runs = page.chosen(view).by_name.values()
    return {"tags": sorted(tags.scalar_names(page.state, runs), key=natural_order)}


def chart(page: Page, view: View) -> Json:
    """A tag that none of the runs has gives no panels."""
    tag = view.field("tag", str) or ""
    design = view.design()
    runs = sorted(each.run for each in tags.scalar_tags_named(page.state, page.chosen(view).by_name.values(), tag))
    if not runs:
        return {"panels": [], "command": None}
    if not design.grouping.is_given:
        if len(runs) > MAX_LINES:
            page.state.remarks.warn(f"This shows {MAX_LINES} of {len(runs):,} runs. Group, filter or select them.")
            runs = sorted(runs, key=lambda run: natural_order(page.names[run]))[:MAX_LINES]
        columns = min(design.viewport.columns, max(_FEWEST_COLUMNS, _COLUMNS_OF_ALL_LINES // len(runs)))
        design = dataclasses.replace(design, viewport=design.viewport._replace(columns=columns))
    lanes.expect(*tags.scalar_volume(page.state, runs, tag))

    command = commands.plot(page.state, names.from_os(page.path), view, runs)
    try:
        drawn = page.within(runs).chart(tag, design)
    except NothingToDrawError:
        return {"panels": [], "command": command}
    if (count := len({line.name for panel in drawn.panels for line in panel.lines})) > MAX_LINES:
        raise UsageError(f"That would be {count:,} groups, and {MAX_LINES} fit. Group by fewer settings.")
    colours = {name: number for number, name in enumerate(drawn.line_names)}

    def described(line: Line) -> Json:
        if line.run:
            return {"name": page.names[line.run], "colour": colour_of(line.run), **_numbers_of(line)}
        namesakes = [each for panel in drawn.panels for each in panel.lines if each.name == line.name]
        return {"name": line.name, "label": label_of(namesakes), "colour": colours[line.name], **_numbers_of(line)}

    panels = [
        {
            "title": panel.facet,
            "bins": panel.bins,
            "y_range": y_limits(panel.lines, view.flag("log_y")),
            "lines": list(map(described, panel.lines)),
        }
        for panel in drawn.panels
    ]
    return {"panels": panels, "command": command}


def _numbers_of(line: Line) -> Json:
    found: Json = {"x": line.x.tolist(), "y": _numbers(line.y)}
    if line.raw:
        found["raw"] = {"x": line.raw.x.tolist(), "y": _numbers(line.raw.y)}
    if line.spread:
        found["n"] = line.spread.n.tolist()
        found["low"], found["high"] = map(_numbers, line.spread.band)
    if line.envelope:
        found["envelope"] = dict(zip(("x", "low", "high"), map(_numbers, line.envelope), strict=True))
    return found


def _numbers(values: Array) -> list[Any]:
    """What is not finite is null."""
    numbers: list[Any] = values.tolist()
    return numbers if np.isfinite(values).all() else [each if math.isfinite(each) else None for each in numbers]


def points(page: Page, view: View) -> Any:
    """Of the view's tags: every point of every chosen run, or each group's statistics at every x."""
    if not view.texts("tags"):
        raise NoMatchError("There is no tag to download.")
    design = view.design()
    chosen = page.chosen(view)
    tracing = dataclasses.asdict(design.tracing)
    if design.grouping.is_given:
        return chosen.groups(view.texts("tags"), group_by=design.grouping.by + design.panel_by, **tracing)
    return chosen.scalars(view.texts("tags"), **tracing)

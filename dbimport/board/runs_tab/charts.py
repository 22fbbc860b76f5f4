"""One chart as JSON, and its points as CSV."""

import math
from typing import Any

import numpy as np

from dbimport.board import lanes
from dbimport.board.runs_tab import commands
from dbimport.board.runs_tab.page import Page
from dbimport.board.runs_tab.tables import Json, plain
from dbimport.board.runs_tab.views import View
from dbimport.charts import looks
from dbimport.charts.figures import COLUMNS, Chart, Panel
from dbimport.charts.lines import Line, label_of
from dbimport.charts.panels import NothingToDrawError
from dbimport.common import names
from dbimport.common.arrays import Array
from dbimport.common.names import natural_order
from dbimport.errors import NoMatchError, UsageError
from dbimport.series import choosing
from dbimport.series.functions import Type
from dbimport.series.sources import Sources
from dbimport.series.terms import Binder, Term
from dbimport.store.read import tags
from dbimport.store.read.snapshot import RunRow
from dbimport.tables import frames
from dbimport.tables.frames import Answer, Piece

MAX_LINES = 60
_COLUMNS_OF_ALL_LINES = 6000  # which bounds the size of an answer
_FEWEST_COLUMNS = 150
_USUAL_COLUMNS = 800


def tag_names(page: Page, view: View) -> Json:
    """The scalar tags and the defined curves that the chosen runs have, and the colours of those runs if few."""
    runs = list(page.chosen(view).by_name.values())
    found = tags.scalar_names(page.state, runs)
    for name, term in Binder(page.state, runs).usable_definitions().items():
        if term.is_curve and choosing.with_some_operand(Sources(page.state), runs, term):
            found.add(name)
    by_run = looks.of_runs(page.state, runs) if len(runs) <= looks.COLOURS * looks.DASHES else {}
    return {
        "tags": sorted(found, key=natural_order),
        "colours": [[page.names[run], by_run[run].colour] for run in by_run],
    }


def _term(page: Page, runs: list[RunRow], text: str) -> Term:
    found = choosing.terms_among(page.state, runs, (text,), Type.EITHER)
    if len(found) > 1:
        raise UsageError(f"A chart is of one tag or expression, and {text!r} is {len(found)}.")
    return found[0]


def kind(page: Page, view: View) -> Json:
    """Whether a text is a curve or a number. If it is neither, the error says why."""
    return {"is_curve": _term(page, list(page.by_name.values()), view.field("tag", str) or "").is_curve}


def chart(page: Page, view: View) -> Json:
    """A tag that none of the runs has gives no panels."""
    tag = view.field("tag", str) or ""
    figure = view.figure
    term = _term(page, page.state.runs(), tag)
    runs = list(page.chosen(view).by_name.values())
    having = choosing.with_some_operand(Sources(page.state), runs, term)
    if not having:
        return {"panels": []}
    columns = min(max(view.field("columns", int) or _USUAL_COLUMNS, 1), COLUMNS)
    if term.is_curve and not figure["group_by"]:
        if len(having) > MAX_LINES:
            page.state.remarks.warn(f"This shows {MAX_LINES} of {len(having):,} runs. Group, filter or select them.")
            runs = having = sorted(having, key=lambda run: natural_order(page.names[run]))[:MAX_LINES]
        columns = min(columns, max(_FEWEST_COLUMNS, _COLUMNS_OF_ALL_LINES // len(having)))
    for name in term.tag_names:
        lanes.expect(*tags.scalar_volume(page.state, having, name))
    chosen = page.within(runs)
    chosen.columns = columns
    try:
        drawn = chosen.plot(tag, **figure)
    except NothingToDrawError:
        return {"panels": []}
    if len(drawn.looks) > MAX_LINES:
        raise UsageError(f"That would be {len(drawn.looks):,} groups, and {MAX_LINES} fit. Group by fewer settings.")
    selection = commands.choosing(page.state, None if view.texts("runs") else view.where, runs)
    command = commands.spelled("plot", {"db": names.from_os(page.path), "tag": tag, **selection, **figure})
    return described(page, drawn) | {"command": command}


def described(page: Page, drawn: Chart) -> Json:
    """Runs go by the page's names."""
    namesakes: dict[str, list[Line]] = {name: [] for name in drawn.looks}
    for line in (line for panel in drawn.panels for line in panel.lines):
        namesakes[line.name].append(line)
    shown = {name: page.names[its[0].run] if its[0].run else name for name, its in namesakes.items()}
    legend = [
        {"label": shown[name] if its[0].run else label_of(its), **drawn.looks[name]._asdict()}
        for name, its in namesakes.items()
    ]
    if not drawn.design.grouping.is_given:
        legend.sort(key=lambda entry: natural_order(str(entry["label"])))

    def of_panel(panel: Panel) -> Json:
        return {
            "title": panel.facet,
            "x_title": panel.unit.title,
            "x_unit": panel.unit.size,
            "x_limits": panel.x_limits,
            "y_limits": panel.y_limits,
            "categories": panel.categories,
            "remark": panel.remark,
            "lines": [
                {"name": shown[line.name], **drawn.looks[line.name]._asdict(), **_numbers_of(page, line)}
                for line in panel.lines
            ],
        }

    scales = drawn.design.scales
    return {
        "panels": list(map(of_panel, drawn.panels)),
        "x": drawn.design.tracing.x,
        "log_x": scales.log_x,
        "log_y": scales.log,
        "legend": legend,
        "notes": drawn.notes,
    }


def _numbers_of(page: Page, line: Line) -> Json:
    found: Json = {"x": line.x.tolist(), "y": _numbers(line.y)}
    if line.raw is not None:
        found["raw"] = _numbers(line.raw)
    if line.steps is not None and not np.array_equal(line.steps, line.x):
        found["steps"] = list(map(plain, line.steps.tolist()))
    if line.spread:
        found["n"] = line.spread.n.tolist()
        found["low"], found["high"] = map(_numbers, line.spread.band)
    if line.dots:
        runs = [page.names[run] for run in line.dots.runs]
        found["dots"] = {"x": line.dots.x.tolist(), "y": line.dots.y.tolist(), "runs": runs}
    return found


def _numbers(values: Array) -> list[Any]:
    """What is not finite is null."""
    numbers: list[Any] = values.tolist()
    return numbers if np.isfinite(values).all() else [each if math.isfinite(each) else None for each in numbers]


def points(page: Page, view: View) -> Answer:
    """Of the view's tags: every point of every chosen run, or each group's statistics at every x, as logged.

    With smoothing, a last column has the smoothed value or mean.
    """
    texts = view.texts("tags")
    if not texts:
        raise NoMatchError("There is no tag to download.")
    chosen = page.chosen(view)
    figure = view.figure
    if len(texts) == 1 and not _term(page, page.state.runs(), texts[0]).is_curve:
        return _dots(chosen.plot(texts, **figure))

    def read(smoothing: float) -> Any:
        tracing: dict[str, Any] = view.tracing | {"smoothing": smoothing}
        if figure["group_by"]:
            return chosen.groups(texts, group_by=figure["group_by"] + figure["panel_by"], **tracing)
        return chosen.scalars(texts, **tracing)

    logged: Answer = read(0)
    if not figure["smoothing"]:
        return logged
    name, heading = ("mean", "smoothed_mean") if figure["group_by"] else ("value", "smoothed")
    at = logged.header.index(name) - len(logged.label_names)
    pairs = zip(logged.pieces, read(figure["smoothing"]).pieces, strict=True)
    pieces = (Piece(piece.labels, [*piece.columns, smoothed.columns[at]]) for piece, smoothed in pairs)
    return Answer([*logged.header, heading], [*logged.empty, np.empty(0)], pieces)


def _dots(drawn: Chart) -> Answer:
    rows = [
        (run.experiment, run.name, panel.tag, panel.categories[int(x)] if panel.categories else x, y)
        for panel in drawn.panels
        for dots in (line.dots for line in panel.lines if line.dots)
        for x, y, run in zip(dots.x.tolist(), dots.y.tolist(), dots.runs, strict=True)
    ]
    return frames.of_rows(["experiment", "run", "tag", "x", "value"], [rows])

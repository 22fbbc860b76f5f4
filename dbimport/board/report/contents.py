"""What a report shows, as JSON: tables of results, the runs with their findings, and charts."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dbimport import vocabulary
from dbimport.board.report.privacy import Privacy
from dbimport.board.runs_tab import charts, commands, tables
from dbimport.board.runs_tab.page import Page
from dbimport.board.runs_tab.tables import Json
from dbimport.charts.panels import NothingToDrawError
from dbimport.common import names
from dbimport.common.clock import local_date
from dbimport.common.names import natural_order
from dbimport.common.remarks import Remarks, counted, first_few
from dbimport.database import select
from dbimport.errors import UsageError
from dbimport.export import result_grids
from dbimport.export.grids import Estimate
from dbimport.runs import settings
from dbimport.runs.selection import Globs, Selection, SelectionArguments, chosen_runs
from dbimport.series import choosing
from dbimport.series.functions import Type
from dbimport.settings import layers
from dbimport.store.read import tags
from dbimport.store.read.snapshot import Snapshot

_MOST_CHARTS = 48
_MOST_LINES = 500  # in one chart
_BYTES_OF_ALL_CHARTS = 7_000_000
_MOST_COLUMNS = 1000
_FEWEST_COLUMNS = 10
_DIGITS = 6
_RANKED_TAGS = 3


@dataclass(frozen=True)
class Request:
    """The last three are keywords of Database's methods, which are also the flags of the commands that are shown."""

    title: str | None
    tables: tuple[str, ...]
    selection: SelectionArguments
    layout: dict[str, Any]  # of table()
    figure: dict[str, Any]  # of plot()


def contents(db: str, state: Snapshot, chosen: Selection, request: Request) -> Json:
    return _Report(db, state, chosen, request).whole()


class _Selected(Page):
    """It chooses runs as the user did, so that a table's caption says how."""

    selection: SelectionArguments

    def _select(self, tag: Globs, given: SelectionArguments) -> Selection:
        return select(tag, self.selection)


class _Report:
    def __init__(self, db: str, state: Snapshot, chosen: Selection, request: Request) -> None:
        self._state = state
        self._request = request
        self._patterns = chosen.tags
        self._runs = chosen_runs(state, chosen._replace(tags=()))
        self._privacy = Privacy(db, state, self._runs)
        self._page = _Selected(db, state, self._privacy.named(self._runs))
        self._page.selection = request.selection
        self._shared_flags = {"db": os.path.basename(names.from_os(db))} | self._privacy.flags(dict(request.selection))
        if request.selection.get("steps") is not None:
            first, last = chosen.points.steps
            lowest, highest = tags.ALL_STEPS
            self._shared_flags["steps"] = f"{'' if first == lowest else first}:{'' if last == highest else last}"

    def whole(self) -> Json:
        experiments = sorted({self._privacy.label(run.experiment) for run in self._runs})
        charted, left_out = self._charted_tags()
        found = {
            "title": self._request.title or first_few(experiments, 3),
            "subtitle": f"{counted(len(self._runs), 'run')}, as of {local_date(time.time())}",
            "tables": [self._part(self._table, text) for text in self._request.tables],
            "runs": self._part(self._run_table),
            "findings": self._part(self._findings),
            "charts": [self._part(self._chart, tag, _BYTES_OF_ALL_CHARTS // len(charted)) for tag in charted],
            "left_out": left_out,
            "group_by": self._request.figure["group_by"],
        }
        private: Json = self._privacy.without_paths(found)
        return private

    def _part(self, make: Callable[..., Json], *arguments: object) -> Json:
        """With its own warnings, which the report's author hears too."""
        whole = self._state.remarks
        self._state.remarks = own = Remarks()
        try:
            return make(*arguments) | {"warnings": own.warnings}
        finally:
            self._state.remarks = whole
            for warning in own.warnings:
                whole.warn(warning)

    def _command(self, method: str, keywords: dict[str, Any]) -> str:
        return commands.spelled(method, keywords | self._shared_flags)

    def _table(self, text: str) -> Json:
        layout = self._request.layout
        grid = result_grids.grid(self._page.table(text, **layout), [])
        return {
            "header": list(grid.header),
            "rows": [[cell._asdict() if isinstance(cell, Estimate) else cell for cell in row] for row in grid.rows],
            "caption": grid.notes[0],
            "command": self._command("table", {"tag": text, **layout}),
        }

    def _run_table(self) -> Json:
        """Ranked by the tags that runs are most likely judged by, each at its better end."""
        ranking: dict[str, Any] = {"repeats": self._request.figure["repeats"]}
        for tag in sorted(tags.scalar_names(self._state, self._runs), key=vocabulary.as_a_result)[:_RANKED_TAGS]:
            end = {True: "max", False: "min", None: "last"}[vocabulary.higher_is_better(tag)]
            ranking.setdefault(end, []).append(tag)
        table = self._page.runs(**ranking)
        table.asked_for = tables.telling_settings(table)
        by_run = settings.of_all_runs(self._state).by_run
        varying = layers.unequal_names([by_run[run] for run in self._runs])

        def pairs(run: Any, are_varying: bool) -> list[list[Any]]:
            kept = (name for name in by_run[run] if (name in varying) == are_varying)
            return [[name, tables.setting(by_run[run][name])] for name in sorted(kept, key=natural_order)]

        return tables.described(self._page, table) | {
            "own_settings": [pairs(entry.run, are_varying=True) for entry in table.entries],
            "shared_settings": pairs(self._runs[0], are_varying=False),
            "command": self._command("runs", ranking),
        }

    def _findings(self) -> Json:
        return tables.findings_of(self._page, self._page.check()) | {"command": self._command("check", {})}

    def _charted_tags(self) -> tuple[list[str], list[str]]:
        """And those for which there is no room."""
        if self._patterns:
            found = [term.text for term in choosing.terms_among(self._state, self._runs, self._patterns, Type.EITHER)]
        else:
            found = sorted(tags.scalar_names(self._state, self._runs), key=vocabulary.as_a_result)
        return found[:_MOST_CHARTS], found[_MOST_CHARTS:]

    def _chart(self, tag: str, most_bytes: int) -> Json:
        figure = self._request.figure
        self._page.columns = _MOST_COLUMNS
        heading = {"tag": tag, "command": self._command("plot", {"tag": tag, **figure})}
        while True:
            try:
                drawn = self._page.plot(tag, **figure)
            except NothingToDrawError:
                return heading | {"panels": []}
            if len(drawn.looks) > _MOST_LINES:
                raise UsageError(
                    f"{tag} would have {len(drawn.looks):,} lines, and {_MOST_LINES} fit. Use --group-by or --where."
                )
            chart = _rounded(charts.described(self._page, drawn))
            size = len(json.dumps(chart, separators=(",", ":")))
            if size <= most_bytes or self._page.columns == _FEWEST_COLUMNS:
                return heading | chart
            longest = max(len(line.x) for panel in drawn.panels for line in panel.lines)
            columns = min(self._page.columns, longest // 2) * most_bytes // size
            self._page.columns = max(_FEWEST_COLUMNS, columns * 9 // 10)


def _rounded(chart: Json) -> Json:
    for line in (line for panel in chart["panels"] for line in panel["lines"]):
        for name in line.keys() & {"y", "raw", "low", "high"}:
            line[name] = [value and float(f"{value:.{_DIGITS}g}") for value in line[name]]
    return chart

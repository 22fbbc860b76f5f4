"""The runs that one page may see, and those that a view chooses of them."""

import contextlib
from collections.abc import Iterable
from functools import cached_property

from dbimport.board.runs_tab.views import View
from dbimport.charts import panels
from dbimport.charts.panels import Chart, Design
from dbimport.database import Database
from dbimport.errors import NoMatchError
from dbimport.runs.selection import Globs, Selection, SelectionArguments, chosen_runs
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.tables import ranking
from dbimport.tables.frames import Result, Table
from dbimport.tables.ranking import Metric, RunTable


class Page(Database):
    """It is good for as long as its snapshot is. Runs go by the names that the other dashboards give them.

    Its questions see only those runs, and give their tables as they are.
    """

    def __init__(self, db: str, state: Snapshot, runs: dict[str, RunRow]) -> None:
        self.path = db
        self.state = state
        self.by_name = runs

    @cached_property
    def names(self) -> dict[RunRow, str]:
        return {run: name for name, run in self.by_name.items()}

    def named(self, names: tuple[str, ...]) -> list[RunRow]:
        """A shared link may name runs that have since gone, so only having none of them is an error."""
        found = [self.by_name[name] for name in dict.fromkeys(names) if name in self.by_name]
        if not found:
            raise NoMatchError("None of the selected runs is here any more.")
        return found

    def within(self, runs: Iterable[RunRow]) -> "Page":
        return Page(self.path, self.state, {self.names[run]: run for run in runs})

    def chosen(self, view: View) -> "Page":
        """Just the view's selected runs, or if it has none, those that meet its condition."""
        if selected := view.texts("runs"):
            return self.within(self.named(selected))
        return self.within(
            chosen_runs(self.state, self._select(None, {"where": view.where, "hidden": view.flag("hidden")}))
        )

    def run_table(self, metrics: list[Metric]) -> RunTable:
        """As runs(), but a metric's column may be empty."""
        table: RunTable = self.runs()
        for metric in metrics:
            ranking.add_metric(self.state, table, metric, PointFilter())
        ranking.warn_of_doubtful_values(self.state, table)
        return table

    def chart(self, tag: str, design: Design) -> Chart:
        return panels.chart(self.state, self._select(tag, {}), design)

    def _select(self, tag: Globs, given: SelectionArguments) -> Selection:
        return super()._select(tag, {"hidden": True, **given}).within(self.by_name.values())

    def _reading(self) -> contextlib.nullcontext[Snapshot]:
        return contextlib.nullcontext(self.state)

    def _present(self, result: Result, arrow: bool, format: str | None) -> Table:
        return result.table


def colour_of(run: RunRow) -> int:
    """A number that stays the run's own as others come and go, and differs from those of its neighbours."""
    return run.run_id - 1 + 3 * run.shard

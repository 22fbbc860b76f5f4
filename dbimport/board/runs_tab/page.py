"""The runs that one page may see, and those that a view chooses of them."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from functools import cached_property

from dbimport.board.runs_tab.views import View
from dbimport.charts import panels
from dbimport.charts.figures import COLUMNS, Chart, Design
from dbimport.database import Database
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs.selection import Globs, Selection, SelectionArguments, chosen_runs
from dbimport.series.terms import UnknownNameError
from dbimport.store.config import StoreConfig
from dbimport.store.read import annotations, snapshot
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.tables.frames import Result, Table

_LOCK_SECONDS = 0.5


class ConflictError(UsageError):
    """An edit would overwrite what its viewer has not seen."""


class Page(Database):
    """It is good for as long as its snapshot is. Runs go by the names that the other dashboards give them.

    Its questions see only those runs, and give their tables as they are.
    """

    def __init__(self, db: str, state: Snapshot, runs: dict[str, RunRow]) -> None:
        self.path = db
        self.state = state
        self.by_name = runs
        self.columns = COLUMNS  # to which charts are thinned
        self.expected_notes: dict[str, str | None] = {}  # by run. If one has another, no edit is made.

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
            return self.within(self.by_name[name] for name in selected if name in self.by_name)
        return self.meeting(view.where, view.flag("hidden"))

    def meeting(self, where: str | None, hidden: bool) -> "Page":
        """That no run does is no error."""
        try:
            return self.within(chosen_runs(self.state, self._select(None, {"where": where, "hidden": hidden})))
        except UnknownNameError:
            raise
        except NoMatchError:
            return self.within([])

    def _select(self, tag: Globs, given: SelectionArguments) -> Selection:
        return super()._select(tag, {"hidden": True, **given}).within(self.by_name.values())

    def _reading(self) -> contextlib.nullcontext[Snapshot]:
        return contextlib.nullcontext(self.state)

    @contextlib.contextmanager
    def _editing(self) -> Iterator[Snapshot]:
        """It hardly waits for a lock. The page tries again, for as long as the viewer wants."""
        with snapshot.editing(self.path, StoreConfig(busy_seconds=_LOCK_SECONDS)) as state:
            notes = annotations.notes(state, state.runs())
            by_key = {(run.experiment, run.name): note for run, note in notes.items()}
            for name, expected in self.expected_notes.items():
                run = self.by_name.get(name)
                if run and by_key.get((run.experiment, run.name)) != expected:
                    raise ConflictError(f"The note on {name} has been changed since this was opened.")
            yield state

    def _present(self, result: Result, arrow: bool, format: str | None) -> Table:
        return result.table

    def _draw(self, chosen: Selection, design: Design, *_: object) -> Chart:
        return panels.chart(self.state, chosen, dataclasses.replace(design, columns=self.columns))

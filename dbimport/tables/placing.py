"""Finds each run's cell in a table of results, and the cells that it is compared with."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from dbimport import vocabulary
from dbimport.common.remarks import first_few
from dbimport.runs import relations, settings
from dbimport.runs.grouping import Classifier, Trait, Traits, as_traits
from dbimport.runs.matching import listed
from dbimport.store.read.snapshot import RunRow, Snapshot

NO_ROWS = ("none",)
_MOST_SHOWN = 6  # of the settings that differ. Beyond this, those that only go along with others are left out.

_Side = Callable[[RunRow], list[Trait]]


class Place(NamedTuple):
    row: Traits
    column: Traits
    contest: str  # the same for the runs of cells that are compared with one another

    @property
    def key(self) -> tuple[str, str]:
        return self.row.name, self.column.name

    @property
    def traits(self) -> tuple[Trait, ...]:
        return self.row.each + self.column.each


class Grid:
    """`rows` and `columns` are globs of settings.

    With neither, the rows are the settings that differ and are not tuned.
    """

    def __init__(
        self,
        state: Snapshot,
        runs: set[RunRow],
        rows: tuple[str, ...],
        columns: tuple[str, ...],
        regex: str | None,
        compare: Literal["rows", "cols"] | None,
        tuned: set[str],
    ) -> None:
        self._state = state
        self._runs = runs
        self._regex = regex
        names = settings.of_all_runs(state).names_in(runs)
        if rows == NO_ROWS and NO_ROWS[0] not in names:
            self._row = self._by(())
        else:
            self._row = self._by(listed(names, rows)) if rows or columns else self._by_what_differs(tuned)
        self._column = self._by(listed(names, columns))
        self._has_several_parts = len({relations.part_of_a_job(state, run) for run in runs}) > 1
        self._splits_phases = False
        self._compare = compare or "cols"
        self._compares_tasks = compare is not None
        if state.once(relations.phases):
            self._splits_phases = relations.mixes_phases(state, ((self.place(run).key, run) for run in runs))
        if compare is None:
            self._choose_what_to_compare()

    def place(self, run: RunRow) -> Place:
        row, column = self._row(run), self._column(run)
        phases: list[Trait] = []
        if self._has_several_parts and all(trait.name != "run" for trait in row + column):
            phases += as_traits(relations.part_of_a_job(self._state, run))
        if self._splits_phases:
            phases += [trait for trait in as_traits(relations.phase(self._state, run)) if trait not in phases]
        compared, across = (row, column) if self._compare == "rows" else (column, row)
        tasks = [] if self._compares_tasks else [trait for trait in compared if vocabulary.names_a_task(trait.name)]
        return Place(Traits((*row, *phases)), Traits(tuple(column)), Traits((*across, *tasks, *phases)).name)

    def _choose_what_to_compare(self) -> None:
        """The only axis, or the one that does not name a task, or else the columns."""
        columns = {tuple(self._column(run)) for run in self._runs}
        some_run = min(self._runs)
        row_names_a_task, column_names_a_task = (
            any(vocabulary.names_a_task(trait.name) for trait in side(some_run)) for side in (self._row, self._column)
        )
        if len(columns) == 1 or (column_names_a_task and not row_names_a_task):
            self._compare = "rows"

    def _by(self, patterns: tuple[str, ...]) -> _Side:
        classifiers = [Classifier(self._state, self._runs, (pattern,), self._regex) for pattern in patterns]
        return lambda run: [trait for classifier in classifiers for trait in classifier.traits(run)]

    def _by_what_differs(self, tuned: set[str]) -> _Side:
        by_run = relations.with_captures(self._state, self._runs, self._regex)
        names = [name for name in relations.differing([sorted(self._runs)], by_run) if name not in tuned]
        if len(names) > _MOST_SHOWN:
            names = self._those_that_tell(names)
        classifier = Classifier(self._state, self._runs, tuple(names), self._regex, warns=False)
        return lambda run: list(classifier.traits(run))

    def _those_that_tell(self, names: list[str]) -> list[str]:
        """The fewest that part the runs as all would, with tasks and short names first."""
        by_run = relations.with_captures(self._state, self._runs, self._regex)
        kept = []
        keys: dict[RunRow, object] = dict.fromkeys(self._runs)
        for name in sorted(names, key=lambda name: (not vocabulary.names_a_task(name), len(name))):
            numbers: dict[object, int] = {}
            values = {run: by_run[run].get(name, run.experiment if name == "experiment" else None) for run in keys}
            finer = {run: numbers.setdefault((key, repr(values[run])), len(numbers)) for run, key in keys.items()}
            if len(numbers) > len(set(keys.values())):
                kept.append(name)
                keys = dict(finer)
        if along := [name for name in names if name not in kept]:
            self._state.remarks.warn(f"The rows also differ in {first_few(along, relations.LISTED_SETTINGS)}.")
        return kept

"""A row for each run, with its settings, its labels and some of its values, in order of any of those."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbimport import vocabulary
from dbimport.common.names import claim_name, natural_order
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import relations, settings
from dbimport.runs.matching import full_name, in_order_given, names_matching, no_match, with_full_names
from dbimport.runs.selection import Selection, some_of, warn_of_missing
from dbimport.series import choosing, terms
from dbimport.series.curves import Repeats
from dbimport.series.functions import Type
from dbimport.series.numbers import Numbers
from dbimport.series.reductions import Outcome
from dbimport.series.sources import Sources
from dbimport.series.terms import Binder, Tag, Term
from dbimport.series.tracing import Tracing
from dbimport.settings import layers
from dbimport.settings.model import JsonText, RunSettings, same
from dbimport.store.read import annotations, outlines, status, tags
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.tables import frames
from dbimport.tables.frames import Answer

_SAMPLED_RUNS = 20


class Metric(NamedTuple):
    """A number of each run. The lowest, highest or last value of a curve has a second column, for its step."""

    term: Term
    curve: str | None = None  # its name, for those three

    @classmethod
    def of_curve(cls, which: str, curve: Term) -> "Metric":
        return cls(terms.reduced(which, curve), curve.text)

    @property
    def column(self) -> str:
        return self.term.text

    @property
    def step_column(self) -> str | None:
        which = self.column.partition("(")[0]
        return self.curve and (f"last_step({self.curve})" if which == "last" else f"step_of_{self.column}")


class Entry(NamedTuple):
    """All that the table knows of one run."""

    run: RunRow
    settings: RunSettings
    labels: list[str]
    note: str | None
    last_write_time: float | None
    readings: dict[Metric, Outcome]


Cell = Callable[[Entry], Any]


@dataclass
class RunTable:
    """The chosen runs, in their order. Only the first `limit` are shown, but all count for which settings vary."""

    entries: list[Entry]
    metrics: list[Metric] = field(default_factory=list)
    asked_for: list[str] | None = None  # names of settings, if the reader has said
    sorted_by: str = "experiment"  # a heading
    limit: int | None = None
    repeats: Repeats | None = None

    @property
    def shown(self) -> list[Entry]:
        return self.entries[: self.limit]

    def setting_names(self) -> set[str]:
        return layers.names_in(entry.settings for entry in self.entries)

    def varying_names(self) -> list[str]:
        """Of the settings in which some run has another value than the rest, or has none."""
        shared = layers.surely_equal(entry.settings for entry in self.entries)
        return [name for name in sorted(self.setting_names()) if name not in shared and self._varies(name)]

    def telling_names(self) -> list[str]:
        """Those that vary, and do not just name each run's own folder."""
        return [name for name in self.varying_names() if not self._names_folders(name)]

    def _names_folders(self, name: str) -> bool:
        return all(relations.names_its_folder(entry.run, entry.settings.get(name)) for entry in self.entries)

    def _varies(self, name: str) -> bool:
        first = self.entries[0].settings
        value = first.get(name)
        for entry in self.entries:
            other = entry.settings.get(name)
            if other is not value and not same(other, value):
                return True
        return False

    def briefest(self, names: list[str]) -> list[str]:
        """These settings, with numbers and short words first. They say more than paths and ids do."""
        sample = self.shown[:_SAMPLED_RUNS]

        def length(name: str) -> int:
            return len(name) + max((len(str(entry.settings.get(name))) for entry in sample), default=0)

        return sorted(names, key=length)

    def run_columns(self) -> dict[str, Cell]:
        """By heading: the run itself, and its metrics."""
        columns: dict[str, Cell] = {
            "experiment": lambda entry: entry.run.experiment,
            "run": lambda entry: entry.run.name,
            "started_time": lambda entry: entry.run.started_time,
            "missing": lambda entry: entry.run.missing,
        }
        for metric in self.metrics:
            columns[metric.column] = _point_cell(metric, "value")
            if metric.step_column:
                columns[metric.step_column] = _point_cell(metric, "x")
        return columns

    def setting_headings(self) -> dict[str, str]:
        """By name. A setting whose name another column has gets a number."""
        taken = set(self.run_columns())
        return {name: claim_name(name, taken) for name in sorted(self.setting_names())}

    def columns(self, setting_names: list[str] | None = None) -> dict[str, Cell]:
        """By heading. There are columns for labels and notes only if some run has one."""
        headings = self.setting_headings()
        columns = self.run_columns()
        taken = {*columns, *headings.values()}
        for name in headings if setting_names is None else setting_names:
            columns[headings.get(name) or claim_name(name, taken)] = setting_cell(name)
        if any(entry.labels for entry in self.entries):
            columns[claim_name("labels", taken)] = lambda entry: JsonText.of(entry.labels)
        if any(entry.note for entry in self.entries):
            columns[claim_name("note", taken)] = lambda entry: entry.note
        columns[self.last_write_heading()] = lambda entry: entry.last_write_time
        return columns

    def last_write_heading(self) -> str:
        """A setting of that name keeps it."""
        return claim_name("last_write_time", self.setting_names())

    def cell_of(self, heading: str) -> Cell:
        return self.run_columns().get(heading) or self.columns()[heading]

    def as_answer(self) -> Answer:
        shown = self.shown
        columns = self.columns(self.asked_for)
        return frames.of_columns({heading: list(map(cell, shown)) for heading, cell in columns.items()})


def of_runs(state: Snapshot, runs: list[RunRow]) -> RunTable:
    by_run = settings.of_all_runs(state).by_run
    labels = annotations.labels(state, runs)
    notes = annotations.notes(state, runs)
    last_writes = outlines.last_write_times(state, runs)
    return RunTable(
        [Entry(run, by_run[run], labels.get(run, []), notes.get(run), last_writes.get(run), {}) for run in runs]
    )


def _point_cell(metric: Metric, part: str) -> Cell:
    return lambda entry: getattr(entry.readings[metric], part)


def setting_cell(name: str) -> Cell:
    return lambda entry: entry.settings.get(name)


@dataclass(frozen=True)
class Ranking:
    """Which values to show, and how to order the runs."""

    tags: dict[str, tuple[str, ...]]  # globs, by the kind of reduction
    show: tuple[str, ...] = ()  # numbers
    sort: str | None = None  # None: by the first value
    descending: bool | None = None  # None: the best first
    limit: int | None = None
    columns: tuple[str, ...] = ()  # globs of the settings to show; none: all, or for people those that vary
    repeats: Repeats | None = None
    natural: bool = False  # whether run2 comes before run10, as people expect

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 0:
            raise UsageError("The limit cannot be negative.")


def rank(state: Snapshot, selection: Selection, ranking: Ranking) -> RunTable:
    runs = choosing.runs_with_tags(state, selection)
    if ranking.natural:
        runs.sort(key=lambda run: (natural_order(run.experiment), natural_order(run.name)))
    table = of_runs(state, runs)
    table.repeats = ranking.repeats
    if ranking.columns:
        names = table.setting_names()
        table.asked_for = in_order_given(state.remarks, "setting", names, with_full_names(names, ranking.columns))
    for which, patterns in ranking.tags.items():
        for curve in choosing.terms_among(state, runs, patterns, Type.CURVE):
            add_metric(state, table, Metric.of_curve(which, curve), selection.points)
    for text in ranking.show:
        for term in Binder(state, runs).parse(text, Type.NUMBER):
            add_metric(state, table, Metric(term), selection.points)

    if ranking.sort is None:
        table.sorted_by = table.metrics[0].column if table.metrics else "experiment"
    else:
        table.sorted_by = _named_column(table, ranking.sort) or _add_sorted(
            state, table, ranking.sort, selection.points
        )
    metric = next((metric for metric in table.metrics if metric.column == table.sorted_by), None)
    descending = ranking.descending
    if descending is None:
        descending = metric is not None and bool(terms.higher_is_better(metric.term))
    table.entries = _sorted(table.entries, table.cell_of(table.sorted_by), descending, ranking.natural)
    if metric:
        table.entries = _phases_apart(state, table.entries, metric)
    table.limit = ranking.limit

    status.mention_if_stale(state)
    warn_of_missing(state, (entry.run for entry in table.shown))
    warn_of_doubtful_values(state, table)
    return table


def _named_column(table: RunTable, name: str) -> str | None:
    """The column with this heading, or of this tag."""
    for metric in table.metrics:
        if name in (metric.curve, metric.column):
            return metric.column
    headings = table.columns()
    if found := names_matching(headings, [name]):
        return min(found)
    for_people = {"started": "started_time", "last_write": table.last_write_heading(), "logs": "missing"}
    return for_people.get(name) or full_name(headings, name)


def _phases_apart(state: Snapshot, entries: list[Entry], metric: Metric) -> list[Entry]:
    """A training loss is no rival of a validation loss. Held-out phases come first, and runs without a value last."""
    ranked = [entry for entry in entries if _is_ordered(entry.readings[metric].value)]
    if not relations.mixes_phases(state, ((None, entry.run) for entry in ranked)):
        return entries

    def key(entry: Entry) -> tuple[bool, str]:
        phase = relations.phase(state, entry.run) or ""
        return not vocabulary.is_held_out(phase), phase

    state.remarks.note("Each phase of a job is ranked apart.")
    return sorted(ranked, key=key) + entries[len(ranked) :]


def _sorted(entries: list[Entry], cell: Cell, descending: bool, natural: bool) -> list[Entry]:
    """Runs with no value, or with one that is not finite, come last either way. Numbers come before text."""

    def key(entry: Entry) -> tuple[bool, Any]:
        value = cell(entry)
        is_text = isinstance(value, str)
        return is_text, natural_order(value) if is_text and natural else value

    ordered = sorted((entry for entry in entries if _is_ordered(cell(entry))), key=key, reverse=bool(descending))
    return ordered + [entry for entry in entries if not _is_ordered(cell(entry))]


def _is_ordered(value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, float) else value is not None


def add_metric(state: Snapshot, table: RunTable, metric: Metric, wanted: PointFilter) -> None:
    if any(other.column == metric.column for other in table.metrics):
        return
    runs = [entry.run for entry in table.entries]
    numbers = Numbers(Sources(state), metric.term, runs, wanted, Tracing(repeats=table.repeats))
    outcomes = numbers.of(runs)
    numbers.warn_of_interpolation(outcomes)
    for entry in table.entries:
        entry.readings[metric] = outcomes[entry.run]
    table.metrics.append(metric)


def _add_sorted(state: Snapshot, table: RunTable, text: str, wanted: PointFilter) -> str:
    """For sorting by a number, or by the last value of a curve, that the table does not show yet.

    Returns its column.
    """
    runs = [entry.run for entry in table.entries]
    known = tags.scalar_names(state, runs)
    found = [Tag(text, text)] if text in known else choosing.formulas_among(state, runs, (text,))
    if len(found) != 1:
        raise NoMatchError(no_match("column", text, known | table.columns().keys()))
    metric = Metric.of_curve("last", found[0]) if found[0].is_curve else Metric(found[0])
    add_metric(state, table, metric, wanted)
    return metric.column


def warn_of_doubtful_values(state: Snapshot, table: RunTable) -> None:
    for metric in table.metrics:
        outcomes = {entry.run: entry.readings[metric] for entry in table.shown}
        by_remark = defaultdict(list)
        for run, outcome in outcomes.items():
            is_surprising = outcome.is_in_doubt or metric.curve not in metric.term.tag_names
            if remark := outcome.caveat or (outcome.left_out_for if is_surprising else None):
                by_remark[remark].append(run)
        for remark, runs in by_remark.items():
            state.remarks.warn(f"{metric.column}: {some_of(runs)} {remark}.")

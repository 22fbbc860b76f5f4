"""A row for each run, with its settings, its labels and some of its values, in order of any of those."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbimport import vocabulary
from dbimport.common.names import claim_name, natural_order
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import relations, settings
from dbimport.runs.matching import full_name, in_order_given, names_matching, no_match, with_full_names
from dbimport.runs.selection import Selection, runs_with_tags, some_of, warn_of_missing, warn_of_pruned
from dbimport.series import reductions
from dbimport.series.reductions import Outcome
from dbimport.series.tracing import AS_LOGGED, Tracer
from dbimport.settings import layers
from dbimport.settings.model import JsonText, RunSettings, same
from dbimport.store.read import annotations, outlines, status, tags
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.tables import frames
from dbimport.tables.frames import Answer

_SAMPLED_RUNS = 20
_PLACEHOLDERS = (0, -1)  # what frameworks log at step 0 to register a metric with the hparams plugin


class Metric(NamedTuple):
    """One value of a tag. In a table it has a column for itself, and one for its step."""

    which: str  # a kind of reduction
    tag: str

    @property
    def column(self) -> str:
        return f"{self.which}({self.tag})"

    @property
    def step_column(self) -> str:
        return f"last_step({self.tag})" if self.which == "last" else f"step_of_{self.which}({self.tag})"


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
    asked_for: list[str] = field(default_factory=list)  # names of settings; none: the reader did not say
    sorted_by: str = "experiment"  # a heading
    limit: int | None = None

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
        columns.update({headings[name]: setting_cell(name) for name in setting_names or headings})
        taken = {*columns, *headings.values()}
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
    sort: str | None = None  # None: by the first value
    descending: bool | None = None  # None: only for a maximum
    limit: int | None = None
    columns: tuple[str, ...] = ()  # globs of the settings to show; none: all, or for people those that vary
    natural: bool = False  # whether run2 comes before run10, as people expect

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 0:
            raise UsageError("The limit cannot be negative.")


def rank(state: Snapshot, selection: Selection, ranking: Ranking) -> RunTable:
    runs = runs_with_tags(state, selection)
    if ranking.natural:
        runs.sort(key=lambda run: (natural_order(run.experiment), natural_order(run.name)))
    table = of_runs(state, runs)
    if ranking.columns:
        names = table.setting_names()
        table.asked_for = in_order_given(state.remarks, "setting", names, with_full_names(names, ranking.columns))
    if any(ranking.tags.values()):
        known = tags.scalar_names(state, runs)
        for which, patterns in ranking.tags.items():
            for name in in_order_given(state.remarks, "scalar tag", known, patterns):
                add_metric(state, table, Metric(which, name), selection.points)

    if ranking.sort is None:
        table.sorted_by = table.metrics[0].column if table.metrics else "experiment"
    else:
        table.sorted_by = _named_column(table, ranking.sort) or _add_last(state, table, ranking.sort, selection.points)
    descending = ranking.descending
    if descending is None:
        descending = any(metric.column == table.sorted_by and metric.which == "max" for metric in table.metrics)
        _warn_if_worst_first(state, table)
    table.entries = _sorted(table.entries, table.cell_of(table.sorted_by), descending, ranking.natural)
    table.limit = ranking.limit

    status.mention_if_stale(state)
    warn_of_missing(state, (entry.run for entry in table.shown))
    warn_of_doubtful_values(state, table)
    return table


def _named_column(table: RunTable, name: str) -> str | None:
    """The column with this heading, or of this tag."""
    for metric in table.metrics:
        if metric.tag == name:
            return metric.column
    headings = table.columns()
    if found := names_matching(headings, [name]):
        return min(found)
    for_people = {"started": "started_time", "last_write": table.last_write_heading(), "logs": "missing"}
    return for_people.get(name) or full_name(headings, name)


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
    found = tags.scalar_tags_named(state, (entry.run for entry in table.entries), metric.tag)
    tracer = Tracer(state, found, wanted, AS_LOGGED)
    by_run = {tag.run: tag for tag in found}
    for entry in table.entries:
        entry.readings[metric] = reductions.reduce(tracer, by_run.get(entry.run), reductions.Reduction(metric.which))
    table.metrics.append(metric)


def _add_last(state: Snapshot, table: RunTable, tag_name: str, wanted: PointFilter) -> str:
    """For sorting by a tag that the table does not show yet. Returns its column."""
    known = tags.scalar_names(state, (entry.run for entry in table.entries))
    if tag_name not in known:
        raise NoMatchError(no_match("column", tag_name, known | table.columns().keys()))
    add_metric(state, table, Metric("last", tag_name), wanted)
    return table.metrics[-1].column


def _warn_if_worst_first(state: Snapshot, table: RunTable) -> None:
    """Last values rise down the table whatever the tag, so with a limit an accuracy shows the worst runs."""
    for metric in table.metrics:
        is_sorted_by = metric.column == table.sorted_by and len(table.entries) > 1
        if is_sorted_by and metric.which == "last" and vocabulary.higher_is_better(metric.tag):
            state.remarks.warn(f"The lowest {metric.column} comes first. --descending puts the highest first.")


def warn_of_doubtful_values(state: Snapshot, table: RunTable) -> None:
    warn_of_pruned(state, (entry.run for entry in table.entries), {metric.tag for metric in table.metrics})
    for metric in table.metrics:
        outcomes = {entry.run: entry.readings[metric] for entry in table.shown}
        if diverged := [run for run, outcome in outcomes.items() if outcome.caveat]:
            state.remarks.warn(
                f"{metric.column}: {len(diverged)} run(s) have since ended in NaN or infinity: {some_of(diverged)}."
            )
        registered = [each.value for each in outcomes.values() if each.x == 0 and each.value in _PLACEHOLDERS]
        if registered and metric.which != "last":
            state.remarks.warn(
                f"{metric.column} is {registered[0]:g} at step 0 in {len(registered)} run(s). That is often a "
                "placeholder, logged to register the metric with the hyperparameters. --steps 1: leaves it out."
            )

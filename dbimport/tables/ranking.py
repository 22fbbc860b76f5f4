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
from dbimport.runs.selection import Selection, runs_with_tags, some_of, warn_of_missing, warn_of_pruned
from dbimport.series import reductions
from dbimport.series.curves import Repeats
from dbimport.series.reductions import Outcome
from dbimport.series.sources import Sources
from dbimport.series.tracing import Tracer, Tracing
from dbimport.settings import layers
from dbimport.settings.model import JsonText, RunSettings, same
from dbimport.store.read import annotations, outlines, status, tags
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.tables import frames
from dbimport.tables.frames import Answer

_SAMPLED_RUNS = 20


class Metric(NamedTuple):
    """One value of a tag. In a table it has a column for itself, and one for its step."""

    which: str  # a kind of reduction
    tag: str

    @property
    def column(self) -> str:
        return f"{self.which}({self.tag})"

    @property
    def higher_is_better(self) -> bool | None:
        return vocabulary.higher_is_better(self.tag) if self.which == "last" else self.which == "max"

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
    descending: bool | None = None  # None: the best first
    limit: int | None = None
    columns: tuple[str, ...] = ()  # globs of the settings to show; none: all, or for people those that vary
    repeats: Repeats | None = None
    natural: bool = False  # whether run2 comes before run10, as people expect

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 0:
            raise UsageError("The limit cannot be negative.")


def rank(state: Snapshot, selection: Selection, ranking: Ranking) -> RunTable:
    runs = runs_with_tags(state, selection)
    if ranking.natural:
        runs.sort(key=lambda run: (natural_order(run.experiment), natural_order(run.name)))
    table = of_runs(state, runs)
    table.repeats = ranking.repeats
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
    metric = next((metric for metric in table.metrics if metric.column == table.sorted_by), None)
    descending = ranking.descending
    if descending is None:
        descending = metric is not None and bool(metric.higher_is_better)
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
        if metric.tag == name:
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
    found = tags.scalar_tags_named(state, (entry.run for entry in table.entries), metric.tag)
    tracer = Tracer(Sources(state), found, wanted, Tracing(repeats=table.repeats))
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


def warn_of_doubtful_values(state: Snapshot, table: RunTable) -> None:
    warn_of_pruned(state, (entry.run for entry in table.entries), {metric.tag for metric in table.metrics})
    for metric in table.metrics:
        outcomes = {entry.run: entry.readings[metric] for entry in table.shown}
        by_remark = defaultdict(list)
        for run, outcome in outcomes.items():
            if remark := outcome.caveat or (outcome.left_out_for if outcome.is_in_doubt else None):
                by_remark[remark].append(run)
        for remark, runs in by_remark.items():
            state.remarks.warn(f"{metric.column}: {some_of(runs)} {remark}.")

"""Ranks runs by the last, lowest or highest values of chosen tags, or by any other column."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from dbimport.analysis import direction, freshness, metrics, run_table
from dbimport.analysis.metrics import Metric
from dbimport.analysis.run_table import Cell, Entry, RunTable
from dbimport.common.names import globs, natural_order
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import pruned
from dbimport.runs.matching import full_name, matching, names_matching, no_match, with_full_names
from dbimport.runs.selection import Globs, Selection, chosen_runs, some_of, warn_of_missing
from dbimport.store.read.points import Landmark, PointFilter
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow, tags_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ranking:
    """Which values to show, and how to order the runs."""

    tags: dict[Landmark, tuple[str, ...]]  # globs
    sort: str | None = None  # None: by the first value
    descending: bool | None = None  # None: only for a maximum
    limit: int | None = None
    columns: tuple[str, ...] = ()  # globs of the settings to show; none: all, or for people those that vary
    natural: bool = False  # whether run2 comes before run10, as people expect

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 0:
            raise UsageError("The limit cannot be negative.")

    @classmethod
    def parse(
        cls,
        lowest: Globs,
        highest: Globs,
        last: Globs,
        sort: str | None,
        descending: bool | None,
        limit: int | None,
        columns: Globs,
    ) -> "Ranking":
        """From a caller's arguments."""
        tags: dict[Landmark, tuple[str, ...]] = {"min": globs(lowest), "max": globs(highest), "last": globs(last)}
        return cls(tags, sort, descending, limit, globs(columns))


def _having_tags(runs: list[RunRow], tags: list[TagRow], patterns: tuple[str, ...]) -> list[RunRow]:
    if not patterns:
        return runs
    wanted = matching("scalar tag", {tag.name for tag in tags}, patterns)
    return sorted({tag.run for tag in tags if tag.name in wanted})


def runs_with_tags(state: Snapshot, selection: Selection) -> list[RunRow]:
    """The chosen runs. With a tag in the selection, only those that have such a scalar."""
    runs = chosen_runs(state, selection)
    return _having_tags(runs, tags_of(state, runs, "scalar"), selection.tags) if selection.tags else runs


def rank(state: Snapshot, selection: Selection, ranking: Ranking) -> RunTable:
    runs = runs_with_tags(state, selection)
    if ranking.natural:
        runs.sort(key=lambda run: (natural_order(run.experiment), natural_order(run.name)))
    table = run_table.of_runs(state, runs)
    if ranking.columns:
        names = table.setting_names()
        table.asked_for = _in_order_given("setting", names, with_full_names(names, ranking.columns))
    if any(ranking.tags.values()):
        tags = tags_of(state, runs, "scalar")
        add_metrics(table, _metrics(ranking, {tag.name for tag in tags}), tags, selection.points)

    if ranking.sort is None:
        table.sorted_by = table.metrics[0].column if table.metrics else "experiment"
    else:
        table.sorted_by = _named_column(table, ranking.sort) or _add_last(state, table, ranking.sort, selection.points)
    descending = ranking.descending
    if descending is None:
        descending = any(metric.column == table.sorted_by and metric.which == "max" for metric in table.metrics)
        _warn_if_worst_first(table)
    table.entries = _sorted(table.entries, table.cell_of(table.sorted_by), descending, ranking.natural)
    table.limit = ranking.limit

    freshness.mention_if_stale(state)
    warn_of_missing(entry.run for entry in table.shown)
    pruned.warn(state, ((entry.run, metric.tag) for entry in table.entries for metric in table.metrics))
    for metric in table.metrics:
        warn_of_doubtful_values(table.shown, metric)
    return table


def _warn_if_worst_first(table: RunTable) -> None:
    """Last values rise down the table whatever the tag, so with a limit an accuracy shows the worst runs."""
    for metric in table.metrics:
        is_sorted_by = metric.column == table.sorted_by and len(table.entries) > 1
        if is_sorted_by and metric.which == "last" and direction.name_says_higher_is_better(metric.tag):
            logger.warning("The lowest %s comes first. --descending puts the highest first.", metric.column)


def _in_order_given(what: str, known: Collection[str], patterns: tuple[str, ...]) -> list[str]:
    """Names that were given come in that order, and those that a glob found follow by name."""
    found = matching(what, known, patterns) if patterns else set()
    named = [name for name in dict.fromkeys(patterns) if name in found]
    return named + sorted(found - set(named))


def _metrics(ranking: Ranking, tag_names: set[str]) -> list[Metric]:
    return [
        Metric(which, name)
        for which, patterns in ranking.tags.items()
        for name in _in_order_given("scalar tag", tag_names, patterns)
    ]


def add_metrics(table: RunTable, new: list[Metric], tags: list[TagRow], wanted: PointFilter) -> None:
    entries = {entry.run: entry for entry in table.entries}
    by_name = defaultdict(list)
    for tag in tags:
        if tag.run in entries:
            by_name[tag.name].append(tag)
    for metric in new:
        for tag in by_name[metric.tag]:
            if reading := metrics.read(tag, metric.which, wanted):
                entries[tag.run].readings[metric] = reading
    table.metrics += new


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


def _add_last(state: Snapshot, table: RunTable, tag_name: str, wanted: PointFilter) -> str:
    """For sorting by a tag that the table does not show yet. Returns its column."""
    tags = tags_of(state, [entry.run for entry in table.entries], "scalar")
    tag_names = {tag.name for tag in tags}
    if tag_name not in tag_names:
        raise NoMatchError(no_match("column", tag_name, tag_names | table.columns().keys()))
    metric = Metric("last", tag_name)
    add_metrics(table, [metric], tags, wanted)
    return metric.column


def _sorted(entries: list[Entry], cell: Cell, descending: bool, natural: bool) -> list[Entry]:
    """Runs with no value, or with NaN, come last either way. Numbers come before text."""

    def key(entry: Entry) -> tuple[bool, Any]:
        value = cell(entry)
        is_text = isinstance(value, str)
        return is_text, natural_order(value) if is_text and natural else value

    ordered = sorted((entry for entry in entries if _is_ordered(cell(entry))), key=key, reverse=descending)
    return ordered + [entry for entry in entries if not _is_ordered(cell(entry))]


def _is_ordered(value: Any) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is not None and not is_nan


def warn_of_doubtful_values(entries: list[Entry], metric: Metric) -> None:
    readings = {entry.run: entry.readings[metric] for entry in entries if metric in entry.readings}
    if diverged := [run for run, reading in readings.items() if reading.has_since_diverged]:
        logger.warning(
            "%s: %d run(s) have since ended in NaN or infinity: %s.", metric.column, len(diverged), some_of(diverged)
        )
    if registered := [run for run, reading in readings.items() if reading.may_be_a_placeholder]:
        logger.warning(
            "%s is %g at step 0 in %d run(s). That is often a placeholder, logged to register the metric with the "
            "hyperparameters. --steps 1: leaves it out.",
            metric.column,
            readings[registered[0]].point.value,
            len(registered),
        )

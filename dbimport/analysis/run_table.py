"""A row for each run, with its settings, its labels and the metrics that were read of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbimport.analysis import frames
from dbimport.analysis.frames import Answer
from dbimport.analysis.metrics import Metric, Reading
from dbimport.common.names import claim_name
from dbimport.runs import settings
from dbimport.settings import layers
from dbimport.settings.model import JsonText, RunSettings, same
from dbimport.store.read import annotations, spans
from dbimport.store.read.snapshot import RunRow, Snapshot

_SAMPLED_RUNS = 20


class Entry(NamedTuple):
    """All that the table knows of one run."""

    run: RunRow
    settings: RunSettings
    labels: list[str]
    note: str | None
    last_write_time: float | None
    readings: dict[Metric, Reading]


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
            columns[metric.step_column] = _point_cell(metric, "step")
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
    last_writes = spans.last_write_times(state, runs)
    return RunTable(
        [Entry(run, by_run[run], labels.get(run, []), notes.get(run), last_writes.get(run), {}) for run in runs]
    )


def _point_cell(metric: Metric, part: str) -> Cell:
    return lambda entry: getattr(entry.readings[metric].point, part) if metric in entry.readings else None


def setting_cell(name: str) -> Cell:
    return lambda entry: entry.settings.get(name)

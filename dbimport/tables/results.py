"""A table of results: each run is reduced to one number, and each cell summarises those of its runs."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from dbimport import vocabulary
from dbimport.common.arrays import Array
from dbimport.common.names import claim_name
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import grouping, relations, settings
from dbimport.runs.grouping import Classifier, Grouping, Traits, as_traits
from dbimport.runs.matching import listed
from dbimport.runs.selection import Selection, chosen_runs, tags_among
from dbimport.series import reductions, statistics
from dbimport.series.reductions import Context, Outcome, Reduction
from dbimport.series.tracing import Tracer, Tracing
from dbimport.settings.model import JsonText
from dbimport.store.read import status
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow
from dbimport.tables import frames
from dbimport.tables.frames import Answer

SMOOTHING_TO_REACH = 0.6  # as TensorBoard's slider starts. Unsmoothed, one lucky episode would reach any level.

_EARLY_END = 0.9  # of the row's budget
_RUNS_FOR_A_TREND = 50


@dataclass(frozen=True)
class Layout:
    """What a caller asks for."""

    rows: tuple[str, ...] = ()  # globs of settings
    columns: tuple[str, ...] = ()
    regex: str | None = None  # whose named groups serve as settings
    reduction: Reduction = field(default_factory=lambda: Reduction("last"))
    x: str = "step"
    smoothing: float | None = None
    confidence: float = 0.95
    best: Literal["min", "max"] | None = None

    def __post_init__(self) -> None:
        statistics.check_confidence(self.confidence)
        Grouping(regex=self.regex)  # which checks it

    @property
    def tracing(self) -> Tracing:
        usual = SMOOTHING_TO_REACH if self.reduction.kind == "reach" else 0.0
        return Tracing(self.x, usual if self.smoothing is None else self.smoothing)


class Summary(NamedTuple):
    """Of the runs that have a value. What they are too few for is None."""

    n: int
    mean: float | None
    std: float | None
    ci_low: float | None
    ci_high: float | None


class Cell(NamedTuple):
    row: Traits
    column: Traits
    outcomes: dict[RunRow, Outcome]
    summary: Summary

    @property
    def left_out(self) -> list[RunRow]:
        return [run for run, outcome in self.outcomes.items() if outcome.left_out_for]

    @property
    def counted(self) -> int:
        """More than n where some runs never reached the level."""
        return len(self.outcomes) - len(self.left_out)


class Results(NamedTuple):
    tag: str
    layout: Layout
    higher_is_better: bool  # of the tag's values
    cells: list[Cell]  # by row, then by column; a pair that no run has is absent

    @property
    def caption(self) -> str:
        how = self.layout.tracing
        smoothed = f" (smoothing {how.smoothing:g})" if how.smoothing else ""
        if self.layout.reduction.kind == "reach":
            side = f"The level is reached from {'below' if self.higher_is_better else 'above'}."
        else:
            side = f"{'Higher' if self.higher_is_better else 'Lower'} {self.tag} is taken as better."
        return (
            f"{self.layout.reduction.describe(self.tag, how.x)}{smoothed}: mean and {self.layout.confidence * 100:g}% "
            f"interval over runs. {side}"
        )

    def best_of(self, rivals: list[Cell]) -> list[Cell]:
        """A level is best reached by the largest share of runs, and then soonest."""

        def merit(cell: Cell) -> tuple[float, float]:
            mean = cell.summary.mean or 0.0
            if self.layout.reduction.kind == "reach":
                return cell.summary.n / cell.counted, -mean
            return 1, mean if self.higher_is_better else -mean

        rivals = [cell for cell in rivals if cell.summary.n]
        top = max(map(merit, rivals), default=None)
        return [cell for cell in rivals if merit(cell) == top]

    def as_answer(self) -> Answer:
        """A record for each cell."""
        numbers: dict[str, list[Any]] = {
            name: [getattr(cell.summary, name) for cell in self.cells] for name in Summary._fields
        }
        numbers["runs"] = [len(cell.outcomes) for cell in self.cells]
        numbers["left_out"] = [JsonText.of([run.name for run in cell.left_out]) for cell in self.cells]
        traits = [{trait.name: trait.value for trait in cell.row.each + cell.column.each} for cell in self.cells]
        taken = set(numbers)
        names = dict.fromkeys(itertools.chain.from_iterable(traits))
        by_trait = {claim_name(name, taken): [each.get(name) for each in traits] for name in names}
        return frames.of_columns(by_trait | numbers)


class _Place(NamedTuple):
    row: Traits
    column: Traits

    @property
    def key(self) -> tuple[str, str]:
        return self.row.name, self.column.name


class _Grid:
    """Finds the cell of any run."""

    def __init__(self, state: Snapshot, runs: set[RunRow], layout: Layout) -> None:
        self._state = state
        names = settings.of_all_runs(state).names_in(runs)
        self._rows = [Classifier(state, runs, (pattern,), layout.regex) for pattern in listed(names, layout.rows)]
        self._columns = [Classifier(state, runs, (pattern,), layout.regex) for pattern in listed(names, layout.columns)]
        self._has_several_parts = len({relations.part_of_a_job(state, run) for run in runs}) > 1
        self._splits_phases = False
        self._splits_phases = relations.mixes_phases((self.place(run).key, run) for run in runs)

    def place(self, run: RunRow) -> _Place:
        row = [trait for classifier in self._rows for trait in classifier.traits(run)]
        column = [trait for classifier in self._columns for trait in classifier.traits(run)]
        if self._has_several_parts and all(trait.name != "run" for trait in row + column):
            row += as_traits(relations.part_of_a_job(self._state, run))
        if self._splits_phases:
            row += [trait for trait in as_traits(relations.phase(run)) if trait not in row]
        return _Place(Traits(tuple(row)), Traits(tuple(column)))


def table(state: Snapshot, selection: Selection, layout: Layout) -> Results:
    runs = sorted(grouping.matching_runs(state, set(chosen_runs(state, selection)), layout.regex))
    tags = {tag.run: tag for tag in _the_one_tag(state, runs, selection.tags)}
    tag_name = next(iter(tags.values())).name
    tracer = Tracer(state, list(tags.values()), selection.points, layout.tracing)
    higher_is_better = _higher_is_better(list(tags.values()), tracer, layout)

    grid = _Grid(state, set(tags), layout)
    places = {run: grid.place(run) for run in tags}
    used = {place.key for place in places.values()}
    if not layout.rows and not layout.columns:  # then nothing shows that another experiment's runs belong here
        experiments = {run.experiment for run in tags}
        runs = [run for run in runs if run.experiment in experiments]
    for run in _jobs_without_the_tag(state, runs, set(tags)):
        if (place := grid.place(run)).key in used:
            places[run] = place

    in_order = sorted(places, key=lambda run: (places[run].row.order, places[run].column.order, run))
    cells = []
    for _, of_row in itertools.groupby(in_order, lambda run: places[run].row.name):
        row_runs = list(of_row)
        context = Context(tracer.extent([tags[run] for run in row_runs if run in tags]).high, higher_is_better)
        for _, of_cell in itertools.groupby(row_runs, lambda run: places[run].column.name):
            outcomes = {run: _outcome(tags.get(run), tracer, layout.reduction, context) for run in of_cell}
            cells.append(Cell(*places[min(outcomes)], outcomes, _summary(outcomes, layout.confidence)))

    pooled = [[run for run in cell.outcomes if run in tags] for cell in cells]
    for warning in _about_runs(cells):
        state.remarks.warn(warning)
    relations.warn_of_unlike(state, pooled, layout.regex, "cell", "add that to --rows, --cols or --where")
    status.mention_if_stale(state)
    return Results(tag_name, layout, higher_is_better, cells)


def _the_one_tag(state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...]) -> list[TagRow]:
    tags = tags_among(state, runs, patterns, "scalar")
    names = sorted({tag.name for tag in tags})
    if not names:
        raise NoMatchError("The selection has no scalars.")
    if len(names) > 1:
        raise UsageError(f"A table is of one tag, and {len(names)} match, such as {names[0]!r} and {names[1]!r}.")
    return tags


def _higher_is_better(tags: list[TagRow], tracer: Tracer, layout: Layout) -> bool:
    said = layout.best or (layout.reduction.kind if layout.reduction.kind in ("min", "max") else None)
    if said:
        return said == "max"
    sample = tags[:: math.ceil(len(tags) / _RUNS_FOR_A_TREND)]
    guess = vocabulary.higher_is_better(tags[0].name)
    if guess is None:
        guess = sum(_trend(tracer.curve(tag).y) for tag in sample) >= 0
    if layout.reduction.kind != "reach":
        return guess
    return _is_reached_from_below(layout.reduction.number, (tracer.curve(tag).y for tag in sample), guess)


def _is_reached_from_below(level: float, curves: Iterable[Array], guess: bool) -> bool:
    """The guess stands unless most curves begin past the level by it, and more end up crossing it the other way.

    A level that nearly every run has from the start is not what a caller asks about.
    """
    sign = 1 if guess else -1
    finite = (values[np.isfinite(values)] for values in curves)
    ends = np.array([(values[0], values[-1]) for values in finite if len(values)]).reshape(-1, 2)
    begins_past, ends_past = (sign * (ends - level) >= 0).T
    misleads = 2 * begins_past.sum() > len(ends) and (begins_past & ~ends_past).sum() > (~begins_past & ends_past).sum()
    return guess != bool(misleads)


def _trend(values: Array) -> float:
    """1 if the last quarter lies above the first, and -1 if below."""
    finite = values[np.isfinite(values)]
    if len(finite) < 2:
        return 0
    quarter = max(1, len(finite) // 4)
    return float(np.sign(finite[-quarter:].mean() - finite[:quarter].mean()))


def _jobs_without_the_tag(state: Snapshot, runs: list[RunRow], having: set[RunRow]) -> list[RunRow]:
    """Such as a seed that died before its first evaluation. Other directories of a job that has the tag are not."""
    parts = settings.of_all_runs(state).parts
    of_jobs = {run.place for run in having} | {run.parent_place for run in having if run in parts}
    parents = {run.parent_place for run in having}
    return [run for run in runs if of_jobs.isdisjoint([run.place, run.parent_place]) and run.place not in parents]


def _outcome(tag: TagRow | None, tracer: Tracer, reduction: Reduction, context: Context) -> Outcome:
    outcome = reductions.reduce(tracer, tag, reduction, context)
    if tag is None or outcome.left_out_for or outcome.caveat:
        return outcome
    end = tracer.extent([tag]).high
    is_settled = reduction.kind == "at" or (reduction.kind == "reach" and outcome.value is not None)
    if end < _EARLY_END * context.budget and not is_settled:
        return outcome._replace(caveat=f"stopped at {end:,.10g} of {context.budget:,.10g}")
    return outcome


def _summary(outcomes: dict[RunRow, Outcome], confidence: float) -> Summary:
    values = [outcome.value for outcome in outcomes.values() if outcome.value is not None and not outcome.left_out_for]
    if len(values) < 2:
        return Summary(len(values), values[0] if values else None, None, None, None)
    found = statistics.across_rows(np.array(values)[:, None], confidence)
    return Summary(len(values), found.mean.item(), found.std.item(), found.ci_low.item(), found.ci_high.item())


def _about_runs(cells: list[Cell]) -> list[str]:
    outcomes = [pair for cell in cells for pair in cell.outcomes.items()]
    has_experiments = len({run.experiment for run, _ in outcomes}) > 1
    remarks = defaultdict(list)
    for run, outcome in outcomes:
        name = f"{run.experiment}/{run.name}" if has_experiments else run.name
        if outcome.left_out_for:
            remarks["Left out"].append(f"{name} {outcome.left_out_for}")
        elif outcome.caveat:
            remarks["Counted, though"].append(f"{name} {outcome.caveat}")
    return [f"{heading}: {remark}." for heading in sorted(remarks, reverse=True) for remark in remarks[heading]]

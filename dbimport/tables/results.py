"""A table of results: each run is reduced to one number, and each cell summarises those of its runs."""

import dataclasses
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
from dbimport.common.remarks import first_few
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import grouping, jobs, relations, settings
from dbimport.runs.grouping import Grouping, Traits
from dbimport.runs.selection import Selection, chosen_runs, tags_among
from dbimport.series import reductions, statistics
from dbimport.series.curves import Repeats
from dbimport.series.reductions import Context, Outcome, Reduction
from dbimport.series.sources import Sources
from dbimport.series.tracing import Tracer, Tracing
from dbimport.settings.model import JsonText
from dbimport.store.read import status
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow
from dbimport.tables import frames
from dbimport.tables.frames import Answer
from dbimport.tables.placing import NO_ROWS, Grid

SMOOTHING_TO_REACH = 0.6  # as TensorBoard's slider starts. Unsmoothed, one lucky episode would reach any level.

_EARLY_END = 0.9  # of the row's budget
_SAMPLED_RUNS = 50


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
    compare: Literal["rows", "cols"] | None = None
    repeats: Repeats | None = None

    def __post_init__(self) -> None:
        statistics.check_confidence(self.confidence)
        Grouping(regex=self.regex)  # which checks it

    @property
    def tracing(self) -> Tracing:
        usual = SMOOTHING_TO_REACH if self.reduction.kind == "reach" else 0.0
        return Tracing(self.x, usual if self.smoothing is None else self.smoothing, self.repeats)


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
    contest: str  # the same in the cells that are compared with one another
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
    higher_is_better: bool | None  # of the tag's values. None: nothing settles it.
    averages_over: list[str]  # the settings that the runs of a cell differ in, besides seeds
    cells: list[Cell]  # by row, then by column; a pair that no run has is absent

    @property
    def caption(self) -> str:
        how = self.layout.tracing
        smoothed = f" (smoothing {how.smoothing:g})" if how.smoothing else ""
        if self.layout.reduction.kind == "reach":
            side = f"The level is reached from {'below' if self.higher_is_better else 'above'}."
        elif self.higher_is_better is None:
            side = "Nothing is marked as best: --best says which end is better."
        else:
            side = f"{'Higher' if self.higher_is_better else 'Lower'} {self.tag} is taken as better."
        over = f", and so over {first_few(self.averages_over, relations.LISTED_SETTINGS)}" if self.averages_over else ""
        return (
            f"{self.layout.reduction.describe(self.tag, how.x)}{smoothed}: mean and {self.layout.confidence * 100:g}% "
            f"interval over runs{over}. {side}"
        )

    def best_of(self, rivals: list[Cell]) -> list[Cell]:
        """A level is best reached by the largest share of runs, and then soonest."""

        def merit(cell: Cell) -> tuple[float, float]:
            mean = cell.summary.mean or 0.0
            if self.layout.reduction.kind == "reach":
                return cell.summary.n / cell.counted, -mean
            return 1, mean if self.higher_is_better else -mean

        if self.higher_is_better is None or len(rivals) < 2:
            return []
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


def table(state: Snapshot, selection: Selection, layout: Layout) -> Results:
    chosen = sorted(grouping.matching_runs(state, set(chosen_runs(state, selection)), layout.regex))
    found = _the_one_tag(state, chosen, selection.tags)
    runs, earlier = jobs.count_once(state, chosen)
    sources = Sources(state, earlier)
    tags = {tag.run: tag for tag in sources.of_jobs(found, runs)}
    is_reach = layout.reduction.kind == "reach"
    tracing = dataclasses.replace(layout.tracing, smoothing=0) if is_reach else layout.tracing
    tracer = Tracer(sources, list(tags.values()), selection.points, tracing)
    higher_is_better = _higher_is_better(list(tags.values()), tracer, layout)

    grid = Grid(state, set(tags), layout.rows, layout.columns, layout.regex, layout.compare)
    places = {run: grid.place(run) for run in tags}
    used = {place.key for place in places.values()}
    if not layout.columns and layout.rows in ((), NO_ROWS):  # then nothing shows that other experiments belong here
        experiments = {run.experiment for run in tags}
        runs = [run for run in runs if run.experiment in experiments]
    for run in _jobs_without_the_tag(state, runs, set(tags)):
        if (place := grid.place(run)).key in used:
            places[run] = place

    extents = {run: tracer.extent([tag]).high for run, tag in tags.items()}
    budgets: dict[str, float] = defaultdict(lambda: -math.inf)
    for run, end in extents.items():
        budgets[places[run].contest] = max(budgets[places[run].contest], end)
    in_order = sorted(places, key=lambda run: (places[run].row.order, places[run].column.order, run))
    cells = []
    for _, of_cell in itertools.groupby(in_order, lambda run: places[run].key):
        its_runs = list(of_cell)
        place = places[its_runs[0]]
        context = Context(budgets[place.contest], bool(higher_is_better), layout.tracing.smoothing)
        outcomes = {
            run: _outcome(tags.get(run), extents.get(run), tracer, layout.reduction, context) for run in its_runs
        }
        cells.append(Cell(*place, outcomes, _summary(outcomes, layout.confidence)))

    pooled = [[run for run in cell.outcomes if run in tags] for cell in cells]
    for warning in _about_runs(cells):
        state.remarks.warn(warning)
    unlike = relations.warn_of_unlike(state, pooled, layout.regex, "cell", "add that to --rows, --cols or --where")
    status.mention_if_stale(state)
    return Results(found[0].name, layout, higher_is_better, unlike, cells)


def _higher_is_better(tags: list[TagRow], tracer: Tracer, layout: Layout) -> bool | None:
    said = layout.best or (layout.reduction.kind if layout.reduction.kind in ("min", "max") else None)
    if said:
        return said == "max"
    by_name = vocabulary.higher_is_better(tags[0].name)
    if layout.reduction.kind != "reach":
        return by_name
    sample = tags[:: math.ceil(len(tags) / _SAMPLED_RUNS)]
    return _is_reached_from_below(layout.reduction.number, (tracer.curve(tag).y for tag in sample), by_name)


def _is_reached_from_below(level: float, curves: Iterable[Array], by_name: bool | None) -> bool:
    """From the worse side, unless most curves begin past the level then, and more end up crossing it the other way.

    Where the name does not say which side is worse, it is the one on which most curves begin.
    """
    finite = (values[np.isfinite(values)] for values in curves)
    ends = np.array([(values[0], values[-1]) for values in finite if len(values)]).reshape(-1, 2)
    if by_name is None:
        return bool((ends[:, 0] < level).sum() >= (ends[:, 0] > level).sum())
    begins_past, ends_past = ((1 if by_name else -1) * (ends - level) >= 0).T
    misleads = 2 * begins_past.sum() > len(ends) and (begins_past & ~ends_past).sum() > (~begins_past & ends_past).sum()
    return by_name != bool(misleads)


def _the_one_tag(state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...]) -> list[TagRow]:
    tags = tags_among(state, runs, patterns, "scalar")
    names = sorted({tag.name for tag in tags})
    if not names:
        raise NoMatchError("The selection has no scalars.")
    if len(names) > 1:
        raise UsageError(f"A table is of one tag, and {len(names)} match, such as {names[0]!r} and {names[1]!r}.")
    return tags


def _jobs_without_the_tag(state: Snapshot, runs: list[RunRow], having: set[RunRow]) -> list[RunRow]:
    """Such as a seed that died before its first evaluation. Other directories of a job that has the tag are not."""
    parts = settings.of_all_runs(state).parts
    of_jobs = {run.place for run in having} | {run.parent_place for run in having if run in parts}
    parents = {run.parent_place for run in having}
    return [run for run in runs if of_jobs.isdisjoint([run.place, run.parent_place]) and run.place not in parents]


def _outcome(tag: TagRow | None, end: float | None, tracer: Tracer, reduction: Reduction, context: Context) -> Outcome:
    outcome = reductions.reduce(tracer, tag, reduction, context)
    if end is None or outcome.left_out_for or outcome.caveat:
        return outcome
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

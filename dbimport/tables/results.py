"""A table of results: each run is reduced to one number for each metric, and each cell summarises those of its runs."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.common.names import claim_name
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import grouping, jobs, relations, settings
from dbimport.runs.grouping import Classifier, Trait, Traits
from dbimport.runs.matching import full_name, listed, no_match
from dbimport.runs.selection import Selection, chosen_runs, warn_of_missing
from dbimport.series import choosing, terms
from dbimport.series.functions import Type
from dbimport.series.numbers import Numbers
from dbimport.series.reductions import Outcome, Reduction
from dbimport.series.sources import Sources
from dbimport.series.terms import Applied, Term
from dbimport.settings import literals
from dbimport.settings.model import JsonText, same
from dbimport.store.read import status
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.tables import estimates, frames, layouts
from dbimport.tables.estimates import Gap, Summary
from dbimport.tables.frames import Answer
from dbimport.tables.layouts import Layout, Metric
from dbimport.tables.placing import NO_ROWS, Grid, Place

_MOST_METRICS = 100


class Cell(NamedTuple):
    metric: Metric
    place: Place
    tuned: Traits  # the values that --tune chose
    outcomes: dict[RunRow, Outcome]
    summary: Summary
    gap: Gap | None = None  # None: it is a baseline, or has none

    @property
    def left_out(self) -> list[RunRow]:
        return [run for run, outcome in self.outcomes.items() if outcome.left_out_for]

    @property
    def counted(self) -> int:
        """More than n where some runs never reached the level."""
        return len(self.outcomes) - len(self.left_out)


class Results(NamedTuple):
    layout: Layout
    caption: str
    cells: list[Cell]  # by metric, row and column; a pair that no run has is absent

    def as_answer(self) -> Answer:
        """A record for each cell."""
        records = [self._record(cell) for cell in self.cells]
        traits = [{each.name: each.value for each in (*cell.place.traits, *cell.tuned.each)} for cell in self.cells]
        taken = set(records[0])
        names = dict.fromkeys(itertools.chain.from_iterable(traits))
        by_trait = {claim_name(name, taken): [each.get(name) for each in traits] for name in names}
        return frames.of_columns(by_trait | {name: [record[name] for record in records] for name in records[0]})

    def _record(self, cell: Cell) -> dict[str, Any]:
        summary = cell.summary._asdict()
        record = {name: summary.pop(name) for name in ("n", "mean", "std", "ci_low", "ci_high")}
        record |= {"runs": len(cell.outcomes), "left_out": JsonText.of([run.name for run in cell.left_out])}
        record |= {"metric": cell.metric.name, **summary}
        return record | (cell.gap or Gap())._asdict() if self.layout.baseline else record


def best_of(rivals: list[Cell]) -> list[Cell]:
    """A level is best reached by the largest share of runs, and then soonest."""
    metric = rivals[0].metric
    if metric.higher_is_better is None or len(rivals) < 2:
        return []
    merits = [_merit(cell, cell.summary.estimate) for cell in rivals]
    return [cell for cell, merit in zip(rivals, merits, strict=True) if cell.summary.n and merit == max(merits)]


def _merit(cell: Cell, value: float | None) -> tuple[float, float]:
    if value is None:
        return 0, 0
    return cell.summary.n / cell.counted, value if cell.metric.higher_is_better else -value


def table(state: Snapshot, selection: Selection, layout: Layout) -> Results:
    chosen = sorted(grouping.matching_runs(state, set(chosen_runs(state, selection)), layout.regex))
    asked = choosing.terms_among(state, chosen, selection.tags, Type.EITHER)
    if not 0 < len(asked) <= _MOST_METRICS:
        raise UsageError(f"A table takes 1 to {_MOST_METRICS} tags or expressions, and that is {len(asked):,}.")
    if layout.reduction and not any(term.is_curve for term in asked):
        raise UsageError(f"--value reduces a curve, and {asked[0].text} is a number already.")
    maker = _Maker(state, chosen, asked, selection, layout)

    tuner = None
    if layout.by is not None:
        tuner = maker.tune(terms.Binder(state, chosen).single(layout.by, Type.NUMBER))
    cells = [cell for term in asked for cell in maker.cells(term, is_alone=len(asked) == 1)]
    if layout.baseline:
        cells = _with_gaps(cells, layout)

    for warning in _about_runs(cells):
        state.remarks.warn(warning)
    pooled = [[run for run in cell.outcomes if run in maker.having] for cell in cells]
    unlike = relations.warn_of_unlike(state, pooled, layout.regex, "cell", "add that to --rows, --cols or --where")
    status.mention_if_stale(state)
    metrics = list(dict.fromkeys(cell.metric for cell in cells))
    return Results(layout, layouts.caption(layout, metrics, tuner, selection, unlike), cells)


class _Maker:
    """Knows the jobs of a table, and the place of each."""

    def __init__(
        self, state: Snapshot, chosen: list[RunRow], asked: list[Term], selection: Selection, layout: Layout
    ) -> None:
        self._state = state
        self._wanted = selection.points
        self._layout = layout
        concerned = _concerned(Sources(state), chosen, asked)
        if not concerned:
            raise NoMatchError(f"None of these runs logged {' or '.join(asked[0].tag_names)}.")
        experiments = {run.experiment for run in concerned}
        runs, earlier = jobs.count_once(state, [run for run in chosen if run.experiment in experiments])
        if layout.columns or layout.rows not in ((), NO_ROWS):  # which shows whether other experiments belong here
            runs += [run for run in chosen if run.experiment not in experiments]
        self._sources = Sources(state, earlier)
        self.having = _concerned(self._sources, runs, asked)
        warn_of_missing(state, self.having)

        self._tunable = Classifier(state, self.having, layout.tune, layout.regex)
        tuned_names = {trait.name for trait in self._tunable.traits(min(self.having))}
        grid = Grid(state, self.having, layout.rows, layout.columns, layout.regex, layout.compare, tuned_names)
        places = {run: grid.place(run) for run in self.having}
        used = {place.key for place in places.values()}
        for run in _jobs_without_the_tag(state, runs, self.having):
            if (place := grid.place(run)).key in used:
                places[run] = place
        in_order = sorted(places, key=lambda run: (places[run].row.order, places[run].column.order, run))
        self._places = {run: places[run] for run in in_order}

    def cells(self, term: Term, is_alone: bool) -> list[Cell]:
        numbers, metric = self._numbers(term, is_alone)
        outcomes = self._outcomes(numbers)
        numbers.warn_of_interpolation(outcomes)
        return [self._cell(metric, runs, outcomes) for runs in _parted(self._places, lambda run: self._places[run].key)]

    def tune(self, by: Term) -> Metric:
        """Keeps in each cell only the runs that have the best values of the tuned settings."""
        numbers, metric = self._numbers(by, is_alone=False)
        if metric.higher_is_better is None:
            raise UsageError(f"Nothing says which end of {by.text} is better. Give --best, or take its min or max.")
        outcomes = self._outcomes(numbers)
        kept: set[RunRow] = set()
        for runs in _parted(self._places, lambda run: self._places[run].key):
            trials = _parted(runs, lambda run: Traits(self._tunable.traits(run)).name)
            candidates = [self._cell(metric, its_runs, outcomes, is_summed_up=False) for its_runs in trials]
            winner = max(
                sorted(candidates, key=lambda each: each.tuned.order), key=lambda each: _merit(each, each.summary.mean)
            )
            self._warn_of_tuning(winner, candidates)
            kept.update(winner.outcomes)
        self._places = {run: place for run, place in self._places.items() if run in kept}
        return metric

    def _warn_of_tuning(self, winner: Cell, candidates: list[Cell]) -> None:
        place = Traits(winner.place.traits).name
        most = max(each.summary.n for each in candidates)
        if not most:
            raise NoMatchError(f"No run of {place} has {winner.metric.name}, so nothing can be tuned there.")
        if winner.summary.n < most:
            self._state.remarks.warn(
                f"In {place}, {winner.tuned.name} was chosen on {winner.summary.n} run(s), and a rival has {most}."
            )
        if tied := [each for each in candidates if each is not winner and each.summary.mean == winner.summary.mean]:
            self._state.remarks.warn(f"In {place}, {tied[0].tuned.name} ties with {winner.tuned.name}, which is shown.")

    def _numbers(self, asked: Term, is_alone: bool) -> tuple[Numbers, Metric]:
        """With several metrics, --best is for those that nothing else settles."""
        layout = self._layout
        kind, number = layout.reduction or Reduction("last")
        term = terms.reduced(kind, asked, *([] if math.isnan(number) else [number])) if asked.is_curve else asked
        better = terms.higher_is_better(term)
        said = None if layout.best is None or not (is_alone or better is None) else layout.best == "max"
        numbers = Numbers(self._sources, term, list(self._places), self._wanted, layout.tracing, layout.smoothing, said)
        if isinstance(term, Applied) and term.name == "reach":
            return numbers, Metric(asked.text, term, False, numbers.is_reached_from_below(term), asked.is_curve)
        return numbers, Metric(asked.text, term, better if said is None else said, None, asked.is_curve)

    def _outcomes(self, numbers: Numbers) -> dict[RunRow, Outcome]:
        contests = _parted(self._places, lambda run: self._places[run].contest)
        return {run: outcome for rivals in contests for run, outcome in numbers.with_early_ends(rivals).items()}

    def _cell(
        self, metric: Metric, runs: list[RunRow], outcomes: dict[RunRow, Outcome], is_summed_up: bool = True
    ) -> Cell:
        own = {run: outcomes[run] for run in runs}
        summary = estimates.summary(
            _values(own), self._layout.stat if is_summed_up else "mean", self._layout.confidence
        )
        return Cell(metric, self._places[runs[0]], Traits(self._tunable.traits(runs[0])), own, summary)


def _concerned(sources: Sources, runs: list[RunRow], asked: list[Term]) -> set[RunRow]:
    return {run for term in asked for run in choosing.with_some_operand(sources, runs, term)}


def _parted(runs: Iterable[RunRow], key: Callable[[RunRow], Hashable]) -> list[list[RunRow]]:
    parts = defaultdict(list)
    for run in runs:
        parts[key(run)].append(run)
    return list(parts.values())


def _values(outcomes: dict[RunRow, Outcome]) -> Array:
    return np.array(
        [each.value for each in outcomes.values() if each.value is not None and not each.left_out_for], float
    )


def _jobs_without_the_tag(state: Snapshot, runs: list[RunRow], having: set[RunRow]) -> list[RunRow]:
    """Such as a seed that died before its first evaluation. Other directories of a job that has the tag are not."""
    parts = settings.of_all_runs(state).parts
    of_jobs = {run.place for run in having} | {run.parent_place for run in having if run in parts}
    parents = {run.parent_place for run in having}
    return [run for run in runs if of_jobs.isdisjoint([run.place, run.parent_place]) and run.place not in parents]


def _with_gaps(cells: list[Cell], layout: Layout) -> list[Cell]:
    """A cell's baseline has its metric, and its traits apart from those that --baseline names."""
    wanted = _baseline_values(layout.baseline, [trait for cell in cells for trait in cell.place.traits])

    def rest(cell: Cell) -> tuple[str, str]:
        return cell.metric.name, Traits(tuple(each for each in cell.place.traits if each.name not in wanted)).name

    def is_baseline(cell: Cell) -> bool:
        return all(_is_spelled(each, wanted[each.name]) for each in cell.place.traits if each.name in wanted)

    baselines = {rest(cell): _values(cell.outcomes) for cell in cells if is_baseline(cell)}
    if not baselines:
        raise NoMatchError(f"No cell of the table has {', '.join(layout.baseline)}.")
    gaps = {
        at: estimates.gap(_values(cell.outcomes), baselines[rest(cell)], layout.stat, layout.confidence)
        for at, cell in enumerate(cells)
        if rest(cell) in baselines and not is_baseline(cell)
    }
    tested = {at: gap.p for at, gap in gaps.items() if gap.p is not None}
    for at, adjusted in zip(tested, estimates.holm(list(tested.values())), strict=True):
        gaps[at] = gaps[at]._replace(p_holm=adjusted)
    return [cell._replace(gap=gaps.get(at)) for at, cell in enumerate(cells)]


def _baseline_values(given: tuple[str, ...], traits: list[Trait]) -> dict[str, str]:
    """By the full name of each setting."""
    names = {trait.name for trait in traits}
    wanted = {}
    for assignment in listed({f"{trait.name}={trait.value}" for trait in traits}, given):
        name, sign, value = (part.strip() for part in assignment.partition("="))
        if not sign:
            raise UsageError(f"A baseline is NAME=VALUE, as in algo=ppo, and {assignment!r} is not.")
        if not (full := full_name(names, name)):
            raise NoMatchError(no_match("setting of the rows or columns", name, names))
        wanted[full] = value
    return wanted


def _is_spelled(trait: Trait, text: str) -> bool:
    return text == trait.text or same(trait.value, literals.parse(text))


def _about_runs(cells: list[Cell]) -> list[str]:
    """Where only some metrics are concerned, a remark names them."""
    metrics = dict.fromkeys(cell.metric.name for cell in cells)
    has_experiments = len({run.experiment for cell in cells for run in cell.outcomes}) > 1
    concerned: dict[tuple[str, str], list[str]] = defaultdict(list)
    for cell in cells:
        for run, outcome in cell.outcomes.items():
            name = f"{run.experiment}/{run.name}" if has_experiments else run.name
            if remark := outcome.left_out_for or outcome.caveat:
                heading = "Left out" if outcome.left_out_for else "Counted, though"
                concerned[heading, f"{name} {remark}"].append(cell.metric.name)
    return [
        f"{heading}: {remark}{'' if len(names) == len(metrics) else ', for ' + ' and '.join(names)}."
        for (heading, remark), names in sorted(concerned.items(), key=lambda each: each[0][0], reverse=True)
    ]

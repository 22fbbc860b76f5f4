"""Gives each of some runs its value of a number."""

import functools
import math

import numpy as np

from dbimport.runs.selection import some_of, warn_of_pruned
from dbimport.series import reductions, terms
from dbimport.series.curves import Curve
from dbimport.series.deriving import Deriver
from dbimport.series.reductions import KINDS, Context, Outcome
from dbimport.series.sources import Sources
from dbimport.series.terms import Applied, Tag, Term
from dbimport.series.tracing import AS_LOGGED, Tracer, Tracing
from dbimport.store.read.snapshot import RunRow
from dbimport.store.read.tags import PointFilter, StepRange, TagRow
from dbimport.store.scalars import reading
from dbimport.store.scalars.reading import Landmark, StepValue

_SAMPLED_RUNS = 50
_EARLY_END = 0.9  # of the rivals' budget


class Numbers:
    """One term for `runs`. Each curve that it reduces is traced as `tracing` says.

    `reach_smoothing` is the smoothing of `reach`, and `from_below` its side, where the caller has said.
    """

    def __init__(
        self,
        sources: Sources,
        term: Term,
        runs: list[RunRow],
        wanted: PointFilter,
        tracing: Tracing = AS_LOGGED,
        reach_smoothing: float | None = None,
        from_below: bool | None = None,
    ) -> None:
        self.sources = sources
        self.term = term
        self.runs = runs
        self.reach_smoothing = reductions.SMOOTHING_TO_REACH if reach_smoothing is None else reach_smoothing
        self._from_below = from_below
        logged = [tag for name in term.tag_names for run in runs if (tag := sources.stored(run, name))]
        self.tracer = Tracer(sources, logged, wanted, tracing)
        self.is_reached_from_below = functools.cache(self._is_reached_from_below)
        self.budget = functools.cache(self._budget)
        self.landmarks = functools.cache(self._landmarks)
        warn_of_pruned(sources.state, runs, term.tag_names)

    def of(self, rivals: list[RunRow]) -> dict[RunRow, Outcome]:
        """The budget of `tail` is the highest x of these runs."""
        among = frozenset(rivals)
        return {run: _OfRun(self, run, among).number(self.term) for run in rivals}

    def with_early_ends(self, rivals: list[RunRow]) -> dict[RunRow, Outcome]:
        """As of(), with a caveat for each run that stopped well before its rivals."""
        outcomes = self.of(rivals)
        budget = max((each.end for each in outcomes.values() if each.end is not None), default=0)
        for run, outcome in outcomes.items():
            is_remarked_on = outcome.left_out_for or outcome.caveat or outcome.is_settled
            if not is_remarked_on and outcome.end is not None and outcome.end < _EARLY_END * budget:
                outcomes[run] = outcome._replace(caveat=f"stopped at {outcome.end:,.10g} of {budget:,.10g}")
        return outcomes

    def warn_of_interpolation(self, outcomes: dict[RunRow, Outcome]) -> None:
        if runs := [
            run for run, each in outcomes.items() if each.interpolated_at is not None and not each.left_out_for
        ]:
            place = f"{self.tracer.axis.name} {outcomes[runs[0]].interpolated_at:,.10g}"
            self.sources.state.remarks.warn(
                f"{self.term.text} is interpolated in {len(runs)} run(s), the first at {place}: {some_of(runs)}."
            )

    def tag(self, run: RunRow, curve: Term) -> TagRow | None:
        if not isinstance(curve, Tag):
            curve = Deriver(self.sources, run).chosen(curve)
        return self.sources.stored(run, curve.name) if isinstance(curve, Tag) else self.sources.derived(run, curve)

    @functools.cached_property
    def unsmoothed(self) -> Tracer:
        return self.tracer.unsmoothed()

    def _budget(self, curve: Term, rivals: frozenset[RunRow]) -> float:
        return self.tracer.extent([tag for run in rivals if (tag := self.tag(run, curve))]).high

    def _landmarks(self, name: str, which: Landmark) -> dict[TagRow, StepValue]:
        """Of that tag in all the runs, which is several times as quick as a run at a time."""
        tags = filter(None, (self.sources.stored(run, name) for run in self.runs))
        return reading.landmarks(tags, which, self.tracer.wanted.orphans)

    def _is_reached_from_below(self, term: Applied) -> bool:
        """One side holds for all runs. Their levels may differ, so each curve is taken relative to its own."""
        if self._from_below is not None:
            return self._from_below
        curve, level = term.arguments
        tags = [tag for run in self.runs if (tag := self.tag(run, curve))]
        sample = tags[:: math.ceil(len(tags) / _SAMPLED_RUNS) or 1]
        levels = {tag: _OfRun(self, tag.run, frozenset(self.runs)).number(level).value for tag in sample}
        relative = (self.unsmoothed.curve(tag).y - its for tag, its in levels.items() if its is not None)
        return reductions.is_reached_from_below(0, relative, terms.higher_is_better(curve))


class _OfRun(Deriver):
    def __init__(self, numbers: Numbers, run: RunRow, rivals: frozenset[RunRow]) -> None:
        super().__init__(numbers.sources, run)
        self._numbers = numbers
        self._rivals = rivals

    def reduce(self, term: Applied, kind: str, number: float) -> Outcome:
        numbers = self._numbers
        tracer = numbers.tracer
        tag = numbers.tag(self.run, term.arguments[0])
        assert tag
        if kind == "count":
            return Outcome(tracer.count(tag))
        if doubt := tracer.doubt(tag):
            return Outcome(left_out_for=doubt, is_in_doubt=True)
        context = Context()
        if kind == "tail":
            context = Context(budget=numbers.budget(term.arguments[0], self._rivals))
        elif kind == "reach":
            tracer = numbers.unsmoothed
            context = Context(math.nan, numbers.is_reached_from_below(term), numbers.reach_smoothing)
        curve = (tracer.has_landmarks(tag) and _few_points(numbers, tag, kind, number)) or tracer.curve(tag)
        if not len(curve.x):
            return Outcome(
                left_out_for="has no points in the selection" + ("" if tracer.axis.is_step else " with an x")
            )
        return KINDS[kind].compute(curve, number, context)._replace(end=curve.x[-1].item())


def _few_points(numbers: Numbers, tag: TagRow, kind: str, number: float) -> Curve | None:
    """A curve that reduces as the whole one would. None if there is no such short cut."""
    orphans = numbers.tracer.wanted.orphans
    which = KINDS[kind].landmark
    if kind == "at" and number.is_integer() and abs(number) < 2**53:
        points = numbers.sources.points(tag, PointFilter(StepRange(int(number), int(number)), orphans))
        return Curve(points["step"], points["value"]) if len(points) else None
    if which == "last":
        points = reading.last_points(tag, orphans, reductions.ENDING_POINTS)
        return Curve(points["step"], points["value"])
    if which is None:
        return None
    point = numbers.landmarks(tag.name, which).get(tag)
    last = numbers.landmarks(tag.name, "last").get(tag)
    if not last or not point or not math.isfinite(point.value):
        return None
    return Curve(np.array([point.step, last.step]), np.array([point.value, last.value]))

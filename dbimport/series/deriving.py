"""Works out a term for one run. It holds that run's curves, and no others."""

import math
from typing import Protocol

import numpy as np

from dbimport.common.arrays import POINT, Array
from dbimport.series import reductions, terms
from dbimport.series.curves import Curve, Repeats
from dbimport.series.functions import Along, FirstPresent, Pointwise, Reducing
from dbimport.series.matching import Matcher, Scale, Stopwatch
from dbimport.series.reductions import Context, Outcome
from dbimport.series.terms import Applied, Literal, Setting, Tag, Term
from dbimport.settings.model import RunSettings
from dbimport.store.read.snapshot import RunRow
from dbimport.store.read.tags import PointFilter, TagRow, TimeSpan


class Stored(Protocol):
    """What Sources offers."""

    def stored(self, run: RunRow, name: str) -> TagRow | None: ...
    def points(self, tag: TagRow, wanted: PointFilter) -> Array: ...
    def times(self, run: RunRow) -> list[TimeSpan]: ...
    def settings(self, run: RunRow) -> RunSettings: ...


class Deriver:
    """A number within a curve, as in `loss / max(loss)`, is of the whole run, by step and unsmoothed."""

    def __init__(self, sources: Stored, run: RunRow, orphans: bool = False, repeats: Repeats | None = None) -> None:
        self._sources = sources
        self.run = run
        self._everything = PointFilter(orphans=orphans)
        self._repeats = repeats or "last"

    def lack(self, term: Term) -> str | None:
        """Why the run cannot have it."""
        if isinstance(term, Tag):
            return None if self._sources.stored(self.run, term.name) else f"never logged {term.name!r}"
        if isinstance(term, Setting):
            value = self._sources.settings(self.run).get(term.name)
            return None if type(value) in (int, float) else f"has no number as its {term.name}"
        if not isinstance(term, Applied) or term.name == "count":
            return None
        lacks = list(map(self.lack, term.arguments))
        if isinstance(term.function, FirstPresent):
            return f"has no {term.text}" if all(lacks) else None
        return next(filter(None, lacks), None)

    def chosen(self, term: Term) -> Term:
        """The alternative that the run has."""
        while isinstance(term, Applied) and isinstance(term.function, FirstPresent):
            term = next((each for each in term.arguments if not self.lack(each)), term.arguments[0])
        return term

    def tags_read_by(self, term: Term) -> list[TagRow]:
        term = self.chosen(term)
        if isinstance(term, Tag):
            return list(filter(None, [self._sources.stored(self.run, term.name)]))
        return [tag for each in term.arguments for tag in self.tags_read_by(each)] if isinstance(term, Applied) else []

    def points(self, term: Term) -> Array:
        """Of a curve, as POINTs in written order."""
        term = self.chosen(term)
        if not isinstance(term, Applied):
            found = self.tags_read_by(term)
            return self._sources.points(found[0], self._everything) if found else np.empty(0, POINT)
        function = term.function
        with np.errstate(all="ignore"):
            if isinstance(function, Along):
                return self._along(function, term.arguments)
            assert isinstance(function, Pointwise)
            return self._pointwise(function, term.arguments)

    def _along(self, function: Along, arguments: tuple[Term, ...]) -> Array:
        curve, *others = arguments
        points = self.points(curve)
        seconds = None
        if function.needs_seconds:
            seconds = Stopwatch(self._sources.times(self.run), stops_for_waits=True)(points)
        values = function.body(points["value"], seconds, *(self.number(each).value for each in others))
        points = points[len(points) - len(values) :]
        points["value"] = values
        return points[~np.ma.getmaskarray(values)] if np.ma.is_masked(values) else points

    def _pointwise(self, function: Pointwise, arguments: tuple[Term, ...]) -> Array:
        read = [self.points(each) for each in arguments if each.is_curve]
        places, *values = _met(*read, repeats=self._repeats) if len(read) == 2 else (read[0], read[0]["value"])
        operands = [values.pop(0) if each.is_curve else self.number(each).value for each in arguments]
        if any(each is None for each in operands):
            return places[:0]
        places["value"] = function.body(*operands)
        return places

    def number(self, term: Term) -> Outcome:
        term = self.chosen(term)
        if isinstance(term, Literal):
            return Outcome(term.value, is_settled=True)
        if isinstance(term, Setting):
            lack = self.lack(term)
            value = self._sources.settings(self.run).get(term.name)
            return Outcome(left_out_for=lack) if lack else _finite(Outcome(value, is_settled=True))  # type: ignore[arg-type]
        assert isinstance(term, Applied)
        function = term.function
        parts = [self.number(each) for each in term.arguments if not each.is_curve]
        if failed := next((each for each in parts if each.value is None or each.left_out_for), None):
            return failed._replace(value=None, x=None, left_out_for=failed.left_out_for or "never reached the level")
        values = [float(each.value or 0) for each in parts]
        if isinstance(function, Pointwise):
            with np.errstate(all="ignore"):
                return _with_remarks_of(parts, _finite(Outcome(float(function.body(*values)), is_settled=True)))
        assert isinstance(function, Reducing)
        if lack := self.lack(term.arguments[0]):
            return Outcome(0) if function.reduction == "count" else Outcome(left_out_for=lack)
        outcome = self.reduce(term, function.reduction, values[0] if values else math.nan)
        if function.gives_x and outcome.x is not None:
            outcome = outcome._replace(value=outcome.x, left_out_for=None)
        return _with_remarks_of(parts, outcome) if parts else outcome

    def reduce(self, term: Applied, kind: str, number: float) -> Outcome:
        """The run has the term's curve."""
        points = self.points(term.arguments[0])
        if not len(points):
            return Outcome(left_out_for="has no points")
        curve = Curve(points["step"], points["value"])
        from_below = reductions.is_reached_from_below(number, [curve.y], terms.higher_is_better(term.arguments[0]))
        context = Context(curve.x.max().item(), from_below, reductions.SMOOTHING_TO_REACH)
        return reductions.KINDS[kind].compute(curve, number, context)


def _finite(outcome: Outcome) -> Outcome:
    is_finite = not isinstance(outcome.value, float) or math.isfinite(outcome.value)
    return outcome if is_finite else outcome._replace(left_out_for=f"gives {outcome.value}")


def _with_remarks_of(parts: list[Outcome], outcome: Outcome) -> Outcome:
    """What casts doubt on a part does so on the whole."""
    both = [outcome, *parts]
    open_ends = [each.end for each in both if each.end is not None and not each.is_settled]
    return outcome._replace(
        caveat=next((each.caveat for each in both if each.caveat), None),
        interpolated_at=next((each.interpolated_at for each in both if each.interpolated_at is not None), None),
        end=min(open_ends, default=outcome.end),
        is_settled=not open_ends,
    )


def _met(first: Array, second: Array, *, repeats: Repeats) -> tuple[Array, Array, Array]:
    """The points of the sparser curve that lie within the other, and the values of both there."""
    if np.array_equal(first["step"], second["step"]):
        return first, first["value"], second["value"]
    if len(second) < len(first):
        places, of_second, of_first = _met(second, first, repeats=repeats)
        return places, of_first, of_second
    if not len(first):
        return first, first["value"], first["value"]
    values = Matcher(Scale(second, is_counter=False, repeats=repeats))(first)
    is_within = ~np.isnan(values)
    if not np.isfinite(second["value"]).all():  # then NaN may be a value
        second["value"] = 0
        is_within = ~np.isnan(Matcher(Scale(second, is_counter=False))(first))
    return first[is_within], first["value"][is_within], values[is_within]

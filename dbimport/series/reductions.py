"""The one set of ways to reduce a run's curve to a number. A new one is a function, and its row in KINDS."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dbimport.errors import UsageError
from dbimport.series import curves
from dbimport.series.curves import Curve
from dbimport.series.tracing import Tracer
from dbimport.store.read.tags import TagRow
from dbimport.store.scalars.reading import Landmark


class Reduction(NamedTuple):
    kind: str  # one of KINDS
    number: float = math.nan  # the tail's percentage, the x, or the level

    def describe(self, tag: str, x: str) -> str:
        return KINDS[self.kind].caption.format(tag=tag, x=x, number=self.number)


class Context(NamedTuple):
    """What a run is reduced against."""

    budget: float = math.nan  # the highest x that the runs which it is compared with reach
    higher_is_better: bool = True


class Outcome(NamedTuple):
    """A run has a value, or a reason why it is left out. With neither, it never reached the level."""

    value: float | None = None  # it is finite, unless the run is left out
    x: float | None = None  # of the point that has the value, if one does
    left_out_for: str | None = None
    caveat: str | None = None  # about a run that counts


def _ending(last_value: float) -> str | None:
    return None if math.isfinite(last_value) else f"ends in {last_value}"


def _last(curve: Curve, number: float, context: Context) -> Outcome:
    return Outcome(curve.y[-1].item(), curve.x[-1].item(), left_out_for=_ending(curve.y[-1]))


def _lowest(curve: Curve, number: float, context: Context) -> Outcome:
    return _extreme(curve, np.argmin)


def _highest(curve: Curve, number: float, context: Context) -> Outcome:
    return _extreme(curve, np.argmax)


def _extreme(curve: Curve, find: Callable[..., np.intp]) -> Outcome:
    finite = curve.only(np.isfinite(curve.y))
    if not len(finite.x):
        return Outcome(left_out_for="has no finite value")
    at = find(finite.y)
    return Outcome(finite.y[at].item(), finite.x[at].item(), caveat=_ending(curve.y[-1]))


def _mean(curve: Curve, number: float, context: Context) -> Outcome:
    if ending := _ending(curve.y[-1]):
        return Outcome(left_out_for=ending)
    values = curve.y[np.isfinite(curve.y)]
    skipped = len(curve.y) - len(values)
    return Outcome(float(values.mean()), caveat=f"has {skipped:,} non-finite point(s), skipped" if skipped else None)


def _tail(curve: Curve, percent: float, context: Context) -> Outcome:
    if ending := _ending(curve.y[-1]):
        return Outcome(left_out_for=ending)
    start = context.budget - abs(context.budget) * percent / 100
    tail = curve.only(curve.x >= start)
    if not len(tail.x):
        return Outcome(left_out_for=f"stopped at {curve.x.max():,.10g}, before the tail began at {start:,.10g}")
    return _mean(tail, percent, context)


def _at(curve: Curve, x: float, context: Context) -> Outcome:
    value = curves.interpolated(curve, x)
    if value is None:
        return Outcome(left_out_for=f"goes only from {curve.x.min():,.10g} to {curve.x.max():,.10g}")
    return Outcome(value, x, left_out_for=None if math.isfinite(value) else f"is {value} there")


def _reach(curve: Curve, level: float, context: Context) -> Outcome:
    finite = curve.only(np.isfinite(curve.y))
    if not len(finite.x):
        return Outcome(left_out_for="has no finite value")
    has_passed = finite.y >= level if context.higher_is_better else finite.y <= level
    if not has_passed.any():
        return Outcome(caveat=_ending(curve.y[-1]))
    x = finite.x[has_passed.argmax()].item()
    return Outcome(
        float(x), x, caveat="is past the level from its first point" if has_passed[0] else _ending(curve.y[-1])
    )


class Kind(NamedTuple):
    compute: Callable[[Curve, float, Context], Outcome]  # its curve is in written order, and is not empty
    caption: str
    argument: str = ""  # how its number is shown in help, if it takes one
    landmark: Landmark | None = None  # the one point that it needs besides the last


KINDS = {
    "last": Kind(_last, "The last value of {tag}", landmark="last"),
    "min": Kind(_lowest, "The lowest value of {tag}", landmark="min"),
    "max": Kind(_highest, "The highest value of {tag}", landmark="max"),
    "mean": Kind(_mean, "The mean of {tag}"),
    "tail": Kind(_tail, "The mean of {tag} over the last {number:g}% of each row's budget, by {x}", "10%"),
    "at": Kind(_at, "The value of {tag} at {x} {number:,.10g}", "X"),
    "reach": Kind(_reach, "The {x} at which {tag} first reaches {number:.10g}", "LEVEL"),
}
_ALONE = Context()


def parse(text: str) -> Reduction:
    name, colon, argument = (part.strip() for part in text.lower().partition(":"))
    if name in KINDS and not KINDS[name].argument and not colon:
        return Reduction(name)
    try:
        number = float(argument.removesuffix("%") if name == "tail" else argument)
    except ValueError:
        number = math.nan
    if name not in KINDS or not KINDS[name].argument or not math.isfinite(number):
        *others, last = (f"{name}:{kind.argument}".rstrip(":") for name, kind in KINDS.items())
        raise UsageError(f"The value is {', '.join(others)} or {last}, not {text!r}.")
    if name == "tail" and not (argument.endswith("%") and 0 < number <= 100):
        raise UsageError(f"A tail is a percentage up to 100, as in tail:10%, and {text!r} is not.")
    return Reduction(name, number)


def reduce(tracer: Tracer, tag: TagRow | None, how: Reduction, context: Context = _ALONE) -> Outcome:
    if tag is None:
        return Outcome(left_out_for="never logged the tag")
    kind = KINDS[how.kind]
    curve = (kind.landmark and _landmarks(tracer, tag, kind.landmark)) or tracer.curve(tag)
    if not len(curve.x):
        return Outcome(left_out_for="has no points in the selection" + ("" if tracer.axis.is_step else " with an x"))
    return kind.compute(curve, how.number, context)


def _landmarks(tracer: Tracer, tag: TagRow, which: Landmark) -> Curve | None:
    """That point and the last, as a curve that reduces as the whole one would. None if there is no such short cut."""
    last = tracer.landmark(tag, "last")
    point = last if which == "last" else tracer.landmark(tag, which)
    if last is None or point is None or not math.isfinite(point.value):
        return None
    return Curve(np.array([point.step, last.step]), np.array([point.value, last.value]))

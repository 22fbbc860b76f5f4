"""The one set of ways to reduce a run's curve to a number. A new one is a function, and its row in KINDS.

Nothing here reads.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.errors import UsageError
from dbimport.series import curves, smoothing
from dbimport.series.curves import Curve
from dbimport.store.scalars.reading import Landmark

ENDING_POINTS = 4
SMOOTHING_TO_REACH = 0.6  # as TensorBoard's slider starts. Unsmoothed, one lucky episode would reach any level.
_TIME_CONSTANTS_TO_STAY = 3


class Reduction(NamedTuple):
    kind: str  # one of KINDS
    number: float = math.nan  # the tail's percentage, the x, or the level


class Context(NamedTuple):
    """What a run is reduced against."""

    budget: float = math.nan  # the highest x that the runs which it is compared with reach
    higher_is_better: bool = True
    smoothing: float = 0.0  # for a reduction that smooths by itself


class Outcome(NamedTuple):
    """A run has a value, or a reason why it is left out. With neither, it never reached the level."""

    value: float | None = None  # it is finite, unless the run is left out
    x: float | None = None  # of the point that has the value, if one does
    left_out_for: str | None = None
    caveat: str | None = None  # about a run that counts
    is_in_doubt: bool = False  # it is left out although it has points
    interpolated_at: float | None = None  # the x, if nothing was logged there
    end: float | None = None  # the x at which its curve stops
    is_settled: bool = False  # the value would be the same had the run gone on


def _ending(last_value: float) -> str | None:
    return None if math.isfinite(last_value) else f"ends in {last_value}"


def _last(curve: Curve, number: float, context: Context) -> Outcome:
    return Outcome(curve.y[-1].item(), curve.x[-1].item(), _ending(curve.y[-1]), _evaluated_twice(curve))


def _evaluated_twice(curve: Curve) -> str | None:
    """As on a test set under the tag of the validation. Where steps repeat throughout, that means nothing."""
    x, y = curve.x[-ENDING_POINTS:].tolist(), curve.y[-2:].tolist()
    if len(x) < 2 or x[-1] != x[-2] or len(set(x)) < len(x) - 1 or y[0] == y[1] or math.isnan(y[0] + y[1]):
        return None
    return f"logged {y[0]:.6g} and then {y[1]:.6g} at its last step, and --repeats chooses which counts"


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
    return Outcome(
        value,
        x,
        left_out_for=None if math.isfinite(value) else f"is {value} there",
        interpolated_at=None if (curve.x == x).any() else x,
        is_settled=True,
    )


def _reach(curve: Curve, level: float, context: Context) -> Outcome:
    finite = curve.only(np.isfinite(curve.y))
    if not len(finite.x):
        return Outcome(left_out_for="has no finite value")
    has_passed = _has_passed(finite.y, level, context)
    if not has_passed.any():
        return Outcome(caveat=_ending(curve.y[-1]))
    x = finite.x[has_passed.argmax()].item()
    caveat = "is past the level from its first point" if has_passed[0] else _ending(curve.y[-1])
    return Outcome(float(x), x, caveat=caveat, is_settled=True)


def _has_passed(values: Array, level: float, context: Context) -> Array:
    """Smoothing ignores a lucky point, but never quite arrives at a ceiling. So staying at the level counts too."""
    sign = 1 if context.higher_is_better else -1
    bar = min(sign * level, sign * in_single_precision(level))
    has_passed: Array = sign * smoothing.smooth(values, context.smoothing) >= bar
    is_there = sign * values >= bar
    last_miss = np.maximum.accumulate(np.where(is_there, -1, np.arange(len(values))))
    stays = np.arange(len(values)) - last_miss
    has_stayed = stays >= _TIME_CONSTANTS_TO_STAY / (1 - context.smoothing)
    has_stayed[-1] |= stays[-1] >= _TIME_CONSTANTS_TO_STAY
    if has_stayed.any() and not has_passed[: has_stayed.argmax() + 1].any():
        has_passed[last_miss[has_stayed.argmax()] + 1] = True
    return has_passed


def is_reached_from_below(level: float, sample: Iterable[Array], by_name: bool | None) -> bool:
    """From the worse side, unless most curves begin past the level then, and more end up crossing it the other way.

    Where the name does not say which side is worse, it is the one on which most curves begin.
    """
    finite = (values[np.isfinite(values)] for values in sample)
    ends = np.array([(values[0], values[-1]) for values in finite if len(values)]).reshape(-1, 2)
    if by_name is None:
        return bool((ends[:, 0] < level).sum() >= (ends[:, 0] > level).sum())
    begins_past, ends_past = ((1 if by_name else -1) * (ends - level) >= 0).T
    misleads = 2 * begins_past.sum() > len(ends) and (begins_past & ~ends_past).sum() > (~begins_past & ends_past).sum()
    return by_name != bool(misleads)


def _count(curve: Curve, number: float, context: Context) -> Outcome:
    return Outcome(len(curve.x))


def in_single_precision(value: float) -> float:
    """Most tags are logged so, and 0.9 is then a little less than 0.9."""
    with np.errstate(over="ignore"):
        single = float(np.float32(value))
    return single if math.isfinite(single) else value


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
    "count": Kind(_count, "The number of points of {tag}"),
    "tail": Kind(_tail, "The mean of {tag} over the last {number:g}% of the budget, by {x}", "10%"),
    "at": Kind(_at, "The value of {tag} at {x} {number:,.10g}", "X"),
    "reach": Kind(_reach, "The {x} at which {tag} first reaches {number:.10g}", "LEVEL"),
}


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

"""A curve, a range on its axis, and what is done to a single curve. Nothing here reads."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from dbimport.common.arrays import Array

Repeats = Literal["last", "first", "mean", "min", "max"]
"""Which value stands for a step that was logged several times."""


class Curve(NamedTuple):
    x: Array
    y: Array

    def only(self, kept: Array) -> "Curve":
        return Curve(self.x[kept], self.y[kept])


class Span(NamedTuple):
    """A range on an axis. Both ends are included."""

    low: float
    high: float

    def holds(self, x: Array) -> Array:
        return (x >= self.low) & (x <= self.high)

    def within(self, other: "Span") -> "Span":
        return Span(max(self.low, other.low), min(self.high, other.high))


EVERYWHERE = Span(-math.inf, math.inf)
NOWHERE = Span(math.inf, -math.inf)


def span_of(x: Array) -> Span:
    return Span(x.min().item(), x.max().item()) if len(x) else NOWHERE


def around(spans: Iterable[Span]) -> Span:
    lows, highs = zip(NOWHERE, *spans, strict=True)
    return Span(min(lows), max(highs))


def joined(parts: list[Curve]) -> Curve:
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return Curve(np.empty(0, np.int64), np.empty(0))
    return Curve(np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts]))


def one_per_x(curve: Curve, repeats: Repeats) -> Curve:
    """The distinct x in rising order, and a value for each."""
    if (curve.x[1:] > curve.x[:-1]).all():
        return curve
    order = np.argsort(curve.x, kind="stable")
    x, starts, counts = np.unique(curve.x[order], return_index=True, return_counts=True)
    y = curve.y[order]
    if repeats == "first" or len(x) == len(y):
        return Curve(x, y[starts])
    if repeats == "last":
        return Curve(x, y[starts + counts - 1])
    if repeats == "mean":
        return Curve(x, np.add.reduceat(y, starts) / counts)
    extreme = np.minimum if repeats == "min" else np.maximum
    return Curve(x, extreme.reduceat(y, starts))


def interpolated(curve: Curve, x: float) -> float | None:
    """None beyond the curve's ends. Where several points share an x, the last counts."""
    distinct = one_per_x(curve, "last")
    if not len(distinct.x) or not distinct.x[0] <= x <= distinct.x[-1]:
        return None
    return float(np.interp(x, distinct.x, distinct.y))

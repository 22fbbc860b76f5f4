"""The axes of a panel: what was asked for, the limits that follow, and what those leave out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbimport.charts.lines import Line, Spread
from dbimport.common.arrays import Array
from dbimport.errors import UsageError
from dbimport.series import axes
from dbimport.series.curves import Span

Limits = Sequence[float | None]
NO_LIMITS: Limits = (None, None)
LARGEST_LIMIT = 1e100  # and its inverse is the smallest. Further out, the arithmetic of ticks overflows.

_SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_BAND_ROOM = 0.15  # how far a band may stretch the axis beyond the runs' own values, as a share of their range
_MARGIN = 0.04
_NARROWEST = 1e-12  # a range, as a share of its values


@dataclass(frozen=True)
class Scales:
    log: bool = False
    log_x: bool = False
    ylim: Limits = NO_LIMITS
    xlim: Limits = NO_LIMITS

    def __post_init__(self) -> None:
        _check_limits("y", self.ylim, self.log)
        _check_limits("x", self.xlim, self.log_x)

    @property
    def x_span(self) -> Span:
        low, high = self.xlim
        return Span(-math.inf if low is None else low, math.inf if high is None else high)


def _check_limits(axis: str, limits: Limits, is_log: bool) -> None:
    if isinstance(limits, str) or len(limits) != 2:
        raise UsageError(f"Give the {axis} limits as (low, high), not {limits!r}. Either may be None.")
    if not all(limit is None or math.isfinite(limit) for limit in limits):
        raise UsageError(f"The {axis} limits must be finite. Either may be left out.")
    if any(limit and not 1 / LARGEST_LIMIT <= abs(limit) <= LARGEST_LIMIT for limit in limits):
        raise UsageError(f"A limit is 0, or has a size from {1 / LARGEST_LIMIT:g} to {LARGEST_LIMIT:g}.")
    low, high = limits
    if low is not None and high is not None and low >= high:
        raise UsageError(f"The lower {axis} limit must be below the upper one.")
    if is_log and any(limit is not None and limit <= 0 for limit in limits):
        raise UsageError("The limits of a logarithmic axis must be above 0.")


def limited(fitted: Sequence[float], limits: Limits) -> Span:
    """The given limits, and where one is left out, that end of the range that fits the data. It always rises."""
    low, high = (end if limit is None else limit for end, limit in zip(fitted, limits, strict=True))
    if low < high:
        return Span(low, high)
    if limits[0] is None:
        return Span(high - (abs(high) / 2 or 1), high)
    return Span(low, low + (abs(low) or 1))


@dataclass(frozen=True)
class XUnit:
    title: str
    size: float = 1  # in the chart's own units


def x_unit(x: str, lines: list[Line]) -> XUnit:
    if x not in (axes.TIME, axes.WALL):
        return XUnit(x)
    longest = max((line.x.max() for line in lines), default=0)
    unit = next((unit for unit, seconds in _SECONDS_IN.items() if longest >= 2 * seconds), "seconds")
    return XUnit(f"{unit} {'of running' if x == axes.TIME else 'since the run started'}", _SECONDS_IN[unit])


def x_limits(lines: list[Line], scales: Scales) -> Span:
    return limited(_fitting(_on_scale([line.x for line in lines], scales.log_x), scales.log_x), scales.xlim)


def y_limits(lines: list[Line], scales: Scales) -> Span:
    """All the lines, and the bands as far as they stay near the runs' values.

    The interval of two runs reaches 13 standard errors each way. An axis that fitted it would flatten the means.
    """
    parts = [line.y for line in lines]
    parts += [line.raw for line in lines if line.raw is not None]
    parts += [line.dots.y for line in lines if line.dots]
    parts += [edge for line in lines for band in line.quantiles for edge in band]
    shown = _on_scale(parts, scales.log)
    spreads = [line.spread for line in lines if line.spread]
    values = _on_scale([edge[_is_telling(spread)] for spread in spreads for edge in spread.extremes], scales.log)
    if len(values):
        edges = _on_scale([edge[_is_telling(spread)] for spread in spreads for edge in spread.band], scales.log)
        room = _BAND_ROOM * np.ptp(values)
        floor = max(values.min() - room, 0 if values.min() >= 0 and not scales.log else -math.inf)
        shown = np.concatenate([shown, edges.clip(floor, values.max() + room)])
    return limited(_fitting(shown, scales.log), scales.ylim)


def _fitting(values: Array, log: bool) -> Span:
    """`values` are as the axis measures them."""
    farthest = math.log10(LARGEST_LIMIT) if log else LARGEST_LIMIT
    low, high = np.clip([values.min(), values.max()], -farthest, farthest).tolist() if len(values) else (0.0, 1.0)
    margin = _MARGIN * (high - low)
    if margin <= _NARROWEST * abs(high):
        margin = 0.5 if log else abs(high) / 20 or 1
    return Span(10 ** (low - margin), 10 ** (high + margin)) if log else Span(low - margin, high + margin)


def what_is_not_shown(lines: list[Line], scales: Scales, limits: Span) -> str | None:
    """`limits` are those of the y axis."""
    x = np.concatenate([np.empty(0), *(line.x for line in lines)])
    y = np.concatenate([np.empty(0), *(line.y for line in lines)])
    if not len(x):
        return "No points in this range."
    if not np.isfinite(y).any():
        return "No finite values."
    if scales.log and (y <= 0).any():
        return "Values of 0 or less are left out: a logarithmic axis cannot show them."
    if scales.log_x and (x < 0).any() | (x <= 0).all():
        return "Points at an x of 0 or less are left out: a logarithmic axis cannot show them."
    if not ((y >= limits.low).any() and (y <= limits.high).any()):
        return "All values are beyond these limits."
    return None


def _is_telling(spread: Spread) -> Array:
    """Not where runs have dropped out and left only two."""
    return spread.is_complete | (spread.n > 2)


def _on_scale(parts: list[Array], log: bool) -> Array:
    """The values that the axis can show, as it measures them."""
    values: Array = np.concatenate([np.empty(0), *parts])
    values = values[np.isfinite(values)]
    if log:
        values = np.log10(values[values > 0])
    return values

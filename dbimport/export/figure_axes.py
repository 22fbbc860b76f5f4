"""The scales, ticks and titles of one panel of a figure."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dbimport.charts.panels import Panel
from dbimport.common import extras
from dbimport.common.remarks import Remarks
from dbimport.errors import UsageError
from dbimport.series import axes
from dbimport.series.curves import Span

Limits = Sequence[float | None]
NO_LIMITS: Limits = (None, None)

_SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_SUFFIXES = {"T": 1e12, "B": 1e9, "M": 1e6, "k": 1e3}
_SHORTEST_WITH_SUFFIX = 1e4
_LARGEST_LIMIT = 1e100  # and its inverse is the smallest. Further out, the arithmetic of ticks overflows.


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
    if any(limit and not 1 / _LARGEST_LIMIT <= abs(limit) <= _LARGEST_LIMIT for limit in limits):
        raise UsageError(f"A limit is 0, or has a size from {1 / _LARGEST_LIMIT:g} to {_LARGEST_LIMIT:g}.")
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

    def of_limits(self, limits: Limits) -> Limits:
        low, high = (None if limit is None else limit / self.size for limit in limits)
        return low, high


def x_unit(x: str, panel: Panel) -> XUnit:
    if x not in (axes.TIME, axes.WALL):
        return XUnit(x)
    longest = max(line.x.max() for line in panel.lines)
    unit = next((unit for unit, seconds in _SECONDS_IN.items() if longest >= 2 * seconds), "seconds")
    return XUnit(f"{unit} {'of running' if x == axes.TIME else 'since the run started'}", _SECONDS_IN[unit])


def warn_of_points_off_the_scale(remarks: Remarks, panel: Panel, scales: Scales) -> None:
    if scales.log and any((line.y <= 0).any() for line in panel.lines):
        remarks.warn(f"{panel.tag!r} has values of 0 or less, which a logarithmic axis cannot show.")


def set_scales(ax: Any, scales: Scales) -> None:
    ticker = extras.require("matplotlib.ticker", "plot")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Data has no positive values")  # which is said with the tag's name
        ax.set_yscale("log" if scales.log else "linear")
        ax.set_xscale("log" if scales.log_x else "linear")
    for axis, is_log in ((ax.xaxis, scales.log_x), (ax.yaxis, scales.log)):
        axis.set_major_formatter(ticker.FuncFormatter(lambda value, _, axis=axis: _tick(value, axis)))
        if is_log:
            axis.set_minor_formatter(ticker.FuncFormatter(lambda value, _, axis=axis: _minor_tick(value, axis)))
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.spines[["top", "right"]].set_visible(False)


def _tick(value: float, axis: Any) -> str:
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() != "log" and abs(value) < 1e-10 * (high - low):
        return "0"
    return tick_label(value, max(abs(low), abs(high)))


def tick_label(value: float, largest: float) -> str:
    """As people write numbers: 0.2 and 500k, and no offset in a corner. `largest` is the axis' largest magnitude."""
    if largest >= _SHORTEST_WITH_SUFFIX:
        for suffix, size in _SUFFIXES.items():
            if size <= abs(value) < 1000 * size:
                return f"{value / size:.10g}{suffix}"
    return f"{value:.10g}"


def _minor_tick(value: float, axis: Any) -> str:
    """A logarithmic axis that spans few powers of ten needs labels between them."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    leading_digit = f"{value:.0e}"[0]
    if decades < 0.7 or (decades < 1.3 and leading_digit in "2346") or (decades < 2.5 and leading_digit in "25"):
        return _tick(value, axis)
    return ""

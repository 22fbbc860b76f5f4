"""The scales and ticks of one panel of a figure."""

import math
import warnings
from typing import Any

from dbimport.charts.scales import Scales
from dbimport.common import extras

_SUFFIXES = {"T": 1e12, "B": 1e9, "M": 1e6, "k": 1e3}
_SHORTEST_WITH_SUFFIX = 1e4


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
    decades = math.log10(high / low) * (2 if axis.axis_name == "x" else 1)  # there, labels lie side by side
    leading_digit = f"{value:.0e}"[0]
    if decades < 0.7 or (decades < 1.3 and leading_digit in "2346") or (decades < 2.5 and leading_digit in "25"):
        return _tick(value, axis)
    return ""

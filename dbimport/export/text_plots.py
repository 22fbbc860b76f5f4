"""Draws charts in text. uniplot's own labels can round 0.5 to 0, so it draws only the lines."""

import math
import os
import shutil
import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from dbimport.charts.figures import Chart, Panel
from dbimport.charts.lines import QUANTILE_PAIRS, Line
from dbimport.charts.scales import Limits, Scales, limited
from dbimport.common.arrays import Array
from dbimport.common.names import printable
from dbimport.errors import UsageError
from dbimport.export import figure_axes
from dbimport.series import curves
from dbimport.series.curves import Curve

_ROUND_DIGITS = (1, 2, 5)
_MARGIN = 1e-3  # of the range, so that a point at its very end is drawn
_NARROWEST = 1e-8  # a range, as a share of its values, whose ticks still have different labels
_FURTHEST = 1e3  # ranges beyond the frame. A line to a point further out looks the same.
_MARKS = "+xo*#@%="  # one for each line, where there are no colours
_FAINT_MARKS = ".:"
_COLOURS = ["blue", "red", "green", "yellow", "magenta", "cyan"]
_ROWS = 16
_MOST_Y_TICKS = 7
_COLUMNS_FOR_A_TICK = 10
_WIDTH_WITHOUT_A_TERMINAL = 100
_TICK_CHARACTERS = 14


class TextAxis(NamedTuple):
    low: float
    high: float
    is_log: bool

    @classmethod
    def fitting(cls, parts: list[Array], limits: Limits, is_log: bool) -> "TextAxis":
        low = min(float(part.min()) for part in parts)
        high = max(float(part.max()) for part in parts)
        if high - low <= _NARROWEST * abs(high):
            room = abs(high) / 2 or 1
            low, high = low - room, high + room
        return cls(*limited((low, high), limits), is_log)

    def shares(self, values: Array) -> Array:
        """How far along the axis they lie, from 0 to 1."""
        scale = np.log10 if self.is_log else np.asarray
        low, high = scale([self.low, self.high]) / 2  # halves cannot overflow
        with np.errstate(over="ignore"):
            along = (scale(values) / 2 - low) / (high - low)
        shares: Array = ((along + _MARGIN) / (1 + 2 * _MARGIN)).clip(-_FURTHEST, _FURTHEST)
        return shares

    def labels(self, cells: int, most: int) -> dict[int, str]:
        """Up to about `most` round values, by the row or column in which each lies."""
        ticks = self._round_logarithms(most) if self.is_log else []
        if len(ticks) < 3:
            ticks = self._round_multiples(most)
        places = (self.shares(np.array(ticks)) * cells).astype(int).tolist()
        largest = max(abs(self.low), abs(self.high))
        return {place: figure_axes.tick_label(tick, largest) for place, tick in zip(places, ticks, strict=True)}

    def _round_multiples(self, most: int) -> list[float]:
        least_gap = self.high / most - self.low / most
        power = 10.0 ** math.floor(math.log10(least_gap))
        gap = next(digit * power for digit in (*_ROUND_DIGITS, 10, 20) if digit * power >= least_gap)
        return [count * gap for count in range(math.ceil(self.low / gap), math.floor(self.high / gap) + 1)]

    def _round_logarithms(self, most: int) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        for digits in (_ROUND_DIGITS, (1,)):
            candidates = (digit * 10.0**power for power in powers for digit in digits)
            ticks = [tick for tick in candidates if self.low <= tick <= self.high]
            if len(ticks) <= most:
                break
        return ticks[:: math.ceil(len(ticks) / most) or 1]


def draw(chart: Chart) -> str:
    """To fit stdout: in colour if that is a terminal, and the lines are few enough."""
    count = max(len(panel.lines) for panel in chart.panels)
    if count > len(_MARKS):
        raise UsageError(f"Text can tell {len(_MARKS)} lines apart, not {count}. Group the runs, or choose fewer.")
    in_colour = sys.stdout.isatty() and "NO_COLOR" not in os.environ and count <= len(_COLOURS)
    width = shutil.get_terminal_size((_WIDTH_WITHOUT_A_TERMINAL, 0)).columns
    return "\n\n".join(_panel(panel, chart.design.scales, width, in_colour) for panel in chart.panels)


def _panel(panel: Panel, scales: Scales, width: int, in_colour: bool) -> str:
    import uniplot

    unit = panel.unit
    title = printable(f"{panel.tag} {panel.facet}".rstrip() + f" by {unit.title}")
    shown = {_label(line): _visible(Curve(line.x / unit.size, line.y), scales) for line in panel.lines}
    drawn = {label: curve for label, curve in shown.items() if len(curve.x)}
    notes = [f"{label}: nothing to draw" for label in shown if label not in drawn]
    if not drawn:
        return "\n".join([title, *notes])
    columns = max(20, width - _TICK_CHARACTERS)
    behind = {
        label: curve for label, each in _behind(panel, columns).items() if len((curve := _visible(each, scales)).x)
    }
    everything = [*behind.values(), *drawn.values()]
    xlim = [None if limit is None else limit / unit.size for limit in scales.xlim]
    x_axis = TextAxis.fitting([curve.x for curve in everything], xlim, scales.log_x)
    y_axis = TextAxis.fitting([curve.y for curve in everything], scales.ylim, scales.log)
    notes += [printable(f"{number}: {text}") for number, text in enumerate(panel.categories)]
    picture = uniplot.plot_to_string(
        xs=[x_axis.shares(curve.x) for curve in everything],
        ys=[y_axis.shares(curve.y) for curve in everything],
        legend_labels=[*behind, *drawn],
        lines=[False] * len(behind) + [len(curve.x) > 1 for curve in drawn.values()],
        color=["white"] * len(behind) + _COLOURS[: len(drawn)] if in_colour else False,
        character_set="braille" if in_colour else "ascii",
        force_ascii_characters=list(_FAINT_MARKS[: len(behind)] + _MARKS),
        width=columns,
        height=_ROWS,
        x_min=0,
        x_max=1,
        y_min=0,
        y_max=1,
        x_gridlines=[],
        y_gridlines=[],
    )
    top, *rest = picture.splitlines()
    bottom, _, *legend = rest[_ROWS:]
    rows = _with_y_ticks(rest[:_ROWS], y_axis)
    return "\n".join([title, top, *rows, bottom, _x_ticks(x_axis, columns), *legend, *notes])


def _with_y_ticks(rows: list[str], axis: TextAxis) -> list[str]:
    labels = axis.labels(_ROWS, _MOST_Y_TICKS)
    bare = (row.rpartition("│")[0] for row in rows)
    return [f"{row}│ {labels.get(_ROWS - 1 - number, '')}".rstrip() for number, row in enumerate(bare)]


def _x_ticks(axis: TextAxis, columns: int) -> str:
    """Each label is centred below its column. One that would touch the last is left out."""
    line = ""
    for column, label in sorted(axis.labels(columns, max(3, columns // _COLUMNS_FOR_A_TICK)).items()):
        start = max(0, 1 + column - len(label) // 2)
        if not line or start > len(line):
            line = line.ljust(start) + label
    return line


def _label(line: Line) -> str:
    """A gap would not show in text, so the label tells of it."""
    not_finite = np.flatnonzero(~np.isfinite(line.y))
    remark = f" [{line.y[not_finite[0]]} at {line.x[not_finite[0]]:g}]" if len(not_finite) else ""
    return printable(line.label) + remark


def _behind(panel: Panel, columns: int) -> dict[str, Curve]:
    """By label, what is drawn in dots behind the lines: single runs, or the edges of histograms' bands."""
    parts = defaultdict(list)
    for line in panel.lines:
        if line.dots:
            parts["a run"].append(Curve(line.dots.x, line.dots.y))
        for (low, high), band in list(zip(QUANTILE_PAIRS, line.quantiles, strict=False))[1:]:
            x = np.linspace(line.x.min(), line.x.max(), columns)
            for edge in band:
                y = np.interp(x, *curves.one_per_x(Curve(line.x, edge), "last"))
                parts[f"{low:.0%} and {high:.0%}"].append(Curve(x / panel.unit.size, y))
    return {label: curves.joined(its_parts) for label, its_parts in parts.items()}


def _visible(curve: Curve, scales: Scales) -> Curve:
    is_visible = np.isfinite(curve.y)
    if scales.log:
        is_visible &= curve.y > 0
    if scales.log_x:
        is_visible &= curve.x > 0
    return curve.only(is_visible)

"""Draws charts with matplotlib. Text from logs is never markup, not too long, and in a font that has its characters."""

import functools
import math
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from dbimport.charts import looks
from dbimport.charts.figures import Chart, Content, Panel
from dbimport.charts.lines import Line, Spread, label_of
from dbimport.charts.looks import Look
from dbimport.charts.scales import NO_LIMITS, Scales
from dbimport.common import extras, names
from dbimport.common.arrays import Array
from dbimport.common.names import Path
from dbimport.common.remarks import Remarks
from dbimport.export import figure_axes, outputs

FORMATS = ("png", "svg", "pdf")

_MAX_LEGEND_ENTRIES = 20
_LEGEND_CHARACTERS_PER_INCH = 12
_PANEL_INCHES = (6.4, 4.6)
_FACET_INCHES = (3.6, 3.0)  # three fill the width of a page when printed at two thirds
_DASHES = ("-", "--", "-.")
_SAVING = {
    "agg.path.chunksize": 10_000,  # for noisy lines
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
MISSING_GLYPH_WARNING = "Glyph .* missing from"

_MAX_CHARACTERS = 60


def show(chart: Chart, ax: Any) -> list[Any]:
    """Draws on a figure of pyplot's, which a notebook shows. Returns the axes."""
    return _draw(chart, extras.require("matplotlib.pyplot", "plot").figure, ax)


def save(chart: Chart, ax: Any, output: Path) -> list[Any]:
    axes = _draw(chart, extras.require("matplotlib.figure", "plot").Figure, ax)
    settings = extras.require("matplotlib", "plot").rc_context(_SAVING)
    with outputs.new_file(output) as file, settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH_WARNING)  # which has been said once
        axes[0].figure.savefig(file, format=outputs.format_of(output, FORMATS), dpi=150)
    return axes


def _draw(chart: Chart, new_figure: Callable[..., Any], ax: Any) -> list[Any]:
    """Given `ax`, it draws all the panels there."""
    if ax is not None and len(chart.panels) > 1:
        chart = _in_one_panel(chart)
    axes = _new_axes(chart.panels, new_figure) if ax is None else [ax]
    texts = [text for panel in chart.panels for text in (panel.tag, panel.facet, panel.unit.title, *panel.categories)]
    text = properties_for(chart.remarks, [*chart.looks, *texts])
    legends = []
    for its_axes, panel in zip(axes, chart.panels, strict=True):
        legends.append(
            {line.name: _draw_line(its_axes, line, panel.unit.size, chart.looks[line.name]) for line in panel.lines}
        )
        _set_axes(its_axes, panel, chart.design.scales, text, is_ours=ax is None)

    if ax is None and chart.panels[0].facet:
        figure = axes[0].figure
        shared = _shared_legend(ChainMap(*legends), chart)
        _add_legend(chart.remarks, figure, shared, figure.get_figwidth(), text, loc="outside lower center")
        return axes
    for its_axes, legend, panel in zip(axes, legends, chart.panels, strict=True):
        inches = its_axes.figure.get_figwidth() / its_axes.get_gridspec().ncols if its_axes.get_gridspec() else 6
        own = {line.label: legend[line.name] for line in panel.lines}
        _add_legend(
            chart.remarks, its_axes, own, inches, text, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4
        )
    return axes


def _set_axes(ax: Any, panel: Panel, scales: Scales, text: dict[str, Any], is_ours: bool) -> None:
    """Axes of the caller's may have other lines too, so they get only the limits that were asked for."""
    figure_axes.set_scales(ax, scales)
    ax.set_title(_label(panel.facet or panel.tag), **text)
    ax.set_xlabel(_label(panel.unit.title), **text)
    if panel.facet and ax.get_subplotspec().is_first_col():
        ax.set_ylabel(_label(panel.tag), **text)
    if panel.categories:
        ax.set_xticks(range(len(panel.categories)), list(map(_label, panel.categories)), **text)
    if is_ours or scales.xlim != NO_LIMITS:
        ax.set_xlim([limit / panel.unit.size for limit in panel.x_limits])
    if is_ours or scales.ylim != NO_LIMITS:
        ax.set_ylim(panel.y_limits)
    if panel.remark:
        ax.text(0.5, 0.98, panel.remark, transform=ax.transAxes, ha="center", va="top", size="x-small", wrap=True)


def _shared_legend(handles: Mapping[str, Any], chart: Chart) -> dict[str, Any]:
    """By label. It explains dotted lines, since the figure should need no caption."""
    lines = [line for panel in chart.panels for line in panel.lines]
    names = [name for name in chart.looks if name in handles]
    legend = {label_of([line for line in lines if line.name == name]): handles[name] for name in names}
    if any(line.spread and not line.spread.is_complete.all() for line in lines):
        legend["fewer runs"] = extras.require("matplotlib.lines", "plot").Line2D([], [], color="grey", linestyle=":")
    return legend


def _in_one_panel(chart: Chart) -> Chart:
    lines = [
        line._replace(name=f"{line.name}: {panel.tag} {panel.facet}".rstrip())
        for panel in chart.panels
        for line in panel.lines
    ]
    names = [line.name for line in lines]
    panel = Panel.of("", "", Content(lines, categories=chart.panels[0].categories), chart.design)
    return chart._replace(panels=[panel], looks=looks.assign(names, names))


def _new_axes(panels: list[Panel], new_figure: Callable[..., Any]) -> list[Any]:
    """Panels of several tags and settings have a row for each tag, as far as that fits."""
    facets = len({panel.facet for panel in panels})
    if panels[0].facet:
        across = facets if facets <= 4 else 3 if facets % 3 == 0 else 4
    else:
        across = min(len(panels), 2 if len(panels) <= 4 else 3)
    down = math.ceil(len(panels) / across)
    width, height = _FACET_INCHES if panels[0].facet and len(panels) > 1 else _PANEL_INCHES
    figure = new_figure(figsize=(width * across, height * down + 0.4), layout="constrained")
    return [figure.add_subplot(down, across, number + 1) for number in range(len(panels))]


def _draw_line(ax: Any, line: Line, unit: float, look: Look) -> Any:
    """Returns its handle, for the legend."""
    colour = f"C{look.colour}"
    x = line.x / unit if unit != 1 else line.x
    y = line.y if line.spread is None else np.where(line.spread.is_complete, line.y, np.nan)
    marker = "o" if np.count_nonzero(~np.isnan(y)) == 1 else None
    if line.raw is not None:
        ax.plot(x, line.raw, color=colour, alpha=0.15, linewidth=0.8, zorder=1)
    (handle,) = ax.plot(x, y, linewidth=1.5, marker=marker, color=colour, linestyle=_DASHES[look.dashes])
    if line.spread is not None:
        _draw_spread(ax, x, line.y, line.spread, colour)
    for band in line.quantiles:
        ax.fill_between(x, band.low, band.high, color=colour, alpha=0.15, linewidth=0)
    if line.dots:
        ax.scatter(line.dots.x, line.dots.y, s=14, color=colour, alpha=0.6, linewidths=0, zorder=3)
    return handle


def _draw_spread(ax: Any, x: Array, mean: Array, spread: Spread, colour: str) -> None:
    """The band, and the part of the line where runs have dropped out, which is dotted and has a fainter band."""
    low, high = spread.band
    ax.fill_between(x, low, high, where=spread.is_complete, color=colour, alpha=0.2, linewidth=0)
    if not spread.is_complete.all():
        is_partial = spread.partial_with_neighbours
        ax.fill_between(x, low, high, where=is_partial, color=colour, alpha=0.09, linewidth=0)
        ax.plot(x, np.where(is_partial, mean, np.nan), linewidth=1.3, color=colour, linestyle=":")


def _add_legend(
    remarks: Remarks, owner: Any, handles: dict[str, Any], inches: float, text: dict[str, Any], **placement: Any
) -> None:
    """`owner` is a figure or its axes. The legend goes below, where it covers no data."""
    if not handles:
        return
    if len(handles) > _MAX_LEGEND_ENTRIES:
        remarks.warn(f"{len(handles)} lines are too many for a legend. Group the runs, or choose fewer.")
        return
    labels = [_label(label) for label in handles]
    entry_characters = max(map(len, labels)) + 7  # with its sample of the line
    legend = owner.legend(
        list(handles.values()),
        ["-"] * len(handles),  # matplotlib would drop a label that starts with an underscore
        fontsize="small",
        ncols=max(1, int(inches * _LEGEND_CHARACTERS_PER_INCH) // entry_characters),
        frameon=False,
        **placement,
    )
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set(text=label, **text)


def _label(text: str) -> str:
    text = names.printable(text).replace("\ufffe", "?").replace("\uffff", "?")  # XML has no way to write those two
    return text if len(text) <= _MAX_CHARACTERS else f"...{text[3 - _MAX_CHARACTERS :]}"


def properties_for(remarks: Remarks, texts: Iterable[str]) -> dict[str, Any]:
    """For matplotlib's Text objects. The usual font is followed by installed ones that have what it lacks."""
    fonts = extras.require("matplotlib.font_manager", "plot")
    usual = fonts.FontProperties()
    families = list(usual.get_family())
    lacking = {ord(character) for text in texts for character in _label(text)}
    lacking -= _characters_of(fonts.findfont(usual))
    for font in sorted(fonts.fontManager.ttflist, key=_preference) if lacking else ():
        if "Last Resort" in font.name:  # it has a box for every character
            continue
        if found := lacking & _characters_of(font.fname):
            families.append(font.name)
            lacking -= found
        if not lacking:
            break
    if lacking:
        examples = "".join(map(chr, sorted(lacking)[:10]))
        remarks.warn(f"No font that matplotlib knows has the characters {examples}. Install one, such as Noto.")
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _preference(font: Any) -> tuple[bool, bool, str]:
    return font.style != "normal", "Sans" not in font.name, font.name


@functools.cache
def _characters_of(font_file: str) -> frozenset[int]:
    try:
        return frozenset(extras.require("matplotlib.font_manager", "plot").get_font(font_file).get_charmap())
    except (OSError, RuntimeError):  # it was removed since matplotlib listed it, or is not a font that it can read
        return frozenset()

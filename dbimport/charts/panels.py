"""What a chart shows: a panel for each tag, and a line for each run or group. Nothing here draws."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import numpy as np

from dbimport.charts import lines
from dbimport.charts.lines import BandKind, Line, Spread, Viewport
from dbimport.common.arrays import Array
from dbimport.common.remarks import Remarks, first_few
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import grouping
from dbimport.runs.grouping import Classifier, Group, Grouping, Groups, Members, Traits
from dbimport.runs.matching import names_matching
from dbimport.runs.selection import Selection, chosen_runs, tags_among
from dbimport.series import curves, groups
from dbimport.series.curves import Span
from dbimport.series.groups import Averaging, Bins
from dbimport.series.sources import Sources
from dbimport.series.tracing import Tracer, Tracing
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import TagRow, tags_of

MAX_PANELS = 24

_CROWDED_POINTS = 300  # of a run in view; a band through more would be mostly noise
_POINTS_IN_A_BIN = 10
_MOST_BINS = 150  # unless more are asked for
_BAND_ROOM = 0.15  # how far a band may stretch the axis beyond the runs' own values, as a share of their range
_MARGIN = 0.04


class NothingToDrawError(NoMatchError):
    """The chosen tags have no points in view."""


@dataclass(frozen=True)
class Design:
    """All that decides a chart's numbers."""

    tracing: Tracing = field(default_factory=Tracing)
    grouping: Grouping = field(default_factory=Grouping)
    averaging: Averaging = field(default_factory=Averaging)
    band: BandKind = "ci"
    panel_by: tuple[str, ...] = ()  # globs of settings
    viewport: Viewport = field(default_factory=Viewport)
    has_envelopes: bool = False  # around groups whose smoothing or bins could hide a spike

    def __post_init__(self) -> None:
        if self.band not in get_args(BandKind):
            raise UsageError("The band is 'ci', 'std' or 'range'.")


class Panel(NamedTuple):
    tag: str
    facet: str  # what its runs share, if panels go by settings
    lines: list[Line]
    bins: int | None  # within which its runs were averaged


class Chart(NamedTuple):
    panels: list[Panel]
    x: str  # "step", "time" or a tag
    line_names: list[str]  # in the order that gives them their colours; it may have lines that are not drawn

    remarks: Remarks


class _PanelKey(NamedTuple):
    tag: str
    is_of_histograms: bool
    facet: str


def chart(state: Snapshot, selection: Selection, design: Design) -> Chart:
    scalars, histograms = _chosen_tags(state, selection)
    if histograms and design.grouping.is_given:
        raise UsageError("Histograms are drawn for each run, and cannot be grouped.")
    tags = scalars + histograms
    if design.grouping.is_given:
        tracer, tags = groups.counting_each_job_once(state, tags, selection.points, design.tracing)
    else:
        tracer = Tracer(Sources(state), tags, selection.points, design.tracing)
    runs = {tag.run for tag in tags}
    classifier = Classifier(state, runs, design.panel_by, design.grouping.regex)
    facets = {run: Traits(classifier.traits(run)) for run in runs}
    if design.grouping.is_given:
        found = Groups(state, tags, design.grouping.apart_from(classifier.captures))
        members = found.members()
        known = found.of_all_runs()
    else:
        members = [Members(tag.run.experiment, tag.run.name, {}, tag.name, [tag]) for tag in tags]
        known = [Group(run.experiment, run.name) for run in state.runs()]
    experiments = {group.experiment for group in members}

    def name_of(group: Group | Members) -> str:
        return f"{group.experiment}/{group.name}" if len(experiments) > 1 else group.name

    of_histograms = set(histograms)
    contents: dict[_PanelKey, dict[str, list[TagRow]]] = defaultdict(lambda: defaultdict(list))
    orders = {}
    for group in members:
        for tag in group.tags:
            key = _PanelKey(tag.name, tag in of_histograms, facets[tag.run].title)
            contents[key][name_of(group)].append(tag)
            orders[key] = (key.tag, key.is_of_histograms, facets[tag.run].order)
    if len(contents) > MAX_PANELS:
        raise UsageError(f"That would be {len(contents)} panels, and {MAX_PANELS} fit. Choose fewer tags.")
    pooled_over = ""
    if design.grouping.is_given:
        pools = (its_tags for content in contents.values() for its_tags in content.values())
        pooled_over = first_few(grouping.warn_of_unlike(state, pools, design.grouping.regex), 2)

    panels = [_panel(key, contents[key], tracer, design) for key in sorted(contents, key=orders.__getitem__)]
    panels = [
        panel._replace(lines=[line._replace(averages_over=pooled_over) for line in panel.lines])
        for panel in panels
        if panel.lines
    ]
    if not panels:
        raise NothingToDrawError("The selection has no points to plot.")
    names = [name_of(group) for group in known if group.experiment in experiments]
    names += [line.name for panel in panels for line in panel.lines]
    if not design.averaging.bins and (most := max(panel.bins or 0 for panel in panels)):
        state.remarks.note(f"Each run was averaged in up to {most} bins. --bins N or --grid N chooses otherwise.")
    return Chart(panels, design.tracing.x, list(dict.fromkeys(names)), state.remarks)


def _chosen_tags(state: Snapshot, selection: Selection) -> tuple[list[TagRow], list[TagRow]]:
    """The scalars and the histograms. A glob stands for histograms only if it matches no scalar."""
    runs = chosen_runs(state, selection)
    histogram_names = {tag.name for tag in tags_of(state, runs, "histogram")} if selection.tags else set()
    of_histograms = [glob for glob in selection.tags if names_matching(histogram_names, [glob])]
    if of_histograms:
        scalar_names = {tag.name for tag in tags_of(state, runs, "scalar")}
        of_histograms = [glob for glob in of_histograms if not names_matching(scalar_names, [glob])]
    of_scalars = tuple(glob for glob in selection.tags if glob not in of_histograms)
    scalars = tags_among(state, runs, of_scalars, "scalar") if of_scalars or not selection.tags else []
    return scalars, tags_among(state, runs, tuple(of_histograms), "histogram") if of_histograms else []


def _panel(key: _PanelKey, members: dict[str, list[TagRow]], tracer: Tracer, design: Design) -> Panel:
    all_tags = [tag for tags in members.values() for tag in tags]
    bins = None if key.is_of_histograms else _bins(all_tags, tracer, design)

    def line(name: str, tags: list[TagRow]) -> Line | None:
        if key.is_of_histograms:
            return lines.of_histograms(name, tags[0], tracer)
        if not design.grouping.is_given and bins:
            return lines.of_binned_run(name, tags[0], tracer, bins)
        if not design.grouping.is_given:
            return lines.of_run(name, tags[0], tracer, design.viewport)
        if bins:
            averaged = groups.binned(tags, tracer, bins, design.averaging.confidence)
        else:
            averaged = lines.interpolated(tags, tracer, design.averaging, design.viewport.zoom)
        if not averaged:
            return None
        mean = lines.of_group(name, averaged, design.band)
        if design.has_envelopes and (bins or tracer.smoothing):
            columns = bins or Bins.over(curves.span_of(mean.x), min(len(mean.x), _MOST_BINS), design.viewport.log_x)
            return mean._replace(envelope=lines.envelope(tags, tracer, columns))
        return mean

    drawn = [found for name, tags in members.items() if (found := line(name, tags))]
    return Panel(key.tag, key.facet, drawn, len(bins.centres) if bins else None)


def _bins(tags: list[TagRow], tracer: Tracer, design: Design) -> Bins | None:
    """Those asked for, or some for groups whose runs have more points in view than a picture can tell apart."""
    asked_for = design.averaging.bins
    if not asked_for and (not design.grouping.is_given or design.averaging.grid):
        return None
    typical = statistics.median(map(tracer.count, tags))
    if not asked_for and typical <= _CROWDED_POINTS:
        return None
    in_view = tracer.extent(tags).within(design.viewport.zoom)
    if asked_for:
        return Bins.over(in_view, asked_for, design.viewport.log_x)
    typical *= _share(in_view, tracer.uncropped().extent(tags))
    if typical <= _CROWDED_POINTS:
        return None
    return Bins.over(in_view, min(_MOST_BINS, int(typical / _POINTS_IN_A_BIN)), design.viewport.log_x)


def _share(part: Span, whole: Span) -> float:
    return (part.high - part.low) / (whole.high - whole.low) if whole.high > whole.low else 0.0


def y_limits(lines: list[Line], log: bool) -> Span | None:
    """All the means, and the bands as far as they stay near the runs' values. None: any range that fits will do.

    The interval of two runs reaches 13 standard errors each way. An axis that fitted it would flatten the means.
    """
    spreads = [line.spread for line in lines if line.spread]
    if not spreads:
        return None
    means = _on_scale([line.y for line in lines], log)
    values = _on_scale([edge[_is_telling(spread)] for spread in spreads for edge in spread.extremes], log)
    edges = _on_scale([edge[_is_telling(spread)] for spread in spreads for edge in spread.band], log)
    if not len(means) or not len(values):
        return None
    room = _BAND_ROOM * np.ptp(values)
    floor = values.min() - room
    if values.min() >= 0 and not log:
        floor = max(floor, 0)
    shown = np.concatenate([means, edges.clip(floor, values.max() + room)])
    margin = _MARGIN * np.ptp(shown)
    if not margin:
        return None
    limits = np.array([shown.min() - margin, shown.max() + margin])
    return Span(*(10**limits if log else limits))


def _is_telling(spread: Spread) -> Array:
    """Not where runs have dropped out and left only two."""
    return spread.is_complete | (spread.n > 2)


def _on_scale(parts: list[Array], log: bool) -> Array:
    """The values that the axis can show, as it measures them."""
    values: Array = np.concatenate(parts)
    values = values[np.isfinite(values)]
    if log:
        values = np.log10(values[values > 0])
    return values

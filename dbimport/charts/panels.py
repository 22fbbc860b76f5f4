"""Makes a chart: a panel for each tag and facet, and in it a line for each run or group."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from dbimport.charts import looks
from dbimport.charts.figures import Chart, Design, Panel
from dbimport.charts.scales import NO_LIMITS
from dbimport.charts.scatters import Scatter
from dbimport.charts.traces import HISTOGRAMS, Traces
from dbimport.common.remarks import first_few
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import grouping
from dbimport.runs.grouping import Classifier, Groups, Members, Traits
from dbimport.runs.selection import Selection, chosen_runs
from dbimport.series import choosing
from dbimport.series.functions import Type
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow

MAX_PANELS = 48

_BANDS = {"ci": "its {:g}% confidence interval", "std": "one standard deviation", "range": "the lowest and highest run"}


class NothingToDrawError(NoMatchError):
    """The chosen tags have no points."""


class _PanelKey(NamedTuple):
    tag: str
    is_of_histograms: bool
    facet: str


def chart(state: Snapshot, selection: Selection, design: Design) -> Chart:
    chosen = chosen_runs(state, selection)
    source = _source(state, chosen, selection, design)
    runs = {tag.run for tag in source.tags}
    if not runs:
        raise NothingToDrawError("The selection has no points to plot.")
    classifier = Classifier(state, runs, design.panel_by, design.grouping.regex)
    facets = {run: Traits(classifier.traits(run)) for run in runs}
    groups = None
    members = [Members(tag.run.experiment, tag.run.name, {}, tag.name, [tag]) for tag in source.tags]
    if design.grouping.is_given or isinstance(source, Scatter):
        groups = Groups(state, source.tags, design.grouping.apart_from(classifier.captures))
        members = groups.members()
    # A group has one name, and so one colour, in panels that keep its experiments apart.
    in_facets = {(facets[run].title if groups else "", run.experiment) for run in runs}
    names_experiments = len(in_facets) > len({facet for facet, _ in in_facets})

    def name_of(experiment: str, name: str) -> str:
        return f"{experiment}/{name}" if names_experiments else name

    contents: dict[_PanelKey, dict[str, list[TagRow]]] = defaultdict(lambda: defaultdict(list))
    orders = {}
    for group in members:
        for tag in group.tags:
            key = _PanelKey(tag.name, tag.plugin == HISTOGRAMS, facets[tag.run].title)
            contents[key][name_of(group.experiment, group.name)].append(tag)
            orders[key] = (key.tag, key.is_of_histograms, facets[tag.run].order)
    if len(contents) > MAX_PANELS:
        fewer = "panels by a setting with fewer values" if design.panel_by else "fewer tags"
        raise UsageError(f"That would be {len(contents)} panels, and {MAX_PANELS} fit. Choose {fewer}.")
    panels = _panels(state, source, {key: contents[key] for key in sorted(contents, key=orders.__getitem__)}, design)

    if groups:
        experiments = {run.experiment for run in runs}
        known = [run for run in state.once(looks.in_order_of_arrival) if run.experiment in experiments]
        names = {run: name_of(run.experiment, name) for run, name in groups.names_of(known).items()}
        by_name = looks.assign(names.values(), {names[run] for run in chosen if run in names})
    else:
        by_name = {
            name_of(run.experiment, run.name): look for run, look in looks.of_runs(state, chosen).items() if run in runs
        }
    drawn = {line.name for panel in panels.values() for line in panel.lines}
    in_order = (name_of(group.experiment, group.name) for group in members)
    notes = _notes(list(panels.values()), design)
    if isinstance(source, Traces) and groups and design.scales.ylim == NO_LIMITS:
        for key, panel in panels.items():
            notes += filter(None, [source.beyond_the_axis(panel, [t for ts in contents[key].values() for t in ts])])
    return Chart(
        list(panels.values()), design, {name: by_name[name] for name in in_order if name in drawn}, notes, state.remarks
    )


def _source(state: Snapshot, runs: list[RunRow], selection: Selection, design: Design) -> Traces | Scatter:
    numbers = [term for term in choosing.formulas_among(state, runs, selection.tags) if not term.is_curve]
    if not numbers:
        return Traces(state, runs, selection, design)
    asked = choosing.terms_among(state, runs, selection.tags, Type.EITHER)
    if curves := [term for term in asked if term.is_curve]:
        raise UsageError(f"{curves[0].text} is a curve and {numbers[0].text} a number, so they cannot share an x.")
    return Scatter(state, runs, asked, selection.points, design)


def _panels(
    state: Snapshot, source: Traces | Scatter, contents: dict[_PanelKey, dict[str, list[TagRow]]], design: Design
) -> dict[_PanelKey, Panel]:
    """One that the zoom leaves empty is kept, to say so."""
    pooled_over = ""
    if design.grouping.is_given or isinstance(source, Scatter):
        pools = (pool for members in contents.values() for tags in members.values() for pool in source.pools(tags))
        pooled_over = first_few(grouping.warn_of_unlike(state, pools, design.grouping.regex), 2)
    panels = {}
    for key, members in contents.items():
        content = source.content(members)
        lines = [line._replace(averages_over=pooled_over) for line in content.lines]
        if lines or design.scales.xlim != NO_LIMITS:
            panels[key] = Panel.of(key.tag, key.facet, content._replace(lines=lines), design)
    if not panels:
        raise NothingToDrawError("The selection has no points to plot.")
    return panels


def _notes(panels: list[Panel], design: Design) -> list[str]:
    lines = [line for panel in panels for line in panel.lines]
    spreads = [line.spread for line in lines if line.spread]
    bins = max(panel.bins or 0 for panel in panels)
    band = _BANDS[design.band].format(design.averaging.confidence * 100)
    applying = {
        "A dot is a run.": any(line.dots for line in lines),
        f"A line is a mean, in a band of {band}.": spreads,
        "Dotted where it has fewer runs.": any(not spread.is_complete.all() for spread in spreads),
        f"Smoothed by {design.tracing.smoothing:g}.": design.tracing.smoothing,
        f"Each run was averaged in up to {bins} bins.": bins,
        "Faint: as logged.": any(line.raw is not None for line in lines),
        "Gaps: no finite value.": any(not np.isfinite(line.y).all() for line in lines),
        "The point at 0 is left out.": design.scales.log_x and any((line.x == 0).any() for line in lines),
    }
    return [note for note, applies in applying.items() if applies]

"""The lines of curves and histograms: one for each run, or the mean of each group."""

import math
import statistics

from dbimport.charts import lines
from dbimport.charts.figures import Content, Design, Panel
from dbimport.charts.lines import Line
from dbimport.errors import UsageError
from dbimport.runs.matching import names_matching
from dbimport.runs.selection import Selection, tags_among
from dbimport.series import choosing, groups
from dbimport.series.curves import Span
from dbimport.series.groups import Bins
from dbimport.series.sources import Sources
from dbimport.series.tracing import Tracer
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow, scalar_names, scalar_tags_named, tags_of
from dbimport.store.scalars import reading

HISTOGRAMS = "histograms"
"""Their plugin."""

_CROWDED_POINTS = 300  # of a run in view; a band through more would be mostly noise
_POINTS_IN_A_BIN = 10
_MOST_BINS = 150  # unless more are asked for


class Traces:
    """`tags` are those that can be drawn."""

    def __init__(self, state: Snapshot, runs: list[RunRow], selection: Selection, design: Design) -> None:
        self._design = design
        self.tags = _chosen_tags(state, runs, selection.tags)
        if not design.grouping.is_given:
            self._tracer = Tracer(Sources(state), self.tags, selection.points, design.tracing)
        elif any(tag.plugin == HISTOGRAMS for tag in self.tags):
            raise UsageError("Histograms are drawn for each run, and cannot be grouped.")
        else:
            self._tracer, self.tags = groups.counting_each_job_once(state, self.tags, selection.points, design.tracing)

    def pools(self, tags: list[TagRow]) -> list[list[TagRow]]:
        """Those that are averaged together."""
        return [tags]

    def content(self, members: dict[str, list[TagRow]]) -> Content:
        all_tags = [tag for tags in members.values() for tag in tags]
        bins = None if all_tags[0].plugin == HISTOGRAMS else self._bins(all_tags)
        drawn = [line for name, tags in members.items() if (line := self._line(name, tags, bins))]
        return Content(drawn, len(bins.centres) if bins else None)

    def beyond_the_axis(self, panel: Panel, tags: list[TagRow]) -> str | None:
        """A mean can hide the spike of one run. It is said if it lies further out than the axis is long."""
        low, high = panel.y_limits
        distances = {}
        stored = list(filter(self._tracer.sources.is_as_stored, tags))
        for which in ("min", "max"):
            for tag, point in reading.landmarks(stored, which, self._tracer.wanted.orphans).items():
                is_in_view = not self._tracer.axis.is_step or panel.x_limits.low <= point.step <= panel.x_limits.high
                if is_in_view and math.isfinite(point.value):
                    text = f"{tag.run.name} logged {point.value:.4g} at step {point.step:,}, far beyond the axis."
                    distances[text] = max(point.value - high, low - point.value)
        farthest = max(distances, key=distances.__getitem__, default=None)
        return farthest if farthest and distances[farthest] > high - low else None

    def _line(self, name: str, tags: list[TagRow], bins: Bins | None) -> Line | None:
        design = self._design
        tracer = self._tracer
        if tags[0].plugin == HISTOGRAMS:
            return lines.of_histograms(name, tags[0], tracer)
        if not design.grouping.is_given and bins:
            return lines.of_binned_run(name, tags[0], tracer, bins)
        if not design.grouping.is_given:
            return lines.of_run(name, tags[0], tracer, design.viewport)
        if bins:
            averaged = groups.binned(tags, tracer, bins, design.averaging.confidence)
        else:
            averaged = lines.interpolated(tags, tracer, design.averaging, design.viewport.zoom)
        return averaged and lines.of_group(name, averaged, design.band)

    def _bins(self, tags: list[TagRow]) -> Bins | None:
        """Those asked for, or some for groups whose runs have more points in view than a picture can tell apart."""
        design = self._design
        tracer = self._tracer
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


def _chosen_tags(state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...]) -> list[TagRow]:
    """A glob stands for histograms only if it matches no scalar."""
    are_scalars = all(scalar_tags_named(state, runs, name) for name in patterns)
    histogram_names = set() if are_scalars else {tag.name for tag in tags_of(state, runs, "histogram")}
    of_histograms = [glob for glob in patterns if names_matching(histogram_names, [glob])]
    if of_histograms:
        known = scalar_names(state, runs)
        of_histograms = [glob for glob in of_histograms if not names_matching(known, [glob])]
    of_scalars = tuple(glob for glob in patterns if glob not in of_histograms)
    scalars = choosing.curves_among(state, runs, of_scalars) if of_scalars or not patterns else []
    return scalars + (tags_among(state, runs, tuple(of_histograms), "histogram") if of_histograms else [])

"""Curves averaged across seeds. Each run is first reduced to one value at each x, by interpolation or in bins.

Interpolation weighs each value by the gaps beside it, so it overweights long episodes. In a bin each point counts once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.errors import UsageError
from dbimport.runs import jobs
from dbimport.runs.selection import some_of
from dbimport.series import curves, statistics
from dbimport.series.curves import Curve, Span
from dbimport.series.sources import Sources
from dbimport.series.statistics import Statistics
from dbimport.series.tracing import Chunk, Tracer, Tracing
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import PointFilter, TagRow

_MAX_BINS = 1_000_000


class Means(NamedTuple):
    """Each has a value for each bin."""

    values: Array  # NaN where the run has no point, or one that is not finite
    counts: Array

    @property
    def has_non_finite(self) -> bool:
        return bool(np.isnan(self.values[self.counts > 0]).any())


class Bins(NamedTuple):
    """Each includes its lower edge, and the last also its upper one."""

    edges: Array

    @classmethod
    def over(cls, span: Span, count: int, log: bool = False) -> "Bins":
        """With `log`, they are equal on a logarithmic axis. That begins at 1 if `span` does not begin above 0."""
        if span.low > span.high:
            return cls(np.zeros(1))
        if span.low == span.high:
            count = 1
        low = span.low if span.low > 0 else min(1, span.high / count)
        if log and low > 0:
            return cls(np.geomspace(low, span.high, count + 1))
        return cls(np.linspace(float(span.low), float(span.high), count + 1))

    @property
    def centres(self) -> Array:
        return (self.edges[:-1] + self.edges[1:]) / 2  # type: ignore[no-any-return]

    def means(self, chunks: Iterable[Chunk]) -> Means:
        size = len(self.edges) - 1
        sums = np.zeros(size)
        counts = np.zeros(size, np.int64)
        for chunk in chunks if size else ():
            inside = chunk.only(Span(self.edges[0], self.edges[-1]).holds(chunk.x))
            numbers = np.searchsorted(self.edges[1:-1], inside.x, side="right")
            with np.errstate(invalid="ignore"):  # about infinities of both signs
                sums += np.bincount(numbers, inside.y, size)
            counts += np.bincount(numbers, minlength=size)
        values = sums / np.maximum(counts, 1)
        return Means(np.where(np.isfinite(values) & (counts > 0), values, np.nan), counts)


@dataclass(frozen=True)
class Averaging:
    """How the curves of a group become one. With neither `grid` nor `bins`, it has every x that any run has."""

    confidence: float = 0.95
    grid: int | None = None  # how many evenly spaced x
    bins: int | None = None

    def __post_init__(self) -> None:
        statistics.check_confidence(self.confidence)
        if self.grid is not None and self.grid < 2:
            raise UsageError("A grid needs at least two steps.")
        if self.bins is not None and not 1 <= self.bins <= _MAX_BINS:
            raise UsageError(f"The number of bins goes from 1 to {_MAX_BINS:,}.")
        if self.grid and self.bins:
            raise UsageError("Give a grid or bins, not both.")


class Averaged(NamedTuple):
    x: Array
    statistics: Statistics


class Functions(NamedTuple):
    """The whole curves of a group's runs, none of them empty, and the part of the axis that was chosen."""

    curves: list[Curve]
    chosen: Span

    def grid(self, size: int | None) -> Array:
        """Every chosen x that any curve has, or else `size` evenly spaced ones. A single chosen x is itself."""
        low, high = self.chosen.within(curves.around(Span(c.x[0].item(), c.x[-1].item()) for c in self.curves))
        if low > high:
            return np.empty(0)
        dtype = self.curves[0].x.dtype
        if low == high:
            return np.array([low], dtype)
        if not size:
            return np.unique(np.concatenate([curve.x[Span(low, high).holds(curve.x)] for curve in self.curves]))
        even = np.linspace(low, high, size)
        return np.unique((even.round() if dtype.kind == "i" else even).astype(dtype))

    def averaged(self, grid: Array, confidence: float) -> Averaged | None:
        return Averaged(grid, statistics.across_curves(self.curves, grid, confidence)) if len(grid) else None


def counting_each_job_once(
    state: Snapshot, tags: list[TagRow], wanted: PointFilter, tracing: Tracing
) -> tuple[Tracer, list[TagRow]]:
    """The tags that groups can count, and their tracer."""
    runs, earlier = jobs.count_once(state, sorted({tag.run for tag in tags}))
    sources = Sources(state, earlier)
    tags = sources.of_jobs(tags, runs)
    tracer = Tracer(sources, tags, wanted, tracing)
    return tracer, tracer.without_doubtful(tags)


def functions(tags: list[TagRow], tracer: Tracer) -> Functions:
    traces = {tag: tracer.function(tag) for tag in tags}
    chosen = curves.around(trace.chosen for trace in traces.values())
    read = {tag: trace.curve for tag, trace in traces.items() if len(trace.curve.x)}
    _warn_of_non_finite(
        tracer, [tag for tag, curve in read.items() if chosen.holds(curve.x[~np.isfinite(curve.y)]).any()]
    )
    return Functions(list(read.values()), chosen)


def binned(tags: list[TagRow], tracer: Tracer, bins: Bins, confidence: float) -> Averaged | None:
    """Bins in which no run has a point are left out."""
    means = {tag: bins.means(tracer.chunks(tag)) for tag in tags}
    _warn_of_non_finite(tracer, [tag for tag, its_means in means.items() if its_means.has_non_finite])
    is_used = np.any([its_means.counts for its_means in means.values()], axis=0)
    if not is_used.any():
        return None
    table = np.array([its_means.values[is_used] for its_means in means.values()])
    return Averaged(bins.centres[is_used], statistics.across_rows(table, confidence))


def _warn_of_non_finite(tracer: Tracer, affected: list[TagRow]) -> None:
    if affected:
        tracer.remarks.warn(
            f"{affected[0].name!r} is NaN or infinite in {len(affected)} run(s), which are left out of their group at "
            f"those steps: {some_of([tag.run for tag in affected])}."
        )

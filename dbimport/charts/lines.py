"""One line of a chart: a run's curve, a group's mean with its band, or a run's histograms as quantiles."""

import math
from typing import Literal, NamedTuple

import numpy as np

from dbimport.common.arrays import POINT, Array
from dbimport.series import arrays, groups, statistics
from dbimport.series.curves import EVERYWHERE, Curve, Span
from dbimport.series.groups import Averaged, Averaging, Bins
from dbimport.series.tracing import Chunk, Tracer
from dbimport.store.read import items
from dbimport.store.read.snapshot import RunRow
from dbimport.store.read.tags import TagRow

BandKind = Literal["ci", "std", "range"]

_MAX_GRID = 5000  # more x than a picture has pixels
_RAGGED_SHARE = 0.05  # of a line's length: the most that is cut from an end because runs log at different steps
QUANTILE_PAIRS = ((0.0, 1.0), (0.05, 0.95), (0.25, 0.75))
_THINNED_TOGETHER = 1 << 19  # points
_KEPT_PER_COLUMN = 4


class Band(NamedTuple):
    low: Array
    high: Array


class Spread(NamedTuple):
    """What a group's line has besides its mean. Each array has a value for each x."""

    n: Array
    band: Band
    extremes: Band  # of the runs' own values

    @property
    def is_complete(self) -> Array:
        """Where no run has dropped out. Elsewhere the mean jumps as runs come and go."""
        return self.n == self.n.max()  # type: ignore[no-any-return]

    @property
    def partial_with_neighbours(self) -> Array:
        """Where some run has dropped out, and one x more on each side, so that the two parts of a line meet."""
        is_partial = ~self.is_complete
        widened = is_partial.copy()
        widened[1:] |= is_partial[:-1]
        widened[:-1] |= is_partial[1:]
        return widened


class Dots(NamedTuple):
    """A number of each run, against another."""

    x: Array
    y: Array
    runs: list[RunRow]


class Line(NamedTuple):
    name: str  # of its run or group, and the same in every panel
    x: Array
    y: Array
    raw: Array | None = None  # a run's values before smoothing
    steps: Array | None = None  # of a run's points
    spread: Spread | None = None
    quantiles: tuple[Band, ...] = ()  # around a histogram's median, the widest first
    run: RunRow | None = None  # unless it is a group's
    dots: Dots | None = None  # of which it is the mean
    averages_over: str = ""  # the settings that a group's runs differ in, besides seeds

    @property
    def label(self) -> str:
        return label_of([self])


def label_of(namesakes: list[Line]) -> str:
    """Of a line, or of the lines that one group has in several panels."""
    name = namesakes[0].name
    counts = [n for line in namesakes if line.spread for n in np.unique(line.spread.n).tolist()]
    if not counts:
        return name
    most = max(counts)
    fewest = min(filter(None, counts), default=0)
    over = f", over {namesakes[0].averages_over}" if namesakes[0].averages_over else ""
    return f"{name} (n={most}{over})" if fewest == most else f"{name} (n={fewest}-{most}{over})"


class Viewport(NamedTuple):
    """What can be seen of the x axis."""

    columns: int = 1500
    log_x: bool = False
    zoom: Span = EVERYWHERE


def of_run(name: str, tag: TagRow, tracer: Tracer, viewport: Viewport) -> Line | None:
    """It never holds much more of the curve than a picture shows."""
    thinned: list[Chunk] = []
    waiting: list[Chunk] = []
    waiting_points = 0
    for chunk in tracer.chunks(tag):
        waiting.append(chunk.placed())
        waiting_points += len(chunk.x)
        if waiting_points >= _THINNED_TOGETHER:
            thinned.append(_thin(waiting, viewport, bool(tracer.smoothing)))
            waiting = []
            waiting_points = 0
    if not (thinned or waiting):
        return None
    points, x, y, _ = _thin(thinned + waiting, viewport, bool(tracer.smoothing))
    if not len(x):
        return None
    return Line(name, x, y, points["value"] if tracer.smoothing else None, points["step"], run=tag.run)


def _thin(chunks: list[Chunk], viewport: Viewport, is_smoothed: bool) -> Chunk:
    """It keeps what the smoothed line needs, and what the values as logged do."""
    points, x, y = (np.concatenate(parts) for parts in list(zip(*chunks, strict=True))[:3])
    seen = Chunk(points, x, y, orphaned=False).only(_in_view(x, viewport.zoom))
    kept = np.zeros(len(seen.x), bool)
    for values in [seen.y, seen.points["value"]] if is_smoothed else [seen.y]:
        kept[needed(Curve(seen.x, values), viewport.columns, viewport.log_x)] = True
    return seen.only(kept)


def _in_view(x: Array, zoom: Span) -> Array:
    """With the ends of each piece of the line that enters, leaves or crosses the view."""
    if zoom == EVERYWHERE:
        return np.ones(len(x), bool)
    side = (x > zoom.high).astype(np.int8) - (x < zoom.low)
    kept: Array = side == 0
    crosses = side[1:] != side[:-1]
    kept[1:] |= crosses
    kept[:-1] |= crosses
    return kept


def of_binned_run(name: str, tag: TagRow, tracer: Tracer, bins: Bins) -> Line | None:
    means = bins.means(tracer.chunks(tag))
    is_used = means.counts > 0
    return Line(name, bins.centres[is_used], means.values[is_used], run=tag.run) if is_used.any() else None


def of_histograms(name: str, tag: TagRow, tracer: Tracer) -> Line | None:
    logged = [(item.step, item.wall_time, _quantiles_of(item.data)) for item in items.items(tag, tracer.wanted)]
    if not logged:
        return None
    places = np.array([(step, math.nan if time is None else time, 0) for step, time, _ in logged], POINT)
    x = tracer.axis.placer(tag.run)(places)
    is_placed = ~np.isnan(x)
    median, *edges = np.array([found for _, _, found in logged])[is_placed].T
    bands = tuple(Band(low, high) for low, high in zip(edges[::2], edges[1::2], strict=True))
    return Line(name, x[is_placed], median, quantiles=bands, run=tag.run) if is_placed.any() else None


def _quantiles_of(stored: str) -> Array:
    return statistics.quantiles(arrays.buckets(stored), [0.5, *(share for pair in QUANTILE_PAIRS for share in pair)])


def interpolated(tags: list[TagRow], tracer: Tracer, averaging: Averaging, zoom: Span) -> Averaged | None:
    read = groups.functions(tags, tracer)
    if not read.curves:
        return None
    if zoom == EVERYWHERE:
        read = read._replace(chosen=read.chosen.within(_without_ragged_ends(read.curves)))
    grid = read.grid(None)
    grid = grid[_in_view(grid, zoom)]
    if averaging.grid or len(grid) > _MAX_GRID:
        grid = read._replace(chosen=read.chosen.within(zoom)).grid(min(averaging.grid or _MAX_GRID, _MAX_GRID))
    return read.averaged(grid, averaging.confidence)


def of_group(name: str, averaged: Averaged, band: BandKind) -> Line:
    found = averaged.statistics
    bands = {
        "ci": Band(found.ci_low, found.ci_high),
        "std": Band(found.mean - found.std, found.mean + found.std),
        "range": Band(found.min, found.max),
    }
    return Line(name, averaged.x, found.mean, spread=Spread(found.n, bands[band], bands["range"]))


def _without_ragged_ends(members: list[Curve]) -> Span:
    """Runs that log at irregular steps all end at different ones, and the mean of the last few would be a hook.

    A run has reached an end if it is nearer to it than its own longest gap. The line stops with the first of those.
    """
    first = min(curve.x[0].item() for curve in members)
    last = max(curve.x[-1].item() for curve in members)
    low = first
    high = last
    for curve in members:
        reach = min(np.diff(curve.x.astype(float)).max(initial=0), _RAGGED_SHARE * (last - first))
        if curve.x[0].item() - first < reach:
            low = max(low, curve.x[0].item())
        if last - curve.x[-1].item() < reach:
            high = min(high, curve.x[-1].item())
    return Span(low, high)


def needed(curve: Curve, columns: int, log_x: bool = False) -> Array:
    """The indices of these points in each column of pixels: the first, last, lowest, highest, and first that is not
    finite.

    The line through those covers the same pixels, so no spike is lost. A curve can be thinned in parts.
    """
    size = len(curve.x)
    if size <= _KEPT_PER_COLUMN * columns:
        return np.arange(size)
    starts = _column_starts(curve.x, columns, log_x)
    y = np.ascontiguousarray(curve.y)
    is_finite = np.isfinite(y)
    kept = [starts, starts[1:] - 1, np.array([size - 1])]
    if not is_finite.all():
        y = np.where(is_finite, y, np.nan)
        kept.append(_first_in_each(~is_finite, starts))
    sizes = np.diff(starts, append=size)
    for extreme in (np.fmin, np.fmax):
        kept.append(_first_in_each(y == extreme.reduceat(y, starts).repeat(sizes), starts))
    return np.unique(np.concatenate(kept))


def _column_starts(x: Array, columns: int, log_x: bool) -> Array:
    """Where the curve enters a column. If it goes back and forth, equal numbers of points stand in for columns."""
    if not (x[1:] >= x[:-1]).all():
        turns = np.flatnonzero(x[1:] < x[:-1]) + 1
        even = np.linspace(0, len(x), columns, endpoint=False).astype(np.int64)
        return np.union1d(even, turns) if len(turns) <= columns else even
    if log_x and x[-1] > 0:
        edges = np.geomspace(x[np.searchsorted(x, 0, side="right")], x[-1], columns)
    else:
        edges = np.linspace(x[0], x[-1], columns, endpoint=False)
    return np.union1d([0], np.searchsorted(x, edges.astype(x.dtype)).clip(max=len(x) - 1))


def _first_in_each(is_wanted: Array, starts: Array) -> Array:
    """The first wanted index at or after each start."""
    wanted = np.flatnonzero(is_wanted)
    firsts = np.searchsorted(wanted, starts)
    return wanted[firsts[firsts < len(wanted)]]

"""The one reader of curves. It gives a run's tag against its steps, the time or another tag, and smoothed.

A range of steps only crops a curve. Smoothing always starts at the run's first point, so the range changes no value.
"""

import copy
import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs.matching import no_match
from dbimport.runs.selection import some_of, warn_of_pruned
from dbimport.series import curves, smoothing
from dbimport.series.curves import Curve, Repeats, Span
from dbimport.store.read import tags
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import ALL_STEPS, PointFilter, TagRow
from dbimport.store.scalars import ahead, reading

STEP = "step"
TIME = "time"

Placer = Callable[[Array], Array]
"""Gives the x of each of a tag's POINTs, which it gets in written order. NaN: a point has no place on the axis."""

_EARLIEST_DATE = 1e8  # 1973. A lower wall time is on a clock of the job's own, such as a simulation's, or is unset.


class Axis:
    """The x axis of one answer. It is good for as long as the snapshot is."""

    def __init__(self, state: Snapshot, name: str, for_tags: list[TagRow]) -> None:
        self.name = name
        self._remarks = state.remarks
        self._tags: dict[RunRow, TagRow] = {}  # of that name
        self._latest: tuple[RunRow, Curve] | None = None
        self._has_warned = False
        if name not in (STEP, TIME):
            self._find_tags(state, sorted({tag.run for tag in for_tags}))

    @property
    def is_step(self) -> bool:
        return self.name == STEP

    def placer(self, tag: TagRow) -> Placer:
        if self.is_step:
            return lambda points: points["step"]
        if self.name == TIME:
            return _Stopwatch(tag)
        scale = self._scale(tag.run)
        if not len(scale.x):
            return lambda points: np.full(len(points), np.nan)
        return lambda points: np.interp(points["step"], scale.x, scale.y, left=np.nan, right=np.nan)

    def _find_tags(self, state: Snapshot, runs: list[RunRow]) -> None:
        self._tags = {tag.run: tag for tag in tags.scalar_tags_named(state, runs, self.name)}
        if runs and not self._tags:
            known = {STEP, TIME} | {tag.name for tag in tags.tags_of(state, runs, "scalar")}
            raise NoMatchError(no_match("x axis or scalar tag", self.name, known))
        warn_of_pruned(state, self._tags, {self.name})
        if lacking := [run for run in runs if run not in self._tags]:
            state.remarks.warn(f"{len(lacking)} run(s) have no {self.name!r}, and so no x: {some_of(lacking)}.")

    def _scale(self, run: RunRow) -> Curve:
        """The axis' own tag by step. The two tags are seldom logged together, so this is interpolated."""
        if run not in self._tags:
            return curves.joined([])
        if self._latest and self._latest[0] == run:
            return self._latest[1]
        parts = [Curve(found["step"], found["value"]) for found, _ in reading.stretches(self._tags[run], PointFilter())]
        logged = curves.one_per_x(curves.joined(parts), "last")
        finite = logged.only(np.isfinite(logged.y))
        scale = Curve(finite.x.astype(float), finite.y)
        if (np.diff(scale.y) < 0).any() and not self._has_warned:
            self._remarks.warn(f"{self.name!r} goes back in {run.name!r}, so points from different times share an x.")
            self._has_warned = True
        self._latest = (run, scale)
        return scale


class _Stopwatch:
    """Counts seconds from the run's first point on the same clock as the tag's own first points."""

    def __init__(self, tag: TagRow) -> None:
        self._starts = np.array(tags.first_scalar_times(tag))
        self._earliest = -np.inf  # of the times that are on the clock
        self._start: float | None = None

    def __call__(self, points: Array) -> Array:
        times = points["wall_time"]
        if self._start is None:
            if (np.isfinite(times) & (times >= _EARLIEST_DATE)).any():
                self._earliest = _EARLIEST_DATE
            candidates = np.concatenate([self._starts, times])
            self._start = float(candidates[self._is_on_the_clock(candidates)].min(initial=np.inf))
        return np.where(self._is_on_the_clock(times), times, np.nan) - self._start

    def _is_on_the_clock(self, times: Array) -> Array:
        return np.isfinite(times) & (times >= self._earliest)


@dataclass(frozen=True)
class Tracing:
    """What a caller asks for."""

    x: str = STEP  # or "time", or a tag
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.smoothing < 1:
            raise UsageError("Smoothing goes from 0 up to, but not including, 1.")


AS_LOGGED = Tracing()


class Chunk(NamedTuple):
    """Consecutive points of a tag, as POINTs, with their x and their smoothed values."""

    points: Array
    x: Array  # NaN where a point has no place
    y: Array
    orphaned: bool

    def only(self, kept: Array) -> "Chunk":
        return self if kept.all() else Chunk(self.points[kept], self.x[kept], self.y[kept], self.orphaned)

    def placed(self) -> "Chunk":
        return self if self.x.dtype.kind == "i" else self.only(~np.isnan(self.x))


class Trace(NamedTuple):
    """A whole run's curve, and the part of the axis on which its chosen steps lie."""

    curve: Curve
    chosen: Span


class Tracer:
    """Reads any of the tags that it was made for."""

    def __init__(self, state: Snapshot, tags: list[TagRow], wanted: PointFilter, tracing: Tracing) -> None:
        self._state = state
        self.remarks = state.remarks
        self.axis = Axis(state, tracing.x, tags)
        self.smoothing = tracing.smoothing
        self.wanted = wanted

    def chunks(self, tag: TagRow) -> Iterator[Chunk]:
        """The chosen points in written order, in parts of bounded size."""
        return self._traced(tag, reading.stretches(tag, self._to_read))

    def chunks_of_all(self, tags: list[TagRow]) -> Iterator[tuple[TagRow, Chunk]]:
        """As chunks() for one tag after another, but faster."""
        to_read = self._to_read
        for tag, its_own in itertools.groupby(ahead.stretches(self._state, tags, to_read), operator.itemgetter(0)):
            for chunk in self._traced(tag, (stretch for _, stretch in its_own)):
                yield tag, chunk

    def _traced(self, tag: TagRow, stretches: Iterator[reading.Stretch]) -> Iterator[Chunk]:
        place = self.axis.placer(tag)
        smooth = smoothing.Smoother(self.smoothing)
        is_cropped_late = self._to_read != self.wanted
        for found, orphaned in stretches:
            chunk = Chunk(found, place(found), smooth(found["value"]), orphaned)
            yield chunk.only(self.wanted.steps.holds(found["step"])) if is_cropped_late else chunk

    def curve(self, tag: TagRow) -> Curve:
        """The chosen points that have a place, in written order."""
        placed = (chunk.placed() for chunk in self.chunks(tag))
        return curves.joined([Curve(chunk.x.copy(), chunk.y.copy()) for chunk in placed])

    def function(self, tag: TagRow, repeats: Repeats) -> Trace:
        """The whole run with one value for each x, so that it can be interpolated. That is then smoothed."""
        place = self.axis.placer(tag)
        parts = []
        spans = []
        for found, orphaned in reading.stretches(tag, self._whole):
            chunk = Chunk(found, place(found), found["value"], orphaned).placed()
            parts.append(Curve(chunk.x.copy(), chunk.y.copy()))  # copies, which let the rest of the points go
            if not self.axis.is_step:
                spans.append(curves.span_of(chunk.x[self.wanted.steps.holds(chunk.points["step"])]))
        distinct = curves.one_per_x(curves.joined(parts), repeats)
        chosen = Span(*self.wanted.steps) if self.axis.is_step else curves.around(spans)
        return Trace(Curve(distinct.x, smoothing.smooth(distinct.y, self.smoothing)), chosen)

    def landmark(self, tag: TagRow, which: reading.Landmark) -> reading.StepValue | None:
        """Found without reading points. None if that takes reading them, or if there are none."""
        is_as_stored = self.axis.is_step and not self.smoothing and self.wanted.steps == ALL_STEPS
        return reading.landmark(tag, which, self.wanted.orphans) if is_as_stored else None

    def count(self, tag: TagRow) -> int:
        """Of its points at any step."""
        return reading.count(tag, self.wanted.orphans)

    def extent(self, tags: list[TagRow]) -> Span:
        """Of the chosen parts of all these."""
        if self.axis.is_step:
            ranges = (reading.step_range(tag, self.wanted.orphans) for tag in tags)
            return curves.around(Span(*steps) for steps in ranges if steps).within(Span(*self.wanted.steps))
        return curves.around(curves.span_of(chunk.placed().x) for tag in tags for chunk in self.chunks(tag))

    def uncropped(self) -> "Tracer":
        """The same, for all steps."""
        tracer = copy.copy(self)
        tracer.wanted = self._whole
        return tracer

    @property
    def _to_read(self) -> PointFilter:
        return self._whole if self.smoothing else self.wanted

    @property
    def _whole(self) -> PointFilter:
        return self.wanted._replace(steps=ALL_STEPS)

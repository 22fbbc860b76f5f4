"""The one reader of curves. It gives a run's tag against its steps, the time or another tag, and smoothed.

A range of steps only crops a curve. Smoothing always starts at the run's first point, so the range changes no value.
"""

import copy
import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.errors import UsageError
from dbimport.series import curves, smoothing
from dbimport.series.axes import STEP, Axis
from dbimport.series.curves import Curve, Repeats, Span
from dbimport.series.sources import Sources
from dbimport.store.read.tags import ALL_STEPS, PointFilter, TagRow
from dbimport.store.scalars import ahead, reading


@dataclass(frozen=True)
class Tracing:
    """What a caller asks for."""

    x: str = STEP  # or "time", "wall" or a tag
    smoothing: float = 0.0
    repeats: Repeats | None = None  # None: the caller has not said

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

    def __init__(self, sources: Sources, tags: list[TagRow], wanted: PointFilter, tracing: Tracing) -> None:
        self.sources = sources
        self.remarks = sources.state.remarks
        self.axis = Axis(sources, tracing.x, tags)
        self.repeats = tracing.repeats
        self.smoothing = tracing.smoothing
        self.wanted = wanted

    def chunks(self, tag: TagRow) -> Iterator[Chunk]:
        """The chosen points in written order, in parts of bounded size."""
        return self._traced(tag, self.sources.stretches(tag, self._to_read, self.repeats))

    def chunks_of_all(self, tags: list[TagRow]) -> Iterator[tuple[TagRow, Chunk]]:
        """As chunks() for one tag after another, but faster."""
        to_read = self._to_read
        if not all(map(self.sources.is_as_stored, tags)):
            yield from ((tag, chunk) for tag in tags for chunk in self.chunks(tag))
            return
        read_ahead = ahead.stretches(self.sources.state, tags, to_read)
        for tag, its_own in itertools.groupby(read_ahead, operator.itemgetter(0)):
            for chunk in self._traced(tag, (stretch for _, stretch in its_own)):
                yield tag, chunk

    def _traced(self, tag: TagRow, stretches: Iterator[reading.Stretch]) -> Iterator[Chunk]:
        place = self.axis.placer(tag.run)
        smooth = smoothing.Smoother(self.smoothing)
        is_cropped_late = self._to_read != self.wanted
        for found, orphaned in stretches:
            chunk = Chunk(found, place(found), smooth(found["value"]), orphaned)
            yield chunk.only(self.wanted.steps.holds(found["step"])) if is_cropped_late else chunk

    def curve(self, tag: TagRow) -> Curve:
        """The chosen points that have a place, in written order. With `repeats`, one for each x, in order of x."""
        if self.repeats:
            whole, chosen = self.function(tag)
            return whole.only(chosen.holds(whole.x))
        placed = (chunk.placed() for chunk in self.chunks(tag))
        return curves.joined([Curve(chunk.x.copy(), chunk.y.copy()) for chunk in placed])

    def function(self, tag: TagRow) -> Trace:
        """The whole run with one value for each x, so that it can be interpolated. That is then smoothed."""
        place = self.axis.placer(tag.run)
        parts = []
        spans = []
        for found, orphaned in self.sources.stretches(tag, self._whole, self.repeats):
            chunk = Chunk(found, place(found), found["value"], orphaned).placed()
            parts.append(Curve(chunk.x.copy(), chunk.y.copy()))  # copies, which let the rest of the points go
            if not self.axis.is_step:
                spans.append(curves.span_of(chunk.x[self.wanted.steps.holds(chunk.points["step"])]))
        distinct = curves.one_per_x(curves.joined(parts), self.repeats or "last")
        chosen = Span(*self.wanted.steps) if self.axis.is_step else curves.around(spans)
        return Trace(Curve(distinct.x, smoothing.smooth(distinct.y, self.smoothing)), chosen)

    def doubt(self, tag: TagRow) -> str | None:
        """Why no statistic can count this tag, if that is so."""
        return None if self.repeats else self.sources.doubt(tag)

    def without_doubtful(self, tags: list[TagRow]) -> list[TagRow]:
        doubts = {tag: self.doubt(tag) for tag in tags}
        for run, doubt in {tag.run: doubt for tag, doubt in doubts.items() if doubt}.items():
            self.remarks.warn(f"Left out: {run.name} {doubt}.")
        return [tag for tag in tags if not doubts[tag]]

    def has_landmarks(self, tag: TagRow) -> bool:
        """Whether its last, lowest and highest stored points are those of its curve."""
        is_plain = self.axis.is_step and not (self.smoothing or self.repeats) and self.wanted.steps == ALL_STEPS
        return is_plain and self.sources.is_as_stored(tag)

    def count(self, tag: TagRow) -> int:
        """Of its points at any step."""
        if self.sources.is_as_stored(tag):
            return reading.count(tag, self.wanted.orphans)
        return sum(len(stretch.points) for stretch in self.sources.stretches(tag, self._whole))

    def extent(self, tags: list[TagRow]) -> Span:
        """Of the chosen parts of all these."""
        return curves.around(span for span in map(self._extent_of, tags) if span.low <= span.high)

    def _extent_of(self, tag: TagRow) -> Span:
        if self.axis.is_step and self.sources.is_as_stored(tag):
            steps = reading.step_range(tag, self.wanted.orphans)
            return Span(*steps).within(Span(*self.wanted.steps)) if steps else curves.NOWHERE
        return curves.around(curves.span_of(chunk.placed().x) for chunk in self.chunks(tag))

    def uncropped(self) -> "Tracer":
        """The same, for all steps."""
        tracer = copy.copy(self)
        tracer.wanted = self._whole
        return tracer

    def unsmoothed(self) -> "Tracer":
        tracer = copy.copy(self)
        tracer.smoothing = 0
        return tracer

    @property
    def _to_read(self) -> PointFilter:
        return self._whole if self.smoothing else self.wanted

    @property
    def _whole(self) -> PointFilter:
        return self.wanted._replace(steps=ALL_STEPS)

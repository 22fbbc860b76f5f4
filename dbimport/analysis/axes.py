"""What a tag's values are laid out against: their steps, the time since their run began, or another tag."""

import logging
from collections.abc import Callable

import numpy as np

from dbimport.analysis import curves
from dbimport.analysis.curves import Curve
from dbimport.analysis.frames import Array
from dbimport.errors import NoMatchError
from dbimport.runs import pruned
from dbimport.runs.matching import no_match
from dbimport.runs.selection import some_of
from dbimport.store.read import tags
from dbimport.store.read.points import PointFilter
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow

logger = logging.getLogger(__name__)

STEP = "step"
TIME = "time"

Placer = Callable[[Array], Array]
"""Gives the x of each of a tag's POINTs, which it gets in written order. NaN: a point has no place on the axis."""

_EARLIEST_DATE = 1e8  # 1973. A lower wall time is on a clock of the job's own, such as a simulation's, or is unset.


class Axis:
    """The x axis of one answer. It is good for as long as the snapshot is."""

    def __init__(self, state: Snapshot, name: str, for_tags: list[TagRow]) -> None:
        self.name = name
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
        pruned.warn(state, ((run, self.name) for run in self._tags))
        if lacking := [run for run in runs if run not in self._tags]:
            logger.warning("%d run(s) have no %r, and so no x: %s.", len(lacking), self.name, some_of(lacking))

    def _scale(self, run: RunRow) -> Curve:
        """The axis' own tag by step. The two tags are seldom logged together, so this is interpolated."""
        if run not in self._tags:
            return curves.joined([])
        if self._latest and self._latest[0] == run:
            return self._latest[1]
        logged = curves.by_step(self._tags[run], PointFilter(), "last")
        finite = logged.only(np.isfinite(logged.y))
        scale = Curve(finite.x.astype(float), finite.y)
        if (np.diff(scale.y) < 0).any() and not self._has_warned:
            logger.warning("%r goes back in %r, so points from different times share an x.", self.name, run.name)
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

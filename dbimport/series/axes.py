"""Gives each point its x: its step, a time, or the value that another tag had then."""

import functools

import numpy as np

from dbimport.errors import NoMatchError
from dbimport.runs.matching import no_match
from dbimport.runs.selection import some_of, warn_of_pruned
from dbimport.series.matching import Matcher, Placer, Scale, Stopwatch
from dbimport.series.sources import Sources
from dbimport.store.read import tags
from dbimport.store.read.snapshot import RunRow
from dbimport.store.read.tags import PointFilter, TagRow

STEP = "step"
TIME = "time"
"""Seconds spent running: the waits between a job's files are left out."""
WALL = "wall"
"""Seconds since the run's first point."""


class Axis:
    """The x axis of one answer. It is good for as long as the snapshot is."""

    def __init__(self, sources: Sources, name: str, for_tags: list[TagRow]) -> None:
        self.name = name
        self._sources = sources
        self._of_run = functools.lru_cache(maxsize=1)(self._read_scale)
        self._times = functools.lru_cache(maxsize=1)(sources.times)
        self._has_warned = False
        if name in (TIME, WALL):
            self._check_times(sorted({tag.run for tag in for_tags}))
        elif name != STEP:
            self._check_tag(sorted({tag.run for tag in for_tags}))

    @property
    def is_step(self) -> bool:
        return self.name == STEP

    def placer(self, run: RunRow) -> Placer:
        """For one tag."""
        if self.is_step:
            return lambda points: points["step"]
        if self.name in (TIME, WALL):
            return Stopwatch(self._times(run), stops_for_waits=self.name == TIME)
        return Matcher(self._of_run(run))

    def _check_times(self, runs: list[RunRow]) -> None:
        if lacking := [run for run in runs if not self._times(run)]:
            self._sources.state.remarks.warn(
                f"{len(lacking)} run(s) have no wall times, and so no x: {some_of(lacking)}."
            )

    def _check_tag(self, runs: list[RunRow]) -> None:
        state = self._sources.state
        lacking = [run for run in runs if not self._sources.find(run, self.name)]
        if runs and lacking == runs:
            known = {STEP, TIME, WALL} | tags.scalar_names(state, runs)
            if any(self._sources.find(run, self.name) for run in state.runs()):
                raise NoMatchError(f"None of these runs logged {self.name!r}, so their points have no x.")
            raise NoMatchError(no_match("x axis or scalar tag", self.name, known))
        warn_of_pruned(state, runs, {self.name})
        if lacking:
            state.remarks.warn(f"{len(lacking)} run(s) have no {self.name!r}, and so no x: {some_of(lacking)}.")

    def _read_scale(self, run: RunRow) -> Scale | None:
        tag = self._sources.find(run, self.name)
        points = self._sources.points(tag, PointFilter()) if tag else None
        if points is None or not np.isfinite(points["value"]).any():
            return None
        scale = Scale(points[np.isfinite(points["value"])], is_counter=True)
        if any((np.diff(era.y) < 0).any() for era in scale.eras) and not self._has_warned:
            warning = f"{self.name!r} goes back in {run.name!r}, so points from different times share an x."
            self._sources.state.remarks.warn(warning)
            self._has_warned = True
        return scale

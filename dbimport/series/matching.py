"""Finds what another tag, or a clock, read when each of a tag's points was logged. Nothing here reads."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from dbimport.common.arrays import Array
from dbimport.series import curves
from dbimport.series.curves import Curve, Repeats
from dbimport.store.read.tags import TimeSpan

Placer = Callable[[Array], Array]
"""Gives the x of each of a tag's POINTs, which it gets in written order. NaN: a point has no place on the axis."""

_EARLIEST_DATE = 1e8  # 1973. A lower wall time is on a clock of the job's own, such as a simulation's, or is unset.
_OTHER_UNIT_SHARE = 0.4  # an evaluator may lag behind by less, and steps of two batches each differ by more


class Scale:
    """The other tag. In a counter, each time that its steps are reset while its values go on begins an *era*."""

    def __init__(self, points: Array, is_counter: bool, repeats: Repeats = "last") -> None:
        steps, times, values = points["step"].astype(float), points["wall_time"], points["value"]
        self.has_times = bool((times > 0).all() and (np.diff(times) >= 0).all() and times[-1] > times[0])
        is_reset = (np.diff(steps) < 0) & (np.diff(values) > 0) & (self.has_times and is_counter)
        starts = np.flatnonzero(is_reset) + 1
        parts = zip(np.split(steps, starts), np.split(values, starts), strict=True)
        self.eras = [curves.one_per_x(Curve(*part), repeats) for part in parts]
        self.era_times = (times[starts - 1] + times[starts]) / 2
        self.steps = steps
        self.by_time = Curve(times, values)

    def counts_like(self, points: Array) -> bool:
        """Whether these points' steps are in the same unit, as the wall times of both show."""
        times = self.by_time.x
        during = points[(points["wall_time"] >= times[0]) & (points["wall_time"] <= times[-1])]
        if not self.has_times or not len(during):
            return True
        expected = np.interp(during["wall_time"], times, self.steps)
        distances = np.abs(expected - during["step"])
        usual_gap = np.median(np.abs(np.diff(self.steps)))
        allowed = np.maximum(2 * usual_gap, _OTHER_UNIT_SHARE * np.maximum(np.abs(expected), np.abs(during["step"])))
        return bool(2 * (distances > allowed).sum() <= len(during))

    def at_steps(self, points: Array) -> Array:
        """The two tags are seldom logged together, so this is interpolated."""
        x = np.full(len(points), np.nan)
        numbers = np.searchsorted(self.era_times, points["wall_time"])
        for number in np.unique(numbers).tolist() if len(self.eras) > 1 else [0]:
            era = self.eras[number]
            is_its = numbers == number if len(self.eras) > 1 else slice(None)
            x[is_its] = np.interp(points["step"][is_its], era.x, era.y, left=np.nan, right=np.nan)
        return x

    def at_times(self, times: Array, usual_gap: float) -> Array:
        """A sparser tag takes the value last logged, as an evaluation follows its epoch. A denser one interpolates."""
        own_times, values = self.by_time
        if usual_gap < np.median(np.diff(own_times)):
            return np.interp(times, own_times, values, left=np.nan, right=np.nan)
        latest = np.searchsorted(own_times, times, "right") - 1
        return np.where((latest >= 0) & (times <= own_times[-1] + usual_gap), values[latest], np.nan)


class Matcher:
    """Places one tag on another. Its first points decide whether by step or by wall time."""

    def __init__(self, scale: Scale | None) -> None:
        self._scale = scale
        self._place: Placer | None = None

    def __call__(self, points: Array) -> Array:
        scale = self._scale
        if scale is None or not len(points):
            return np.full(len(points), np.nan)
        if self._place is None and scale.counts_like(points):
            self._place = scale.at_steps
        elif self._place is None:
            gap = float(np.median(np.diff(points["wall_time"]))) if len(points) > 1 else np.inf
            self._place = lambda later: scale.at_times(later["wall_time"], gap)
        return self._place(points)


class Stopwatch:
    """Counts seconds from the run's first point on the same clock as the tag's own first points."""

    def __init__(self, spans: list[TimeSpan], stops_for_waits: bool) -> None:
        self._spans = spans
        self._stops_for_waits = stops_for_waits
        self._earliest = -np.inf  # of the times that are on the clock
        self._start: float | None = None
        self._waits = np.empty((0, 2))  # when each began and ended

    def __call__(self, points: Array) -> Array:
        times = points["wall_time"]
        if self._start is None and len(times):
            self._set(times)
        waited = np.append(0, np.cumsum(self._waits[:, 1] - self._waits[:, 0]))
        before = waited[np.searchsorted(self._waits[:, 1], times, "right")]
        return np.where(self._is_on_the_clock(times), times, np.nan) - (self._start or 0) - before  # type: ignore[no-any-return]

    def _set(self, times: Array) -> None:
        if (np.isfinite(times) & (times >= _EARLIEST_DATE)).any():
            self._earliest = _EARLIEST_DATE
        spans = [span for span in self._spans if self._earliest <= span.first < np.inf]
        candidates = np.concatenate([[span.first for span in spans], times])
        self._start = float(candidates[self._is_on_the_clock(candidates)].min(initial=np.inf))
        if self._stops_for_waits:
            self._waits = np.array(_waits_between(spans)).reshape(-1, 2)

    def _is_on_the_clock(self, times: Array) -> Array:
        return np.isfinite(times) & (times >= self._earliest)


def _waits_between(spans: list[TimeSpan]) -> list[tuple[float, float]]:
    """A job runs again from when its next file is opened."""
    by_file = defaultdict(list)
    for span in spans:
        by_file[span.file_id, span.opened].append(span)
    files = sorted(
        (min(span.first for span in its), max(span.last for span in its), its[0].opened or 0)
        for its in by_file.values()
    )
    waits = []
    ended = files[0][1] if files else 0
    for first, last, opened in files:
        resumed = opened if ended < opened < first else first
        if resumed > ended:
            waits.append((ended, resumed))
        ended = max(ended, last)
    return waits

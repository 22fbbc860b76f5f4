"""Finds values that leave a curve and come back.

A spike's peak is the highest point within a window on either side, which merges its neighbours. So if a series is cut
into blocks of one window, only the highest point of each block can be a peak. The rolling medians are computed at those
points alone, and the cost does not depend on the size of the window. Dips are the spikes of the negated series.

A peak's height counts from the higher of the two windows' medians. It must be many sigmas, a share of that baseline,
and several times the usual peak of the series' blocks. Not found: a peak among the first 10 or last 5 points, one that
stays up for over half a window, a jump from a constant, and any in a series with heavy tails or spikes in most windows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbimport.checks.model import Finding
from dbimport.common.arrays import POINT, Array
from dbimport.store.read.outlines import Outline
from dbimport.store.scalars.bulk import Ragged
from dbimport.vocabulary import Meaning, meaning_of

_SHORTEST_WINDOW = 10
_LONGEST_WINDOW = 100
_WINDOWS_IN_A_SERIES = 10
_WIDE_WINDOWS_IN_A_SERIES = 4
_LEAST_AFTER = 5  # points, to show that it came back

_SIGMAS = 10
_SHARE_OF_BASELINE = 0.2
_UPPER_QUARTILE = 0.75
_TIMES_THE_USUAL_PEAK = 4
_MEDIAN = 0.5
_MANY_SPIKES = 3
_TIMES_THE_MEDIAN_PEAK = 10  # also enough in a loss, whose spikes may be so many that they are the upper quartile
_NEIGHBOUR_SHARE = 1 / 3  # of a peak's height. With no neighbour so high, it is a lone point.
_LONE_TIMES_THE_USUAL_PEAK = 6
_LONE_SHARE_OF_BASELINE = 10  # except in a loss: one odd evaluation or batch is everyday
_HEAVY_SIGMAS = 4  # Gaussian noise peaks at under 3
_HEAVY_SHARE = 0.1
_ENOUGH_BLOCKS = 8  # to show heavy tails
_ROUGH_SHARE = 0.25  # a sigma of this share of the baseline hints at them
_ROUGH_SIGMAS = 50
_WILD_SHARE = 0.5  # with such a sigma the baseline is next to zero, and any height is a large share of it
_WILD_SIGMAS = 100
_SIGMAS_IN_A_MAD = 1.4826


class _Peaks(NamedTuple):
    """The highest point of each block. Each array has an element for each block."""

    at: Array  # its index in the batch
    member: Array  # which of the batch's series it is in
    baseline: Array  # the higher of the medians before it and after it
    height: Array  # above the baseline
    sigma: Array
    is_highest: Array  # within a window on either side
    is_lone: Array


class _Look(NamedTuple):
    """One pass over a batch."""

    sign: int  # -1 for dips
    windows: Array  # for each of its series; 0 leaves it out
    takes_lone_points: bool


class Spikes:
    """Is given all finite points in batches, and then reports."""

    def __init__(self, series: Sequence[Outline]) -> None:
        self._series = series
        its_meanings = [meaning_of(each.tag) for each in series]
        self._can_rise = np.array([meaning in (Meaning.LOSS, Meaning.MEASUREMENT) for meaning in its_meanings], bool)
        self._is_loss = np.array([meaning is Meaning.LOSS for meaning in its_meanings], bool)
        lengths = np.array([each.points for each in series], np.int64)
        self._windows = np.clip(lengths // _WINDOWS_IN_A_SERIES, _SHORTEST_WINDOW, _LONGEST_WINDOW)
        # A spike must be under half a window wide, so a loss of few points gets a second look.
        wide = np.minimum(lengths // _WIDE_WINDOWS_IN_A_SERIES, _LONGEST_WINDOW)
        self._wide_windows = np.where(self._is_loss & (wide >= 1.5 * self._windows), wide, 0)
        self._held: Ragged | None = None
        self._judged = 0  # how many of the held batch's first points are there only as the window of later ones
        self._found: dict[tuple[int, int], Finding] = {}  # by series and step

    def add(self, batch: Ragged) -> None:
        """A batch is held until the next shows whether its last series goes on, so that no window is cut short."""
        if not len(batch.series):
            return
        held = self._held
        judged = 0
        if held is not None and held.series[-1] == batch.series[0]:
            end = max(len(held.points) - _LONGEST_WINDOW, held.starts[-1], self._judged)
            self._judge(held, end)
            first_carried = max(end - _LONGEST_WINDOW, held.starts[-1])
            batch = _prefixed(batch, held.points[first_carried:])
            judged = end - first_carried
        elif held is not None:
            self._judge(held, len(held.points))
        self._held = batch
        self._judged = judged

    def findings(self) -> list[Finding]:
        if self._held is not None:
            self._judge(self._held, len(self._held.points))
            self._held = None
        return list(self._found.values())

    def _judge(self, batch: Ragged, end: int) -> None:
        """Keeps the spikes whose peaks lie before the index `end`."""
        is_loss = self._is_loss[batch.series]
        windows = self._windows[batch.series] * self._can_rise[batch.series]
        looks = [
            _Look(1, windows, takes_lone_points=True),
            _Look(-1, windows * ~is_loss, takes_lone_points=True),
            _Look(1, self._wide_windows[batch.series], takes_lone_points=False),
        ]
        for look in looks:
            values = look.sign * batch.values
            for window in set(look.windows.tolist()) - {0}:
                peaks = _peaks(batch, values, np.flatnonzero(look.windows == window), window)
                chosen = _are_spikes(peaks, is_loss[peaks.member]) & (look.takes_lone_points | ~peaks.is_lone)
                for at in np.flatnonzero(chosen & (peaks.at >= self._judged) & (peaks.at < end)):
                    position = batch.series[peaks.member[at]]
                    self._keep(position, batch.points[peaks.at[at]], look.sign * peaks.baseline[at])

    def _keep(self, position: int, peak: Array, baseline: float) -> None:
        series = self._series[position]
        step = int(peak["step"])
        detail = f"{peak['value']:.4g} against a median of {baseline:.4g}"
        self._found.setdefault((position, step), Finding(series.run, series.tag, "spike", step, detail))


def _prefixed(batch: Ragged, points: Array) -> Ragged:
    sizes = batch.sizes.copy()
    sizes[0] += len(points)
    return Ragged(batch.series, sizes, np.concatenate([points, batch.points], dtype=POINT))


def _peaks(batch: Ragged, values: Array, members: Array, window: int) -> _Peaks:
    block_counts = -(-batch.sizes[members] // window)
    member = members.repeat(block_counts)
    block_numbers = np.arange(len(member)) - (np.cumsum(block_counts) - block_counts).repeat(block_counts)
    block_starts = batch.starts[member] + block_numbers * window
    ends = batch.ends[member]
    offsets = np.arange(window)
    index = block_starts + values[np.minimum(block_starts[:, None] + offsets, ends[:, None] - 1)].argmax(axis=1)

    # A side with few points is compared as it is, except before a peak: curves begin steeply.
    has_sides = (index - batch.starts[member] >= _SHORTEST_WINDOW) & (ends - index > _LEAST_AFTER)
    index = index[has_sides]
    member = member[has_sides]
    before = _side(values, index - 1, -offsets, index - batch.starts[member])
    after = _side(values, index + 1, offsets, batch.ends[member] - index - 1)
    peak = values[index]
    baseline = np.maximum(before.median, after.median)
    is_highest = (peak > before.highest) & (peak >= after.highest)
    height = peak - baseline
    is_lone = np.maximum(values[index - 1], values[index + 1]) - baseline < _NEIGHBOUR_SHARE * height
    return _Peaks(index, member, baseline, height, (before.sigma + after.sigma) / 2, is_highest, is_lone)


class _Side(NamedTuple):
    """The window on one side of each peak."""

    median: Array
    sigma: Array
    highest: Array


def _side(values: Array, nearest: Array, offsets: Array, available: Array) -> _Side:
    counts = np.minimum(available, len(offsets))
    rows = values.take(nearest[:, None] + offsets, mode="clip")
    rows[np.abs(offsets) >= counts[:, None]] = np.inf  # which sorts last
    rows.sort(axis=1)
    median = _middles(rows, counts)
    deviations = np.sort(np.abs(rows - median[:, None]), axis=1)
    return _Side(median, _SIGMAS_IN_A_MAD * _middles(deviations, counts), rows[np.arange(len(rows)), counts - 1])


def _middles(sorted_rows: Array, counts: Array) -> Array:
    each = np.arange(len(sorted_rows))
    middles: Array = (sorted_rows[each, (counts - 1) // 2] + sorted_rows[each, counts // 2]) / 2
    return middles


def _are_spikes(peaks: _Peaks, in_a_loss: Array) -> Array:
    sigmas = peaks.height / peaks.sigma
    shares = peaks.height / np.abs(peaks.baseline)
    least_shares = np.where(peaks.is_lone & ~in_a_loss, _LONE_SHARE_OF_BASELINE, _SHARE_OF_BASELINE)
    least_times = np.where(peaks.is_lone, _LONE_TIMES_THE_USUAL_PEAK, _TIMES_THE_USUAL_PEAK)
    stands_out: Array = peaks.is_highest & (peaks.sigma > 0) & (sigmas > _SIGMAS) & (shares > least_shares)
    is_wild = peaks.sigma > _WILD_SHARE * np.abs(peaks.baseline)
    stands_out &= ~is_wild | (in_a_loss & (sigmas > _WILD_SIGMAS))
    for member in np.unique(peaks.member[stands_out]):
        own = slice(*np.searchsorted(peaks.member, [member, member + 1]))
        is_rough = peaks.sigma[own] > _ROUGH_SHARE * np.abs(peaks.baseline[own])
        over_quartile = _dwarf_the_usual(peaks, own, _UPPER_QUARTILE, least_times[own])
        over_median = stands_out[own] & ~is_rough & _dwarf_the_usual(peaks, own, _MEDIAN, _TIMES_THE_MEDIAN_PEAK)
        spikes_often = in_a_loss[own.start] and over_median.sum() >= _MANY_SPIKES
        stands_out[own] &= over_quartile | (over_median & spikes_often)
        if not in_a_loss[own.start] and 2 * is_wild[own].sum() > len(is_rough):
            stands_out[own] = False
        if len(is_rough) < _ENOUGH_BLOCKS:
            if in_a_loss[own.start]:
                stands_out[own] &= ~is_rough | (sigmas[own] > _ROUGH_SIGMAS)
            else:
                stands_out[own] &= ~is_rough & ~peaks.is_lone[own]
    return stands_out


def _dwarf_the_usual(peaks: _Peaks, own: slice, quantile: float, times: Array | int) -> Array:
    """Which of one series' peaks are so many times as high as its usual one. None is, if it has heavy tails."""
    heights = peaks.height[own]
    usual_sigmas = _usual(heights / peaks.sigma[own], quantile)
    usual_share = _usual(heights / np.abs(peaks.baseline[own]), quantile)
    if usual_sigmas > _HEAVY_SIGMAS and usual_share > _HEAVY_SHARE:
        return np.zeros(len(heights), bool)
    return heights > times * _usual(heights, quantile)


def _usual(of_blocks: Array, quantile: float) -> float:
    """It leaves out the two highest blocks, over which one spike may lie."""
    others = np.sort(np.nan_to_num(of_blocks))[:-2]
    return float(others[int(len(others) * quantile)]) if len(others) else 0.0

"""Finds values that leave a curve and come back.

A spike's peak is the highest point within a window on either side, which merges its neighbours. So if a series is cut
into blocks of one window, only the highest point of each block can be a peak. The rolling medians are computed at those
points alone, and the cost does not depend on the size of the window. Dips are the spikes of the negated series.

A peak's height counts from the higher of the two windows' medians. It must be many sigmas and a share of that baseline.
Last, it must be too high for the tail of the series' own noise, which is fitted as a power law, so that heavy tails
raise no alarm. Not found: a peak among the first 10 or last 5 points, one that stays up for over half a window, and a
jump from a constant.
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
_NEIGHBOUR_SHARE = 1 / 3  # of a peak's height. With no neighbour so high, it is a lone point.
_LONE_SHARE_OF_BASELINE = 10  # except in a loss: one odd evaluation or batch is everyday
_WILD_SHARE = 0.5  # with such a sigma the baseline is next to zero, and any height is a large share of it
_CHANCE = 1.5e-3  # that noise alone gives a series such a peak, with such a neighbour
_CHANCE_IF_TOWERING = 0.03  # the fit overrates the tail of light noise, the more so with few points
_TOWERING = 16  # times the highest noise
_TAIL_SHARE = 0.3  # of the points, from which the tail is fitted
_TAIL_POINTS = (5, 40)  # at least and at most
_SIGMAS_IN_A_MAD = 1.4826


class _Peaks(NamedTuple):
    """The highest point of each block. Each array has an element for each block."""

    at: Array  # its index in the batch
    member: Array  # which of the batch's series it is in
    baseline: Array  # the higher of the medians before it and after it
    height: Array  # above the baseline
    sigma: Array
    is_highest: Array  # within a window on either side
    neighbour: Array  # the height of the higher one

    @property
    def is_lone(self) -> Array:
        return self.neighbour < _NEIGHBOUR_SHARE * self.height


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
                chosen = _stand_out(peaks, is_loss[peaks.member]) & (look.takes_lone_points | ~peaks.is_lone)
                chosen &= ~_opens_an_epoch(batch.steps, peaks.at)
                chosen = _beyond_noise(batch, values, peaks, chosen, window)
                for at in np.flatnonzero(chosen & (peaks.at >= self._judged) & (peaks.at < end)):
                    position = batch.series[peaks.member[at]]
                    self._keep(position, batch.points[peaks.at[at]], look.sign * peaks.baseline[at])

    def _keep(self, position: int, peak: Array, baseline: float) -> None:
        series = self._series[position]
        step = int(peak["step"])
        detail = f"{peak['value']:.4g} against a median of {baseline:.4g}"
        self._found.setdefault((position, step), Finding(series.run, series.tag, "spike", step, detail))


def _opens_an_epoch(steps: Array, at: Array) -> Array:
    """Where a step is an epoch, its points are often a running mean, which begins with a single batch."""
    opens: Array = (steps[at - 1] != steps[at]) & (steps[at] == steps[at + _LEAST_AFTER])
    return opens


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
    neighbour = np.maximum(values[index - 1], values[index + 1]) - baseline
    return _Peaks(index, member, baseline, height, (before.sigma + after.sigma) / 2, is_highest, neighbour)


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


def _stand_out(peaks: _Peaks, in_a_loss: Array) -> Array:
    least_shares = np.where(peaks.is_lone & ~in_a_loss, _LONE_SHARE_OF_BASELINE, _SHARE_OF_BASELINE)
    is_high = (peaks.height > _SIGMAS * peaks.sigma) & (peaks.height > least_shares * np.abs(peaks.baseline))
    is_wild = peaks.sigma > _WILD_SHARE * np.abs(peaks.baseline)
    stand_out: Array = peaks.is_highest & (peaks.sigma > 0) & is_high & (in_a_loss | ~is_wild)
    return stand_out


def _beyond_noise(batch: Ragged, values: Array, peaks: _Peaks, candidates: Array, window: int) -> Array:
    """The noise that a peak is held against leaves out the peak itself, and the wide ones, which may be spikes too."""
    found = np.zeros(len(candidates), bool)
    is_lone = peaks.is_lone
    for member in np.unique(peaks.member[candidates]).tolist():
        start = batch.starts[member]
        noise = _noise(values[start : batch.ends[member]])
        own = np.flatnonzero(candidates & (peaks.member == member))
        for at in peaks.at[own[~is_lone[own]]] - start:
            noise[max(0, at - 2) : at + min(window // 2, _SHORTEST_WINDOW)] = 0
        count = int(np.clip(_TAIL_SHARE * len(noise), *_TAIL_POINTS))
        highest = np.argsort(noise)[::-1][: count + 2]
        for each in own.tolist():
            at = peaks.at[each] - start
            tail = noise[highest[highest != at][: count + 1]]
            size = abs(peaks.baseline[each])
            share = max(peaks.height[each] / size, noise[at])
            chance = _chance_of(share, tail)
            if not is_lone[each]:
                chance *= min(1, 2 * _chance_of(peaks.neighbour[each] / size, tail) / len(noise))
            found[each] = chance < (_CHANCE_IF_TOWERING if share > _TOWERING * tail[0] else _CHANCE)
    return found


def _noise(values: Array) -> Array:
    """How far each value is from the middle of the two before it and the two after it, as a share of that."""
    padded = np.pad(values, 2, mode="reflect")
    around = np.sort([padded[:-4], padded[1:-3], padded[3:-1], padded[4:]], axis=0)
    middles = (around[1] + around[2]) / 2
    shares: Array = np.nan_to_num(np.abs((values - middles) / middles), posinf=0)
    shares[[0, 1, -2, -1]] = 0  # where a slope would pass for noise
    return shares


def _chance_of(height: float, tail: Array) -> float:
    """That noise with these highest values, in falling order, has one so high. It allows for the fit's own error."""
    tail = tail[tail > 0]
    if len(tail) < 2:
        return 1
    excesses = np.log(tail[:-1] / tail[-1])
    return float(len(excesses) * (1 + max(0, np.log(height / tail[-1])) / excesses.sum()) ** -len(excesses))

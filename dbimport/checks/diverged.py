"""Finds losses that end far above their own best level: by a blow-up, or by a jump that stays.

A level is the median of a window, so that noise and spikes do not count. Overfitting is neither: it rises gradually,
and to a few times the first level at most. An agent's losses grow with its returns, so there it takes a far larger
blow-up.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dbimport.checks.model import Finding
from dbimport.common.arrays import POINT, Array
from dbimport.store.read.outlines import Outline
from dbimport.store.scalars.bulk import Ragged
from dbimport.vocabulary import Meaning, meaning_of

_SAMPLED_POINTS = 400
_LEAST_POINTS = 8
_WINDOWS = 20
_SHORTEST_WINDOW = 3
_BLOW_UP = 10  # times the first level
_BLOW_UP_OF_AN_AGENT = 1e4
_LEAST_RISE = 0.5  # of the best level
_LEAST_SHARE_OF_FALL = 0.15  # from the first level to the best
_SHARE_IN_THE_JUMP = 0.6  # of the rise; and at least that much of the jump must remain at the end
_SIGMAS = 7


class Diverged:
    """Is given all finite points in batches, and then reports. It keeps a sample of each loss."""

    def __init__(self, series: Sequence[Outline], everything: Sequence[Outline]) -> None:
        self._series = series
        self._is_loss = np.array([meaning_of(each.tag) is Meaning.LOSS for each in series], bool)
        self._agents = {each.run for each in everything if meaning_of(each.tag) is Meaning.OUTCOME}
        self._samples: dict[int, list[Array]] = defaultdict(list)
        self._endings: dict[int, Array] = {}

    def add(self, batch: Ragged) -> None:
        if not len(batch.series):
            return
        lowest = np.minimum.reduceat(batch.values, batch.starts)
        has_risen = batch.values[batch.ends - 1] > lowest + _LEAST_RISE * np.abs(lowest)
        has_risen[[0, -1]] = True  # which may go on in other batches
        for member in np.flatnonzero(has_risen & self._is_loss[batch.series]).tolist():
            at = int(batch.series[member])
            points = batch.points[batch.starts[member] : batch.ends[member]]
            self._samples[at].append(points[:: max(1, self._series[at].points // _SAMPLED_POINTS)].copy())
            ending = np.concatenate([self._endings.get(at, np.empty(0, POINT)), points[-_SHORTEST_WINDOW:]])
            self._endings[at] = ending[-_SHORTEST_WINDOW:]

    def findings(self) -> Iterator[Finding]:
        for at, parts in self._samples.items():
            series = self._series[at]
            points = np.concatenate(parts)
            end = float(np.median(self._endings[at]["value"]))
            if len(points) >= _LEAST_POINTS and (found := _onset(points["value"], end, series.run in self._agents)):
                place, best = found
                detail = f"ends at {end:.4g}, after a best level of {best:.4g}"
                yield Finding(series.run, series.tag, "diverged", int(points["step"][place]), detail)


def _onset(values: Array, end: float, is_an_agent: bool) -> tuple[int, float] | None:
    """Where it began to diverge, and its best level."""
    window = max(_SHORTEST_WINDOW, len(values) // _WINDOWS)
    levels = np.median(np.lib.stride_tricks.sliding_window_view(values, window), axis=1)
    first = max(levels[0], np.median(values[:_SHORTEST_WINDOW]))
    best = float(levels.min())
    size = max(abs(first), abs(best))
    still_grows = end > _BLOW_UP * abs(levels[len(levels) // 2])
    factor = _BLOW_UP_OF_AN_AGENT if is_an_agent else _BLOW_UP
    if (
        size
        and end > factor * size
        and (first > best or still_grows)
        and _stands_out(values, end, size, _SHORTEST_WINDOW)
    ):
        return min(int(np.flatnonzero(levels <= size)[-1]) + window // 2 + 1, len(values) - 1), best
    jump = None if is_an_agent else _lasting_jump(values, levels, window, first - best)
    return None if jump is None else (jump, best)


def _lasting_jump(values: Array, levels: Array, window: int, fall: float) -> int | None:
    jumps = levels[window:] - levels[:-window]
    at = int(jumps.argmax())
    near = slice(at + window // 2, at + window + window // 2 + 1)
    place = near.start + 1 + int(np.diff(values[near]).argmax())
    after = values[place:]
    before = float(np.median(values[max(0, place - 2 * window) : place]))
    rise = float(np.median(after[len(after) // 2 :])) - before
    is_large = rise > max(_LEAST_RISE * abs(before), _LEAST_SHARE_OF_FALL * fall) and fall > 0
    stays = min(rise, levels[-1] - before) >= _SHARE_IN_THE_JUMP * jumps[at] >= _SHARE_IN_THE_JUMP**2 * rise
    has_come_back_before = jumps[: max(0, at - 2 * window)].max(initial=0) > _SHARE_IN_THE_JUMP * rise
    if not is_large or not stays or len(after) <= window or (has_come_back_before and len(after) < len(values) / 4):
        return None
    moment = max(1, window // 4)
    if (values[near][moment:] - values[near][:-moment]).max() < _LEAST_RISE * abs(before):
        return None  # as when a warm restart meets overfitting
    return place if _stands_out(values, before + rise, before, min(len(after) // 2, 2 * window)) else None


def _stands_out(values: Array, high: float, low: float, points: int) -> bool:
    """Whether two levels, each of that many points, differ by more than noise.

    A positive loss's noise grows with it.
    """
    if values.min() > 0 and low > 0:
        values, high, low = np.log(values), np.log(high), np.log(low)
    sigma = float(np.median(np.abs(np.diff(values))))
    return bool(high - low > _SIGMAS * sigma * np.sqrt(2 / points))

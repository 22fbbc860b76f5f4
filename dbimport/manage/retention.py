"""Which points of a tag a prune keeps.

The shown points are one curve. Hidden orphans may show again, as when a join is undone, so those of each file are
thinned as a curve of their own. Whatever keeps anything also keeps the lowest, the highest and the last scalar, so
that `min`, `max` and `last` stay true.
"""

import datetime
import re
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.errors import UsageError
from dbimport.store.jobs.evidence import PLACEHOLDERS
from dbimport.store.pruning.planning import History

_SECONDS_IN = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}  # no m, which may be minutes or months
_AGE = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)\s*([a-z]+?)")
_LONG_UNITS = {"second": "s", "sec": "s", "minute": "min", "min": "min", "hour": "h", "day": "d", "week": "w"}
_MAX_COUNT = 2**63 - 1


class Retention(NamedTuple):
    """Each field that is set is a reason to keep a point. One reason is enough."""

    last: int | None
    every: int | None
    since: float | None  # a wall time
    drops_orphans: bool = False  # then only `since` keeps a hidden orphan

    @classmethod
    def parse(
        cls,
        keep_last: int | None,
        keep_every: int | None,
        older_than: str | datetime.timedelta | None,
        now: float,
        drop_orphans: bool = False,
    ) -> "Retention":
        if keep_last is None and keep_every is None and older_than is None:
            raise UsageError(
                "Say what to keep: --keep-last, --keep-every or --older-than. --keep-last 0 keeps nothing."
            )
        _check_count("--keep-last", keep_last, lowest=0)
        _check_count("--keep-every", keep_every, lowest=1)
        return cls(keep_last, keep_every, None if older_than is None else now - _seconds(older_than), drop_orphans)

    def keeps(self, history: History) -> Array:
        is_kept = np.zeros(len(history.places), bool)
        curves = [np.flatnonzero(history.is_shown)]
        if not self.drops_orphans:
            curves += _groups(np.flatnonzero(~history.is_shown), history.file_ids)
        for curve in curves:
            is_kept[self._by_count(curve, history.places)] = True
            if self.last or self.every or self.since is not None:
                for of_piece in _groups(curve, history.run_ids):  # which has them again if the join is undone
                    is_kept[_landmarks(of_piece, history.values, history.has_hparams)] = True
        if self.since is not None:
            is_known_to_be_old = (history.wall_times > 0) & (history.wall_times < self.since)
            is_kept |= ~is_known_to_be_old
        return is_kept

    def _by_count(self, curve: Array, places: Array) -> Array:
        """A curve is the positions of its points in a History, here and below."""
        kept = [curve[-self.last :] if self.last else curve[:0]]
        if self.every:
            # Pruned points still count towards a block, so pruning again thins no further.
            _, first_of_each_block = np.unique(places[curve] // self.every, return_index=True)
            kept += [curve[first_of_each_block], curve[-1:]]
        return np.concatenate(kept)


def _groups(curve: Array, keys: Array) -> list[Array]:
    """Its points that have one key, each group in their order."""
    if not len(curve):
        return []
    by_key = curve[np.argsort(keys[curve], kind="stable")]
    return np.split(by_key, np.flatnonzero(np.diff(keys[by_key])) + 1)


def _landmarks(curve: Array, values: Array, has_hparams: bool) -> list[int]:
    """Of a curve that has numbers: the first lowest and highest, both with infinities and without, and the last."""
    found = []
    finite = curve[np.isfinite(values[curve])]
    without_placeholder = finite[1:] if np.isin(values[finite[:1]], PLACEHOLDERS).any() and has_hparams else finite
    for numbers in (curve[~np.isnan(values[curve])], finite, without_placeholder):
        if len(numbers):
            found += [numbers[values[numbers].argmin()], numbers[values[numbers].argmax()], curve[-1]]
    return found


def _check_count(flag: str, count: int | None, lowest: int) -> None:
    if count is None:
        return
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not lowest <= count <= _MAX_COUNT:
        raise UsageError(f"{flag} takes a whole number from {lowest} to 2^63 - 1, not {count!r}.")


def _seconds(age: str | datetime.timedelta) -> float:
    if isinstance(age, datetime.timedelta) and age >= datetime.timedelta():
        return age.total_seconds()
    if match := _AGE.fullmatch(str(age).strip().lower()):
        number, unit = match.groups()
        unit = _LONG_UNITS.get(unit.removesuffix("s"), unit)
        if unit in _SECONDS_IN:
            return float(number) * _SECONDS_IN[unit]
    raise UsageError(f"--older-than takes a number and one of {', '.join(_SECONDS_IN)}, as in 30d, not {age!r}.")

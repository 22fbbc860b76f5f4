"""Finds measurements that have stopped changing.

A constant tail counts in a loss that once had another value, and in any tag that was noisy before or is noisy in most
peers. A whole number that is also the tag's extreme is saturation: an accuracy of 1, or a return of 500.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dbimport.checks.model import Finding, Peers
from dbimport.common.arrays import Array
from dbimport.store.read.outlines import Outline
from dbimport.store.scalars.bulk import Ragged
from dbimport.vocabulary import Meaning, meaning_of

_TOLERANCE = 1e-5  # of the last value
_TAIL_POINTS = 20
_TAIL_SHARE = 0.25
_NOISY_TURNS = 3
_NOISY_SHARE = 0.2  # of the points before the tail. Independent noise turns at two thirds, and a schedule at few.

_TALLY = np.dtype(
    [
        ("points", np.int64),
        ("turns", np.int64),  # from rising to falling, or back
        ("lowest", np.float64),
        ("highest", np.float64),
        ("level", np.float64),  # the last value
        ("tail", np.int64),  # how many of the last points are at that level
        ("tail_step", np.int64),
    ]
)


class Flat:
    """Is given all finite points in batches, and then reports."""

    def __init__(self, series: Sequence[Outline]) -> None:
        self._series = series
        self._tallies = np.zeros(len(series), _TALLY)
        self._tallies["lowest"] = np.inf
        self._tallies["highest"] = -np.inf

    def add(self, batch: Ragged) -> None:
        old = self._tallies[batch.series]
        new = old.copy()
        new["points"] += batch.sizes
        new["turns"] += _turns(batch)
        new["lowest"] = np.minimum(old["lowest"], np.minimum.reduceat(batch.values, batch.starts))
        new["highest"] = np.maximum(old["highest"], np.maximum.reduceat(batch.values, batch.starts))
        new["level"] = batch.values[batch.ends - 1]

        tail_starts = batch.after_last(_differ(batch.values, batch.spread(new["level"])))
        goes_on = (tail_starts == batch.starts) & (old["tail"] > 0) & ~_differ(old["level"], new["level"])
        new["tail"] = batch.ends - tail_starts + goes_on * old["tail"]
        new["tail_step"] = np.where(goes_on, old["tail_step"], batch.steps[tail_starts])
        self._tallies[batch.series] = new

    def suspects(self) -> Array:
        """The series with a constant tail. Their verdict depends on their peers."""
        least_tails: Array = np.maximum(_TAIL_POINTS, _TAIL_SHARE * self._tallies["points"])
        return self._tallies["tail"] >= least_tails

    def findings(self, peers: Peers) -> Iterator[Finding]:
        tallies = self._tallies
        constant = self.suspects()
        before_tail = tallies["points"] - tallies["tail"]
        noisy = tallies["turns"] >= np.maximum(_NOISY_TURNS, _NOISY_SHARE * before_tail)
        long_enough = tallies["points"] >= _TAIL_POINTS
        should_vary = noisy | peers.most(noisy & ~constant, among=long_enough)
        level = tallies["level"]
        saturated = (level == np.round(level)) & ((level == tallies["lowest"]) | (level == tallies["highest"]))

        for at in np.flatnonzero(constant).tolist():
            series = self._series[at]
            meaning = meaning_of(series.tag)
            is_a_frozen_loss = meaning is Meaning.LOSS and before_tail[at] > 0
            if is_a_frozen_loss or (meaning is not Meaning.BOOKKEEPING and should_vary[at] and not saturated[at]):
                tally = tallies[at]
                detail = f"{tally['level']:.6g} for the last {tally['tail']:,} of {tally['points']:,} points"
                yield Finding(series.run, series.tag, "flat", int(tally["tail_step"]), detail)


def _differ(values: Array, levels: Array) -> Array:
    distances: Array = np.abs(values - levels)
    return distances > _TOLERANCE * abs(levels)


def _turns(batch: Ragged) -> Array:
    previous = np.roll(batch.values, 1)
    directions = np.sign(batch.values - previous) * _differ(previous, batch.values)
    directions[batch.starts] = 0
    return batch.count(directions * np.roll(directions, 1) < 0)

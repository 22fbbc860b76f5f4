"""Finds NaN and infinity."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dbimport.checks.model import Finding, Peers
from dbimport.common.arrays import Array
from dbimport.store.read import items
from dbimport.store.read.outlines import Outline
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.store.scalars.bulk import Ragged

_TALLY = np.dtype(
    [
        ("points", np.int64),
        ("finite", np.int64),
        ("leading", np.int64),  # how many come before the first finite point
        ("trailing", np.int64),  # and after the last
        ("first_step", np.int64),
        ("broken_step", np.int64),  # of the first non-finite point that follows a finite one
        ("trailing_step", np.int64),
    ]
)


class NonFinite:
    """Is given all points in batches, and then reports."""

    def __init__(self, series: Sequence[Outline]) -> None:
        self._series = series
        self._tallies = np.zeros(len(series), _TALLY)

    def add(self, batch: Ragged) -> None:
        old = self._tallies[batch.series]
        new = old.copy()
        finite = np.isfinite(batch.values)
        new["points"] += batch.sizes
        new["finite"] += batch.count(finite)
        new["first_step"] = np.where(old["points"], old["first_step"], batch.steps[batch.starts])

        lead_ends = np.where(old["finite"], batch.starts, batch.first(finite))
        new["leading"] += lead_ends - batch.starts
        broken = ~finite & (np.arange(len(finite)) >= batch.spread(lead_ends))
        broken_steps = batch.steps.take(batch.first(broken), mode="clip")
        new["broken_step"] = np.where(_broken(old), old["broken_step"], broken_steps)

        trail_starts = batch.after_last(finite)
        goes_on = (trail_starts == batch.starts) & (old["trailing"] > 0)
        new["trailing"] = batch.ends - trail_starts + goes_on * old["trailing"]
        new["trailing_step"] = np.where(goes_on, old["trailing_step"], batch.steps.take(trail_starts, mode="clip"))
        self._tallies[batch.series] = new

    def suspects(self) -> Array:
        """The series whose verdict depends on their peers."""
        return self._tallies["leading"] > 0

    def findings(self, peers: Peers) -> Iterator[Finding]:
        """A tag may have no value at first, as the mean return before an episode ends. Its peers tell."""
        tallies = self._tallies
        began_badly = self.suspects() & peers.most(tallies["leading"] == 0, among=tallies["points"] > 0)
        for at in np.flatnonzero(began_badly | (_broken(tallies) > 0)).tolist():
            tally = tallies[at]
            step = tally["first_step"] if began_badly[at] else tally["broken_step"]
            count = _broken(tally) + began_badly[at] * tally["leading"]
            outcome = f"still so, since step {tally['trailing_step']}" if tally["trailing"] else "recovered"
            detail = f"{outcome}; {count:,} of {tally['points']:,} points"
            yield Finding(self._series[at].run, self._series[at].tag, "non-finite", int(step), detail)


def _broken(tallies: Array) -> Array:
    """How many non-finite points follow a finite one."""
    broken: Array = tallies["points"] - tallies["finite"] - tallies["leading"]
    return broken


def in_histograms(state: Snapshot, series: Iterable[Outline], wanted: PointFilter) -> Iterator[Finding]:
    for each in series:
        found = items.non_finite_histograms(each.as_tag(state), wanted)
        if broken := [step for step, is_broken in found if is_broken]:
            detail = f"{'still so' if found[-1][1] else 'recovered'}; {len(broken):,} of {len(found):,} histograms"
            yield Finding(each.run, each.tag, "non-finite", broken[0], detail)

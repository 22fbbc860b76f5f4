"""Finds the runs that look like one job, resumed. It would rather miss one than offer two seeds."""

import bisect
from collections import Counter, defaultdict
from typing import NamedTuple

from dbimport import vocabulary
from dbimport.runs import settings
from dbimport.settings.model import RunSettings, same
from dbimport.store.read import outlines
from dbimport.store.read.outlines import Extent
from dbimport.store.read.snapshot import Place, RunRow, Snapshot

# Seeds seldom log first at the very same step, as when they log at the end of an episode. A resumption starts further
# in: by at least this many of its logging intervals, and this share of the steps that the earlier run covered.
_LEAST_INTERVALS_IN = 2
_LEAST_SHARE_IN = 0.1
_MOST_INTERVALS_AFTER = 3  # a checkpoint may be a little past the last point that reached the disk
_MOST_COMPARED = 32  # siblings that one run is compared with


class _Run(NamedTuple):
    row: RunRow
    spans: dict[str, Extent]
    settings: RunSettings


class _Crowd:
    """Siblings, among which it finds the few that a run is worth comparing with. Each index is built at first use."""

    def __init__(self, runs: list[_Run]) -> None:
        self._runs = runs
        self._by_setting: dict[str, dict[str, _Crowd]] = {}  # by name, then by the repr of the value
        self._by_tag: dict[str, tuple[list[_Run], list[_Run]]] = {}  # in order of last time, and of last step

    def likeliest_before(self, later: _Run) -> list[_Run]:
        """All of a few. Of many, those that share its rarest settings, and of those the nearest in time or steps."""
        crowd = self
        for name in sorted(later.settings, key=lambda name: len(self._sharing(later, name)._runs)):
            if len(crowd._runs) > _MOST_COMPARED and len((narrower := crowd._sharing(later, name))._runs) > 1:
                crowd = narrower
        return crowd._runs if len(crowd._runs) <= _MOST_COMPARED else crowd._nearest(later)

    def _sharing(self, run: _Run, name: str) -> "_Crowd":
        """Those that have this run's value of a setting, which includes the run."""
        if name not in self._by_setting:
            by_value = defaultdict(list)
            for each in self._runs:
                if name in each.settings:
                    by_value[repr(each.settings[name])].append(each)
            self._by_setting[name] = {value: _Crowd(runs) for value, runs in by_value.items()}
        return self._by_setting[name][repr(run.settings[name])]

    def _nearest(self, later: _Run) -> list[_Run]:
        """By the busiest of its tags that another run has."""
        if not self._by_tag:
            self._index_tags()
        tag = max(later.spans, key=lambda tag: (len(self._by_tag[tag][0]) > 1, later.spans[tag].points))
        by_time, by_step = self._by_tag[tag]
        at_time = bisect.bisect_left(by_time, later.spans[tag].first_time, key=lambda run: run.spans[tag].last_time)
        at_step = bisect.bisect_left(by_step, later.spans[tag].first_step, key=lambda run: run.spans[tag].last_step)
        stopped_last = by_time[max(0, at_time - _MOST_COMPARED // 2) : at_time]
        stopped_nearest = by_step[max(0, at_step - _MOST_COMPARED // 4) : at_step + _MOST_COMPARED // 4]
        return list({run.row: run for run in stopped_last + stopped_nearest}.values())

    def _index_tags(self) -> None:
        having = defaultdict(list)
        for run in self._runs:
            for tag in run.spans:
                having[tag].append(run)
        for tag, runs in having.items():
            by_time = sorted(runs, key=lambda run: run.spans[tag].last_time)
            self._by_tag[tag] = by_time, sorted(runs, key=lambda run: run.spans[tag].last_step)


def chains(state: Snapshot, runs: list[RunRow]) -> list[list[RunRow]]:
    """Each has two or more siblings, of which every one resumes the one before it."""
    known = settings.of_all_runs(state).by_run
    siblings: dict[tuple[Place, tuple[str, ...]], list[_Run]] = defaultdict(list)
    for row, its_spans in outlines.of_scalars(state, runs).items():
        siblings[row.parent_place, vocabulary.seeds_in(row.name)].append(_Run(row, its_spans, known[row]))

    earlier_of = {}
    for group in siblings.values():
        crowd = _Crowd(group)
        for later in filter(_starts_late, group):
            candidates = [earlier for earlier in crowd.likeliest_before(later) if _resumes(later, earlier)]
            if candidates and (earlier := _clear_favourite(later, candidates)):
                earlier_of[later.row] = earlier.row
    # Several that go on from one run are branches, such as seeds that start from one checkpoint.
    successors = Counter(earlier_of.values())
    later_of = {earlier: later for later, earlier in earlier_of.items() if successors[earlier] == 1}

    found = []
    for first in sorted(later_of.keys() - later_of.values()):
        chain = [first]
        while chain[-1] in later_of:
            chain.append(later_of[chain[-1]])
        found.append(chain)
    return found


def _interval(span: Extent) -> float:
    return (span.last_step - span.first_step) / max(1, span.points - 1)


def _starts_late(run: _Run) -> bool:
    """It spares most runs the comparison with every sibling."""
    busiest = max(run.spans.values(), key=lambda span: span.points)
    return busiest.first_step > 0 and busiest.first_step >= _LEAST_INTERVALS_IN * _interval(busiest)


def _shared_curves(later: _Run, earlier: _Run) -> list[tuple[Extent, Extent]]:
    """The later and the earlier span of each, busiest first."""
    shared = [(span, earlier.spans[tag]) for tag, span in later.spans.items() if tag in earlier.spans]
    curves = [(new, old) for new, old in shared if old.last_step > old.first_step]
    return sorted(curves, key=lambda pair: -pair[1].points)


def _resumes(later: _Run, earlier: _Run) -> bool:
    """Every curve that they share must start later, and the busiest must go on from the earlier run's."""
    curves = _shared_curves(later, earlier)
    if not curves or any(new.first_time <= old.last_time or new.first_step <= old.first_step for new, old in curves):
        return False
    new, old = curves[0]
    interval = _interval(old)
    least_in = max(_LEAST_INTERVALS_IN * interval, _LEAST_SHARE_IN * (old.last_step - old.first_step))
    goes_on = old.first_step + least_in <= new.first_step <= old.last_step + _MOST_INTERVALS_AFTER * interval
    return goes_on and not _have_other_seeds(later, earlier)


def _have_other_seeds(first: _Run, second: _Run) -> bool:
    return any(map(vocabulary.is_seed, _differing_settings(first, second)))


def _differing_settings(first: _Run, second: _Run) -> list[str]:
    return [name for name, value in first.settings.items() if not same(value, second.settings.get(name, value))]


def _clear_favourite(later: _Run, candidates: list[_Run]) -> _Run | None:
    """Of the runs with the most settings in common, the one that stopped both last and nearest to where `later` starts.

    If there is none, they may be seeds of which any one was resumed.
    """
    fewest = min(len(_differing_settings(later, earlier)) for earlier in candidates)
    alike = [earlier for earlier in candidates if len(_differing_settings(later, earlier)) == fewest]
    last, *others = sorted(alike, key=lambda run: -max(span.last_time for span in run.spans.values()))
    return last if all(_steps_between(later, last) < _steps_between(later, other) for other in others) else None


def _steps_between(later: _Run, earlier: _Run) -> int:
    new, old = _shared_curves(later, earlier)[0]
    return abs(new.first_step - old.last_step)

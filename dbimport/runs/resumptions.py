"""Finds the runs that look like one job, resumed. It would rather miss one than offer two seeds."""

import bisect
import itertools
from collections import Counter, defaultdict
from typing import NamedTuple

from dbimport import vocabulary
from dbimport.runs import settings
from dbimport.settings.model import RunSettings, same
from dbimport.store.jobs.verdicts import LEAST_INTERVALS_IN, Course, differ
from dbimport.store.read import outlines
from dbimport.store.read.snapshot import Place, RunRow, Snapshot

_MOST_COMPARED = 32  # siblings that one run is compared with


class _Run(NamedTuple):
    row: RunRow
    spans: dict[str, Course]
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
        at_step = bisect.bisect_left(by_step, later.spans[tag].first, key=lambda run: run.spans[tag].last)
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
            self._by_tag[tag] = by_time, sorted(runs, key=lambda run: run.spans[tag].last)


def chains(state: Snapshot, runs: list[RunRow]) -> list[list[RunRow]]:
    """Each has two or more siblings, of which every one resumes the one before it."""
    parents = {run.parent_place for run in outlines.starting_late(state, runs)}
    runs = [run for run in runs if run.parent_place in parents]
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


def taken_up_unchanged(state: Snapshot, runs: list[RunRow]) -> set[RunRow]:
    """Those that a sibling resumes with the very same settings."""
    known = settings.of_all_runs(state).by_run
    pairs = (pair for chain in chains(state, runs) for pair in itertools.pairwise(chain))
    return {earlier for earlier, later in pairs if not differ(known[earlier], known[later])}


def _starts_late(run: _Run) -> bool:
    """It spares most runs the comparison with every sibling."""
    most = max(span.points for span in run.spans.values())
    busiest = (span for span in run.spans.values() if 2 * span.points >= most)
    return any(span.first > 0 and span.first >= LEAST_INTERVALS_IN * span.interval for span in busiest)


def _shared_curves(later: _Run, earlier: _Run) -> list[tuple[Course, Course]]:
    """The later and the earlier span of each, busiest first."""
    shared = [(span, earlier.spans[tag]) for tag, span in later.spans.items() if tag in earlier.spans]
    curves = [(new, old) for new, old in shared if old.last > old.first]
    return sorted(curves, key=lambda pair: -pair[1].points)


def _resumes(later: _Run, earlier: _Run) -> bool:
    """Every curve that they share must start later, and half must go on. The steps of the rest may be a clock's."""
    curves = _shared_curves(later, earlier)
    if not curves or any(old.last_time and new.first_time <= old.last_time for new, old in curves):
        return False
    going_on = [(new, old) for new, old in curves if new.first > old.first]
    return 2 * len(going_on) >= len(curves) and _goes_on(*going_on[0]) and not _have_other_seeds(later, earlier)


def _goes_on(new: Course, old: Course) -> bool:
    return new.carries_on(old) and new.first >= old.first + LEAST_INTERVALS_IN * old.interval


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
    last, *others = sorted(alike, key=lambda run: (-_stopped(run), _steps_between(later, run)))
    return last if all(_steps_between(later, last) < _steps_between(later, other) for other in others) else None


def _stopped(run: _Run) -> float:
    return max(span.last_time for span in run.spans.values())


def _steps_between(later: _Run, earlier: _Run) -> float:
    new, old = next((new, old) for new, old in _shared_curves(later, earlier) if new.first > old.first)
    return abs(new.first - old.last)

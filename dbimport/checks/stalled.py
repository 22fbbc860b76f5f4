"""Finds runs that fell silent short of their goal. Logs do not say that a job has finished, so it takes both signs.

A run is *quiet* after 10 minutes, and ten of its usual gaps. Its goal is the budget in its settings, or else the step
at which its peers agree. It has not stalled if it closed, with a STOP or a final score, or if it stopped early on
purpose.
"""

import bisect
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dbimport import vocabulary
from dbimport.checks import model
from dbimport.checks.budgets import SHORT_SHARE, Budgets, Stop
from dbimport.checks.model import Finding
from dbimport.common.clock import local_date
from dbimport.common.remarks import counted
from dbimport.runs import settings
from dbimport.runs.selection import some_of
from dbimport.store.read.outlines import Outline, stop_times
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.store.scalars import bulk

_QUIET_SECONDS = 600
_QUIET_GAPS = 10
_GAP_QUANTILE = 0.9
_LEAST_PEERS = 2
_AGREEING_SHARE = 2 / 3

_NO_TIMES = "they have no wall times"
_NO_GOAL = "no setting gives their budget, and no two peers agree on one"
_OTHER_UNIT = "they ended at the very same step short of their budget, which may count other steps"
_PERHAPS_EARLY = "they ended short after their evaluations had ceased to improve, as by early stopping"


class _Shortfall(NamedTuple):
    curve: Outline
    goal: str  # in words


class _Circle:
    """The last steps of some runs in one tag."""

    def __init__(self, curves: list[Outline], live: set[RunRow]) -> None:
        self._steps = sorted(map(_last_step, curves))
        self._live_steps = sorted(_last_step(each) for each in curves if each.run in live)
        self.peer_count = len(curves) - 1
        self.ending_at = Counter(_last_step(each) for each in curves if each.run not in live)

    def step_expected_of(self, step: int) -> int | None:
        """For one of these runs that is not live: where its peers are. None if they do not say."""
        median = self._steps[
            min(self.peer_count, (len(self._steps) + 1) // 2)
        ]  # of the others, if this run is below it
        agreeing = bisect.bisect_right(self._steps, median / SHORT_SHARE)
        agreeing -= bisect.bisect_left(self._steps, median * SHORT_SHARE)
        goals = [median] if agreeing >= max(_LEAST_PEERS, _AGREEING_SHARE * self.peer_count) else []
        if len(self._live_steps) >= _LEAST_PEERS:
            goals.append(self._live_steps[(len(self._live_steps) - 1) // 2])
        return next((goal for goal in goals if _is_short(step, goal)), goals[0] if goals else None)


class _Goals:
    """Peers have the same tag, phase and budget.

    Those that are named alike come first, as the seeds of one task are.
    """

    def __init__(self, state: Snapshot, main_curves: list[Outline], outlines: list[Outline], live: set[RunRow]) -> None:
        known = settings.of_all_runs(state)
        self.settings = known.by_run
        self.budgets = Budgets(state, known.names_in(known.by_run))
        keys = set(map(model.key, main_curves))
        self._names = {each: self._circles_of(each) for each in outlines if _is_curve(each) and model.key(each) in keys}
        members = defaultdict(list)
        for curve, names in self._names.items():
            for name in names:
                members[name].append(curve)
        self._circles = {name: _Circle(curves, live) for name, curves in members.items()}

    def judge(self, curve: Outline, its_curves: list[Outline]) -> _Shortfall | str | None:
        """Text says why it cannot be judged."""
        narrow, wide = (self._circles[name] for name in self._names[curve])
        circle = narrow if narrow.peer_count >= _LEAST_PEERS else wide
        expected = circle.step_expected_of(_last_step(curve))
        is_behind_peers = expected is not None and _is_short(_last_step(curve), expected)
        progress = self.budgets.progress(self.settings[curve.run], its_curves)
        if any(each.is_complete for each in progress):
            return None
        if short := next((each for each in progress if each.is_short), None):
            if wide.ending_at[_last_step(curve)] > 1 and not is_behind_peers:
                return _OTHER_UNIT
            return _Shortfall(curve, f"its budget is {short.budget:.10g}")
        if expected is None:
            return _NO_GOAL
        return _Shortfall(curve, f"its peers reached step {expected}") if is_behind_peers else None

    def _circles_of(self, curve: Outline) -> list[tuple[object, ...]]:
        folder = posixpath.basename(curve.run.directory)
        phase = folder if folder in vocabulary.PHASES else None
        wide = (model.key(curve), phase, self.budgets.key(self.settings[curve.run]))
        return [(*wide, vocabulary.without_numbers(curve.run.name)), wide]


def findings(state: Snapshot, runs: Iterable[RunRow], outlines: list[Outline], now: float) -> Iterator[Finding]:
    """`outlines` are those of the runs and their peers. It warns of the runs that it cannot judge."""
    by_run: dict[RunRow, list[Outline]] = defaultdict(list)
    for each in outlines:
        by_run[each.run].append(each)
    last_writes = {run: max(each.last_time for each in its) for run, its in by_run.items()}
    live = {run for run, last_write in last_writes.items() if now - last_write <= _QUIET_SECONDS}
    curves = {run: list(filter(_is_curve, by_run[run])) for run in runs if run not in live}
    main_curves = [min(its, key=lambda each: (-each.points, each.tag)) for its in curves.values() if its]
    repeated = {model.key(each) for each in outlines if each.points > 1}
    stops = stop_times(state, curves)

    def has_closed(curve: Outline) -> bool:
        one_offs = [each for each in by_run[curve.run] if model.key(each) not in repeated]
        return stops.get(curve.run, 0) >= curve.last_time or any(_closes(each, curve) for each in one_offs)

    unjudged: dict[str, list[RunRow]] = defaultdict(list)
    shortfalls = []
    goals = _Goals(state, main_curves, outlines, live)
    for curve in main_curves:
        verdict = goals.judge(curve, curves[curve.run]) if curve.last_time else _NO_TIMES
        if verdict is None or (curve.last_time and has_closed(curve)):
            continue
        if isinstance(verdict, str):
            unjudged[verdict].append(curve.run)
        else:
            shortfalls.append(verdict)

    for (curve, goal), gap in zip(shortfalls, _usual_gaps(state, [each.curve for each in shortfalls]), strict=True):
        if now - last_writes[curve.run] <= _QUIET_GAPS * gap:
            continue
        stop = goals.budgets.stop(goals.settings[curve.run], curves[curve.run], curve)
        if stop is Stop.PERHAPS_EARLY:
            unjudged[_PERHAPS_EARLY].append(curve.run)
        elif stop is Stop.UNPLANNED:
            detail = f"quiet since {local_date(last_writes[curve.run])}; {goal}"
            yield Finding(curve.run, curve.tag, "stalled", curve.last_step, detail)
    for reason, its_runs in unjudged.items():
        listed = some_of(sorted(its_runs))
        state.remarks.warn(
            f"Could not judge whether {counted(len(its_runs), 'run')} stalled, since {reason}: {listed}."
        )


def _closes(one_off: Outline, curve: Outline) -> bool:
    """For a tag that no run logs twice, such as a test score or the end of an hparams session."""
    return one_off.last_time >= curve.last_time or _last_step(one_off) >= _last_step(curve) > 0


def _is_curve(series: Outline) -> bool:
    return series.kind == "scalar" and series.points > 0


def _last_step(curve: Outline) -> int:
    return curve.last_step or 0


def _is_short(step: int, peer_step: int) -> bool:
    return peer_step > 0 and step < SHORT_SHARE * peer_step


def _usual_gaps(state: Snapshot, curves: list[Outline]) -> list[float]:
    """In seconds between points. A series of several batches has the longest of theirs."""
    usual = [0.0] * len(curves)
    for batch in bulk.read(state, curves, PointFilter()):
        for at, times in zip(batch.series, np.split(batch.points["wall_time"], batch.ends[:-1]), strict=True):
            gaps = np.diff(times[np.isfinite(times) & (times > 0)])
            if len(gaps):
                usual[at] = max(usual[at], float(np.quantile(gaps, _GAP_QUANTILE)))
    return usual

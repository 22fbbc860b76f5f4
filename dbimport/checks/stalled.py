"""Finds runs that fell silent short of their peers. Logs do not say that a job has finished, so it takes both signs."""

import bisect
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dbimport import vocabulary
from dbimport.checks import model
from dbimport.checks.model import Finding
from dbimport.common.clock import local_date
from dbimport.runs import settings
from dbimport.settings.model import RunSettings
from dbimport.store.read.outlines import Outline, stop_times
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.store.scalars import bulk
from dbimport.vocabulary import PHASES

_QUIET_SECONDS = 600
_QUIET_GAPS = 10
_GAP_QUANTILE = 0.9
_SHORT_SHARE = 0.9
_LEAST_PEERS = 2
_AGREEING_SHARE = 2 / 3

_NUMBER = re.compile(r"[0-9]+")


class _Shortfall(NamedTuple):
    curve: Outline
    peer_step: int  # the median of the peers' last steps


class _Progress:
    """The last steps of some runs in one tag."""

    def __init__(self, curves: list[Outline], live: set[RunRow]) -> None:
        self._steps = sorted(map(_last_step, curves))
        self._live_steps = sorted(_last_step(each) for each in curves if each.run in live)
        self.peer_count = len(curves) - 1

    def step_expected_of(self, step: int) -> int | None:
        """For one of these runs that is not live: where its peers are, if it is short of that."""
        if self.peer_count >= _LEAST_PEERS:
            median = self._steps[(len(self._steps) + 1) // 2]  # of the others, if this run is below it
            agreeing = bisect.bisect_right(self._steps, median / _SHORT_SHARE)
            agreeing -= bisect.bisect_left(self._steps, median * _SHORT_SHARE)
            if _is_short(step, median) and agreeing >= _AGREEING_SHARE * self.peer_count:
                return median
        if len(self._live_steps) >= _LEAST_PEERS:
            median = self._live_steps[(len(self._live_steps) - 1) // 2]
            if _is_short(step, median):
                return median
        return None


def findings(state: Snapshot, runs: Iterable[RunRow], outlines: list[Outline], now: float) -> Iterator[Finding]:
    """`outlines` are those of the runs and their peers."""
    by_run: dict[RunRow, list[Outline]] = defaultdict(list)
    for each in outlines:
        by_run[each.run].append(each)
    last_writes = {run: max(each.last_time for each in its) for run, its in by_run.items()}
    live = {run for run, last_write in last_writes.items() if now - last_write <= _QUIET_SECONDS}
    quiet = [run for run in runs if last_writes.get(run) and run not in live]

    main_curves = [curve for run in quiet if (curve := _main_curve(by_run[run]))]
    shortfalls = list(_shortfalls(state, main_curves, outlines, live))
    if not shortfalls:
        return
    repeated = {model.key(each) for each in outlines if each.points > 1}
    stops = stop_times(state, quiet)
    gaps = _usual_gaps(state, [each.curve for each in shortfalls])
    for (curve, peer_step), gap in zip(shortfalls, gaps, strict=True):
        one_offs = [each for each in by_run[curve.run] if model.key(each) not in repeated]
        has_closed = stops.get(curve.run, 0) >= curve.last_time or any(_closes(each, curve) for each in one_offs)
        silence = now - last_writes[curve.run]
        if silence > _QUIET_GAPS * gap and not has_closed:
            detail = f"quiet since {local_date(last_writes[curve.run])}; its peers reached step {peer_step}"
            yield Finding(curve.run, curve.tag, "stalled", curve.last_step, detail)


def _closes(one_off: Outline, curve: Outline) -> bool:
    """For a tag that no run logs twice, such as a test score or the end of an hparams session."""
    return one_off.last_time >= curve.last_time or _last_step(one_off) >= _last_step(curve) > 0


def _is_curve(series: Outline) -> bool:
    return series.kind == "scalar" and series.points > 0


def _last_step(curve: Outline) -> int:
    return curve.last_step or 0


def _is_short(step: int, peer_step: int) -> bool:
    return peer_step > 0 and step < _SHORT_SHARE * peer_step


def _main_curve(of_one_run: list[Outline]) -> Outline | None:
    return min(filter(_is_curve, of_one_run), key=lambda each: (-each.points, each.tag), default=None)


def _shortfalls(
    state: Snapshot, main_curves: list[Outline], outlines: list[Outline], live: set[RunRow]
) -> Iterator[_Shortfall]:
    """Peers have the same phase and budget. Those that are named alike come first, as the seeds of one task are."""
    by_tag: dict[tuple[str, str], list[Outline]] = {model.key(each): [] for each in main_curves}
    for each in filter(_is_curve, outlines):
        if model.key(each) in by_tag:
            by_tag[model.key(each)].append(each)
    furthest = {key: max(map(_last_step, curves)) for key, curves in by_tag.items()}
    behind = [each for each in main_curves if _is_short(_last_step(each), furthest[model.key(each)])]
    if not behind:
        return  # without reading the settings

    by_run = settings.of_all_runs(state).by_run
    names = settings.of_all_runs(state).names_in(by_run)
    budget_names = sorted(filter(vocabulary.is_budget, names))
    batch_names = sorted(filter(vocabulary.is_batch_size, names))

    def circles(curve: Outline) -> list[tuple[object, ...]]:
        folder = posixpath.basename(curve.run.directory)
        phase = folder if folder in PHASES else None
        wide = (model.key(curve), phase, _budget(by_run[curve.run], budget_names, batch_names))
        return [(*wide, _NUMBER.sub("0", curve.run.name)), wide]

    members = defaultdict(list)
    for key in set(map(model.key, behind)):
        for curve in by_tag[key]:
            for circle in circles(curve):
                members[circle].append(curve)
    progress = {circle: _Progress(curves, live) for circle, curves in members.items()}
    for curve in behind:
        narrow, wide = (progress[circle] for circle in circles(curve))
        nearest = narrow if narrow.peer_count >= _LEAST_PEERS else wide
        if (expected := nearest.step_expected_of(_last_step(curve))) is not None:
            yield _Shortfall(curve, expected)


def _budget(its_settings: RunSettings, budget_names: list[str], batch_names: list[str]) -> str:
    """Equal for runs that were meant to take as many steps. The batch size decides how many an epoch has."""
    names = [name for name in budget_names if name in its_settings]
    if any(map(vocabulary.counts_epochs, names)):
        names += batch_names
    return repr([(name, its_settings.get(name)) for name in names])


def _usual_gaps(state: Snapshot, curves: list[Outline]) -> list[float]:
    """In seconds between points. A series of several batches has the longest of theirs."""
    usual = [0.0] * len(curves)
    for batch in bulk.read(state, curves, PointFilter()):
        for at, times in zip(batch.series, np.split(batch.points["wall_time"], batch.ends[:-1]), strict=True):
            gaps = np.diff(times[np.isfinite(times) & (times > 0)])
            if len(gaps):
                usual[at] = max(usual[at], float(np.quantile(gaps, _GAP_QUANTILE)))
    return usual

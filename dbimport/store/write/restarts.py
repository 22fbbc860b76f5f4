"""Which points a resumed job has superseded. docs/restarts.md states the rule.

The verdict is worked out afresh from what _series and _session_logs know, so it depends on the bytes of the logs and
never on the order in which they came. New data can therefore also bring an orphan back.
"""

import bisect
import functools
import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from dbimport.events.columns import is_usable_time
from dbimport.events.model import NEVER_ORPHANED, SESSION_START
from dbimport.logdirs.location import is_event_file
from dbimport.store import rows
from dbimport.store.jobs import evidence, verdicts
from dbimport.store.jobs.verdicts import Course, Standing
from dbimport.store.scalars.writing import ScalarWriter
from dbimport.store.write.items import ItemWriter
from dbimport.store.write.series import RunSeries, Series, SeriesTable

_EVERY_STEP = -(2**63)

Restart = tuple[float | None, int]
"""Wall time and step. It is a plain pair, since there is one for each series of a resumed run."""


class RunFile(NamedTuple):
    """What the rule needs to know of one file of a run."""

    file_id: int
    replaced: bool
    starts: int  # how many SessionLog.STARTs it has
    name: str


class _Timeline:
    """Answers: of the restarts after a given time, which goes back furthest?"""

    def __init__(self, restarts: Iterable[Restart]) -> None:
        usable = sorted((time, step) for time, step in restarts if time and is_usable_time(time))
        self._times = [time for time, _ in usable]
        self._lowest_steps = _lowest_from_here_on([step for _, step in usable])

    def lowest_step_after(self, wall_time: float) -> int | None:
        """None if there is no later restart, or if `wall_time` is 0, which stands for unknown."""
        first_later = bisect.bisect_right(self._times, wall_time)
        if not wall_time or first_later == len(self._times):
            return None
        return self._lowest_steps[first_later]


class _Start(NamedTuple):
    """A SessionLog.START. They sort by how far they go back."""

    step: int
    file_id: int


class _StartTimeline:
    """As _Timeline, for the STARTs of all of a run's files but any one."""

    def __init__(self, starts_by_file: dict[int, list[Restart]]) -> None:
        usable = sorted(
            (time, _Start(step, file_id))
            for file_id, starts in starts_by_file.items()
            for time, step in starts
            if time and is_usable_time(time)
        )
        self._times = [time for time, _ in usable]
        # From each position on: the lowest START, and the lowest of another file. One of them is not the asker's.
        self._lowest: list[list[_Start]] = [[]]
        for _, start in reversed(usable):
            lowest, *rest = sorted([start, *self._lowest[-1]])
            of_other_files = [other for other in rest if other.file_id != lowest.file_id]
            self._lowest.append([lowest, *of_other_files[:1]])
        self._lowest.reverse()

    def lowest_step_after(self, wall_time: float, except_in_file: int) -> int | None:
        if not wall_time:
            return None
        for start in self._lowest[bisect.bisect_right(self._times, wall_time)]:
            if start.file_id != except_in_file:
                return start.step
        return None


def _lowest_from_here_on(steps: list[int]) -> list[int]:
    """For each position, the lowest of the steps at it or after it."""
    lowest = list(itertools.accumulate(reversed(steps), min))
    lowest.reverse()
    return lowest


def _lower(first: int | None, second: int | None) -> int | None:
    """None stands for no limit."""
    if first is None:
        return second
    if second is None:
        return first
    return min(first, second)


def _limit(cutoff: int | None, own_starts: list[int], epoch: int) -> int | None:
    """The step from which points are orphans, if they follow `epoch` STARTs. A file's first START does not count."""
    first_later = max(epoch, 1)
    if first_later >= len(own_starts):
        return cutoff
    return _lower(cutoff, own_starts[first_later])


def affected_runs(table: SeriesTable) -> dict[int, list[RunFile]]:
    """The table's runs in which a point may be an orphan, or may cease to be one. Most runs have one plain file."""
    files_by_run: dict[int, list[RunFile]] = defaultdict(list)
    query = f"SELECT run_id, file_id, replaced, epoch, name FROM _files WHERE run_id {rows.AMONG}"
    for run_id, *file in table.connection.execute(query, (rows.among(table.runs),)):
        files_by_run[run_id].append(RunFile(*file))
    return {run_id: files for run_id, files in files_by_run.items() if _is_affected(table.runs[run_id], files)}


def _is_affected(run: RunSeries, files: list[RunFile]) -> bool:
    if len(files) > 1 or files[0].replaced or files[0].starts > 1:
        return True
    return any(series.cutoff is not None for series in run.series.values())


def _starts_in(connection: sqlite3.Connection, file_id: int) -> list[Restart]:
    sql = "SELECT wall_time, step FROM _session_logs WHERE file_id = ? AND status = ? ORDER BY epoch"
    return connection.execute(sql, (file_id, SESSION_START)).fetchall()


def apply(
    run: RunSeries, files: list[RunFile], restarted_files: set[int], scalars: ScalarWriter, items: ItemWriter
) -> None:
    """Brings the orphans of the loaded tags up to date. `restarted_files` have had a START in this transaction."""
    replaced = {file.file_id for file in files if file.replaced}
    of_metrics = {file.file_id for file in files if not is_event_file(file.name)} - replaced
    starts_by_file = {
        file.file_id: _starts_in(run.table.connection, file.file_id)
        for file in files
        if file.starts and not file.replaced
    }

    starts = _StartTimeline(starts_by_file)

    @functools.cache
    def own_starts(file_id: int) -> list[int]:
        """For each START of a file, the lowest step that it or a later one goes back to."""
        return _lowest_from_here_on([step for _, step in starts_by_file.get(file_id, ())])

    by_tag: dict[int, list[Series]] = defaultdict(list)
    for series in run.series.values():
        by_tag[series.tag_id].append(series)

    for (_name, plugin, kind), tag_id in run.tag_ids.items():
        if plugin in NEVER_ORPHANED:
            continue
        timeless = [each for each in by_tag[tag_id] if each.file_id in of_metrics and not each.newest_wall_time]
        by_steps = _cutoffs_by_steps(timeless)
        for series, by_times in _cutoffs(by_tag[tag_id], starts, replaced):
            cutoff = _lower(by_times, by_steps.get(series.series_id))
            file_id = series.file_id
            grew_under_cutoff = cutoff is not None and series.series_id in run.table.changed
            restarted_within_file = file_id in restarted_files and len(own_starts(file_id)) > 1
            if cutoff != series.cutoff or grew_under_cutoff or restarted_within_file:
                writer = scalars if kind == "scalar" else items
                series.orphans = writer.mark_orphans(series, functools.partial(_limit, cutoff, own_starts(file_id)))
                series.cutoff = cutoff
                run.table.changed[series.series_id] = series


def _cutoffs(of_tag: list[Series], starts: _StartTimeline, replaced: set[int]) -> Iterator[tuple[Series, int | None]]:
    """A tag whose steps were reset begins an era, and no restart reaches back into an earlier one."""
    resets = sorted(series.first_wall_time or 0 for series in of_tag if series.standing == Standing.RESET)
    eras = defaultdict(list)
    for series in of_tag:
        eras[bisect.bisect_right(resets, series.first_wall_time or 0)].append(series)
    for number, era in eras.items():
        # A series' own first point is never newer than its newest, so it need not be left out here.
        first_points = _Timeline(
            (series.first_wall_time, series.first_step)
            for series in era
            if series.max_step > series.first_step and series.file_id not in replaced
        )
        for series in era:
            cutoff = first_points.lowest_step_after(series.newest_wall_time)
            if number == len(resets):
                cutoff = _lower(cutoff, starts.lowest_step_after(series.newest_wall_time, series.file_id))
            is_void = series.file_id in replaced or series.standing == Standing.SUPERSEDED
            yield series, _EVERY_STEP if is_void else cutoff


def _cutoffs_by_steps(timeless: list[Series]) -> dict[int, int]:
    """For metric files without times, by series id. One restarts another if it clearly goes on from within it."""
    ordered = sorted(timeless, key=lambda series: series.first_step)
    courses = [Course(series.first_step, series.max_step, series.points, 0, 0) for series in ordered]
    return {
        series.series_id: int(later.first)
        for series, (own, later) in zip(ordered, itertools.pairwise(courses), strict=False)
        if later.carries_on(own)
    }


def _update_standings(connection: sqlite3.Connection, prefixes: Mapping[int, str]) -> bool:
    """Returns whether any has changed."""
    changes = []
    for prefix in set(prefixes.values()):
        found = evidence.read(connection, [run_id for run_id in prefixes if prefixes[run_id] == prefix])
        standings = verdicts.judge(found.files).standings
        changed = {series_id for series_id, _ in standings.items() ^ found.standings.items()}
        changes += [(int(standings.get(series_id, Standing.PLAIN)), series_id) for series_id in changed]
    connection.executemany("UPDATE _series SET standing = ? WHERE series_id = ?", changes)
    return bool(changes)


def judge(
    connection: sqlite3.Connection, run_id: int, prefixes: Mapping[int, str], tag_names: Iterable[str] | None = None
) -> None:
    """Works out how a run's files stand to each other, and applies the rule to some of its tags, or to all.

    `prefixes` has the directories that hold the files, by their ids. Only those of one prefix restart each other.
    """
    has_new_standings = _update_standings(connection, prefixes)
    table = SeriesTable(connection, [run_id])
    if tag_names is None or has_new_standings:
        table.load_all(run_id)
    else:
        table.load_named(run_id, tag_names)

    files_by_prefix: dict[str, list[RunFile]] = defaultdict(list)
    found = connection.execute(
        "SELECT run_id, file_id, replaced, epoch, name FROM _files "
        f"WHERE run_id {rows.AMONG} AND file_id NOT IN (SELECT file_id FROM _copies)",
        (rows.among(prefixes),),
    )
    for directory_id, *file in found:
        files_by_prefix[prefixes[directory_id]].append(RunFile(*file))
    prefix_of_file = {file.file_id: prefix for prefix, files in files_by_prefix.items() for file in files}

    scalars = ScalarWriter(connection)
    items = ItemWriter(connection)
    for prefix, part in table.runs[run_id].divided(prefix_of_file).items():
        apply(part, files_by_prefix[prefix], set(), scalars, items)
    table.save()

"""Which steps and times a run and its tags cover, found without reading points."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.store.jobs.verdicts import Course
from dbimport.store.pruning import PRUNED_POINTS
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow
from dbimport.store.rows import AMONG, among
from dbimport.store.scalars.layout import highest_step


def of_scalars(state: Snapshot, runs: Iterable[RunRow]) -> dict[RunRow, dict[str, Course]]:
    """By run and tag, over all files and with orphans. A tag without wall times has 0 for them."""
    sql = f"""
        SELECT run_id, tag_name, min(first_step), max(max_step), sum(points + {PRUNED_POINTS}),
               coalesce(min(first_wall_time), 0), max(newest_wall_time)
        FROM Tags CROSS JOIN _series s USING (tag_id)
        WHERE run_id {AMONG} AND kind = 'scalar' AND coalesce(first_wall_time, 1) > 0 GROUP BY tag_id"""
    found: dict[RunRow, dict[str, Course]] = defaultdict(dict)
    for connection, runs_by_id in state.by_shard(runs):
        for run_id, tag, *span in connection.execute(sql, (among(runs_by_id),)):
            found[runs_by_id[run_id]][tag] = Course(*span)
    return dict(found)


def starting_late(state: Snapshot, runs: Iterable[RunRow]) -> set[RunRow]:
    """A quick sieve for the runs that may resume another: those with a curve that starts two intervals in."""
    sql = f"""
        SELECT DISTINCT run_id FROM _series s CROSS JOIN Tags USING (tag_id)
        WHERE first_step > 0 AND first_step * (points + {PRUNED_POINTS} - 1.0) >= 2.0 * (max_step - first_step)"""
    return {
        runs_by_id[run_id]
        for connection, runs_by_id in state.by_shard(runs)
        for (run_id,) in connection.execute(sql)
        if run_id in runs_by_id
    }


class Content(NamedTuple):
    """An event file of a run. Equal heads say that two files may be copies, and their digests decide."""

    run: RunRow
    file_id: int
    head: bytes


def contents(state: Snapshot, runs: Iterable[RunRow]) -> list[Content]:
    """Of the files that count."""
    sql = """
        SELECT coalesce(joined_id, run_id), file_id, head FROM _files LEFT JOIN _pieces USING (run_id)
        WHERE consumed AND NOT barred AND NOT replaced"""
    return [
        Content(runs_by_id[run_id], file_id, head)
        for connection, runs_by_id in state.by_shard(runs)
        for run_id, file_id, head in connection.execute(sql)
        if run_id in runs_by_id
    ]


def last_write_times(state: Snapshot, runs: Iterable[RunRow]) -> dict[RunRow, float]:
    """The newest wall time of each run's points, of any kind and orphans included. A run may have none."""
    sql = f"""
        SELECT run_id, max(newest_wall_time) FROM Tags CROSS JOIN _series USING (tag_id)
        WHERE run_id {AMONG} AND newest_wall_time > 0 GROUP BY run_id"""
    return {
        runs_by_id[run_id]: newest
        for connection, runs_by_id in state.by_shard(runs)
        for run_id, newest in connection.execute(sql, (among(runs_by_id),))
    }


_SESSION_STOP = 2


_OUTLINES = f"""
    SELECT run_id, tag_id, tag_name, kind, plugin_name, sum(points - orphans),
      max({highest_step(with_orphans="0")}),
      max(newest_wall_time)
    FROM Tags CROSS JOIN _series s USING (tag_id) WHERE run_id {AMONG} GROUP BY tag_id"""


_STOPS = f"""
    SELECT coalesce(joined_id, run_id), max(wall_time)
    FROM _session_logs CROSS JOIN _files USING (file_id) LEFT JOIN _pieces USING (run_id)
    WHERE status = {_SESSION_STOP} AND wall_time NOT NULL GROUP BY 1"""


class Outline(NamedTuple):
    """What is known of one tag of one run without reading its points. It does not count orphans."""

    run: RunRow
    tag_id: int
    tag: str
    kind: str
    plugin: str
    points: int
    last_step: int | None  # None if all its points are orphans
    last_time: float  # 0 if it has no usable wall time

    def as_tag(self, state: Snapshot) -> TagRow:
        return TagRow(self.run, self.tag, self.plugin, self.tag_id, state.connections[self.run.shard])


def of_runs(state: Snapshot, runs: Iterable[RunRow]) -> list[Outline]:
    """Of every kind."""
    return [
        Outline(runs_by_id[run_id], *rest)
        for connection, runs_by_id in state.by_shard(runs)
        for run_id, *rest in connection.execute(_OUTLINES, (among(runs_by_id),))
    ]


def stop_times(state: Snapshot, runs: Iterable[RunRow]) -> dict[RunRow, float]:
    """When each run last logged a SessionLog.STOP, if it has."""
    return {
        runs_by_id[run_id]: wall_time
        for connection, runs_by_id in state.by_shard(runs)
        for run_id, wall_time in connection.execute(_STOPS)
        if run_id in runs_by_id
    }

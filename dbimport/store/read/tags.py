"""The tags of chosen runs."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from dbimport.events.model import SEVERAL_TRIALS
from dbimport.store import hparams
from dbimport.store.pruning import PRUNED_POINTS
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.rows import AMONG, among


class TagRow(NamedTuple):
    """One tag of one run. It can be read for as long as its snapshot is open."""

    run: RunRow
    name: str
    plugin: str
    tag_id: int
    connection: sqlite3.Connection


class StepRange(NamedTuple):
    """Both ends are included."""

    first: int
    last: int

    def holds(self, steps: Any) -> Any:
        """For each of an array of steps."""
        return (steps >= self.first) & (steps <= self.last)


ALL_STEPS = StepRange(-(2**63), 2**63 - 1)


class PointFilter(NamedTuple):
    """Which of a tag's points are wanted."""

    steps: StepRange = ALL_STEPS
    orphans: bool = False  # include them, even if the database hides them


def parameters(tag: TagRow, wanted: PointFilter) -> dict[str, int]:
    return {"tag_id": tag.tag_id, "orphans": wanted.orphans, "first": wanted.steps.first, "last": wanted.steps.last}


def tags_of(state: Snapshot, runs: Iterable[RunRow], kind: str, plugins: Collection[str] = ()) -> list[TagRow]:
    """In order of experiment, run and tag. With `plugins`, only theirs."""
    sql = f"SELECT run_id, tag_name, plugin_name, tag_id FROM Tags WHERE kind = ? AND run_id {AMONG}"
    tags = []
    for connection, runs_by_id in state.by_shard(runs):
        for run_id, name, plugin, tag_id in connection.execute(sql, (kind, among(runs_by_id))):
            if not plugins or plugin in plugins:
                tags.append(TagRow(runs_by_id[run_id], name, plugin, tag_id, connection))
    return sorted(tags)


def runs_with_curves(state: Snapshot, runs: Iterable[RunRow]) -> set[RunRow]:
    """Those that logged a scalar tag with several points in one file."""
    sql = f"""
        SELECT DISTINCT run_id FROM Tags CROSS JOIN _series s USING (tag_id)
        WHERE run_id {AMONG} AND kind = 'scalar' AND points + {PRUNED_POINTS} > 1"""
    return {
        runs_by_id[run_id]
        for connection, runs_by_id in state.by_shard(runs)
        for (run_id,) in connection.execute(sql, (among(runs_by_id),))
    }


def pruned_tags(state: Snapshot) -> set[tuple[RunRow, str]]:
    """The run and the name of every tag that has lost points to a prune."""
    sql = """
        SELECT DISTINCT run_id, tag_name FROM _pruned_series CROSS JOIN _series USING (series_id)
        CROSS JOIN Tags USING (tag_id) WHERE pruned > 0"""
    return {
        (runs_by_id[run_id], name)
        for connection, runs_by_id in state.by_shard(state.runs())
        for run_id, name in connection.execute(sql)
        if run_id in runs_by_id
    }


class TimeSpan(NamedTuple):
    """Of one scalar tag in one file."""

    file_id: int
    opened: float | None  # the file
    first: float
    last: float


def scalar_times(state: Snapshot, run: RunRow) -> list[TimeSpan]:
    """Of the series that are not all orphans."""
    sql = """
        SELECT file_id, f.first_wall_time, s.first_wall_time, newest_wall_time
        FROM Tags t CROSS JOIN _series s USING (tag_id) CROSS JOIN _files f USING (file_id)
        WHERE t.run_id = ? AND kind = 'scalar' AND s.first_wall_time NOT NULL
          AND (orphans < points OR points = 0 AND cutoff IS NULL)"""
    return list(map(TimeSpan._make, state.connections[run.shard].execute(sql, (run.run_id,))))


class InFile(NamedTuple):
    """One scalar tag in one file."""

    tag_id: int
    series_id: int
    file_id: int
    first_step: int
    first_time: float | None
    last_time: float
    has_orphans_only: bool


def in_files(connection: sqlite3.Connection, name: str) -> list[InFile]:
    """For every run of a shard."""
    sql = """
        SELECT tag_id, series_id, file_id, first_step, first_wall_time, newest_wall_time, orphans = points
        FROM Tags CROSS JOIN _series USING (tag_id) WHERE tag_name = ? AND kind = 'scalar'"""
    return list(map(InFile._make, connection.execute(sql, (name,))))


def files_with_several_trials(connection: sqlite3.Connection) -> set[int]:
    """Their ids."""
    sql = "SELECT DISTINCT file_id FROM _file_problems WHERE kind = ?"
    return {file_id for (file_id,) in connection.execute(sql, (SEVERAL_TRIALS,))}


def hparams_times(connection: sqlite3.Connection) -> dict[int, list[float]]:
    """By file id, when hyperparameters were logged."""
    sql = """
        SELECT file_id, wall_time FROM Tags CROSS JOIN _series USING (tag_id) CROSS JOIN _items USING (series_id)
        WHERE tag_name = ? AND wall_time NOT NULL"""
    times = defaultdict(list)
    for file_id, wall_time in connection.execute(sql, (hparams.TAG,)):
        times[file_id].append(wall_time)
    return times


def scalar_names(state: Snapshot, runs: Iterable[RunRow]) -> set[str]:
    sql = f"SELECT DISTINCT tag_name FROM Tags WHERE kind = 'scalar' AND run_id {AMONG}"
    return {
        name
        for connection, runs_by_id in state.by_shard(runs)
        for (name,) in connection.execute(sql, (among(runs_by_id),))
    }


class Volume(NamedTuple):
    series: int
    points: int


def scalar_volume(state: Snapshot, runs: Iterable[RunRow], name: str | None = None) -> Volume:
    """How much there is to read of one tag of these runs, or of all their tags."""
    sql = f"""
        SELECT count(*), total(points) FROM main.Tags INDEXED BY _tags_by_run CROSS JOIN _series USING (tag_id)
        WHERE kind = 'scalar' AND run_id {AMONG} {"" if name is None else "AND tag_name = ?"}"""
    of_tag = () if name is None else (name,)
    found = [opened.execute(sql, (among(by_id), *of_tag)).fetchone() for opened, by_id in state.by_shard(runs)]
    return Volume(sum(series for series, _ in found), int(sum(points for _, points in found)))


def scalar_tags_named(state: Snapshot, runs: Iterable[RunRow], name: str) -> list[TagRow]:
    """Quicker than tags_of(), where runs have many tags."""
    sql = "SELECT run_id, plugin_name, tag_id FROM Tags WHERE tag_name = ? AND kind = 'scalar'"
    return [
        TagRow(runs_by_id[run_id], name, plugin, tag_id, connection)
        for connection, runs_by_id in state.by_shard(runs)
        for run_id, plugin, tag_id in connection.execute(sql, (name,))
        if run_id in runs_by_id
    ]


def is_scalar_name(state: Snapshot, name: str) -> bool:
    sql = "SELECT 1 FROM Tags WHERE tag_name = ? AND kind = 'scalar'"
    return any(connection.execute(sql, (name,)).fetchone() for connection in state.connections)


def all_names(state: Snapshot) -> set[str]:
    """Of tags of any kind."""
    return {name for each in state.connections for (name,) in each.execute("SELECT DISTINCT tag_name FROM Tags")}

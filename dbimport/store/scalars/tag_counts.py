"""How many points each tag has in some runs, and over which steps.

Scalars are counted from their segments. Points are read only in a segment that an end of the range of steps cuts.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import ALL_STEPS, PointFilter
from dbimport.store.rows import AMONG, among

_IS_CUT = """:is_cropped AND (shown OR :orphans) AND max_step >= :first AND min_step <= :last
    AND NOT (min_step >= :first AND max_step <= :last) AND step BETWEEN :first AND :last"""
# Names travel in hexadecimal, since SQLite may cut a JSON string short at a NUL.
_COUNTS = f"""
    WITH chosen AS NOT MATERIALIZED (
      SELECT tag_id, tag_name, kind, plugin_name, run_id FROM Tags
      WHERE run_id IN (SELECT value FROM json_each(:run_ids))
        AND (:names IS NULL OR hex(tag_name) IN (SELECT value FROM json_each(:names)))
    ), segments AS NOT MATERIALIZED (
      SELECT chosen.*, count, min_step, max_step, min_step >= :first AND max_step <= :last AS is_whole
      FROM chosen CROSS JOIN _tag_segments USING (tag_id)
      WHERE kind = 'scalar' AND (shown OR :orphans) AND max_step >= :first AND min_step <= :last
    )
    SELECT tag_name, kind, plugin_name, group_concat(DISTINCT run_id), sum(count), min(min_step), max(max_step)
    FROM (
      SELECT tag_name, kind, plugin_name, run_id, count, min_step, max_step FROM segments WHERE is_whole
      UNION ALL
      SELECT tag_name, kind, plugin_name, run_id, 1, step, step
      FROM chosen CROSS JOIN _tag_rows USING (tag_id) WHERE {_IS_CUT}
      UNION ALL
      SELECT tag_name, kind, plugin_name, run_id, 1, step, step
      FROM chosen CROSS JOIN _tag_packs USING (tag_id) WHERE {_IS_CUT}
      UNION ALL
      SELECT tag_name, kind, plugin_name, run_id, 1, step, step
      FROM chosen CROSS JOIN _tag_items USING (tag_id)
      WHERE kind != 'scalar' AND (shown OR :orphans) AND step BETWEEN :first AND :last
    )
    GROUP BY tag_name, kind, plugin_name"""


class TagCount(NamedTuple):
    """The wanted points of one name, kind and plugin in one shard. There is at least one."""

    name: str
    kind: str
    plugin: str
    runs: list[RunRow]  # that have any
    points: int
    lowest_step: int
    highest_step: int


def names(state: Snapshot, runs: Iterable[RunRow]) -> set[str]:
    """Of these runs' tags, of any kind."""
    sql = f"SELECT DISTINCT tag_name FROM Tags WHERE run_id {AMONG}"
    return {
        name
        for connection, runs_by_id in state.by_shard(runs)
        for (name,) in connection.execute(sql, (among(runs_by_id),))
    }


def counts(
    state: Snapshot, runs: Iterable[RunRow], tag_names: Collection[str] | None, wanted: PointFilter
) -> Iterator[TagCount]:
    """`tag_names` is None for all."""
    parameters = {
        "names": None if tag_names is None else among(name.encode().hex().upper() for name in tag_names),
        "orphans": wanted.orphans,
        "first": wanted.steps.first,
        "last": wanted.steps.last,
        "is_cropped": wanted.steps != ALL_STEPS,
    }
    for connection, runs_by_id in state.by_shard(runs):
        found = connection.execute(_COUNTS, parameters | {"run_ids": among(runs_by_id)})
        for name, kind, plugin, run_ids, points, lowest_step, highest_step in found:
            its_runs = [runs_by_id[int(run_id)] for run_id in run_ids.split(",")]
            yield TagCount(name, kind, plugin, its_runs, points, lowest_step, highest_step)

"""Lists series and reads their points by id, for dashboards."""

import sqlite3
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from dbimport.store.read import order
from dbimport.store.rows import AMONG, among
from dbimport.store.scalars import sampling
from dbimport.store.scalars.layout import highest_step

_MAX_INDEXED_TAGS = 32  # beyond this, reading a run's tags is quicker than looking each up

# Each query that finds series has a gap, {tag_condition}.
_DESCRIBED_SERIES = f"""
    SELECT run_id, tag_name, t.tag_id, kind, data_class, plugin_data, display_name, description,
      max({highest_step(with_orphans="show_orphans")}) AS last_step,
      max(newest_wall_time) AS max_wall_time, max(max_parts) AS max_parts
    FROM _state CROSS JOIN Tags t CROSS JOIN _series s ON s.tag_id = t.tag_id
    WHERE plugin_name = ? AND run_id {AMONG} {{tag_condition}}
    GROUP BY t.tag_id HAVING last_step NOT NULL"""
_BARE_SERIES = f"""
    SELECT run_id, tag_name, tag_id, kind, data_class FROM Tags
    WHERE plugin_name = ? AND run_id {AMONG} {{tag_condition}}"""


class SeriesRow(NamedTuple):
    """One tag of one run, over all its files. The fields with defaults are filled only if it is `described`."""

    run_id: int
    tag: str
    tag_id: int
    kind: str
    data_class: int
    plugin_data: bytes = b""
    display_name: str = ""
    description: str = ""
    max_step: int = 0
    max_wall_time: float = 0.0
    max_parts: int = 0  # the most blobs in one point, not counting an image's width and height


class ItemRow(NamedTuple):
    """A point that is not a scalar. Its blobs, if it has any, come from `parts`."""

    item_id: int
    step: int
    wall_time: float | None  # None stands for NaN
    dtype: str | None
    shape: str | None  # as JSON
    data: Any


class PartRow(NamedTuple):
    """One blob of a point."""

    blob_id: int  # blobs.LINKED if its bytes are in the logs
    digest: int
    position: int


def plugins(connection: sqlite3.Connection, run_ids: Iterable[int]) -> set[str]:
    """The plugins that have points in any of these runs."""
    sql = f"""
        SELECT DISTINCT plugin_name FROM Tags t
        WHERE run_id {AMONG} AND EXISTS (SELECT 1 FROM _series WHERE tag_id = t.tag_id AND points > 0)"""
    return {name for (name,) in connection.execute(sql, (among(run_ids),))}


def find(
    connection: sqlite3.Connection,
    plugin: str,
    run_ids: Iterable[int],
    tags: Collection[str] | None,
    *,
    described: bool,
) -> list[SeriesRow]:
    """A plugin's series in some runs. `tags` is None for all.

    If `described`, only those that have points to show. Otherwise all, and sooner, but without their description.
    """
    parameters = [plugin, among(run_ids)]
    tag_condition = ""
    if tags is not None and _can_look_up(tags):
        tag_condition = f"AND tag_name {AMONG}"
        parameters.append(among(tags))
    sql = (_DESCRIBED_SERIES if described else _BARE_SERIES).format(tag_condition=tag_condition)
    found = (SeriesRow(*row) for row in connection.execute(sql, parameters))
    return [row for row in found if tags is None or row.tag in tags]


def _can_look_up(tags: Collection[str]) -> bool:
    """The names travel as JSON, where SQLite may cut one short at a NUL."""
    return len(tags) <= _MAX_INDEXED_TAGS and all(tag.isprintable() for tag in tags)


def items(connection: sqlite3.Connection, tag_id: int, limit: int) -> list[ItemRow]:
    """At most `limit` points, evenly spread, in written order. A limit of 0 means all.

    The points of replaced files go first: a graph is never an orphan, and the current one should be the last.
    """
    sql = f"SELECT item_id FROM _tag_items WHERE tag_id = ? AND shown ORDER BY NOT replaced, {order.ITEMS}"
    item_ids = [item_id for (item_id,) in connection.execute(sql, (tag_id,))]
    return items_by_id(connection, sampling.evenly(item_ids, limit))


def items_by_id(connection: sqlite3.Connection, item_ids: Iterable[int]) -> list[ItemRow]:
    sql = "SELECT item_id, step, wall_time, dtype, shape, data FROM json_each(?) CROSS JOIN _items ON item_id = value"
    return list(map(ItemRow._make, connection.execute(sql, (among(item_ids),))))


def parts(connection: sqlite3.Connection, item_id: int) -> list[PartRow]:
    """A point's blobs. An image's width and height come first."""
    sql = """
        SELECT blob_id, coalesce(b.digest, l.digest), position
        FROM _parts LEFT JOIN _blobs b USING (blob_id) LEFT JOIN _links l USING (item_id, position)
        WHERE item_id = ? ORDER BY position"""
    return list(map(PartRow._make, connection.execute(sql, (item_id,))))


def blob(connection: sqlite3.Connection, blob_id: int, digest: int) -> bytes | None:
    """None unless the digest matches too, since the id of a deleted blob may be used again."""
    sql = "SELECT data FROM _whole_blobs WHERE blob_id = ? AND digest = ?"
    found = connection.execute(sql, (blob_id, digest)).fetchone()
    return bytes(found[0]) if found else None


def newest_hparams(connection: sqlite3.Connection) -> dict[int, bytes]:
    """The hparams plugin's content, by tag id."""
    return dict(connection.execute("SELECT tag_id, data FROM _newest_hparams CROSS JOIN _items USING (item_id)"))

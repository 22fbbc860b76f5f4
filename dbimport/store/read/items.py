"""The points of one tag that are not scalars, in written order."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from dbimport.events.encoder import StoredPoint
from dbimport.events.model import Clip, Metadata, Tag
from dbimport.store.links import LinkReader
from dbimport.store.read import order
from dbimport.store.read.tags import PointFilter, TagRow, parameters

# The points of replaced files go first: a graph is never an orphan, and the current one should be the last.
_ITEM_IDS = f"""
    SELECT item_id FROM _tag_items
    WHERE tag_id = ? AND (shown OR ?) AND step BETWEEN ? AND ? ORDER BY NOT replaced, {order.ITEMS}"""
_ITEM = "SELECT step, wall_time, dtype, shape, data, count, min, max FROM _items WHERE item_id = ?"
_PARTS = "SELECT item_id, position, data FROM _whole_parts WHERE item_id = ? ORDER BY position"
_SUMS = "SELECT sum, sum_squares FROM _histogram_sums WHERE item_id = ?"
_CLIPS = f"SELECT {', '.join(Clip._fields)} FROM _clips WHERE item_id = ? ORDER BY position"


class ItemPoint(NamedTuple):
    """A point that is not a scalar. Only a histogram has `total`, `min` and `max`."""

    step: int
    wall_time: float | None
    total: float | None
    min: float | None
    max: float | None
    data: Any
    orphaned: bool


class BlobPoint(NamedTuple):
    """One of the blobs of a point."""

    step: int
    wall_time: float | None
    position: int
    data: bytes
    orphaned: bool


def _item_ids(tag: TagRow, wanted: PointFilter) -> list[int]:
    """Ids are sorted alone, so that no data passes through SQLite's sorter."""
    sql = f"""
        SELECT item_id FROM _tag_items
        WHERE tag_id = :tag_id AND (shown OR :orphans) AND step BETWEEN :first AND :last ORDER BY {order.ITEMS}"""
    return [item_id for (item_id,) in tag.connection.execute(sql, parameters(tag, wanted))]


def items(tag: TagRow, wanted: PointFilter) -> Iterator[ItemPoint]:
    sql = "SELECT step, wall_time, count, min, max, data, orphaned FROM _items WHERE item_id = ?"
    for item_id in _item_ids(tag, wanted):
        yield ItemPoint(*tag.connection.execute(sql, (item_id,)).fetchone())


def blobs(tag: TagRow, wanted: PointFilter, links: LinkReader | None = None) -> Iterator[BlobPoint]:
    """Linked ones are read from the logs. Whoever reads several tags should give them one LinkReader."""
    links = links or LinkReader([tag.connection])
    sql = """
        SELECT step, wall_time, position, p.data, orphaned FROM _items CROSS JOIN _whole_parts p USING (item_id)
        WHERE item_id = ? AND position >= 0 ORDER BY position"""
    for item_id in _item_ids(tag, wanted):
        for step, wall_time, position, stored, orphaned in tag.connection.execute(sql, (item_id,)):
            data = links.follow(tag.connection, item_id, position) if stored is None else stored
            yield BlobPoint(step, wall_time, position, data, orphaned)


def described(tag: TagRow) -> Tag:
    sql = "SELECT kind, plugin_name, plugin_data, display_name, description, data_class FROM Tags WHERE tag_id = ?"
    kind, *metadata = tag.connection.execute(sql, (tag.tag_id,)).fetchone()
    return Tag(tag.name, kind, Metadata(*metadata))


def as_logged(tag: TagRow, kind: str, wanted: PointFilter, links: LinkReader) -> Iterator[StoredPoint]:
    """With all that is needed to log them again. `kind` is the tag's, and any but scalar."""
    connection = tag.connection
    for key in connection.execute(_ITEM_IDS, (tag.tag_id, wanted.orphans, *wanted.steps)).fetchall():
        point = StoredPoint(*connection.execute(_ITEM, key).fetchone())
        if kind == "histogram":
            point = point._replace(sums=connection.execute(_SUMS, key).fetchone())
        elif kind == "blob":
            blobs = [
                links.follow(connection, item_id, position) if stored is None else stored
                for item_id, position, stored in connection.execute(_PARTS, key)
            ]
            point = point._replace(blobs=blobs, clips=list(map(Clip._make, connection.execute(_CLIPS, key))))
        yield point


def non_finite_histograms(tag: TagRow, wanted: PointFilter) -> list[tuple[int, bool]]:
    """The step of each histogram, and whether it had NaN or infinity in it. An empty one has no extremes."""
    sql = f"""
        SELECT step, count IS NOT 0 AND NOT coalesce(abs(min) < 9e999 AND abs(max) < 9e999 AND count < 9e999, 0)
               OR EXISTS (SELECT 1 FROM _histogram_sums s WHERE s.item_id = i.item_id AND sum IS NULL)
        FROM _tag_items i WHERE tag_id = :tag_id AND (shown OR :orphans) AND step BETWEEN :first AND :last
        ORDER BY {order.ITEMS}"""
    return tag.connection.execute(sql, parameters(tag, wanted)).fetchall()

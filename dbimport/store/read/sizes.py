"""Where the bytes of one database file go.

Blobs are counted exactly, from an index. The rest is estimated from counts and a few samples, so that neither points
nor the data of blobs are scanned. A linked blob has no row in _blobs, so only its link counts.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from dbimport.events.model import skip_word
from dbimport.store.rows import among

SCALAR_BYTES = 12  # in a pack
MARK_BYTES = 3  # what a pruned point leaves behind

_ITEM_ROW_BYTES = 50  # a row of _items without its data, and its entry in the index
_PART_ROW_BYTES = 12
_LINK_ROW_BYTES = 24
_ITEM_BYTES = f"""
    {_ITEM_ROW_BYTES}
    + CASE typeof(data) WHEN 'text' THEN length(CAST(data AS BLOB)) ELSE coalesce(length(data), 0) END
    + {_PART_ROW_BYTES} * (SELECT count(*) FROM _parts WHERE item_id = _items.item_id)
    + {_LINK_ROW_BYTES} * (SELECT count(*) FROM _links WHERE item_id = _items.item_id)"""
_BLOB_BYTES = "SELECT blob_id, digest >> 32 AS bytes FROM main._blobs INDEXED BY _blobs_by_digest"

# An item's size is taken to be the mean of four, spread over its series.
_SERIES = f"""
    SELECT series_id, coalesce(p.joined_id, f.run_id), plugin_name, kind,
      points * CASE kind WHEN 'scalar' THEN {SCALAR_BYTES} ELSE (
        SELECT avg({_ITEM_BYTES}) FROM _items
        WHERE series_id = s.series_id AND seq IN (points / 8, points * 3 / 8, points * 5 / 8, points * 7 / 8)) END
    FROM _series s CROSS JOIN Tags USING (tag_id) CROSS JOIN _files f USING (file_id)
    LEFT JOIN _pieces p ON p.run_id = f.run_id
    WHERE points > 0"""
_USES = """
    SELECT series_id, blob_id
    FROM Tags CROSS JOIN _series USING (tag_id) CROSS JOIN _items USING (series_id) CROSS JOIN _parts USING (item_id)
    WHERE kind = 'blob'"""
_BLOB_SHARES = f"""
    WITH uses AS MATERIALIZED ({_USES}),
    shares AS MATERIALIZED (
      SELECT blob_id, 1.0 * bytes / sharers AS share
      FROM ({_BLOB_BYTES}) JOIN (SELECT blob_id, count(*) AS sharers FROM uses GROUP BY blob_id) USING (blob_id))
    SELECT series_id, sum(share) FROM uses JOIN shares USING (blob_id) GROUP BY series_id"""


class SeriesSize(NamedTuple):
    run_id: int  # of the run that shows it
    kind: str  # as kind_word() gives it
    bytes: float


class Space(NamedTuple):
    """Of a file, with the commits that are still in its WAL."""

    used_bytes: int
    free_bytes: int  # in pages that hold nothing


def kind_word(plugin: str, kind: str) -> str:
    """As --skip has it, except that whatever is shown as a scalar counts as one."""
    return "scalars" if kind == "scalar" else skip_word(plugin)


def of_series(connection: sqlite3.Connection) -> Iterator[SeriesSize]:
    """A blob that several points have is divided among them."""
    blob_bytes = dict(connection.execute(_BLOB_SHARES))
    for series_id, run_id, plugin, kind, row_bytes in connection.execute(_SERIES):
        yield SeriesSize(run_id, kind_word(plugin, kind), row_bytes + blob_bytes.get(series_id, 0))


def of_items(connection: sqlite3.Connection, item_ids: list[int]) -> int:
    """Without their blobs."""
    sql = f"SELECT total({_ITEM_BYTES}) FROM json_each(?) CROSS JOIN _items ON item_id = value"
    return int(connection.execute(sql, (among(item_ids),)).fetchone()[0])


def of_blobs_only_in(connection: sqlite3.Connection, item_ids: dict[str, list[int]]) -> Counter[str]:
    """The bytes of the blobs that no other item has. One that several groups of items have counts for the last."""
    groups = {item_id: group for group, ids in item_ids.items() for item_id in ids}
    owners: dict[int, str] = {}
    still_used = set()
    for item_id, blob_id in connection.execute("SELECT item_id, blob_id FROM _parts"):
        if item_id in groups:
            owners[blob_id] = groups[item_id]
        else:
            still_used.add(blob_id)
    found: Counter[str] = Counter()
    for blob_id, size in connection.execute(_BLOB_BYTES):
        if blob_id in owners and blob_id not in still_used:
            found[owners[blob_id]] += size
    return found


def space(connection: sqlite3.Connection) -> Space:
    (page_bytes,), (pages,), (free_pages,) = (
        connection.execute(f"PRAGMA {name}").fetchone() for name in ("page_size", "page_count", "freelist_count")
    )
    return Space((pages - free_pages) * page_bytes, free_pages * page_bytes)

"""The keys by which a dashboard fetches an image, a sound or a graph.

A key is `<shard>b<blob id>.<digest>` for a stored blob, and `<shard>l<item id>.<digest>.<position>` for a linked one.
`<shard>t<item id>.<index>` is one string of a tensor, which is how the blobs of a plugin that TensorBoard does not know
are stored. Keys come back in URLs, so any text may be given as one.
"""

import json
import math
import re

from dbimport.board import lanes
from dbimport.board.lookup import Series
from dbimport.logdirs import urls
from dbimport.logdirs.location import Location
from dbimport.series import arrays
from dbimport.store import links
from dbimport.store.blobs import LINKED
from dbimport.store.read import series
from dbimport.store.read.series import ItemRow, PartRow
from dbimport.store.read.snapshot import Snapshot

_KEY = re.compile(
    r"(?P<shard>[0-9]{1,9})(?P<form>[blt])(?P<id>[0-9]{1,18})\.(?P<digest_or_index>[0-9]{1,19})"
    r"(?:\.(?P<position>[0-9]{1,9}))?"
)
_MAX_SQLITE_INTEGER = 2**63 - 1


def of_point(owner: Series, item: ItemRow) -> list[str]:
    parts = series.parts(owner.connection, item.item_id)
    blobs = [_of_part(owner.shard, item, part) for part in parts]
    strings = [f"{owner.shard}t{item.item_id}.{index}" for index in range(_string_count(item))]
    return blobs + strings


def _of_part(shard: int, item: ItemRow, part: PartRow) -> str:
    if part.blob_id == LINKED:
        return f"{shard}l{item.item_id}.{part.digest}.{part.position}"
    return f"{shard}b{part.blob_id}.{part.digest}"


def read(state: Snapshot, key: str, locations: dict[str, Location]) -> bytes | None:
    """None if the key is malformed or stands for nothing. `locations` keeps the log directories that links open."""
    match = _KEY.fullmatch(key)
    if not match or (match["form"] == "l") != bool(match["position"]):
        return None
    shard = int(match["shard"])
    row_id = int(match["id"])
    digest_or_index = int(match["digest_or_index"])
    if shard >= len(state.connections) or digest_or_index > _MAX_SQLITE_INTEGER:
        return None
    connection = state.connections[shard]
    if match["form"] == "b":
        return series.blob(connection, row_id, digest_or_index)
    if match["form"] == "l":
        link = links.find(connection, row_id, int(match["position"]))
        if link is None or link.digest != digest_or_index:  # the id of a deleted point may be used again
            return None
        if urls.scheme(link.place.location):
            lanes.move_to(lanes.Lane.REMOTE)
        return links.LinkReader(state.connections, locations).read(link)
    found = series.items_by_id(connection, [row_id])
    return _string_at(found[0], digest_or_index) if found else None


def _string_count(item: ItemRow) -> int:
    is_string_tensor = item.dtype == "string" and isinstance(item.data, bytes)
    return math.prod(json.loads(item.shape or "[]")) if is_string_tensor else 0


def _string_at(item: ItemRow, index: int) -> bytes | None:
    if index >= _string_count(item):
        return None
    return bytes(arrays.to_array("tensor", item.dtype, item.shape, item.data).flat[index])

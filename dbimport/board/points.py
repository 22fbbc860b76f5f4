"""Reads the points of a series as TensorBoard's data types. A limit of 0 means all points."""

import math
from typing import Any

from tensorboard.data import provider

from dbimport.board import blob_keys, lookup
from dbimport.board.lookup import ByRunAndTag, Series
from dbimport.series import arrays
from dbimport.store.read import series
from dbimport.store.read.series import ItemRow
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.scalars import sampling

_REAL_NUMPY_KINDS = "biuf"  # booleans, signed and unsigned integers, and floats


def scalars(each: Series, limit: int, positions: list[int] | None = None) -> list[Any]:
    if each.row.kind == "scalar":
        sample = sampling.scalars(each.connection, each.row.tag_id, limit, positions)
        return [_scalar_datum(*point) for point in sample]
    # The scalars of a plugin that TensorBoard does not know are stored as tensors.
    found = []
    for item in series.items(each.connection, each.row.tag_id, limit):
        array = _array("tensor", item)
        if array.size == 1 and array.dtype.kind in _REAL_NUMPY_KINDS:
            found.append(_scalar_datum(item.step, item.wall_time, float(array.item())))
    return found


def last_scalars(state: Snapshot, found: list[Series]) -> ByRunAndTag[Any]:
    """The last point of each series. Those that are stored as scalars take one query for each shard."""
    last_by_shard = []
    for shard, connection in enumerate(state.connections):
        tag_ids = [each.row.tag_id for each in found if each.shard == shard and each.row.kind == "scalar"]
        last_by_shard.append(sampling.last_scalars(connection, tag_ids))

    def last(each: Series) -> Any:
        if each.row.kind != "scalar":
            return next(iter(scalars(each, limit=1)), None)
        point = last_by_shard[each.shard].get(each.row.tag_id)
        return None if point is None else _scalar_datum(*point)

    return lookup.by_run_and_tag(found, last)


def tensors(each: Series, limit: int) -> list[Any]:
    return [
        provider.TensorDatum(item.step, _nan_if_null(item.wall_time), _array(each.row.kind, item))
        for item in series.items(each.connection, each.row.tag_id, limit)
    ]


def blob_sequences(each: Series, limit: int) -> list[Any]:
    found = []
    for item in series.items(each.connection, each.row.tag_id, limit):
        references = tuple(provider.BlobReference(key) for key in blob_keys.of_point(each, item))
        found.append(provider.BlobSequenceDatum(item.step, _nan_if_null(item.wall_time), references))
    return found


def _scalar_datum(step: int, wall_time: float | None, value: float | None) -> Any:
    return provider.ScalarDatum(step, _nan_if_null(wall_time), _nan_if_null(value))


def _nan_if_null(stored: float | None) -> float:
    """SQLite stores NaN as NULL."""
    return math.nan if stored is None else stored


def _array(kind: str, item: ItemRow) -> Any:
    return arrays.to_array(kind, item.dtype, item.shape, item.data)

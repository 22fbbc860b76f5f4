"""The sink that takes its values from TensorFlow's import op.

Tags, steps, wall times and offsets come from the loader as they do for the other sink, and so does every value that
the op drops or gets wrong. It rejects bool and bfloat16, gives a legacy histogram a wrong first edge, reads zeros where
a tensor's numbers are in another type's field, and drops graphs, hyperparameters, session logs and audio's fields.
"""

import dataclasses
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from dbimport.events import protos, tensors, values
from dbimport.events.columns import POINT
from dbimport.events.model import Decoded, Item
from dbimport.importing.sinks import staging
from dbimport.importing.sinks.base import EventSink
from dbimport.importing.sinks.staging import Pools
from dbimport.store.staged import Row
from dbimport.store.write.messages import EventBatch
from dbimport.store.write.writer import SqliteWriter

STAGED_BYTES = 16 << 20  # of values in one call, at their declared shapes

_FORMS = ("simple_value", "tensor", "image", "audio")
_DTYPES = {tensors.STRING} | {code for code, dtype in tensors.DTYPES.items() if dtype.name not in ("bool", "bfloat16")}
_STRING_ROW_BYTES = 32


class _Staged(NamedTuple):
    """A value on its way through the op."""

    position: int  # among the batch's points, followed by its items
    origin: Any  # its Summary.Value
    size: int


class ImportOpEventSink(EventSink):
    """Replaces the values of a batch with what the op makes of them, and passes the batch on."""

    needs_origins = True

    def __init__(self, writer: SqliteWriter, database: str, pools: Pools) -> None:
        """`database` is empty if it is in memory."""
        import tempfile  # every import loads this module, and few use it

        super().__init__(writer)
        self._pools = pools
        self._folder = None if database else tempfile.TemporaryDirectory(prefix="dbimport-")
        self._path = os.path.join(self._folder.name, "staging") if self._folder else staging.path_beside(database)

    def write_batch(self, batch: EventBatch) -> None:
        decoded = batch.decoded
        points = list(POINT.iter_unpack(decoded.points))
        items = list(decoded.items)
        for position, row in self._through_op(_readable_by_op(decoded)):
            if position < len(points):
                points[position] = self._point_from(row, points[position])
            else:
                position -= len(points)
                items[position] = self._item_from(row, items[position])
        packed = b"".join(POINT.pack(*point) for point in points)
        self.writer.add_batch(batch._replace(decoded=dataclasses.replace(decoded, points=packed, items=items)))

    def _point_from(self, row: Row, point: tuple[Any, ...]) -> tuple[Any, ...]:
        key, record, step, wall_time, _ = point
        value = tensors.real_numbers(row.dtype, row.data or b"")[0]
        self.op_values += 1
        return key, record, step, wall_time, value

    def _item_from(self, row: Row, item: Item) -> Item:
        kind, content = values.read_tensor(_as_proto(row), item.tag.metadata.plugin)
        if kind != item.tag.kind or isinstance(content, float):
            return item
        self.op_values += 1
        return item._replace(content=content._replace(clips=item.content.clips))  # the op drops a clip's fields

    def _through_op(self, staged: list[_Staged]) -> Iterator[tuple[int, Row]]:
        """The position of each value that the op accepts, with its row."""
        for call in _in_calls(staged):
            rows = staging.round_trip([_bare_value(each.origin) for each in call], self._path, self._pools)
            for each, row in zip(call, rows, strict=True):
                if row:
                    yield each.position, row

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


def _readable_by_op(decoded: Decoded) -> list[_Staged]:
    staged = [_Staged(position, origin, 0) for position, origin in enumerate(decoded.point_origins)]
    items = zip(decoded.items, decoded.item_origins, strict=True)
    for position, (item, origin) in enumerate(items, len(staged)):
        size = _staged_bytes(item, origin)
        if size is not None and size <= STAGED_BYTES:
            staged.append(_Staged(position, origin, size))
    return [each for each in staged if _op_reads(each.origin)]


def _in_calls(staged: list[_Staged]) -> list[list[_Staged]]:
    """A batch is one call of the op, unless its values are too large for one."""
    calls: list[list[_Staged]] = [[]]
    room = STAGED_BYTES
    for each in staged:
        if each.size > room:
            calls.append([])
            room = STAGED_BYTES
        calls[-1].append(each)
        room -= each.size
    return calls


def _bare_value(origin: Any) -> bytes:
    for field in ("tag", "node_name", "metadata"):
        origin.ClearField(field)
    return bytes(origin.SerializeToString())


def _op_reads(value: Any) -> bool:
    form = value.WhichOneof("value")
    if form == "tensor":
        return value.tensor.dtype in _DTYPES and tensors.is_standard(value.tensor)
    return form in _FORMS


def _staged_bytes(item: Item, origin: Any) -> int | None:
    """None for what the op drops, which is graphs and hyperparameters, and for links, whose bytes are not stored."""
    if origin is None or item.tag.metadata.plugin == "hparams":
        return None
    size: int = max(item.content.size, origin.ByteSize())
    if origin.tensor.dtype == tensors.STRING:
        size += _STRING_ROW_BYTES * math.prod(tensors.shape_of(origin.tensor))
    return size


def _as_proto(row: Row) -> Any:
    tensor = protos.event_class()().summary.value.add().tensor
    tensor.dtype = row.dtype
    for size in filter(None, row.shape.split(",")):
        tensor.tensor_shape.dim.add(size=int(size))
    if row.dtype != tensors.STRING:
        tensor.tensor_content = row.data or b""
    else:
        tensor.string_val.extend(row.strings if row.shape else [row.data or b""])
    return tensor

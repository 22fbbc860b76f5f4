"""Points that are not scalars: text, histograms, tensors and blobs."""

import itertools
import sqlite3
from collections.abc import Callable

from dbimport.events.model import Item, Padded
from dbimport.store import rows
from dbimport.store.series import Series

_BUFFER_BYTES = 1 << 20


def store_blob(connection: sqlite3.Connection, digest: int, data: bytes) -> int:
    """The id of the one stored copy of `data`."""
    for blob_id, stored in connection.execute("SELECT blob_id, data FROM _blobs WHERE digest = ?", (digest,)):
        if stored == data:
            return int(blob_id)
    return connection.execute("INSERT INTO _blobs (digest, data) VALUES (?, ?)", (digest, data)).lastrowid or 0


class ItemWriter:
    """Writes within one transaction. Nothing is certain to be in the tables before flush()."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._ids = itertools.count(rows.next_id(connection, "_items"))
        self._items: list[tuple[object, ...]] = []
        self._parts: list[tuple[int, int, int]] = []
        self._hparams: list[tuple[object, ...]] = []
        self._buffered_bytes = 0

    def append(self, series: Series, epoch: int, item: Item) -> None:
        item_id, step, wall_time = next(self._ids), item.step, item.wall_time
        dtype, shape, padded, total, low, high, parts, hparams = item.content
        data = padded.expand() if isinstance(padded, Padded) else padded
        self._items.append(
            (item_id, series.series_id, series.points, epoch, 0, step, wall_time, dtype, shape, total, low, high, data)
        )
        for position, digest, blob in parts:
            self._parts.append((item_id, position, store_blob(self._connection, digest, blob)))
            series.max_parts = max(series.max_parts, position + 1)
        for hparam in hparams:
            self._hparams.append((item_id, *hparam))
        series.points += 1
        self._buffered_bytes += len(data or "")
        if self._buffered_bytes > _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        rows.insert(self._connection, "_items", self._items)
        rows.insert(self._connection, "_parts", self._parts)
        rows.insert(self._connection, "_hparams", self._hparams)
        self._items, self._parts, self._hparams, self._buffered_bytes = [], [], [], 0

    def mark_orphans(self, series: Series, limit_of: Callable[[int], int | None]) -> int:
        """As ScalarWriter.mark_orphans."""
        items = self._connection.execute(
            "SELECT item_id, epoch, step, orphaned FROM _items WHERE series_id = ?", (series.series_id,)
        ).fetchall()
        orphans = 0
        for item_id, epoch, step, was_orphaned in items:
            limit = limit_of(epoch)
            orphaned = limit is not None and step >= limit
            orphans += orphaned
            if orphaned != was_orphaned:
                self._connection.execute("UPDATE _items SET orphaned = ? WHERE item_id = ?", (orphaned, item_id))
        return orphans

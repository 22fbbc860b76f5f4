"""Points that are not scalars: text, histograms, tensors and blobs."""

import itertools
import sqlite3
from collections.abc import Callable

from dbimport.events.model import Item, Padded
from dbimport.store import rows, setting_layers
from dbimport.store.blobs import LINKED, store_blobs
from dbimport.store.write.series import Series

# More than a usual commit: if a page changes again once it is in the WAL, SQLite checksums all the later ones anew.
_BUFFER_BYTES = 32 << 20
_ITEM_COLUMNS = "item_id, series_id, seq, epoch, orphaned, step, wall_time, dtype, shape, count, min, max, data"
_HPARAM_COLUMNS = "item_id, name, value, type, setting_name, setting_value, setting_type"
_CLIP_COLUMNS = "item_id, position, label, sample_rate, num_channels, length_frames, content_type"


class ItemWriter:
    """Writes within one transaction. Nothing is certain to be in the tables before flush()."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._ids = itertools.count(rows.next_id(connection, "_items"))
        self._items: list[tuple[object, ...]] = []
        self._parts: list[tuple[int, int]] = []  # item id and position
        self._blobs: list[tuple[int, bytes]] = []  # the digest and data of each part
        self._links: list[tuple[int, int, int, int]] = []  # an item id, then a Link
        self._hparams: list[tuple[object, ...]] = []
        self._sums: list[tuple[int, float, float]] = []
        self._clips: list[tuple[object, ...]] = []
        self._buffered_bytes = 0

    def append(self, series: Series, epoch: int, item: Item) -> None:
        """`series` comes from RunSeries.series_for, which has noted the item's step and time."""
        item_id = next(self._ids)
        step = item.step
        wall_time = item.wall_time
        dtype, shape, padded, total, low, high, sums, parts, clips, hparams, links = item.content
        data = padded.expand() if isinstance(padded, Padded) else padded
        self._items.append(
            (item_id, series.series_id, series.points, epoch, 0, step, wall_time, dtype, shape, total, low, high, data)
        )
        for position, digest, blob in parts:
            self._parts.append((item_id, position))
            self._blobs.append((digest, blob))
            self._buffered_bytes += len(blob)
            series.max_parts = max(series.max_parts, position + 1)
        for link in links:
            self._links.append((item_id, *link))
            series.max_parts = max(series.max_parts, link.position + 1)
        if sums:
            self._sums.append((item_id, *sums))
        for clip in clips:
            self._clips.append((item_id, *clip))
            self._buffered_bytes += len(clip.label or "")
        if hparams:
            self._hparams += [(item_id, *row) for row in setting_layers.hparam_rows(hparams)]
        series.points += 1
        self._buffered_bytes += len(data or "")
        if self._buffered_bytes > _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        rows.insert(self._connection, "_items", _ITEM_COLUMNS, self._items)
        parts = [(item_id, position, LINKED) for item_id, position, _, _ in self._links]
        if self._parts:
            blob_ids = store_blobs(self._connection, self._blobs)
            parts += [(*part, blob_id) for part, blob_id in zip(self._parts, blob_ids, strict=True)]
        rows.insert(self._connection, "_parts", "item_id, position, blob_id", sorted(parts))  # in order, they pack well
        rows.insert(self._connection, "_links", "item_id, position, byte_offset, digest", self._links)
        rows.insert(self._connection, "_hparams", _HPARAM_COLUMNS, self._hparams)
        rows.insert(self._connection, "_histogram_sums", "item_id, sum, sum_squares", self._sums)
        rows.insert(self._connection, "_clips", _CLIP_COLUMNS, self._clips)
        for buffer in (self._items, self._parts, self._blobs, self._links, self._hparams, self._sums, self._clips):
            buffer.clear()
        self._buffered_bytes = 0

    def mark_orphans(self, series: Series, limit_of: Callable[[int], int | None]) -> int:
        """Orphans the items at or above their epoch's limit, restores the others, and returns how many orphans."""
        items = self._connection.execute(
            "SELECT item_id, epoch, step, orphaned FROM _items WHERE series_id = ?", (series.series_id,)
        ).fetchall()
        orphans = 0
        for item_id, epoch, step, was_orphaned in items:
            limit = limit_of(epoch)
            orphaned = limit is not None and step >= limit
            if orphaned:
                orphans += 1
            if orphaned != was_orphaned:
                self._connection.execute("UPDATE _items SET orphaned = ? WHERE item_id = ?", (orphaned, item_id))
        return orphans

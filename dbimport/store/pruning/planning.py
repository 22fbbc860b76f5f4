"""Works out what a prune takes from one database file, by reading alone, and then takes it."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.settings import layers, summaries
from dbimport.settings.model import Rank
from dbimport.store import blobs, hparams, setting_layers
from dbimport.store.joins import copies, pieces, tags
from dbimport.store.pruning import dropping, marks
from dbimport.store.pruning.marks import SeriesKey
from dbimport.store.read import sizes

_SERIES_OF_TAG = """
    SELECT series_id, f.run_id, file_id, coalesce(prefix, '')
    FROM _series CROSS JOIN _files f USING (file_id) LEFT JOIN _pieces p ON p.run_id = f.run_id
    WHERE tag_id = ? ORDER BY f.first_wall_time, f.name, file_id"""
_SERIES_OF_COPY = """
    SELECT series_id, t.run_id
    FROM _files f CROSS JOIN Tags t ON t.run_id = f.run_id CROSS JOIN _series s USING (tag_id)
    WHERE f.file_id = :file_id AND s.file_id = :file_id
      AND tag_name = :tag AND plugin_name = :plugin AND kind = :kind"""


class Tag(NamedTuple):
    """One tag of one run, as it is shown."""

    tag_id: int
    name: str
    plugin: str
    kind: str

    @property
    def kind_word(self) -> str:
        return sizes.kind_word(self.plugin, self.kind)


class History(NamedTuple):
    """The stored points of a tag, in written order."""

    places: Array  # among all that were logged, pruned ones included
    wall_times: Array
    is_shown: Array
    values: Array  # NaN for all but scalars
    file_ids: Array
    run_ids: Array  # of the directories, which differ between the pieces of a joined run
    has_hparams: bool  # so that its first point may be a placeholder


class Cut(NamedTuple):
    """What one series loses."""

    series: SeriesKey
    is_doomed: Array  # by seq
    item_ids: list[int]  # of the doomed points, unless they are scalars
    is_copy: bool  # of a file in another piece, so that its points are not counted
    hidden_orphans: int  # how many of the counted points
    is_file_gone: bool  # so that nothing can bring the points back

    @property
    def kind_word(self) -> str:
        return sizes.kind_word(self.series.plugin, self.series.kind)

    @property
    def points(self) -> int:
        return 0 if self.is_copy else int(self.is_doomed.sum())


class _Stored(NamedTuple):
    series: SeriesKey
    points: dropping.Points
    logged: marks.Logged

    def cut(self, is_doomed: Array, is_copy: bool = False, hidden_orphans: int = 0, is_file_gone: bool = False) -> Cut:
        item_ids = [] if self.series.kind == "scalar" else self.points.item_ids[is_doomed].tolist()
        return Cut(self.series, is_doomed, item_ids, is_copy, hidden_orphans, is_file_gone)


def tags_of(connection: sqlite3.Connection, run_id: int) -> list[Tag]:
    sql = "SELECT tag_id, tag_name, plugin_name, kind FROM Tags WHERE run_id = ?"
    return list(map(Tag._make, connection.execute(sql, (run_id,))))


def plan(
    connection: sqlite3.Connection,
    run_id: int,
    chosen: Collection[Tag],
    keeps: Callable[[History], Array],
    is_in_logs: Callable[[int], bool],
    spares_gone_files: bool,
) -> list[Cut]:
    """`keeps` says which points of a tag stay, and `is_in_logs` whether the logs hold the file that has an id.

    A file's copies in other pieces lose what the file does.
    """
    (shows_orphans,) = connection.execute("SELECT show_orphans FROM _state").fetchone()
    its_pieces = pieces.of(connection, run_id)
    copies_of = defaultdict(list)
    for copy_id, original_id in copies.originals_of(connection, its_pieces).items():
        copies_of[original_id].append(copy_id)

    has_hparams = any(tag.name == hparams.TAG for tag in tags_of(connection, run_id))
    cuts = []
    for tag in chosen:
        its_series = _series_of(connection, tag)
        files = [_read(connection, series) for series in its_series if not _holds_settings(connection, series)]
        if not files:
            continue
        is_doomed = ~keeps(_history(files, bool(shows_orphans), has_hparams))
        ends = np.cumsum([len(stored.points.steps) for stored in files])
        for stored, its_doomed in zip(files, np.split(is_doomed, ends[:-1]), strict=True):
            is_file_gone = bool(its_doomed.any()) and not is_in_logs(stored.series.file_id)
            if is_file_gone and spares_gone_files:
                continue
            hidden_orphans = 0 if shows_orphans else int(stored.points.orphaned[its_doomed].sum())
            cuts.append(stored.cut(its_doomed, hidden_orphans=hidden_orphans, is_file_gone=is_file_gone))
            for copy in _in_files(connection, stored.series, copies_of[stored.series.file_id]):
                lost = np.concatenate([marks.load(connection, stored.series).marks, stored.logged.marks[its_doomed]])
                cuts.append(copy.cut(marks.are_among(copy.logged.marks, lost), is_copy=True))
    return [cut for cut in cuts if cut.is_doomed.any()]


def _series_of(connection: sqlite3.Connection, tag: Tag) -> list[SeriesKey]:
    return [
        SeriesKey(series_id, run_id, file_id, tags.own_name(tag.name, tag.plugin, prefix), tag.plugin, tag.kind)
        for series_id, run_id, file_id, prefix in connection.execute(_SERIES_OF_TAG, (tag.tag_id,))
    ]


def _holds_settings(connection: sqlite3.Connection, series: SeriesKey) -> bool:
    if series.kind != "text" or series.tag in summaries.TAGS:
        return series.kind == "text"
    of_texts = setting_layers.load(connection, Rank.TEXT, [series.run_id])[series.run_id]
    name = series.tag.removesuffix("/text_summary")
    return any(layer.origin == layers.TEXTS and name in layer.settings for layer in of_texts)


def _read(connection: sqlite3.Connection, series: SeriesKey) -> _Stored:
    points = dropping.read(connection, series)
    return _Stored(series, points, marks.load(connection, series).locate(points.steps, points.wall_times))


def _in_files(connection: sqlite3.Connection, series: SeriesKey, file_ids: list[int]) -> Iterator[_Stored]:
    """The same tag in each of these copies."""
    for file_id in file_ids:
        wanted = series._replace(file_id=file_id)
        for series_id, run_id in connection.execute(_SERIES_OF_COPY, wanted._asdict()).fetchall():
            yield _read(connection, wanted._replace(series_id=series_id, run_id=run_id))


def _history(files: list[_Stored], shows_orphans: bool, has_hparams: bool) -> History:
    places = []
    logged_before = 0
    for stored in files:
        places.append(stored.logged.places + logged_before)
        logged_before += stored.logged.total
    lengths = [len(stored.points.steps) for stored in files]
    return History(
        places=np.concatenate(places),
        wall_times=np.concatenate([stored.points.wall_times for stored in files]),
        is_shown=~np.concatenate([stored.points.orphaned for stored in files]) | shows_orphans,
        values=np.concatenate([stored.points.values for stored in files]),
        file_ids=np.repeat([stored.series.file_id for stored in files], lengths),
        run_ids=np.repeat([stored.series.run_id for stored in files], lengths),
        has_hparams=has_hparams,
    )


def freed_bytes(connection: sqlite3.Connection, cuts: list[Cut]) -> Counter[str]:
    """By kind."""
    freed: Counter[str] = Counter()
    with_blobs: dict[str, list[int]] = defaultdict(list)
    for cut in cuts:
        count = int(cut.is_doomed.sum())
        is_scalar = cut.series.kind == "scalar"
        row_bytes = sizes.SCALAR_BYTES * count if is_scalar else sizes.of_items(connection, cut.item_ids)
        freed[cut.kind_word] += row_bytes - sizes.MARK_BYTES * count
        if cut.series.kind == "blob":
            with_blobs[cut.kind_word] += cut.item_ids
    if with_blobs:
        freed.update(sizes.of_blobs_only_in(connection, with_blobs))
    return freed


def carry_out(connection: sqlite3.Connection, cuts: list[Cut]) -> None:
    """In the transaction in which they were planned."""
    for cut in cuts:
        dropping.drop(connection, cut.series, cut.is_doomed)
    if any(cut.series.kind == "blob" for cut in cuts):
        blobs.delete_unused_blobs(connection)

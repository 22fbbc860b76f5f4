"""Takes from a file that is read again only what is not stored, and puts that in its place. Nothing is deleted.

Records that the ledger does not cover are new. A point of any other record is known if the series has one, stored or
pruned, with its step and wall time that no earlier point has claimed. New points are appended like any others, and are
then moved to just after the last known point that came before them in the file.
"""

import dataclasses
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import KEYED_POINT, Array
from dbimport.events.model import SESSION_START, Decoded, SessionLog, Tag, skip_word
from dbimport.store import files, rows
from dbimport.store.pruning import dropping, marks
from dbimport.store.pruning.marks import SeriesKey
from dbimport.store.records import LedgerChunk
from dbimport.store.write.messages import EventBatch, Reread
from dbimport.store.write.series import RunSeries

_STAMP = np.dtype((np.void, 16))


class Placement(NamedTuple):
    """Where the last points of a series belong. A *place* counts the points that it had logged, pruned ones too."""

    series: SeriesKey
    before: Array  # for each of those points, the place of the one that it precedes
    starts: list[int]  # the places that a new START precedes
    first: tuple[int, float] | None  # the step and wall time of a new first point

    def carry_out(self, run: RunSeries) -> None:
        connection = run.table.connection
        series = run.series[run.tag_ids[self.series.tag, self.series.plugin, self.series.kind], self.series.file_id]
        pruned = marks.load(connection, self.series)
        old_count = series.points - len(self.before)
        places = np.setdiff1d(np.arange(old_count + len(pruned.placed)), pruned.placed)
        order = np.argsort(np.concatenate([2 * places + 1, 2 * self.before]), kind="stable")
        later_epochs = np.concatenate([np.searchsorted(self.starts, places, "right"), np.zeros_like(self.before)])
        dropping.rearrange(connection, self.series, order, later_epochs)
        if len(pruned.placed):
            shifted = pruned.places + np.searchsorted(self.before, pruned.places, "right")
            marks.save(connection, self.series, pruned._replace(places=shifted))
        series.loose = 0
        if self.first:
            series.first_step, series.first_wall_time = self.first
        run.table.changed[series.series_id] = series


class _Matcher:
    """Matches things by step and wall time with those that were logged, each of which counts once."""

    def __init__(self, stamps: Array) -> None:
        self._order = np.argsort(stamps, kind="stable")
        self._sorted = stamps[self._order]
        self._claimed = np.zeros(len(stamps) + 1, np.int64)  # for each stamp, at its first position in _sorted

    def places_of(self, stamps: Array) -> Array:
        """-1 for each that is not known."""
        first = np.searchsorted(self._sorted, stamps, "left")
        end = np.searchsorted(self._sorted, stamps, "right")
        position = first + self._claimed[first] + marks.equals_before(first, end)
        is_known = position < end
        np.add.at(self._claimed, first[is_known], 1)
        places = np.full(len(stamps), -1)
        places[is_known] = self._order[position[is_known]]
        return places


def _stamps(steps: Array, wall_times: Array) -> Array:
    return _as_stamps(np.column_stack([steps, marks.time_bits(wall_times)]))


def _as_stamps(pairs: Array) -> Array:
    return np.ascontiguousarray(pairs, np.int64).view(_STAMP).ravel()


class _StoredSeries:
    """One series as it was when the reading began, and how far the reading has got in it."""

    def __init__(self, connection: sqlite3.Connection, key: SeriesKey) -> None:
        points = dropping.read(connection, key)
        pruned = marks.load(connection, key)
        logged = pruned.locate(points.steps, points.wall_times)
        all_marks = np.concatenate([logged.marks, pruned.marks[pruned.places >= 0]])
        in_order = all_marks[np.argsort(np.concatenate([logged.places, pruned.placed]))]
        self._key = key
        self._total = logged.total
        self._matcher = _Matcher(_as_stamps(in_order[:, :2]))
        self._passed = 0  # how many of its points
        self._inserted = 0  # by earlier commits
        self._before: list[Array] = []  # this and the next two await the commit, as in a Placement
        self._starts: list[int] = []
        self._first: tuple[int, float] | None = None

    def sift(self, steps: Array, wall_times: Array, was_read: bool) -> Array:
        """Which of these points are new."""
        places = self._matcher.places_of(_stamps(steps, wall_times)) if was_read else np.full(len(steps), -1)
        passed = np.maximum.accumulate(np.maximum(places + 1, self._passed))
        is_new = places < 0
        if is_new[0] and not (self._passed or self._inserted or self._before):
            self._first = (int(steps[0]), float(wall_times[0]))
        if is_new.any():
            self._before.append(passed[is_new] + self._inserted)
        self._passed = int(passed[-1])
        return is_new

    def note_start(self) -> None:
        self._starts.append(self._passed + self._inserted)

    def take_placement(self) -> Placement | None:
        """None if all new points belong at the end, where they are."""
        placement = Placement(
            self._key, np.concatenate([np.empty(0, np.int64), *self._before]), self._starts, self._first
        )
        end = self._total + self._inserted
        self._inserted += len(placement.before)
        self._before = []
        self._starts = []
        self._first = None
        return placement if min([*placement.before[:1], *placement.starts[:1], end]) < end else None


class Sifted(NamedTuple):
    """What is new in one batch."""

    decoded: Decoded
    epoch: int
    chunk: LedgerChunk | None  # if the ledger lacks its records


class Sieve:
    """Serves one reading of one file, through any number of commits."""

    def __init__(self, connection: sqlite3.Connection, again: Reread, series: list[SeriesKey]) -> None:
        self.file = again.file  # as it is stored, with the STARTs that were added
        self._kinds = again.kinds
        self._series = {
            (key.tag, key.plugin, key.kind): _StoredSeries(connection, key)
            for key in series
            if skip_word(key.plugin) in again.kinds
        }
        self._epoch = 0
        self._unclaimed_logs: dict[tuple[int, float | None, int], list[int]] = defaultdict(list)  # their row ids
        sql = "SELECT rowid, step, wall_time, status FROM _session_logs WHERE file_id = ? ORDER BY epoch DESC, 1 DESC"
        for row_id, step, wall_time, status in connection.execute(sql, (again.file.file_id,)):
            self._unclaimed_logs[step, wall_time, status].append(row_id)

    def sift(self, connection: sqlite3.Connection, batch: EventBatch) -> Sifted:
        decoded = batch.decoded
        covering = files.ledger_before(connection, batch.file.file_id, batch.offset + 1, count=1)
        was_read = any(chunk.end > batch.offset for chunk in covering)
        epoch = self._epoch

        points = np.frombuffer(decoded.points, KEYED_POINT)
        is_new_point = self._are_new(decoded.keys, points["key"], points["step"], points["wall_time"], was_read)
        tags = list(dict.fromkeys(item.tag for item in decoded.items))
        index_of = {tag: index for index, tag in enumerate(tags)}
        is_new_item = self._are_new(
            tags,
            np.array([index_of[item.tag] for item in decoded.items], np.int64),
            np.array([item.step for item in decoded.items], np.int64),
            np.array([item.wall_time for item in decoded.items], np.float64),
            was_read,
        )
        new = dataclasses.replace(
            decoded,
            points=points[is_new_point].tobytes(),
            items=[item for item, is_new in zip(decoded.items, is_new_item, strict=True) if is_new],
            session_logs=[log for log in decoded.session_logs if not (was_read and self._claim(connection, log))],
        )
        if new.ends_with_start:
            self._insert_start(connection)
        chunk = LedgerChunk(batch.offset, batch.file.consumed, decoded.digests)
        return Sifted(new, epoch, None if was_read or self.file.file_id != batch.file.file_id else chunk)

    def take_placements(self) -> list[Placement]:
        return list(filter(None, (series.take_placement() for series in self._series.values())))

    def _are_new(self, tags: list[Tag], indexes: Array, steps: Array, wall_times: Array, was_read: bool) -> Array:
        """`indexes` say which of `tags` each point has. One tag may be there several times."""
        first_index: dict[Tag, int] = {}
        owners = np.array([first_index.setdefault(tag, index) for index, tag in enumerate(tags)], np.int64)[indexes]
        order = np.argsort(owners, kind="stable")
        is_new = np.zeros(len(indexes), bool)
        for positions in filter(len, np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)):
            tag = tags[owners[positions[0]]]
            if stored := self._series.get(tag.key):
                is_new[positions] = stored.sift(steps[positions], wall_times[positions], was_read)
            else:
                is_new[positions] = not was_read or skip_word(tag.metadata.plugin) in self._kinds
        return is_new

    def _claim(self, connection: sqlite3.Connection, log: SessionLog) -> bool:
        """Whether it is stored."""
        row_ids = self._unclaimed_logs[log.step, None if np.isnan(log.wall_time) else log.wall_time, log.status]
        if not row_ids:
            return False
        (epoch,) = connection.execute("SELECT epoch FROM _session_logs WHERE rowid = ?", (row_ids.pop(),)).fetchone()
        self._epoch = epoch + (log.status == SESSION_START)
        return True

    def _insert_start(self, connection: sqlite3.Connection) -> None:
        """All that the reading has yet to reach follows one more START."""
        later = (row_id for row_ids in self._unclaimed_logs.values() for row_id in row_ids)
        connection.execute(f"UPDATE _session_logs SET epoch = epoch + 1 WHERE rowid {rows.AMONG}", (rows.among(later),))
        for series in self._series.values():
            series.note_start()
        self._epoch += 1
        self.file = self.file._replace(epoch=self.file.epoch + 1)


class Sieves:
    """Those of the files that are being read again.

    A file has one, and then one for each trial that was cut from it.
    """

    def __init__(self) -> None:
        self.by_file: dict[int, list[Sieve]] = {}
        self._times: dict[int, tuple[float, float]] = {}  # of each trial, by its file id: since and until

    def prepare(self, connection: sqlite3.Connection, batches: list[EventBatch]) -> None:
        """Takes a commit's first batch of each file."""
        beginning = {batch.file.file_id: batch.again for batch in batches if batch.begins_reading and batch.again}
        sql = f"SELECT file_id, whole_id, since, until FROM _cuts WHERE whole_id {rows.AMONG} ORDER BY since DESC"
        cuts = connection.execute(sql, (rows.among(beginning),)).fetchall()
        file_ids = rows.among([*beginning, *(file_id for file_id, *_ in cuts)])
        owners = [
            run_id
            for (run_id,) in connection.execute(f"SELECT run_id FROM _files WHERE file_id {rows.AMONG}", (file_ids,))
        ]
        found = connection.execute(
            "SELECT series_id, run_id, file_id, tag_name, plugin_name, kind "
            f"FROM Tags CROSS JOIN _series USING (tag_id) WHERE run_id {rows.AMONG} AND file_id {rows.AMONG}",
            (rows.among(owners), file_ids),
        )
        series_by_file = defaultdict(list)
        for key in map(SeriesKey._make, found):
            series_by_file[key.file_id].append(key)
        for file_id, again in beginning.items():
            self.by_file[file_id] = [Sieve(connection, again, series_by_file[file_id])]
        stored = {file.file_id: file for its in files.load(connection, owners if cuts else ()).values() for file in its}
        for file_id, whole_id, since, until in cuts:
            again = beginning[whole_id]._replace(file=stored[file_id])
            self.by_file[whole_id].append(Sieve(connection, again, series_by_file[file_id]))
            self._times[file_id] = (since, until)

    def sift(self, connection: sqlite3.Connection, batch: EventBatch) -> Iterator[tuple[Sieve, Sifted]]:
        whole, *trials = self.by_file[batch.file.file_id]
        rest = batch.decoded
        for trial in trials:
            its_own, rest = _parted(rest, *self._times[trial.file.file_id])
            if not trial.file.barred:
                yield trial, trial.sift(connection, batch._replace(decoded=its_own))
        yield whole, whole.sift(connection, batch._replace(decoded=rest))


def _parted(decoded: Decoded, since: float, until: float) -> tuple[Decoded, Decoded]:
    """The points with a wall time in this range, and all the rest."""
    points = np.frombuffer(decoded.points, KEYED_POINT)
    is_inside = (points["wall_time"] >= since) & (points["wall_time"] < until)
    inside = [item for item in decoded.items if since <= item.wall_time < until]
    outside = [item for item in decoded.items if not since <= item.wall_time < until]
    return (
        dataclasses.replace(decoded, points=points[is_inside].tobytes(), items=inside, session_logs=[], new_tags=[]),
        dataclasses.replace(decoded, points=points[~is_inside].tobytes(), items=outside),
    )

"""Knows a metric file by its rows, and reads it onward. For a loader it is what an Examiner and a Follower are.

A writer may spell the same rows anew, as when a column appears. So a file's head and its ledger have digests of rows,
and `consumed` adds up the bytes of each row as it was first read. Its tail is a bookmark, by which a file that has only
grown is read from its last few rows on. Any other is compared row by row, and a line that is lost whole contradicts
nothing.
"""

import functools
import hashlib
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import KEYED_POINT, Array
from dbimport.events import fingerprints
from dbimport.events.model import SESSION_START, SEVERAL_TRIALS, Decoded, Metadata, Problem, SessionLog
from dbimport.events.tags import TagBook
from dbimport.loading.identity import LedgerKey, Ledgers, Relation
from dbimport.loading.window import Window
from dbimport.metric_files import turns
from dbimport.metric_files.cells import Fault
from dbimport.metric_files.formats import MetricFileError
from dbimport.metric_files.lines import Content, Position
from dbimport.metric_files.rows import LARGEST_STEP, START, Place, Rows, Table
from dbimport.metric_files.turns import RECENT_ROWS, Row, Turn
from dbimport.store.records import FileState, Run
from dbimport.store.write.messages import EventBatch

_HEAD_ROWS = 16
_SAMPLE_BYTES = 4096
_SCALARS = Metadata("scalars")
_BOOKMARK = struct.Struct("<xqqqqq?8s")  # an event file's tail never starts with a zero


class _Bookmark(NamedTuple):
    offset: int  # this and the next two are the Place of the earliest row that the next may be compared with
    line: int
    row: int
    rows: int  # how many were read
    end: int  # of the last of those
    is_restarted: bool  # a START follows it
    digest: bytes  # of the file's first bytes, and of those before `end`

    @classmethod
    def of(cls, file: FileState) -> "_Bookmark | None":
        return cls._make(_BOOKMARK.unpack(file.tail)) if len(file.tail) == _BOOKMARK.size else None

    @property
    def place(self) -> Place:
        return Place(Position(self.offset, self.line), self.row)


class _Spot(NamedTuple):
    """One row."""

    rows: Rows
    at: int

    def row(self) -> Row:
        return self.rows.row(self.at)


class MetricExaminer:
    """Compares one path with known files. With `is_edited`, it has changed and has not grown."""

    def __init__(self, name: str, window: Window, is_settled: bool = True, is_edited: bool = False) -> None:
        self._content = Content(name, window.size, window.peek, is_settled)
        self._is_edited = is_edited
        self._window = window
        self.sample = functools.cache(window.peek)
        self.wanted_ledgers: set[LedgerKey] = set()
        self._refusal: Problem | None = None

    @functools.cached_property
    def table(self) -> Table | None:
        try:
            return Table(self._content)
        except MetricFileError as error:
            self._refusal = Problem(0, "bad-metric-file", str(error))
            return None

    @property
    def problem(self) -> Problem | None:
        return self.table.problem if self.table else self._refusal

    @property
    def is_waiting(self) -> bool:
        return self.table is not None and self.table.is_waiting

    def batches(self, run: Run, file: FileState, book: TagBook) -> Iterator[EventBatch]:
        """What is new in a file that the path holds."""
        return _Follower(run, file, self, book).batches()

    def rows(self, start: Place = START) -> Iterator[Rows]:
        return self.table.read(start) if self.table else iter(())

    def first_record(self) -> int | None:
        return 0 if self._head else None

    def head_at(self, offset: int) -> bytes:
        return self._head

    def has_sound_head(self) -> bool:
        return True

    @functools.cached_property
    def _head(self) -> bytes:
        head = b""
        for rows in self.rows():
            head += rows.digests[: _HEAD_ROWS - rows.first].tobytes()
            if rows.first + len(rows) >= _HEAD_ROWS:
                break
        return head

    def digest_up_to(self, end: int) -> bytes:
        size = min(end, _SAMPLE_BYTES)
        return hashlib.blake2b(self.sample(0, size) + self._window.peek(end - size, size), digest_size=8).digest()

    def holds(self, file: FileState) -> bool:
        """By its bookmark alone."""
        bookmark = _Bookmark.of(file)
        if bookmark is None:  # it was barred before any of it was read, or is an event file
            size = fingerprints.tail_size(file.tail)
            return fingerprints.tail_of(self.sample(file.consumed - size, size)) == file.tail
        if self._window.size < bookmark.end or self.digest_up_to(bookmark.end) != bookmark.digest:
            return False
        return self._window.size == bookmark.end or self.sample(bookmark.end - 1, 1) in b"\r\n"

    def relation(self, file: FileState, ledgers: Ledgers, read_ahead: bool = False) -> Relation:
        bookmark = _Bookmark.of(file)
        if bookmark is None:
            return Relation.HOLDS if self.holds(file) else Relation.DIFFERS
        if file.barred and bookmark.rows == 1 and self._head != file.head:  # such as a learning rate, which all log
            return Relation.DIFFERS
        if not self._is_edited and self.holds(file):
            return Relation.HOLDS
        key = LedgerKey(file.file_id, file.consumed, chunks=-1)
        chunks = ledgers(key)
        if chunks is None:
            self.wanted_ledgers.add(key)
            return Relation.NEEDS_LEDGER
        return self._relation_by_rows(np.frombuffer(b"".join(chunk.digests for chunk in chunks), "<u2"))

    def is_surely(self, file: FileState) -> bool:
        """For a file that the path holds, and that was elsewhere.

        Many jobs begin alike, and a seeded one goes on so.
        """
        bookmark = _Bookmark.of(file)
        if bookmark is None or file.replaced:
            return False
        if (file.first_wall_time or 0) > 0 or (bookmark.rows >= _HEAD_ROWS and not file.barred):
            return True
        return sum(map(len, self.rows())) == bookmark.rows

    def _relation_by_rows(self, known: Array) -> Relation:
        agreeing = 0
        for rows in self.rows():
            theirs = known[rows.first : rows.first + len(rows)]
            are_equal = rows.short_digests[: len(theirs)] == theirs
            if not are_equal[rows.placed[rows.placed < len(theirs)]].all():
                return Relation.DIFFERS
            agreeing += int(are_equal.sum())
            if agreeing and rows.first + len(rows) >= len(known):
                return Relation.HOLDS
        return Relation.PREFIX if agreeing else Relation.UNKNOWN


class _Follower:
    """Follows one file from where `file` has got to."""

    def __init__(self, run: Run, file: FileState, examiner: MetricExaminer, book: TagBook) -> None:
        self.file = file
        self._run = run
        self._examiner = examiner
        self._book = book
        self._earlier: list[_Spot] = []  # the last rows with a step, of the chunks before this one

    def batches(self) -> Iterator[EventBatch]:
        bookmark = _Bookmark.of(self.file)
        start = bookmark.place if bookmark and self._examiner.holds(self.file) else START
        rows_read = bookmark.rows if bookmark else 0
        first_turn = rows_read + bool(bookmark and bookmark.is_restarted)
        for rows in self._examiner.rows(start):
            at = max(0, rows_read - rows.first)
            for row, turn in self._turns(rows, since=first_turn - rows.first):
                if turn.changed:
                    cause = (
                        f"goes back with another {turn.changed[0]!r}. If that is another trial, give each "
                        "its own folder"
                    )
                    rows.faults[row] = (*rows.faults.get(row, ()), Fault(cause, kind=SEVERAL_TRIALS))
                else:
                    yield self._batch(rows, at, row, is_restarted=True)
                    at = row
            if at < len(rows):
                yield self._batch(rows, at, len(rows))
            self._earlier = self._recent(rows, len(rows))

    def _recent(self, rows: Rows, end: int) -> list[_Spot]:
        """The last rows with a step before that one."""
        placed = rows.placed[: np.searchsorted(rows.placed, end)][-RECENT_ROWS:]
        return [*self._earlier, *(_Spot(rows, at) for at in placed.tolist())][-RECENT_ROWS:]

    def _turns(self, rows: Rows, since: int) -> Iterator[tuple[int, Turn]]:
        if not (self._examiner.table and self._examiner.table.format.appends):
            return
        last_step = self._earlier[-1].row().step if self._earlier else -LARGEST_STEP
        goes_back = np.diff(rows.steps[rows.placed], prepend=last_step) < 0
        for at in rows.placed[goes_back & (rows.placed >= since)].tolist():
            recent = [spot.row() for spot in self._recent(rows, at)]
            if turn := turns.turn(rows.row(at), recent, self._first_row):
                yield at, turn

    @functools.cached_property
    def _first_row(self) -> Row:
        return next(self._examiner.rows()).row(0)

    def _batch(self, rows: Rows, start: int, end: int, is_restarted: bool = False) -> EventBatch:
        file = self.file
        decoded = self._decoded(rows, start, end)
        if is_restarted:  # a file's first START is taken for its job's, and orphans nothing
            log = SessionLog(int(rows.steps[end]), float(rows.times[end]), SESSION_START, "", "")
            decoded.session_logs = [log] if file.epoch else [log, log]
        recent = self._recent(rows, end)
        position, row = recent[0].rows.place(recent[0].at) if recent else START
        digest = self._examiner.digest_up_to(rows.offset(end))
        head = rows.digests[start : min(end, max(0, _HEAD_ROWS - rows.first))].tobytes()
        self.file = file._replace(
            first_wall_time=file.first_wall_time if file.consumed else _first_time(rows),
            consumed=file.consumed + decoded.size,
            head=file.head + head,
            tail=_BOOKMARK.pack(*position, row, rows.first + end, rows.offset(end), is_restarted, digest),
            epoch=file.epoch + len(decoded.session_logs),
        )
        return EventBatch(self._run, self.file, decoded)

    def _decoded(self, rows: Rows, start: int, end: int) -> Decoded:
        chosen = rows.points_of(start, end)
        point_rows, point_tags = rows.point_rows[chosen], rows.point_tags[chosen]
        is_used = np.bincount(point_tags, minlength=len(rows.tags)) > 0
        points = np.empty(len(point_rows), KEYED_POINT)
        points["key"] = (np.cumsum(is_used) - 1)[point_tags]
        points["record"] = point_rows
        points["step"] = rows.steps[point_rows]
        points["wall_time"] = rows.times[point_rows]
        points["value"] = rows.values[chosen]
        mark = self._book.mark()
        keys = [self._book.tag(rows.tags[tag], "scalar", _SCALARS) for tag in np.flatnonzero(is_used)]
        bad_rows = [at for at in range(start, end) if at in rows.faults] if rows.faults else []
        problems = [problem for at in bad_rows for problem in rows.problems(at)]
        return Decoded(
            size=rows.offset(end) - rows.offset(start),
            digests=rows.short_digests[start:end].tobytes(),
            new_tags=self._book.tags_since(mark),
            keys=keys,
            points=points.tobytes(),
            problems=[problem._replace(offset=problem.offset - self.file.consumed) for problem in problems],
        )


def _first_time(rows: Rows) -> float:
    """A run's files are in the order of this. Without a time it is negative, and puts them in that of their steps."""
    at = rows.placed[0] if len(rows.placed) else 0
    return float(rows.steps[at] - LARGEST_STEP - 1 if np.isnan(rows.times[at]) else rows.times[at])

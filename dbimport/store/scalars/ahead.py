"""Reads the scalars of a long answer ahead of their use, on other cores.

Nearly all of the time goes to SQLite's stepping through rows. That needs no GIL, but a connection for each thread. A
*twin* is a further connection that sees just what the snapshot sees. Without twins the answer is the same, and slower.
"""

import contextlib
import functools
import os
import queue
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import NamedTuple

from dbimport.errors import DbImportError
from dbimport.store import connection, transactions
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import PointFilter, StepRange, TagRow
from dbimport.store.scalars import reading
from dbimport.store.scalars.layout import read_points
from dbimport.store.scalars.reading import Stretch

_MOST_THREADS = 4
_MOST_SHARDS_WITH_TWINS = 16  # each takes open files
_STRETCHES_AHEAD = 16
_SHORT_ANSWER_POINTS = 50_000  # these are read sooner than twins are opened
_SHORT_STRETCH_POINTS = 1000  # these are read sooner than they are handed to a thread

_Twins = queue.SimpleQueue[sqlite3.Connection]


class _Begun(NamedTuple):
    tag: TagRow
    orphaned: bool
    wait_for_rows: Callable[[], bytes]

    def finish(self, steps: StepRange) -> tuple[TagRow, Stretch]:
        return self.tag, Stretch.of(self.wait_for_rows(), self.orphaned, steps)


def stretches(state: Snapshot, tags: list[TagRow], wanted: PointFilter) -> Iterator[tuple[TagRow, Stretch]]:
    """What points.stretches gives for one tag after another."""
    readers = state.own(Readers)
    begun: deque[_Begun] = deque()
    for tag in tags:
        for ids in reading.id_ranges(tag, wanted):
            begun.append(_Begun(tag, ids.orphaned, readers.begin(tag.connection, ids.first, ids.end)))
            if len(begun) > _STRETCHES_AHEAD:
                yield begun.popleft().finish(wanted.steps)
    while begun:
        yield begun.popleft().finish(wanted.steps)


class Readers:
    """Its threads and twins end with the snapshot."""

    def __init__(self, state: Snapshot) -> None:
        self._state = state
        self._thread_count = min(_MOST_THREADS, os.cpu_count() or 1)
        self._idle_twins: dict[sqlite3.Connection, _Twins | None] = {}  # by their original
        self._points: Counter[sqlite3.Connection] = Counter()

    def begin(self, original: sqlite3.Connection, first_id: int, end_id: int) -> Callable[[], bytes]:
        """Returns what waits for the rows."""
        count = end_id - first_id
        self._points[original] += count
        if count > _SHORT_STRETCH_POINTS and self._points[original] > _SHORT_ANSWER_POINTS:
            with contextlib.suppress(RuntimeError):  # Python gives no threads to a program that is exiting
                if twins := self._twins_of(original):
                    return self._threads.submit(_read_from_a_twin, twins, first_id, end_id).result
        return functools.partial(read_points, original, first_id, end_id)

    def _twins_of(self, original: sqlite3.Connection) -> _Twins | None:
        if original not in self._idle_twins and len(self._idle_twins) < _MOST_SHARDS_WITH_TWINS:
            twins = _Twins()
            for _ in range(self._thread_count):
                if twin := _open_twin(original, self._held):
                    twins.put(twin)
            self._idle_twins[original] = None if twins.empty() else twins
        return self._idle_twins.get(original)

    @functools.cached_property
    def _held(self) -> contextlib.ExitStack:
        """It is entered before the threads are, so the twins outlast them."""
        return self._state.held.enter_context(contextlib.ExitStack())

    @functools.cached_property
    def _threads(self) -> futures.Executor:
        return self._state.held.enter_context(futures.ThreadPoolExecutor(self._thread_count, "dbimport-reader"))


def _read_from_a_twin(idle: _Twins, first_id: int, end_id: int) -> bytes:
    twin = idle.get()
    try:
        return read_points(twin, first_id, end_id)
    finally:
        idle.put(twin)


def _open_twin(original: sqlite3.Connection, held: contextlib.ExitStack) -> sqlite3.Connection | None:
    """None if the database has changed since the snapshot began, or cannot be opened again just now."""
    if not connection.reading_uri(original):
        return None
    with contextlib.suppress(sqlite3.Error, DbImportError), contextlib.ExitStack() as unless_kept:
        twin = connection.connect(connection.path_of(original), "ro", busy_seconds=0)
        unless_kept.callback(twin.close)
        twin.execute("BEGIN")
        if transactions.revision(twin) == transactions.revision(original):
            held.push(unless_kept.pop_all())
            return twin
    return None

"""Reads the scalars of a long answer ahead of their use, on other cores.

Nearly all of the time goes to SQLite's stepping through rows. That needs no GIL, but a connection for each thread. A
*twin* is a further connection that sees just what the snapshot sees. Without twins the answer is the same, and slower.
"""

import contextlib
import functools
import os
import queue
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import NamedTuple

from dbimport.errors import DbImportError
from dbimport.store import connection, transactions
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import PointFilter, StepRange, TagRow
from dbimport.store.scalars import reading
from dbimport.store.scalars.layout import read_points
from dbimport.store.scalars.reading import IdRange, Stretch

_MOST_THREADS = 4
_STRETCHES_AHEAD = 16
_SHORT_ANSWER_POINTS = 50_000  # these are read sooner than twins are opened
_SHORT_STRETCH_POINTS = 1000  # these are read sooner than they are handed to a thread


class _Begun(NamedTuple):
    tag: TagRow
    orphaned: bool
    wait_for_rows: Callable[[], bytes]

    def finish(self, steps: StepRange) -> tuple[TagRow, Stretch]:
        return self.tag, Stretch.of(self.wait_for_rows(), self.orphaned, steps)


def stretches(state: Snapshot, tags: list[TagRow], wanted: PointFilter) -> Iterator[tuple[TagRow, Stretch]]:
    """What points.stretches gives for one tag after another."""
    readers = _Readers(state)
    begun: deque[_Begun] = deque()
    for tag in tags:
        for ids in reading.id_ranges(tag, wanted):
            begun.append(_Begun(tag, ids.orphaned, readers.begin(tag.connection, ids)))
            if len(begun) > _STRETCHES_AHEAD:
                yield begun.popleft().finish(wanted.steps)
    while begun:
        yield begun.popleft().finish(wanted.steps)


class _Readers:
    """Its threads and twins end with the snapshot."""

    def __init__(self, state: Snapshot) -> None:
        self._state = state
        self._idle_twins: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        self._points = 0

    def begin(self, original: sqlite3.Connection, ids: IdRange) -> Callable[[], bytes]:
        count = ids.end - ids.first
        self._points += count
        if count > _SHORT_STRETCH_POINTS and self._points > _SHORT_ANSWER_POINTS:
            with contextlib.suppress(RuntimeError):  # Python gives no threads to a program that is exiting
                if self._threads:
                    return self._threads.submit(self._read_from_a_twin, ids).result
        return functools.partial(read_points, original, ids.first, ids.end)

    @functools.cached_property
    def _threads(self) -> futures.Executor | None:
        """Shards go without, since each would need twins of its own."""
        original, *other_shards = self._state.connections
        if other_shards:
            return None
        count = min(_MOST_THREADS, os.cpu_count() or 1)
        threads = futures.ThreadPoolExecutor(count, "dbimport-reader")
        for _ in range(count):
            if twin := _open_twin(original, self._state.held):
                self._idle_twins.put(twin)
        return None if self._idle_twins.empty() else self._state.held.enter_context(threads)

    def _read_from_a_twin(self, ids: IdRange) -> bytes:
        twin = self._idle_twins.get()
        try:
            return read_points(twin, ids.first, ids.end)
        finally:
            self._idle_twins.put(twin)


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

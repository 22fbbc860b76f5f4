"""When the WAL is copied into the database, and how large it may stay. The whole policy is here.

1. Small commits leave checkpoints to SQLite, which makes one by itself every thousand pages.
2. A checkpoint waits for the disk twice, which is a third of a large import. So from an import's first large commit
   on, a Checkpointer makes one after each commit, on a thread of its own, while the writer prepares the next.
   Those commits do not wait for the disk either, which in a WAL risks only themselves. The import waits for them all
   before it ends.
3. SQLite starts the WAL afresh only if a transaction begins with all of it copied. So every _COMMITS_PER_WAL commits
   the writer waits for the checkpoint.
4. When the WAL starts afresh, its file is cut back to _WAL_LIMIT_BYTES: limit_wal().
5. A daemon never closes its connection, which is what deletes a WAL. So after each cycle it empties one that is
   past that limit, or past _IDLE_WAL_BYTES once it has caught up: after_cycle().
6. VACUUM writes the whole database through the WAL, so that is emptied afterwards: after_vacuum().
7. What an upgrade or an edit has deleted stays in the WAL's older frames, and in the file until a checkpoint. So the
   WAL is emptied after an upgrade, and by a daemon once someone else has written: after_upgrade(), after_edits().
8. A WAL has every byte written twice, which makes an import of images take half as long again. So a one-shot import
   that fills a new database with blobs goes over to a rollback journal, if nobody else has the file open, and back at
   its end: leave_wal(). If it is killed, the next import goes back.

Only the holder of the importer lock makes checkpoints, one at a time. Before 3.51.3, SQLite can lose a commit if a
checkpoint follows another's while a writer starts the WAL afresh. So edits leave theirs to the importer, or to the last
connection that closes, which has the database to itself.

A reader that still needs the WAL is waited for only briefly, and the next occasion tries again. With a rollback
journal none of this does anything.
"""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator

from dbimport.errors import ImporterBusyError, SqliteCode, sqlite_code
from dbimport.store import journal, transactions
from dbimport.store.lock import ImporterLock

NEVER = 0
"""As the number of pages between automatic checkpoints."""

_WAL_LIMIT_BYTES = 256 << 20
_IDLE_WAL_BYTES = 16 << 20
_COMMITS_PER_WAL = 8  # at their largest they fit in _WAL_LIMIT_BYTES
_CYCLE_PATIENCE_SECONDS = 0.2
_VACUUM_PATIENCE_SECONDS = 1.0


class Checkpointer:
    """Takes over from SQLite's automatic checkpoints at the first large commit, until it is closed.

    Only the writer's thread calls it. At most one checkpoint runs at a time, and none during a COMMIT.
    """

    def __init__(self, writer: sqlite3.Connection, connect_again: Callable[[], sqlite3.Connection]) -> None:
        """`connect_again` opens another connection to the writer's database. It is called on the other thread."""
        self._writer = writer
        self._connect_again = connect_again
        self._automatic_pages: int | None = None  # SQLite's own setting, while we have taken over
        self._synchronous = 0  # likewise
        self._thread: threading.Thread | None = None
        self._commits = 0
        self._has_left_wal = False

    def leave_wal(self) -> None:
        """Call before the first large transaction, and before take_over()."""
        if self._automatic_pages is None and journal.current(self._writer) == "wal":
            with contextlib.suppress(sqlite3.OperationalError), transactions.busy_timeout(self._writer, 0):
                journal.apply(self._writer, "rollback")
                self._has_left_wal = True

    def take_over(self) -> None:
        """Call before a large transaction."""
        if self._automatic_pages is None and journal.current(self._writer) == "wal":
            self._automatic_pages = set_automatic(self._writer, NEVER)
            (self._synchronous,) = self._writer.execute("PRAGMA synchronous").fetchone()
            self._writer.execute("PRAGMA synchronous = normal")

    def before_commit(self) -> None:
        """Call just before COMMIT. A checkpoint that a commit overtakes leaves its waiting for the disk to the next."""
        self._wait()

    def after_commit(self) -> None:
        if self._automatic_pages is None:
            return
        self._thread = threading.Thread(target=self._checkpoint, name="dbimport-checkpoint", daemon=True)
        self._thread.start()
        self._commits += 1
        if self._commits % _COMMITS_PER_WAL == 0:
            self._wait()

    def close(self) -> None:
        self._wait()
        if self._has_left_wal:
            with contextlib.suppress(sqlite3.OperationalError):  # as for a reader that stays. The next import does it.
                transactions.while_busy(self._writer, lambda: journal.apply(self._writer, "wal"))
            self._has_left_wal = False
        if self._automatic_pages is not None:
            set_automatic(self._writer, self._automatic_pages)
            self._writer.execute(f"PRAGMA synchronous = {self._synchronous}")
            self._automatic_pages = None
            with contextlib.suppress(FileNotFoundError):  # someone has deleted the database
                journal.sync_wal(self._writer)

    def _wait(self) -> None:
        if self._thread is not None:
            self._thread.join()
            self._thread = None

    def _checkpoint(self) -> None:
        # A failure loses nothing, and the writer meets its cause at its own next checkpoint.
        with contextlib.suppress(Exception), contextlib.closing(self._connect_again()) as own:
            own.execute("PRAGMA wal_checkpoint(PASSIVE)")


def set_automatic(writer: sqlite3.Connection, pages: int) -> int:
    """Sets the size of the WAL from which a commit makes a checkpoint, and returns what it was."""
    (before,) = writer.execute("PRAGMA wal_autocheckpoint").fetchone()
    writer.execute(f"PRAGMA wal_autocheckpoint = {pages}")
    return int(before)


@contextlib.contextmanager
def left_to_the_importer(writer: sqlite3.Connection) -> Iterator[None]:
    """For commits without the importer lock, on a connection that may import later."""
    usual_pages = set_automatic(writer, NEVER)
    try:
        yield
    finally:
        set_automatic(writer, usual_pages)


def limit_wal(writer: sqlite3.Connection) -> None:
    writer.execute(f"PRAGMA journal_size_limit = {_WAL_LIMIT_BYTES}")


def after_cycle(writer: sqlite3.Connection, path: str, caught_up: bool) -> None:
    """`path` is the database's file."""
    allowed_bytes = _IDLE_WAL_BYTES if caught_up else _WAL_LIMIT_BYTES
    with contextlib.suppress(FileNotFoundError):
        if os.path.getsize(f"{path}-wal") > allowed_bytes:
            _empty_wal(writer, _CYCLE_PATIENCE_SECONDS)


def after_vacuum(writer: sqlite3.Connection, path: str) -> None:
    with contextlib.suppress(ImporterBusyError), ImporterLock(path):  # an importer that is running will see to it
        _empty_wal(writer, _VACUUM_PATIENCE_SECONDS)


def after_upgrade(writer: sqlite3.Connection) -> None:
    _empty_wal(writer, _VACUUM_PATIENCE_SECONDS)


def after_edits(writer: sqlite3.Connection, emptied_at: int | None) -> int | None:
    """Takes what it returned the last time, which is SQLite's data_version. Only others' commits change that."""
    (version,) = writer.execute("PRAGMA data_version").fetchone()
    if version != emptied_at and _empty_wal(writer, patience_seconds=0):
        return int(version)
    return emptied_at


def _empty_wal(writer: sqlite3.Connection, patience_seconds: float) -> bool:
    """Returns whether it could."""
    with transactions.busy_timeout(writer, patience_seconds):
        try:  # If an edit has the write lock, SQLite would make the checkpoint beside it, which is not safe.
            writer.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if sqlite_code(error) == SqliteCode.BUSY:
                return False
            raise
        writer.execute("ROLLBACK")
        is_busy, *_ = writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_busy

"""One importer at a time.

The lock is the operating system's, on a file beside the database, so it ends with its process however that ends.
Readers never take it, and rename and remove only to migrate. The file also says who holds it, and when they last
finished a cycle.

Some network mounts keep each machine's locks to itself. There the file's note stands in for the lock, and keeps readers
out too, since SQLite would take the journal of a commit on another machine for a dead writer's, and roll it back.
"""

import contextlib
import json
import os
import sys
import time
from typing import Any

from dbimport.errors import ImporterBusyError
from dbimport.store import journal

_PATIENCE_SECONDS = 0.25  # `status` holds the lock for an instant to see whether anyone does
_NOTE_BYTES = 4096
_FAILURE_CHARACTERS = 300

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, shared: bool) -> None:
        os.lseek(descriptor, _NOTE_BYTES, os.SEEK_SET)  # Windows lets nobody read a locked range
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error

else:
    import fcntl

    def _lock(descriptor: int, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def _try_lock(descriptor: int, shared: bool = False) -> bool:
    try:
        _lock(descriptor, shared)
    except BlockingIOError:
        return False
    except OSError:
        pass  # A filesystem without locks. Store.transaction still keeps two importers from storing a point twice.
    return True


def _lock_path(database: str) -> str:
    return f"{os.path.realpath(database)}-lock"


def _this_host() -> str | None:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME")


def check_no_unseen_holder(database: str, mounts_file: str) -> None:
    """Raises ImporterBusyError if an importer on another machine has left its note, where no lock can tell more."""
    try:
        with open(_lock_path(database), "rb") as file:
            host = json.loads(file.read(_NOTE_BYTES))["host"]
    except (OSError, ValueError, LookupError, TypeError):
        return
    if host != _this_host() and (option := journal.holding(database, mounts_file).local_lock_option):
        raise ImporterBusyError(
            f"An importer on {host} is writing {database}, whose mount has the option {option}, so that locks do not "
            "reach other machines. Work on that machine, or move the database to a local disk. If that importer was "
            f"killed, delete {_lock_path(database)}."
        )


def holder(database: str) -> dict[str, Any] | None:
    """The pid, host, since, last_cycle and failure of the importer that is running, if one is."""
    try:
        with open(_lock_path(database), "rb", buffering=0) as file:
            note = file.read(_NOTE_BYTES)
            if _try_lock(file.fileno(), shared=True):
                return None
    except OSError:
        return None
    try:
        return dict(json.loads(note))
    except ValueError:
        return {"pid": None, "host": None, "since": None, "last_cycle": None, "failure": None}


class ImporterLock:
    """A context in which no other importer can write the database. Entering raises ImporterBusyError if one is.

    It is reentrant, so that a daemon can hold it across cycles, but not for several threads at once. For a database
    in memory, whose path is "", it does nothing.
    """

    def __init__(self, database: str) -> None:
        self._database = database
        self._depth = 0
        self._descriptor: int | None = None
        self._since = 0.0
        self._last_cycle: float | None = None

    def __enter__(self) -> "ImporterLock":
        if self._database and not self._depth:
            self._descriptor = self._acquire()
            self._since = time.time()
            self._last_cycle = None
            self._write_note(None)
            if journal.holding(self._database, journal.FILE).local_lock_option:
                with contextlib.suppress(OSError):
                    os.fsync(self._descriptor)  # other machines must see the note before the first write
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._descriptor is not None and not self._depth:
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(self._descriptor), os.stat(_lock_path(self._database))):
                    os.unlink(_lock_path(self._database))
            os.close(self._descriptor)
            self._descriptor = None

    def record_cycle(self) -> None:
        self._last_cycle = time.time()
        self._write_note(None)

    def record_failure(self, cause: str) -> None:
        self._write_note(cause[:_FAILURE_CHARACTERS])

    def _acquire(self) -> int:
        path = _lock_path(self._database)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            check_no_unseen_holder(self._database, journal.FILE)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            with contextlib.suppress(FileNotFoundError):
                # The last holder may have unlinked the file that we opened.
                if _try_lock(descriptor) and os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    return descriptor
            os.close(descriptor)
            if time.monotonic() > deadline and (other := holder(self._database)):
                raise ImporterBusyError(
                    f"Another importer (pid {other['pid']} on {other['host']}) is writing {self._database}. "
                    "Only one may at a time. The reading commands, and `serve` without LOGDIR, work beside it."
                )
            time.sleep(0.01)

    def _write_note(self, failure: str | None) -> None:
        if self._descriptor is None:
            return
        note = {
            "pid": os.getpid(),
            "host": _this_host(),
            "since": self._since,
            "last_cycle": self._last_cycle,
            "failure": failure,
        }
        with contextlib.suppress(OSError):  # on a full disk the lock still works
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, json.dumps(note).encode().ljust(_NOTE_BYTES))

"""A thin loop over the import step. It alone waits and retries."""

import contextlib
import logging
import os
import queue
import sqlite3
from collections.abc import Iterable

from dbimport.common.names import Path
from dbimport.daemon.observer import Observer
from dbimport.errors import DatabaseRefusedError, DbImportError, ImporterBusyError, MissingExtraError, explain
from dbimport.importing import absence
from dbimport.importing.config import ImportConfig
from dbimport.importing.importer import Importer
from dbimport.importing.report import ImportReport
from dbimport.importing.requests import Request
from dbimport.importing.scheduling import Limits
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import Pace
from dbimport.store import checkpoints, connection

logger = logging.getLogger(__name__)

_BUSY_SECONDS = 2.0  # a longer wait for a lock would go unreported, and would hold up a stop
_MIN_BACKLOG_SECONDS = 0.25


class Watcher:
    """Steps an Importer until it is stopped. Any thread, or a signal handler, may call stop() and rescan()."""

    def __init__(
        self,
        db: Path,
        requests: list[Request],
        config: ImportConfig,
        pace: Pace,
        observer: Observer,
        busy_seconds: float = _BUSY_SECONDS,
    ) -> None:
        self._db = db
        self._requests = requests
        self._lookout = absence.Lookout(config)
        self._config = self._lookout.config
        self._pace = pace
        self._observer = observer
        self._busy_seconds = busy_seconds
        self._limits = Limits(lambda: self._stopping, max(pace.interval / 2, _MIN_BACKLOG_SECONDS))
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()  # unlike an Event, it is reentrant
        self._stopping = False
        self._rescanning = False
        self._wal_emptied_at: int | None = None
        self._has_opened = False
        self._retry_seconds = 0.0
        self._was_seen: dict[Address, bool] = {}  # whether each log directory has ever been there
        self._session: _Session | None = None

    def stop(self) -> None:
        self._stopping = True
        self._wake.put(None)

    def rescan(self) -> None:
        """Looks at everything now, however quiet it has been."""
        self._rescanning = True
        self._wake.put(None)

    def run(self) -> None:
        with contextlib.closing(self):
            while not self._stopping:
                seconds = self.cycle()
                with contextlib.suppress(queue.Empty):
                    self._wake.get(timeout=seconds)

    def cycle(self) -> float:
        """Imports once, and returns how long to wait. It raises only if it never could have worked."""
        next_due = self._config.clock.monotonic() + self._pace.interval
        try:
            report = self._step()
        except (DbImportError, sqlite3.Error, OSError, MemoryError) as error:
            if isinstance(error, DatabaseRefusedError | ImporterBusyError | MissingExtraError) and not self._has_opened:
                raise
            return self._back_off(explain(error))
        self._observer.succeeded(report, self._take_attendance(self._requests))
        self._retry_seconds = 0.0
        if report.bytes_behind:
            return 0.0
        return max(0.0, next_due - self._config.clock.monotonic())

    def _take_attendance(self, requests: Iterable[Request]) -> list[str]:
        """Logs which log directories are awaited and which have come. Returns those that were there, and are gone."""
        vanished = []
        for address in (request.address for request in requests):
            if not self._lookout.was_absent(address):
                if not self._was_seen.get(address):
                    logger.info("Watching %s", address.label)
                self._was_seen[address] = True
            elif address not in self._was_seen:
                logger.info("Waiting for %s, which does not exist yet.", address.label)
                self._was_seen[address] = False
            elif self._was_seen[address]:
                vanished.append(address.label)
        return vanished

    def _back_off(self, cause: str) -> float:
        """Records a failure, and returns a wait that doubles with each one in a row."""
        self._observer.failed(cause)
        if self._session:
            self._session.importer.lock.record_failure(cause)
        doubled = 2 * self._retry_seconds or self._pace.interval
        self._retry_seconds = min(doubled, self._pace.max_interval)
        return self._retry_seconds

    def open(self) -> "_Session":
        """Creates the database if need be, and takes the importer lock."""
        if self._session and self._session.file_was_swapped():
            logger.warning("%s was deleted or replaced. Going on with the file that is there now.", self._db)
            self.close()
        if self._session is None:
            absent = [request for request in self._requests if request.address.is_absent()]
            absence.mark_missing(absent, self._db, self._config)  # a session leaves them out until they appear
            self._session = _Session(self._db, self._requests, self._config, self._busy_seconds)
            self._has_opened = True
        return self._session

    def close(self) -> None:
        session = self._session
        self._session = None
        if session:
            session.close()

    def _step(self) -> ImportReport:
        session = self.open()
        session.add_directories_that_exist()
        self._take_attendance(request for request in self._requests if not request.address.is_url)
        pace = self._pace._replace(rescan=self._rescanning)
        self._rescanning = False
        report = session.importer.step(pace, self._limits)
        checkpoints.after_cycle(session.connection, session.importer.path, caught_up=not report.bytes_behind)
        self._wal_emptied_at = checkpoints.after_edits(session.connection, self._wal_emptied_at)
        return report


class _Session:
    """An open database, with the importer lock held."""

    def __init__(self, db: Path, requests: list[Request], config: ImportConfig, busy_seconds: float) -> None:
        with contextlib.ExitStack() as stack:
            self.connection = stack.enter_context(
                contextlib.closing(connection.connect(config.file_for(db), "rwc", busy_seconds))
            )
            self.importer = Importer(lambda: self.connection, config)
            stack.enter_context(self.importer.lock)
            self._file = os.stat(self.importer.path)
            self.close = stack.pop_all().close
        self._awaited = requests

    def add_directories_that_exist(self) -> None:
        """Not sooner, because a directory may turn out to be a link, and a source is known by its real path."""
        absent = [request for request in self._awaited if request.address.is_absent()]
        present = [request for request in self._awaited if request not in absent]
        for request in present:
            self.importer.add(request)
        self._awaited = absent

    def file_was_swapped(self) -> bool:
        try:
            return not os.path.samestat(self._file, os.stat(self.importer.path))
        except FileNotFoundError:
            return True

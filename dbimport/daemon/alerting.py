"""Keeps a daemon's findings current, and runs the user's command for each new one.

The command gets the finding on stdin and nowhere else, so no text from a log reaches a shell. A finding is recorded as
told once its command has succeeded. Only a kill between the two can make it run twice.
"""

import contextlib
import json
import logging
import os
import signal
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dbimport.daemon import checking
from dbimport.daemon.checking import Alert, Outcome
from dbimport.daemon.observer import Observer
from dbimport.errors import DbImportError, explain
from dbimport.store import alerts, transactions
from dbimport.store.read import snapshot

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_IDLE_SECONDS = 60.0  # between checks while nothing is written, since silence is a finding too
_REST_FACTOR = 9  # so that checking takes a tenth of a core at most
_COMMAND_SECONDS = 60.0
_GRACE_SECONDS = 2.0  # for a command to finish once the daemon is stopping
_LONGEST_RETRY_SECONDS = 600.0


@dataclass
class _Pending:
    alert: Alert
    due_at: float = 0.0
    failures: int = 0


@contextlib.contextmanager
def running(db: str, command: str | None, observer: Observer, interval: float | None) -> Iterator[None]:
    """With no interval nothing is imported here, and the database is checked as it is."""
    alerter = _Alerter(db, command, observer, interval)
    thread = threading.Thread(target=alerter.run, name="dbimport-alerts", daemon=True)
    thread.start()
    try:
        yield
    finally:
        alerter.stopping.set()
        thread.join()


class _Alerter:
    def __init__(self, db: str, command: str | None, observer: Observer, interval: float | None) -> None:
        self.stopping = threading.Event()
        self._db = db
        self._command = command
        self._observer = observer
        self._interval = interval
        self._checked_revisions: list[int] | None = None
        self._checked_at = 0.0
        self._look_at = 0.0
        self._complaint: str | None = None
        self._pending: dict[tuple[int, int, str], _Pending] = {}  # by shard, run id and key
        self._unrecorded: set[tuple[int, int, str]] = set()  # told, though the database may not say so

    def run(self) -> None:
        while not self.stopping.wait(_TICK_SECONDS):
            try:
                self._check_if_due()
                if self._command:
                    self._deliver()
                    self._record()
            except (DbImportError, sqlite3.Error, OSError) as error:
                if explain(error) != self._complaint and not self.stopping.is_set():
                    logger.warning("Findings are not up to date, and will be tried again. %s", explain(error))
                self._complaint = explain(error)

    def _check_if_due(self) -> None:
        """Not while the import is behind, when a live run would look silent."""
        report = self._observer.last_report
        started = time.monotonic()
        if started < self._look_at or (self._interval and (report is None or report.bytes_behind)):
            return
        self._look_at = started + (self._interval or _GRACE_SECONDS)
        with snapshot.connections(self._db) as opened:
            revisions = list(map(transactions.revision, opened))
        if revisions == self._checked_revisions and started < self._checked_at + _IDLE_SECONDS:
            return
        try:
            found = self._check()
        finally:
            self._look_at = max(self._look_at, started + (time.monotonic() - started) * (1 + _REST_FACTOR))
        self._checked_revisions, self._checked_at = revisions, started
        self._observer.findings = found.counts
        due = {alert.identity: alert for alert in found.due if alert.identity not in self._unrecorded}
        self._pending = {identity: self._pending.get(identity) or _Pending(due[identity]) for identity in due}

    def _check(self) -> Outcome:
        command = checking.command(self._db, self._observer.last_success, wants_alerts=bool(self._command))
        with _started(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output, complaint = self._wait_for(process, seconds=None, grace=0)
        if process.returncode:
            raise DbImportError(complaint.decode(errors="replace").strip().rpartition("\n")[2])
        counts, due = json.loads(output)
        return Outcome(Counter(counts), list(map(Alert._make, due)))

    def _deliver(self) -> None:
        for identity, pending in list(self._pending.items()):
            if pending.due_at > time.monotonic() or self.stopping.is_set():
                continue
            if code := self._tell(pending.alert):
                self._postpone(pending, code)
            else:
                del self._pending[identity]
                self._unrecorded.add(identity)
                self._record()

    def _tell(self, alert: Alert) -> int:
        """Returns the command's exit code. A file, unlike a pipe, does not wait for it to read."""
        with tempfile.TemporaryFile() as finding:
            finding.write(json.dumps(alert.record).encode() + b"\n")
            finding.seek(0)
            with _started(self._command, shell=True, stdin=finding) as process:
                self._wait_for(process, _COMMAND_SECONDS, _GRACE_SECONDS)
        return process.returncode

    def _record(self) -> None:
        for shard, run_id, key in sorted(self._unrecorded):
            with snapshot.connections(self._db, writable=True) as opened:
                alerts.add(opened[shard], run_id, key)
            self._unrecorded.remove((shard, run_id, key))

    def _postpone(self, pending: _Pending, code: int) -> None:
        seconds = min(2.0**pending.failures, _LONGEST_RETRY_SECONDS)
        pending.failures += seconds < _LONGEST_RETRY_SECONDS
        pending.due_at = time.monotonic() + seconds
        logger.warning("The command of --on-finding ended with code %d. It is tried again in %d s.", code, seconds)

    def _wait_for(self, process: "subprocess.Popen[bytes]", seconds: float | None, grace: float) -> tuple[bytes, bytes]:
        """Returns its output. It is killed, with all that it has started, after `seconds` or once the daemon stops."""
        deadline = time.monotonic() + (seconds or float("inf"))
        while time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=_TICK_SECONDS)
            if self.stopping.is_set():
                deadline = min(deadline, time.monotonic() + grace)
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
        return process.communicate()


def _started(command: Any, **options: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(command, start_new_session=True, **options)

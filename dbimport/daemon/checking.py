"""Checks every run for a daemon, in a process of its own, so that it takes no turns from the import."""

import json
import os
import sqlite3
import sys
from collections import Counter
from typing import Any, NamedTuple

from dbimport.common.processes import calling_main
from dbimport.errors import DbImportError, explain

_NICENESS = 10
_START_UP_SECONDS = 600  # until then it is no news that a run has logged nothing


class Alert(NamedTuple):
    """A finding, and whose it is."""

    shard: int
    run_id: int
    key: str  # the same for as long as it is the same news
    record: dict[str, Any]  # as `dbimport check --json` has it

    @property
    def identity(self) -> tuple[int, int, str]:
        return self.shard, self.run_id, self.key


class Outcome(NamedTuple):
    counts: Counter[str]  # of all findings, by kind
    due: list[Alert]  # those that are news, and of which the database has no record that they were told


def command(db: str, now: float | None, wants_alerts: bool) -> list[str]:
    """It prints an Outcome as JSON. Silence is measured up to `now`, or else up to the last import."""
    return [*calling_main(__name__), db, json.dumps([now, wants_alerts])]


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    try:
        now, wants_alerts = json.loads(sys.argv[2])
        outcome = check(sys.argv[1], now)
        print(json.dumps(outcome if wants_alerts else outcome._replace(due=[])))
    except (DbImportError, sqlite3.Error, OSError) as error:
        sys.exit(explain(error))


def check(db: str, now: float | None) -> Outcome:
    from dbimport.checks import engine
    from dbimport.database import select
    from dbimport.runs.selection import hidden_runs
    from dbimport.store import alerts
    from dbimport.store.read import snapshot, status

    outcome = Outcome(Counter(), [])
    with snapshot.take(db) as state:
        state.remarks.log_nothing()
        if len(hidden_runs(state, state.runs())) == len(state.runs()):
            return outcome
        now = now or status.last_import(state)
        told = list(map(alerts.told, state.connections))
        for finding in engine.findings(state, select(None, {}), now).found:
            run, tag, kind, step, _ = finding
            key = json.dumps([kind, step if kind == "stalled" else tag])  # a job may be resumed, and die again
            is_starting = kind == "empty" and now - (run.started_time or now) < _START_UP_SECONDS
            outcome.counts[kind] += 1
            if not is_starting and key not in told[run.shard].get(run.run_id, ()):
                outcome.due.append(Alert(run.shard, run.run_id, key, finding.as_record()))
    return outcome

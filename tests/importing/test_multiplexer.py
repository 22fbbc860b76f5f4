import concurrent.futures
import contextlib
import shutil
import sqlite3
import threading

import pytest

import dbimport
from dbimport.importing.config import ImportConfig, Tuning
from dbimport.importing.importer import Importer
from dbimport.importing.requests import Request
from dbimport.store import providers
from dbimport.store.write.writer import CommitPolicy
from tests import logs
from tests.logs import scalar, scalars


@pytest.mark.parametrize("isolation_level", [None, "", "IMMEDIATE"])
@pytest.mark.parametrize("threads", [None, 0, 1, 4])
def test_tensorboards_three_calls(ws, isolation_level, threads):
    ws.write(scalar(1), run=".")
    ws.write(scalar(2), run="a/b")
    multiplexer = dbimport.DbImportMultiplexer(
        lambda: sqlite3.connect(ws.db, isolation_level=isolation_level), True, threads, False
    )
    assert (ws.column("PRAGMA journal_mode"), ws.count("scalars")) == (["wal"], 0)
    multiplexer.AddRunsFromDirectory(str(ws.logs))
    multiplexer.AddRunsFromDirectory(str(ws.logs))
    multiplexer.AddRunsFromDirectory(str(ws.path / "missing"))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        report = pool.submit(multiplexer.Reload).result()
    assert ws.rows("SELECT experiment, run, step FROM scalars ORDER BY step") == [
        (str(ws.logs), ".", 1),
        (str(ws.logs), "a/b", 2),
    ]
    assert (report.runs, report.files, report.events, report.points, report.complete) == (2, 2, 2, 2, True)
    shutil.rmtree(ws.logs)
    assert multiplexer.Reload().complete and ws.count("scalars") == 2


def test_a_file_is_no_log_directory_and_a_closed_multiplexer_says_so(ws):
    with (
        dbimport.DbImportMultiplexer(lambda: sqlite3.connect(ws.db)) as multiplexer,
        pytest.raises(ValueError, match="not a directory"),
    ):
        multiplexer.AddRunsFromDirectory(ws.write(scalar(1)))
    with pytest.raises(dbimport.UsageError, match="closed"):
        multiplexer.Reload()


def test_a_shared_connection_stays_open_and_set_as_it_was(ws):
    ws.write(scalar(1))
    with contextlib.closing(sqlite3.connect(":memory:")) as shared:
        shared.row_factory, shared.text_factory = (lambda _, row: {"row": row}), bytes
        with dbimport.DbImportMultiplexer(lambda: shared, max_reload_threads=2) as multiplexer:
            multiplexer.AddRunsFromDirectory(ws.logs)
            multiplexer.Reload()
        assert shared.execute("SELECT tag FROM scalars").fetchall() == [{"row": (b"loss",)}]
        assert (shared.isolation_level, shared.execute("PRAGMA synchronous").fetchone()) == ("", {"row": (3,)})


def test_two_multiplexers_taking_turns_repeat_nothing(ws):
    pair = [dbimport.DbImportMultiplexer(lambda: sqlite3.connect(ws.db)) for _ in range(2)]
    for step in range(6):
        ws.append(scalar(step))
        pair[step % 2].AddRunsFromDirectory(ws.logs)
        pair[step % 2].Reload()
    assert ws.steps("all_scalars") == list(range(6))


@pytest.mark.parametrize("failure", [sqlite3.OperationalError("disk I/O error"), KeyboardInterrupt()])
def test_a_failed_commit_is_raised_and_the_next_reload_goes_on(ws, failure):
    for run in "abc":
        ws.write(scalars(range(100)), run=run)

    class FailsToCommitOnce(sqlite3.Connection):
        has_failed = False

        def execute(self, sql, *parameters):
            if sql == "COMMIT" and not FailsToCommitOnce.has_failed and self._scalars() > 100:
                FailsToCommitOnce.has_failed = True
                raise failure
            return super().execute(sql, *parameters)

        def _scalars(self):
            return self.execute("SELECT count(*) FROM scalars").fetchone()[0]

    config = ImportConfig(tuning=Tuning(threads=3, commits=CommitPolicy(total_bytes=1)))
    importer = Importer(lambda: sqlite3.connect(ws.db, factory=FailsToCommitOnce), config)
    importer.add(Request.parse(ws.logs, "exp"))
    threads = set(threading.enumerate())
    with pytest.raises(type(failure)):
        importer.step()
    assert ws.count("scalars") == 100 and set(threading.enumerate()) <= threads
    assert importer.step().points == 200
    assert logs.dump(ws.db) == ws.clean_import()


def test_the_remembered_choice_of_purging_stays_unless_one_is_given(ws):
    ws.reload(purge_orphaned_data=False)
    for given, purges in [((), False), ((True,), True), ((), True)]:
        dbimport.DbImportMultiplexer(lambda: sqlite3.connect(ws.db), *given)
        assert dbimport.open(ws.db).status()["purge_orphaned_data"] is purges


def test_a_callers_open_transaction_is_refused_and_left_open(ws):
    with contextlib.closing(sqlite3.connect(ws.db)) as shared:
        multiplexer = dbimport.DbImportMultiplexer(lambda: shared)
        shared.execute("BEGIN")
        assert not providers.has_uncommitted_writes(shared)
        shared.execute("INSERT INTO Experiments VALUES (7, 'mine')")
        assert providers.has_uncommitted_writes(shared)
        with pytest.raises(dbimport.UsageError, match="in a transaction"):
            multiplexer.Reload()
        assert shared.in_transaction and ws.count("Experiments") == 0

"""An import beside edits, forks and closed pipes."""

import contextlib
import multiprocessing
import os
import sqlite3
import subprocess
import threading
import time

import pytest

import dbimport
from dbimport.importing.config import Tuning
from dbimport.store import connection
from dbimport.store.lock import ImporterLock
from dbimport.store.write.writer import CommitPolicy
from tests import logs, seams


def write_runs(ws, count):
    for run in range(count):
        ws.write(logs.scalars(range(100)), logs.flip(logs.scalar(100), 20), logs.scalar(101), run=f"r{run}")


def reload_with(ws, before_open, **commits):
    tuning = Tuning(threads=1, commits=CommitPolicy(**commits))
    return seams.reload(ws, tuning=tuning, open_location=seams.intercepting(before_open=before_open))


@pytest.mark.parametrize("commits", [{}, {"total_bytes": 1}])
def test_renames_cost_an_import_nothing(ws, commits):
    write_runs(ws, 30)
    opened = []

    def rename(directory, _name):
        opened.append(directory)
        dbimport.open(ws.db).rename_run(directory, f"new-{directory}")

    report = reload_with(ws, rename, **commits)
    assert (report.points, report.files, report.complete, len(opened)) == (3030, 30, True, 30)
    assert ws.count("scalars WHERE run GLOB 'new-*'") == 3030


def test_the_report_counts_what_was_committed_however_often_the_import_starts_again(ws):
    write_runs(ws, 50)
    to_disturb = {f"r{run}" for run in range(0, 50, 2)}

    def write_as_another_program(directory, _name):
        if directory in to_disturb:
            to_disturb.remove(directory)
            ws.rows("UPDATE _state SET revision = revision + 1")

    report = reload_with(ws, write_as_another_program, total_bytes=1)
    assert not to_disturb
    assert (report.points, report.files, report.problem_count, len(report.problems)) == (5050, 50, 50, 50)
    assert logs.dump(ws.db) == ws.clean_import()


def test_edits_leave_checkpoints_to_the_importer(ws):
    write_runs(ws, 2)
    ws.reload()
    with ImporterLock(str(ws.db)), contextlib.closing(connection.open_existing(ws.db, writable=True)) as editor:
        before = ws.db.stat().st_mtime_ns
        editor.execute("CREATE TABLE large AS SELECT zeroblob(70 << 20)")  # past SQLite's own threshold
        editor.execute("DROP TABLE large")
        dbimport.open(ws.db).vacuum()
        assert ws.db.stat().st_mtime_ns == before


def test_a_child_forked_during_a_reload_can_import(ws):
    write_runs(ws, 1)
    is_inside = threading.Event()

    def dawdle(statement):
        if statement == "COMMIT" and threading.current_thread() is not threading.main_thread():
            is_inside.set()
            time.sleep(0.2)

    def provider():
        opened = sqlite3.connect(ws.db)
        opened.set_trace_callback(dawdle)
        return opened

    multiplexer = dbimport.DbImportMultiplexer(provider)
    multiplexer.AddRunsFromDirectory(ws.logs, "exp")
    thread = threading.Thread(target=multiplexer.Reload)
    thread.start()
    assert is_inside.wait(60)

    def import_more():
        ws.write(logs.scalar(1), run="child")
        assert multiplexer.Reload().points == 1

    child = multiprocessing.get_context("fork").Process(target=import_more, daemon=True)
    child.start()
    child.join(20)
    thread.join()
    assert (child.exitcode, ws.count("scalars")) == (0, 102)


@pytest.mark.parametrize(("arguments", "code"), [([], 1), (["--json"], 1), (["--no-such-flag"], 2)])
def test_closed_pipes_do_not_change_the_exit_code(ws, arguments, code):
    ws.write(logs.scalar(1), run="a/run")
    ws.write(logs.scalar(2), run="b/run")
    dbimport.reload(ws.logs / "a", ws.db, name="exp")
    reading, writing = os.pipe()
    os.close(reading)
    clashing = [*logs.COMMAND, "reload", "b", "--name", "exp", "--db", ws.db, *arguments]
    assert subprocess.run(clashing, cwd=ws.logs, stdout=writing, stderr=writing).returncode == code
    os.close(writing)

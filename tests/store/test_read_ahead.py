"""A long answer is read on several connections, which must all see one state."""

import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest

import dbimport
from dbimport.runs.selection import Selection
from dbimport.store.read import snapshot
from dbimport.tables import points
from tests import logs

POINTS = 3000
RUNS = [f"run{number:02}" for number in range(25)]


@pytest.fixture(params=["wal", "rollback"])
def long(ws, request):
    curve = logs.scalars(range(POINTS))
    for number, run in enumerate(RUNS):
        ws.write(logs.version(number + 1), curve, logs.scalar(POINTS, number), logs.scalar(0, np.nan, "short"), run=run)
    ws.reload(journal=request.param)
    return ws


def readers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("dbimport-reader")]


def test_it_equals_plain_sql_and_leaves_nothing_open(long):
    frames = dbimport.open(long.db).scalars(chunk_rows=70_000)
    first = next(frames)
    assert readers()
    found = [
        (run, tag, step, None if np.isnan(value) else value)
        for frame in (first, *frames)
        for run, tag, step, value in zip(frame.run, frame.tag, frame.step, frame.value, strict=True)
    ]
    assert not readers() and not [file for file in psutil.Process().open_files() if str(long.db) in file.path]
    assert found == long.rows("SELECT run, tag, step, value FROM scalars ORDER BY run, tag, seq")


def test_an_answer_that_is_dropped_ends_its_threads(long):
    frames = dbimport.open(long.db).scalars(chunk_rows=60_000)
    next(frames)
    assert readers()
    del frames
    assert not readers()


AT_EXIT = """
import atexit, sys, dbimport, pandas
_, logs, db = sys.argv
atexit.register(lambda: print(dbimport.reload(logs, db).runs, len(dbimport.open(db).scalars())))
"""


@pytest.mark.parametrize("long", ["wal"], indirect=True)
def test_a_training_script_can_import_and_read_as_it_exits(long):
    result = subprocess.run([sys.executable, "-c", AT_EXIT, long.logs, long.db], capture_output=True, text=True)
    assert (result.stderr, result.stdout) == ("", f"{len(RUNS)} {len(RUNS) * (POINTS + 2)}\n")


@pytest.mark.parametrize("long", ["wal"], indirect=True)
def test_a_change_after_the_snapshot_began_does_not_show(long):
    with snapshot.take(long.db) as state:
        answer = points.scalars(state, Selection(), points.Shape())
        dbimport.open(long.db).remove(run=RUNS[-1])
        (frame,) = answer.frames(None)
    assert len(frame["step"]) == len(RUNS) * (POINTS + 2) and frame["value"][-2] == len(RUNS) - 1

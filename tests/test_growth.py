"""Work grows no faster than the input. It is counted, so a busy machine changes nothing."""

import contextlib
import gc
import shutil
import sqlite3
import sys
import types
from collections import Counter

import pytest

import dbimport
from dbimport.events.decoder import Decoder
from dbimport.events.tags import TagBook
from dbimport.loading.identity import Examiner
from dbimport.loading.tailing import Follower
from dbimport.loading.window import Window
from dbimport.store.joins import rules
from dbimport.store.records import FileState, Run
from tests import growth, logs
from tests.logs import Workspace


def count_work(operation):
    """Function calls on this thread, and hundreds of steps of SQLite's machine on the connections that it uses."""
    work = {"calls": 0, "steps": 0}
    connections = set()

    def count_steps():
        work["steps"] += 1

    def count_call(frame, event, function):
        if event in ("call", "c_call") and frame.f_code is not count_steps.__code__:
            work["calls"] += 1
        if event == "c_call" and function.__name__ == "execute":
            connection = function.__self__
            if isinstance(connection, sqlite3.Connection) and connection not in connections:
                connections.add(connection)
                connection.set_progress_handler(count_steps, 100)

    sys.setprofile(count_call)
    try:
        operation()
    finally:
        sys.setprofile(None)
    return work


def work_at(folder, prepare, size):
    folder = folder / str(size)
    folder.mkdir()
    return count_work(prepare(Workspace(folder), size))


@pytest.mark.parametrize("dimension", growth.DIMENSIONS, ids=lambda dimension: dimension.prepare.__name__)
@pytest.mark.matrix(16)
def test_ten_times_the_input_is_about_ten_times_the_work(tmp_path, dimension):
    size = min(dimension.size // 2, 15)
    dimension.prepare(Workspace(tmp_path), 2)()  # loads the modules that it needs
    small = work_at(tmp_path, dimension.prepare, size)
    large = work_at(tmp_path, dimension.prepare, 10 * size)
    assert small["steps"] > 0
    assert large["calls"] <= 12 * small["calls"]
    assert large["steps"] <= 13 * small["steps"]


def test_a_new_point_costs_the_same_however_many_tags_its_run_has(tmp_path):
    small = work_at(tmp_path, growth.point_after_tags, 20)
    large = work_at(tmp_path, growth.point_after_tags, 2000)
    assert large["calls"] <= 1.2 * small["calls"]
    assert large["steps"] <= 1.2 * small["steps"]


def test_join_rules_cost_a_new_job_the_same_however_many_came_before(tmp_path, monkeypatch):
    def work_after(jobs):
        (tmp_path / str(jobs)).mkdir()
        ws = Workspace(tmp_path / str(jobs))
        growth.jobs_joined_by_rules(ws, jobs)()
        growth.write_job(ws, jobs)
        work = Counter()
        with monkeypatch.context() as patch:
            apply = rules.apply
            patch.setattr(rules, "apply", lambda *arguments: work.update(count_work(lambda: apply(*arguments))))
            ws.reload()
        assert ws.count("Runs") == jobs + 1
        return work

    small, large = work_after(4), work_after(60)
    assert 0 < large["calls"] <= 1.2 * small["calls"]
    assert 0 < large["steps"] <= 1.2 * small["steps"]


def test_a_start_does_not_have_the_rest_of_its_file_scanned():
    def calls(starts):
        data = b"".join(growth.start(number) + growth.attempt(number) for number in range(starts))
        reader = types.SimpleNamespace(read=lambda offset, size: data[offset : offset + size])
        decoder = Decoder(TagBook(), use_kernel=False)  # the kernel's scan makes no calls to count
        follower = Follower(
            None, FileState(1, logs.FILE), Examiner(Window(reader, len(data), 1 << 20), True), decoder, 100_000
        )
        return count_work(lambda: list(follower.batches()))["calls"]

    assert calls(300) <= 12 * calls(30)


def test_a_tag_with_a_nul_in_its_name_is_found_again(ws):
    for step in range(2):
        ws.append(logs.scalar(step, tag="a\0b"))
        ws.reload()
    assert ws.count("Tags") == 1
    assert ws.steps() == [0, 1]


def test_runs_that_are_gone_take_no_memory_and_are_known_when_they_return(ws):
    def runs_in_memory():
        gc.collect()
        return sum(type(each) is Run for each in gc.get_objects())

    before = runs_in_memory()
    with contextlib.closing(sqlite3.connect(ws.db)) as connection:
        multiplexer = dbimport.DbImportMultiplexer(lambda: connection)
        multiplexer.AddRunsFromDirectory(ws.logs, "exp")
        growth.write_runs(ws, 20)
        multiplexer.Reload()
        assert runs_in_memory() == before + 20
        shutil.move(ws.logs, ws.path / "away")
        ws.logs.mkdir()
        multiplexer.Reload()
        assert runs_in_memory() == before

        shutil.move(ws.path / "away" / "r1", ws.logs / "r1")
        shutil.move(ws.path / "away" / "r2", ws.logs / "moved")
        assert multiplexer.Reload().points == 0
        assert runs_in_memory() == before + 2
    assert ws.column("SELECT run_name FROM Runs WHERE NOT missing ORDER BY 1") == ["moved", "r1"]
    assert ws.count("Runs") == 20

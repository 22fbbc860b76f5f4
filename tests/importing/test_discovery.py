import os
import resource
import shutil
import sqlite3

import pytest

import dbimport
from tests import logs
from tests.logs import FILE, OTHER, scalar, scalars, version


def runs(ws):
    return ws.rows("SELECT run, count(*) FROM all_scalars GROUP BY run ORDER BY run")


def test_runs_are_named_by_their_relative_directories(ws):
    for run in (".", "a/b", ".hidden"):
        ws.write(scalar(1), run=run)
    ws.reload()
    assert runs(ws) == [(".", 1), (".hidden", 1), ("a/b", 1)]


def test_links_are_followed_but_never_make_a_second_run(ws):
    ws.write(scalar(1), run="z")
    outside = ws.write(scalar(1), run="../outside").parent
    for name, target in [
        ("linked", outside),
        ("latest", "z"),
        ("root", "."),
        ("dangling", "nowhere"),
        ("loop", "loop"),
    ]:
        (ws.logs / name).symlink_to(target)
    assert ws.reload().complete
    assert runs(ws) == [("linked", 1), ("z", 1)]


def test_awkward_names_are_literal_and_stable(ws):
    awkward = ["lr=0.1,t=21:15", "a b", 'it\'s "x"', "100%25?[a]#", os.fsdecode(b"caf\xe9"), r"caf\xe9"]
    for name in awkward:
        ws.write(scalar(1), run=name, name=f"{name}.tfevents")
    ws.db = ws.path / "".join(awkward)
    assert [ws.command("reload", "logs").returncode for _ in range(2)] == [0, 0]
    assert runs(ws) == sorted((name, 1) for name in [*awkward[:4], r"caf\xe9", r"caf\x5cxe9"])
    assert ws.command("status").returncode == 0


def test_spellings_of_one_directory_import_once_under_the_first(ws):
    ws.write(scalar(1))
    ws.command("reload", "logs", "./logs/")
    ws.command("reload", ws.logs, "--name", "other")
    assert ws.rows("SELECT experiment, step FROM scalars") == [("logs", 1)]


def test_a_taken_name_falls_back_to_the_absolute_path(ws):
    ws.write(scalar(1))
    ws.write(scalar(2), run="../elsewhere/logs/run")
    ws.command("reload", "logs")
    ws.command("reload", "logs", cwd=ws.path / "elsewhere")
    assert ws.column("SELECT experiment FROM scalars ORDER BY step") == ["logs", str(ws.path / "elsewhere/logs")]


def test_two_directories_may_share_a_name_but_not_a_run(ws):
    ws.write(scalar(1))
    ws.write(scalar(2), run="../second/run")
    ws.write(scalar(3), run="../second/other")
    report = dbimport.reload([ws.logs, ws.path / "second"], ws.db, name=["exp", "exp"])
    assert ws.rows("SELECT experiment, run, step FROM scalars ORDER BY step") == [
        ("exp", "run", 1),
        ("exp", "other", 3),
    ]
    assert [error.kind for error in report.errors] == ws.column("SELECT kind FROM problems") == ["name-clash"]


def test_a_moved_log_directory_resumes_under_its_old_name_and_options(ws):
    ws.write(version(), scalar(1))
    ws.reload(skip=["images"])
    ws.logs = ws.logs.rename(ws.path / "moved")
    ws.append(scalar(2), logs.image(b"png"))
    assert ws.reload().points == 1
    assert (runs(ws), ws.column("SELECT missing FROM Runs")) == ([("run", 2)], [0])


def test_a_copied_run_is_another_and_a_moved_one_is_the_same(ws):
    ws.write(version(), scalar(1))
    ws.reload()
    shutil.copytree(ws.logs / "run", ws.logs / "copy")
    ws.append(scalar(2))
    ws.reload()
    assert runs(ws) == [("copy", 1), ("run", 2)]
    os.renames(ws.logs / "run", ws.logs / "archive/run")
    assert ws.reload().points == 0
    assert runs(ws) == [("archive/run", 2), ("copy", 1)]


@pytest.mark.parametrize("name", [FILE, OTHER])
def test_a_run_may_be_moved_aside_for_a_new_one_between_polls(ws, name):
    ws.write(version(), scalars(range(3)))
    ws.reload()
    (ws.logs / "run").rename(ws.logs / "old")
    ws.write(version(2000), scalars(range(2), since=2000), name=name)
    ws.reload()
    assert runs(ws) == [("old", 3), ("run", 2)]
    assert logs.dump(ws.db) == ws.clean_import()


def test_a_run_trained_again_falls_under_the_restart_rule(ws):
    ws.write(version(), scalars(range(5)))
    ws.reload()
    shutil.rmtree(ws.logs / "run")
    assert ws.reload().complete
    ws.write(version(2000), scalars(range(3), since=2000), name=OTHER)
    assert ws.reload().problem_count == 0
    assert ws.rows("SELECT file, orphaned, count(*) FROM all_scalars GROUP BY 1, 2") == [(FILE, 1, 5), (OTHER, 0, 3)]
    assert ws.column("SELECT missing FROM Runs") == [0]


def test_excluded_directories_are_not_walked_until_let_in(ws):
    for run in ("a", "a/checkpoints/deep", "old/b"):
        ws.write(scalar(1), run=run)
    ws.reload(exclude=["check*", "old/b/"])
    ws.reload()
    assert runs(ws) == [("a", 1)]
    ws.reload(exclude=["a"])
    assert runs(ws) == [("a", 1), ("old/b", 1)] and ws.count("Runs WHERE missing") == 0


def test_two_thousand_runs_fit_in_256_open_files(ws):
    for number in range(2000):
        ws.write(scalar(number), run=f"r{number}")
    result = ws.command(
        "reload", "logs", "--threads", 8, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    )
    assert result.returncode == 0 and ws.steps() == list(range(2000))


def test_the_log_directory_is_never_written(ws):
    def snapshot():
        return {path: path.stat().st_ctime_ns for path in [ws.logs, *ws.logs.rglob("*")]}

    ws.write(scalar(1), b"damage" * 9)
    before = snapshot()
    ws.reload()
    assert snapshot() == before


def test_logs_are_still_themselves_when_the_project_around_them_has_moved(ws, monkeypatch, caplog):
    def reload(project, logdir="logs"):
        monkeypatch.chdir(ws.logs / project)
        return dbimport.reload(logdir, ws.db)

    ws.write(logs.scalars(range(3)), run="before/logs/a")
    reload("before")
    (ws.logs / "before").rename(ws.logs / "after")
    assert reload("after").points == 0 and ws.rows("SELECT DISTINCT experiment, run FROM scalars") == [("logs", "a")]

    (ws.logs / "after/logs").rename(ws.logs / "after/archive")
    ws.write(logs.scalars(range(3), since=5000), run="unrelated/logs/a")
    assert reload("unrelated").points == 3 and ws.count("scalars WHERE experiment = 'logs'") == 3
    assert reload("after", "archive").points == 0 and "'logs' have followed their files to 'archive'" in caplog.text
    dbimport.open(ws.db).rename_experiment("archive", "kept")
    assert reload("after", "archive").points == 0 and ws.count("scalars WHERE experiment = 'kept'") == 3


def test_runs_that_are_long_gone_cost_no_query_and_are_still_known_when_they_turn_up(ws):
    for number in range(50):
        ws.write(logs.scalar(number), run=f"old{number}")
    connection, statements = sqlite3.connect(ws.db), []
    multiplexer = dbimport.DbImportMultiplexer(lambda: connection)
    multiplexer.AddRunsFromDirectory(ws.logs)
    multiplexer.Reload()
    ws.logs.rename(ws.path / "away")
    for number in range(3):
        ws.write(logs.scalar(100 + number), run=f"new{number}")
        connection.set_trace_callback(statements.append if number == 2 else None)
        multiplexer.Reload()
    assert sum("head_offset" in statement for statement in statements) < 5
    (ws.path / "away" / "old7").rename(ws.logs / "back")
    assert multiplexer.Reload().points == 0 and ws.steps("scalars WHERE run = 'back'") == [7]

"""Whatever deletes looks at the logs as they are now, and no edit drops what it was not asked to."""

import os
import shutil

import pytest
from click.testing import CliRunner

import dbimport
from dbimport.cli import cli
from tests import logs

LOSSES = [5, 1, 9, 4, 3]
CURVE = b"".join(logs.scalar(step, value) for step, value in enumerate(LOSSES))

HARMS = {
    "deleted": lambda path: shutil.rmtree(path.parent),
    "cut short": lambda path: os.truncate(path, 100),
    "damaged": lambda path: path.write_bytes(logs.flip(path.read_bytes(), 110)),
    "replaced": lambda path: path.write_bytes(logs.scalars(range(50), since=9000)),
}


@pytest.mark.parametrize("harm", HARMS)
def test_prune_spares_what_the_logs_have_lost_since_the_import(ws, harm):
    path = ws.write(logs.version(1), CURVE, run="harmed")
    ws.write(logs.version(2), CURVE, run="whole")
    ws.reload()
    HARMS[harm](path)
    (ws.logs / "whole").rename(ws.logs / "moved")
    dbimport.open(ws.db).prune("scalars", keep_last=0, missing=False)
    assert ws.rows("SELECT run, count(*) FROM scalars GROUP BY run") == [("harmed", 5)]


def test_a_prune_keeps_the_extremes_and_answers_say_that_it_happened(ws, caplog):
    ws.write(CURVE)
    ws.reload()
    db = dbimport.open(ws.db)
    db.prune("scalars", keep_last=1)
    assert ws.column("SELECT value FROM scalars ORDER BY step") == [1, 9, 3]
    db.table("loss", value="mean")
    assert "1 pruned series" in caplog.text


def test_remove_says_of_how_many_runs_it_holds_the_only_copy(ws):
    for number in range(30):
        ws.write(logs.version(number + 1), logs.scalar(number), run=f"r{number:02}")
    ws.reload()
    dbimport.open(ws.db).join(run=["r00", "r01"], name="joined")
    for run in ("r00", "r28", "r29"):
        shutil.rmtree(ws.logs / run)
    result = CliRunner().invoke(cli, ["remove", "-r", "*", "--db", str(ws.db)])
    assert "only copy of points of 3 runs" in result.output and ws.count("Runs") == 29


def test_remove_missing_spares_a_run_whose_logs_are_back(ws):
    ws.write(CURVE)
    ws.reload()
    (ws.logs / "run").rename(ws.path / "away")
    ws.reload()
    (ws.path / "away").rename(ws.logs / "run")
    assert dbimport.open(ws.db).remove(only_missing=True) == []


def test_a_run_that_was_exported_and_removed_is_merged_back(ws):
    ws.write(logs.version(1), CURVE, run="a")
    ws.write(logs.version(2), CURVE, run="b")
    ws.reload()
    before = logs.dump(ws.db)
    db = dbimport.open(ws.db)
    db.export(ws.path / "a.db", run="a")
    db.remove(run="a")
    dbimport.merge(ws.path / "a.db", ws.db)
    assert logs.dump(ws.db) == before
    ws.append(logs.scalar(5), run="a")
    assert ws.reload().points == 1


def test_experiments_that_merely_had_one_path_are_not_merged(ws):
    for number, name in enumerate(["mine", "theirs"], 1):
        ws.write(logs.version(number), CURVE, run=name)
        dbimport.reload(ws.logs, ws.path / f"{name}.db")
        shutil.rmtree(ws.logs / name)
    inputs = [ws.path / "mine.db", ws.path / "theirs.db"]
    with pytest.raises(dbimport.DbImportError, match="merely have had one path"):
        dbimport.merge(inputs, ws.db)
    assert dbimport.merge(inputs, ws.db, same_experiments=True) == 2


def test_the_pieces_keep_what_was_said_of_their_joined_run(ws):
    ws.write(logs.scalars(range(5)), run="a")
    ws.write(logs.scalars(range(5, 9), since=2000), run="b")
    ws.reload()
    db = dbimport.open(ws.db)
    db.annotate(run="a", label="first")
    db.join(run="*", name="both")
    db.annotate(run="both", note="For the paper.")
    db.join(undo=True)
    assert ws.rows("SELECT run, note FROM notes ORDER BY run") == [("a", "For the paper."), ("b", "For the paper.")]
    assert ws.rows("SELECT run, label FROM labels") == [("a", "first")]


def test_a_vacuum_without_room_beside_the_database_is_refused(ws, monkeypatch):
    ws.write(CURVE)
    ws.reload()
    usage = shutil.disk_usage(ws.path)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage._replace(free=1000))
    with pytest.raises(dbimport.DbImportError, match=f"no room to vacuum.*{ws.path}"):
        dbimport.open(ws.db).vacuum()

"""A log directory that is not there."""

import shutil

import pytest

import dbimport
from tests import logs


def missing(db):
    return dbimport.open(db).sql("SELECT missing FROM Runs")["missing"].tolist()


@pytest.mark.parametrize("sharding", [{}, {"shards": 3}])
def test_the_runs_of_a_deleted_log_directory_are_missing_until_it_is_back(ws, sharding):
    for number in range(6):
        ws.write(logs.scalar(number), run=f"r{number}")
    dbimport.reload(ws.logs, ws.db, **sharding)
    ws.logs.rename(ws.path / "away")
    with pytest.raises(dbimport.UsageError, match="does not exist"):
        dbimport.reload(ws.logs, ws.db, skip="text")
    assert missing(ws.db) == [1] * 6
    assert dbimport.open(ws.db).status()["sources"][0]["skip"] == []
    (ws.path / "away").rename(ws.logs)
    assert dbimport.reload(ws.logs, ws.db).points == 0 and missing(ws.db) == [0] * 6


def test_the_command_marks_them_and_exits_with_2(ws):
    ws.write(logs.scalar(1))
    ws.reload()
    shutil.rmtree(ws.logs)
    result = ws.command("reload", "logs")
    assert result.returncode == 2 and "logs does not exist" in result.stderr and missing(ws.db) == [1]


def test_a_watch_that_starts_afterwards_marks_them(ws):
    ws.write(logs.scalar(1))
    ws.reload()
    shutil.rmtree(ws.logs)
    with logs.Daemon(ws, "watch", "logs") as daemon:
        daemon.says("Waiting for logs")
    assert missing(ws.db) == [1]


@pytest.mark.parametrize("sharding", [{}, {"shards": 2}, {"shard": "0/2"}])
def test_a_mistyped_path_creates_and_changes_nothing(ws, sharding):
    with pytest.raises(dbimport.UsageError, match="does not exist"):
        dbimport.reload(ws.path / "typo", ws.db, **sharding)
    assert not ws.db.exists()
    ws.write(logs.scalar(1))
    dbimport.reload(ws.logs, ws.db, name="exp", **sharding)
    with pytest.raises(dbimport.UsageError, match="does not exist"):
        dbimport.reload(ws.path / "typo", ws.db, name="exp", **sharding)
    assert len(dbimport.open(ws.db).status()["sources"]) == 1 and 1 not in missing(ws.db)

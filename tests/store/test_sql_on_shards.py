"""A query on a directory of shards equals the same query on the merged file."""

import contextlib
import sqlite3
import subprocess
import zipfile

import pytest
from tensorboard.compat.proto.summary_pb2 import Summary

import dbimport
from dbimport.store import shards
from dbimport.store.read import user_sql
from tests import logs

PUBLIC = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB '_*'"
QUERIES = [
    "SELECT run, tag, stdev(value), median(value) FROM SCALARS WHERE run REGEXP '^r1' GROUP BY run, tag",
    "SELECT count(*) FROM scalars a JOIN scalars b USING (experiment, run, step)",
    "SELECT experiment_name, run_name, tag_name FROM experiments NATURAL JOIN [runs] JOIN Tags USING (run_id)",
    "SELECT run, s.value, min_value FROM scalar_summary JOIN settings s USING (experiment, run)",
    "SELECT run FROM scalars WHERE step = '3'",
    "SELECT run_name FROM Runs WHERE run_id = '3' OR experiment_id = '2'",
]


def rows(db, query):
    """As text, so that 1 is not 1.0."""
    with user_sql.run(db, query) as result:
        return result.header, sorted(repr(row) for batch in result.batches for row in batch)


def assert_equals_merged(ws):
    """Returns the views that are empty."""
    merged = ws.path / "merged.db"
    dbimport.merge(ws.db, merged)
    before = {file: file.read_bytes() for file in ws.db.glob("*.db")}
    views = [name for (name,) in logs.query(merged, PUBLIC)]
    for query in [*(f"SELECT * FROM {view}" for view in views), *QUERIES]:
        assert rows(ws.db, query) == rows(merged, query), query
    assert {file: file.read_bytes() for file in ws.db.glob("*.db")} == before
    return [view for view in views if not logs.query(merged, f"SELECT 1 FROM {view}")]


@pytest.mark.parametrize("count", [3, 16])
def test_every_public_view(ws, sweep, count):
    clip = logs.value_event("clip", audio=Summary.Audio(sample_rate=8, encoded_audio_string=b"wav"))
    for run in range(12):
        ws.append(logs.record(clip), logs.tensor("curve", "pr_curves", float_val=[run]), run=f"r{run}")
    first, second = [f"p{n}" for n in range(200) if shards.number_for(f"p{n}", count) == count - 1][:2]
    for piece in (first, second):
        ws.write(logs.scalar(1), run=piece)
    ws.reload(shards=count)
    other = ws.path / "another"
    other.mkdir()
    (other / logs.FILE).write_bytes(logs.scalar(7))
    dbimport.reload(other, ws.db, shards=count)
    db = dbimport.open(ws.db)
    db.annotate(run="r1*", label="good", note="words", set={"flag": True})
    db.join(run=[first, second], name="job")
    db.remove(run="r5")
    for file in ws.db.glob("*.db"):
        logs.query(file, "INSERT INTO _source_problems VALUES (1, 'locked', 'unreadable', 'cannot be listed')")
    assert assert_equals_merged(ws) == []


@pytest.mark.parametrize("upgraded", [0, 1])
def test_format_1(ws, upgraded):
    with zipfile.ZipFile(logs.ROOT / "tests" / "compatibility" / "v1-sweep.zip") as archive:
        archive.extractall(ws.path)
    ws.db = ws.path / "shards"
    for file in sorted(ws.db.glob("*.db"))[:upgraded]:
        dbimport.open(file).annotate(run="*", label="new")
    assert "settings" not in assert_equals_merged(ws)


def test_a_shard_in_wal_mode(ws, sweep):
    ws.reload(shards=2)
    logs.query(min(ws.db.iterdir()), "PRAGMA journal_mode = wal")
    assert "scalars" not in assert_equals_merged(ws)


def test_runs_of_one_name_in_two_shards_are_told_apart(ws):
    name = "it's"
    other = next(run for run in "abcdefg" if shards.number_for(run, 2) != shards.number_for(name, 2))
    ws.db = ws.path / "shards"
    ws.write(logs.hparams({"lr": 1}), logs.scalar(1), run=other)
    ws.reload(shards=2)
    db = dbimport.open(ws.db)
    db.rename_run(other, name)
    ws.write(logs.hparams({"lr": 2}), logs.scalar(2), run=name)
    ws.reload()
    expected = [[name, 1], [f"{name} (2)", 2]]
    assert db.scalars()[["run", "step"]].values.tolist() == expected
    for view in ("scalars", "settings", "hparams"):
        assert db.sql(f"SELECT run, value FROM {view} ORDER BY run").values.tolist() == expected
    assert sorted(db.sql("SELECT run_name FROM Runs").run_name) == [name, f"{name} (2)"]
    assert db.sql("SELECT step FROM scalars WHERE run = ?", [f"{name} (2)"]).step.tolist() == [2]


def test_nothing_private_is_read_and_nothing_is_written(ws, sweep):
    ws.reload(shards=2)
    db = dbimport.open(ws.db)
    before = {file: file.read_bytes() for file in ws.db.iterdir()}
    for query, cause in [
        ("SELECT count(*) FROM _points", "_points is private.*dbimport merge"),
        ("SELECT 1 FROM Tags JOIN _SERIES USING (tag_id)", "private"),
        ("SELECT * FROM _tag_packs", "private"),
        ("SELECT * FROM scalar", "no such table.*sqlite_temp_master"),
        ("DELETE FROM Runs", "read-only"),
        ("DELETE FROM _shard0.Runs", "read-only"),
        ("CREATE TABLE t AS SELECT * FROM Runs", "read-only"),
        (f"ATTACH '{ws.db}/new.db' AS new", "read-only"),
        (f"VACUUM INTO '{ws.db}/new.db'", "read-only"),
    ]:
        with pytest.raises(dbimport.UsageError, match=cause):
            db.sql(query)
    assert {file: file.read_bytes() for file in ws.db.iterdir()} == before


def test_a_reader_who_cannot_write_the_directory(ws, sweep):
    ws.reload(shards=12)
    with contextlib.closing(sqlite3.connect(min(ws.db.iterdir()))) as opened:
        opened.execute("PRAGMA journal_mode = wal")
    files = sorted(ws.db.iterdir())
    for file in files:
        file.chmod(0o444)
    ws.db.chmod(0o555)
    query = "SELECT count(*) AS n FROM scalars JOIN settings USING (experiment, run)"
    command = [*logs.AS_ORDINARY_USER, *logs.COMMAND, "sql", query, "--format", "csv", "--db", ws.db]
    result = subprocess.run(command, capture_output=True, text=True)
    ws.db.chmod(0o755)
    assert (result.stdout, result.stderr) == (f"n\n{12 * 45}\n", "")
    assert sorted(ws.db.iterdir()) == files

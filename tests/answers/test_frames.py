import math
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dbimport
from tests import logs


@pytest.fixture
def db(ws):
    ws.write(logs.scalars(range(4)), logs.scalar(1, math.nan, "acc"), logs.scalar(3, 9), logs.text("hi", 2), run="a")
    ws.append(logs.histogram(1), logs.image(b"png", 1), logs.graph(), logs.hparams({"lr": 1, "run": "x"}), run="a")
    ws.write(logs.scalars(range(3)), logs.hparams({"lr": "None", "flag": True}, 990), run="b[1]")
    ws.write(logs.scalars([1, 2], since=2000), run="b[1]", name=logs.OTHER)
    ws.reload()
    return dbimport.open(ws.db)


def rows(frame, *columns):
    return [tuple(row) for row in frame[list(columns)].itertuples(index=False)]


def test_long_form_is_every_point_in_written_order(db):
    frame = db.scalars()
    assert list(frame) == ["experiment", "run", "tag", "step", "wall_time", "value"]
    assert rows(frame[1:], "run", "step", "value") == [
        *[("a", step, step) for step in range(4)],
        ("a", 3, 9),
        *[("b[1]", step, step) for step in (0, 1, 2)],
    ]
    assert math.isnan(frame.value[0]) and frame.step.dtype == np.int64


def test_selecting(db):
    assert rows(db.scalars("l*", run="b[1]", steps=(1, None), orphans=True), "step", "orphaned") == [
        (1, True),
        (2, True),
        (1, False),
        (2, False),
    ]
    assert rows(db.scalars(["acc", "loss"], experiment="e?p", run="a", steps=(1, 1)), "tag") == [("acc",), ("loss",)]
    with pytest.raises(TypeError, match="'runs'"):
        db.scalars(runs="a")


def test_a_selection_that_matches_nothing_says_so(db, caplog):
    with pytest.raises(dbimport.NoMatchError, match=r"No scalar tag matches 'los'\. Did you mean 'loss'"):
        db.scalars("los", chunk_rows=5)
    with pytest.raises(dbimport.NoMatchError, match="There is a scalar tag called 'loss'"):
        db.histograms("loss")
    with pytest.raises(dbimport.NoMatchError, match="No run matches 'zzz'"):
        db.texts(run="zzz")
    empty = db.scalars(["loss", "acx"], steps=(100, 200))
    assert len(empty) == 0 and empty.value.dtype == np.float64
    assert "Did you mean 'acc'" in caplog.text and "The selection has no scalars" in caplog.text


def test_an_answer_with_missing_runs_says_so(ws, db, caplog):
    shutil.rmtree(ws.logs / "a")
    ws.reload()
    for ask in (db.scalars, db.runs, db.hparams, db.groups):
        caplog.clear()
        ask(missing=False)
        assert not caplog.text
        ask()
        assert "1 run(s) whose logs are gone: 'a'" in caplog.text
    assert set(db.scalars(missing=False).run) == {"b[1]"}


@pytest.mark.parametrize("repeats, value", [("last", 9), ("first", 3), ("mean", 6), ("min", 3), ("max", 9)])
def test_wide_form(db, repeats, value):
    frame = db.scalars(wide=True, repeats=repeats)
    assert list(frame) == ["experiment", "run", "step", "acc", "loss"] and frame.acc.isna().all()
    assert rows(frame, "step", "loss") == [(0, 0), (1, 1), (2, 2), (3, value), (0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize("size", [1, 3, 9, 100])
def test_chunks_and_arrow_hold_the_same(db, size):
    chunks = list(db.scalars(arrow=True, chunk_rows=size))
    assert [len(chunk) for chunk in chunks] == [min(size, 9 - at) for at in range(0, 9, size)]
    pd.testing.assert_frame_equal(pa.concat_tables(chunks).to_pandas(), db.scalars(), check_categorical=False)


def test_the_other_kinds(db):
    assert rows(db.texts(), "run", "tag", "step", "text") == [("a", "notes", 2, "hi")]
    buckets = [[-1, 0, 1], [0, 0.1, 2], [0.1, 2.5, 4]]
    assert rows(db.histograms(), "count", "min", "max") == [(7, -1, 2.5)]
    assert db.histograms().buckets[0].tolist() == db.histograms(arrow=True)["buckets"][0].as_py() == buckets
    assert [(blob.tag, blob.data) for blob in db.blobs()] == [("__run_graph__", b"graph"), ("picture", b"png")]
    assert [blob.step for blob in db.blobs(kind="images")] == [1]
    hparams = db.hparams()
    assert list(hparams) == ["experiment", "run", "flag", "lr", "run (2)"]
    assert rows(hparams, "flag", "lr") == [(None, 1), (True, "None")]
    assert db.hparams(arrow=True)["lr"].to_pylist() == ["1", "None"]
    assert rows(db.sql("SELECT count(*) AS n FROM scalars WHERE run = ?", ["a"]), "n") == [(6,)]


def test_a_missing_database_is_an_error_and_is_not_created(ws):
    with pytest.raises(dbimport.DatabaseRefusedError):
        dbimport.open(ws.db)
    for arguments in (
        ["runs"],
        ["sql", "SELECT 1"],
        ["export"],
        ["plot"],
        ["remove", "-r", "x"],
        ["rename", "run", "a", "b"],
    ):
        result = ws.command(*arguments)
        assert result.returncode == 1 and "no database" in result.stderr
    assert not ws.db.exists()


@pytest.mark.parametrize("row", logs.shared_rows())
def test_values_equal_tbparses(ws, row):
    import tbparse

    logdir = logs.SHARED / row["logdir"]
    dbimport.reload(logdir, ws.db)
    theirs = tbparse.SummaryReader(str(logdir), extra_columns={"dir_name", "wall_time"})
    db, columns = dbimport.open(ws.db), ["tag", "step", "wall_time"]
    ours = db.scalars(orphans=True)
    assert len(ours) == int(row["all_scalars"])

    def points(frame, run, value="value"):
        return sorted((run or ".", *key, repr(value)) for run, *key, value in rows(frame, run, *columns, value))

    scalars = [theirs.scalars] + [
        theirs.tensors[theirs.tensors.tag.isin(set(ours.tag))] for _ in theirs.tensors[:1].index
    ]
    expected = [
        point for frame in scalars if len(frame) for point in points(frame.astype({"value": float}), "dir_name")
    ]
    assert points(ours, "run") == sorted(expected)
    if len(theirs.text):
        assert sorted(db.texts(orphans=True).text) == sorted(theirs.text.value)
    if len(theirs.histograms):
        assert sorted(db.histograms(orphans=True)["count"]) == sorted(map(sum, theirs.histograms.counts))
    if len(theirs.hparams):
        stored = set(ws.rows("SELECT run, name, value FROM hparams"))
        assert stored == {(run or ".", *rest) for run, *rest in rows(theirs.hparams, "dir_name", "tag", "value")}

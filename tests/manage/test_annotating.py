import json
import os

import numpy as np
import pytest

import dbimport
from tests import logs


@pytest.fixture
def db(ws):
    for run, lr in (("a", 1), ("b", 2), ("c", 2)):
        ws.write(logs.scalars(range(3)), logs.hparams({"lr": lr}), run=run)
    ws.reload()
    return dbimport.open(ws.db)


def annotations(db):
    users = "SELECT run, name, value, type FROM settings WHERE origin = 'user'"
    return [
        sorted(logs.query(db, sql)) for sql in ("SELECT run, label FROM labels", "SELECT run, note FROM notes", users)
    ]


def test_labels_notes_and_settings_are_added_and_taken_back(ws, db, caplog):
    result = ws.command(
        *("annotate", "--where", "lr = 2", "--label", "x", "--label", "y", "--note", "OOM", "--json"),
        *("--set", "lr=1e-3", "--set", "aug=[1,2]", "--set", "id='7'", "--set", "cmd=a=b"),
    )
    assert json.loads(result.stdout) == [{"experiment": "exp", "run": "b"}, {"experiment": "exp", "run": "c"}]
    assert db.runs().lr.tolist() == [1, 0.001, 0.001] and db.hparams().lr.tolist() == [1, 2, 2]
    assert db.runs(run="b")[["labels", "note"]].values.tolist() == [['["x", "y"]', "OOM"]]
    assert db.annotate(run="c", unlabel=["x", "y"], note="", unset=["lr", "aug", "id", "cmd", "no"]) == [("exp", "c")]
    assert "'no' was not set" in caplog.text and db.runs().lr.tolist() == [1, 0.001, 2]
    assert annotations(ws.db) == [
        [("b", "x"), ("b", "y")],
        [("b", "OOM")],
        [
            ("b", "aug", "[1, 2]", "json"),
            ("b", "cmd", "a=b", "string"),
            ("b", "id", "7", "string"),
            ("b", "lr", 0.001, "number"),
        ],
    ]


def test_it_needs_runs_and_a_change(db):
    for arguments, message in (
        ({"label": "x"}, "which runs"),
        ({"run": "a"}, "what to change"),
        ({"run": "a", "label": ""}, "empty"),
        ({"run": "a", "set": "lr=0.1"}, "takes Mapping"),
    ):
        with pytest.raises(dbimport.UsageError, match=message):
            db.annotate(**arguments)


def test_hidden_runs_are_left_out_of_answers_but_can_be_managed(ws, db):
    db.annotate(run="b", label="hidden")
    for ask in (db.runs, db.scalars, db.hparams, db.settings):
        assert set(ask().run) == {"a", "c"} and set(ask(hidden=True).run) == {"a", "b", "c"}
    assert db.groups().n[0] == 2
    assert "1 hidden run(s) are left out" in ws.command("runs").stderr
    assert len(json.loads(ws.command("runs", "--hidden", "--json").stdout)) == 3
    with pytest.raises(dbimport.NoMatchError, match="labelled hidden"):
        db.scalars(run="b")
    assert db.remove(where='label("hidden")') == [("exp", "b")] and ws.count("_labels") == 0


def test_they_survive_imports_renames_moves_and_merges(ws):
    for run in "abc":
        ws.write(logs.scalars(range(3)), run=run)
    ws.db = ws.path / "shards"
    ws.reload(shards=2)
    db = dbimport.open(ws.db)
    db.annotate(run="*", label="x", note="é", set={"seed": np.int64(3)})
    db.rename_run("a", "z")
    ws.append(logs.scalar(3), run="b")
    ws.reload()
    merged = ws.path / "merged.db"
    dbimport.merge(ws.db, merged)
    os.rename(ws.logs / "c", ws.logs / "d")
    dbimport.reload(ws.logs, merged)
    assert annotations(merged) == [[(run, *rest) for run in "bdz"] for rest in (["x"], ["é"], ["seed", 3, "number"])]

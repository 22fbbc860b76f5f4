"""Settings that many runs share are stored once, and held in memory once."""

import json
import tracemalloc

import dbimport
from tests import logs
from tests.importing.test_settings_files import assert_view_equals_library

MANY = {f"name{number}": number for number in range(2000)}


def write_sweep(ws, runs, shared=MANY):
    ws.write(json.dumps(shared).encode(), run=".", name="config.json")
    for run in runs:
        ws.write(logs.scalar(0), run=run)
    ws.reload()


def copies(db):
    return logs.query(db, "SELECT count(*) FROM _layers WHERE plain LIKE '%name1999%'")[0][0]


def test_a_shared_file_is_stored_once_wherever_its_runs_go_and_leaves_with_the_last(ws):
    write_sweep(ws, [f"job{job}/{piece}" for job in range(3) for piece in range(2)])
    db = dbimport.open(ws.db)
    db.join(regex=r"(job\d)/\d")
    db.export(ws.path / "first.db", run="job0")
    db.export(ws.path / "rest.db", run=["job1", "job2"])
    dbimport.merge([ws.path / "first.db", ws.path / "rest.db"], ws.path / "merged.db")
    assert [copies(ws.path / name) for name in ("test.db", "first.db", "rest.db", "merged.db")] == [1, 1, 1, 1]
    assert logs.query(ws.path / "merged.db", "SELECT value FROM settings WHERE name = 'name7'") == [(7,)] * 3

    db.remove(run=["job0", "job1"])
    assert ws.count("settings") == len(MANY)
    db.remove(run="job2")
    assert ws.count("_layers") == 0


def test_a_runs_own_settings_lie_over_and_under_the_shared_ones(ws):
    ws.write(b"name1: mine", run="name2=path,seed=1", name="args.yaml")
    write_sweep(ws, ["name2=path,seed=1", "plain"], dict(list(MANY.items())[:150]))
    assert_view_equals_library(ws.db)
    table = dbimport.open(ws.db).runs(where="seed = 1")
    assert table[["name1", "name2", "name3"]].values.tolist() == [["mine", 2, 3]]
    header = ws.command("runs").stdout.split("\n")[0].split()
    assert {"name1", "seed"} <= set(header) and not {"name2", "name3"} & set(header)


def test_a_run_takes_less_memory_than_the_file_above_it(ws):
    def peak_bytes(runs):
        write_sweep(ws, [f"seed={number}" for number in range(runs)])
        with dbimport.open(ws.db) as db:
            db.runs(columns="seed")  # loads the modules
            tracemalloc.start()
            assert len(db.runs(where="name1 = 1", columns="seed")) == runs
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    with_two = peak_bytes(2)
    assert (peak_bytes(42) - with_two) / 40 < len(json.dumps(MANY)) / 4

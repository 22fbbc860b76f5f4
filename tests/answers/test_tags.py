import io
import json
import zipfile

import pandas as pd
import pytest

import dbimport
from tests import logs

VIEWS = ("scalars", "texts", "histograms", "blobs", "tensors")


def counted_in_sql(db, first=-(2**63), last=2**63 - 1, prefix="", condition="1"):
    points = " UNION ALL ".join(f"SELECT experiment, run, tag, step FROM {prefix}{view}" for view in VIEWS)
    query = f"""
        SELECT tag, count(DISTINCT experiment || run), count(*), min(step), max(step) FROM ({points})
        WHERE step BETWEEN ? AND ? AND tag NOT GLOB '_hparams_/*' AND {condition} GROUP BY tag"""
    return db.sql(query, [first, last]).values.tolist()


def counted(db, **selection):
    return db.tags(**selection).drop(columns="kind").values.tolist()


@pytest.mark.parametrize("shards", [None, 3])
def test_counts_are_those_of_the_points(ws, sweep, shards):
    ws.write(logs.scalars([7000, *range(3000), -5], tag="long"), run="r3", name="events.out.tfevents.3.host")
    ws.write(logs.text("lost", 9), logs.start(5, 1500), logs.text("kept", 5, wall_time=1501), run="restarted")
    ws.reload(shards=shards)
    db = dbimport.open(ws.db)
    assert counted(db) == counted_in_sql(db) != counted(db, orphans=True) == counted_in_sql(db, prefix="all_")
    for first, last in [(0, 0), (1, 44), (1024, 2047), (1000, 2100), (3000, 6999), (-5, 7000)]:
        assert counted(db, steps=(first, last)) == counted_in_sql(db, first, last)
        assert counted(db, steps=(first, last), orphans=True) == counted_in_sql(db, first, last, "all_")
    in_sql = "run IN (SELECT run FROM settings WHERE name = 'lr' AND value = 1) AND tag GLOB 'lo*'"
    assert counted(db, tag="lo*", where="lr = 1") == counted_in_sql(db, condition=in_sql) != []


def test_kinds_in_every_format(ws):
    ws.write(logs.scalar(1, tag="a\0b"), logs.histogram(tag="w"), logs.image(b"x", 4, tag="w"), logs.text("t"))
    ws.append(logs.graph(), logs.tensor("pr", "pr_curves", float_val=[1]))
    ws.append(logs.tensor("odd", "mine", shape=[2], float_val=[1, 2]))
    ws.reload()
    db = dbimport.open(ws.db)
    assert db.tags()[["tag", "kind"]].values.tolist() == [
        ["__run_graph__", "graphs"],
        ["a\0b", "scalars"],
        ["notes", "texts"],
        ["odd", "tensors"],
        ["pr", "pr_curves"],
        ["w", "histograms"],
        ["w", "images"],
    ]
    assert counted(db, tag="a\0b") == [["a\0b", 1, 1, 1, 1]]
    expected = db.tags("w").to_dict("records")
    assert json.loads(ws.command("tags", "-t", "w", "--json").stdout) == expected
    assert (
        pd.read_csv(io.StringIO(ws.command("tags", "-t", "w", "--format", "csv").stdout)).to_dict("records") == expected
    )
    assert ws.command("tags").stdout.splitlines()[-1].split() == ["w", "images", "1", "1", "4", "4"]
    with pytest.raises(dbimport.NoMatchError, match="Did you mean 'notes'"):
        db.tags("note")


def test_a_joined_run_is_one_run_and_wrote_when_its_last_piece_did(ws):
    ws.write(logs.scalars(range(10)), run="first")
    ws.write(logs.scalars(range(5, 20), since=2000), run="second")
    ws.reload()
    db = dbimport.open(ws.db)
    db.join(run="*", name="job")
    assert counted(db) == [["loss", 1, 20, 0, 19]] and counted(db, orphans=True) == [["loss", 1, 25, 0, 19]]
    assert db.runs().last_write_time.tolist() == [2014]


@pytest.mark.parametrize("name", ["test.db", "shards"])
def test_format_1(ws, name):
    with zipfile.ZipFile(logs.ROOT / "tests" / "compatibility" / "v1-sweep.zip") as archive:
        archive.extractall(ws.path)
    db = dbimport.open(ws.path / name)
    assert counted(db) == counted_in_sql(db) != []
    assert db.runs().last_write_time.notna().all()

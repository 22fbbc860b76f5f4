import datetime
import json
import math
import random
import shutil
import time
import zipfile

import pytest

import dbimport
from dbimport.errors import NoMatchError, UsageError
from dbimport.store.read import series, snapshot
from tests import logs

KINDS = {"scalars": "scalars", "images": "blobs", "histograms": "histograms", "text": "texts"}


def picture(step, size=2000, wall_time=None):
    return logs.image(random.Random(step).randbytes(size), step, wall_time=wall_time)


def point(kind, step, wall_time=None):
    writers = {
        "scalars": logs.scalar,
        "images": picture,
        "histograms": logs.histogram,
        "text": lambda step, wall_time: logs.text(f"at {step}", step, wall_time=wall_time),
    }
    return writers[kind](step, wall_time=wall_time)


def prune(ws, kind, **arguments):
    """Also holds that a dry run changes nothing and says the same, and that the counts stay true."""
    db = dbimport.open(ws.db)
    before = db.status(scan=False)["points"]
    rehearsed = db.prune(kind, dry_run=True, **arguments)
    assert db.status(scan=False)["points"] == before
    report = db.prune(kind, **arguments)
    assert rehearsed == report | {"dry_run": True}
    assert db.status(scan=False)["points"] == before - report["points"]
    return report


@pytest.mark.parametrize("kind", ["scalars", "images", "text"])
@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ({"keep_last": 3}, [7, 8, 9]),
        ({"keep_last": 0}, []),
        ({"keep_last": 99}, list(range(10))),
        ({"keep_every": 4}, [0, 4, 8, 9]),
        ({"older_than": "2.5d"}, [8, 9]),
        ({"older_than": datetime.timedelta(days=3.5), "keep_last": 1, "keep_every": 5}, [0, 5, 7, 8, 9]),
    ],
)
def test_a_point_stays_if_any_rule_keeps_it(ws, kind, rules, kept):
    now = time.time()
    for name, steps in ((logs.FILE, range(6)), (logs.OTHER, range(6, 10))):
        ws.write(*(point(each, step, now - (10 - step) * 86400) for step in steps for each in KINDS), name=name)
    ws.reload()
    if kind == "scalars" and kept:
        kept = sorted({0, *kept})  # the lowest
    assert prune(ws, kind, **rules)["points"] == 10 - len(kept)
    assert prune(ws, kind, **rules)["points"] == 0
    for each, view in KINDS.items():
        assert ws.steps(view) == (kept if each == kind else list(range(10)))
    ws.append(point(kind, 10, now), name=logs.OTHER)
    ws.reload()
    later = [step for step in [*kept, 10] if step >= 6]
    sql = f"SELECT seq, step FROM all_{KINDS[kind]} WHERE file = ? ORDER BY seq"
    assert ws.rows(sql, logs.OTHER) == list(enumerate(later))


def test_points_of_unknown_age_are_not_old(ws):
    ws.write(*(logs.histogram(step, wall_time=when) for step, when in enumerate([5.0, 0.0, math.nan, 6.0])))
    ws.reload()
    prune(ws, "histograms", older_than="30 days")
    assert ws.steps("histograms") == [1, 2]


def test_thinned_scalars_take_less_room_and_are_summarised_rightly(ws):
    dice = random.Random(0)
    ws.write(
        *(
            logs.scalar(
                step, step % 1001 + (step % 1001 < 1000) * dice.random(), wall_time=1.7e9 + step + dice.random()
            )
            for step in range(30_000)
        )
    )
    ws.reload()
    db = dbimport.open(ws.db)
    db.vacuum()
    before = ws.db.stat().st_size
    report = prune(ws, "scalars", keep_every=2)
    db.vacuum()
    assert before - ws.db.stat().st_size == pytest.approx(report["bytes"], rel=0.25)
    summary = ws.rows("SELECT count, first_step, last_step, max_value, step_of_max FROM scalar_summary")
    assert summary == [(15_001, 0, 29_999, 1000, 1000)]
    assert db.tags()["points"].tolist() == [15_001]
    assert db.scalars()["step"].tolist() == [*range(0, 30_000, 2), 29_999]


def test_a_blob_is_freed_once_and_only_with_its_last_point(ws):
    shared, doubled = picture(100, 100_000), picture(101, 300_000)
    ws.write(shared, doubled, doubled, picture(102))
    ws.write(shared, run="other")
    ws.reload()
    assert prune(ws, "images", run="run", keep_last=1)["bytes"] == pytest.approx(300_000, abs=500)
    assert ws.column("SELECT length(data) FROM blobs ORDER BY run") == [100_000, 2000]
    assert dbimport.open(ws.db).status()["free_bytes"] == pytest.approx(300_000, rel=0.2)


def test_a_linked_image_frees_only_its_link_and_is_not_copied_in_later(ws):
    ws.write(*(picture(step, 50_000) for step in range(5)))
    ws.reload(link=["images"])
    assert dbimport.open(ws.db).status()["kinds"][0]["bytes"] < 1000
    assert 0 < prune(ws, "images", keep_last=2)["bytes"] < 1000
    ws.reload(link=[])
    assert ws.rows("SELECT step, length(data) FROM blobs ORDER BY step") == [(3, 50_000), (4, 50_000)]


@pytest.mark.parametrize("kind", ["scalars", "images"])
def test_pruned_points_stay_out_when_damage_heals(ws, kind):
    records = [point(kind, step) for step in range(10)]
    ws.write(*records[:2], logs.flip(records[2], 20), *records[3:])
    ws.reload()
    prune(ws, kind, keep_every=3)
    assert ws.steps(KINDS[kind]) == [0, 4, 7, 9]
    ws.write(*records, point(kind, 1), point(kind, 10))
    ws.reload()
    assert ws.steps(KINDS[kind]) == [0, 1, 2, 4, 7, 9, 10]
    assert ws.count("_blobs") == (9 if kind == "images" else 0)


@pytest.mark.parametrize("seed", range(4))
def test_rebuilds_over_many_commits_tell_repeated_steps_and_times_apart(ws, seed, monkeypatch):
    monkeypatch.setattr("dbimport.store.write.writer.SqliteWriter._is_commit_due", lambda *_: True)
    dice = random.Random(seed)
    ws.write(logs.version(), logs.histogram(), logs.text("skipped"))
    for number in range(60):
        step, wall_time = dice.randrange(3), dice.choice([1001.0, 1002.0, math.nan])
        ws.append(logs.scalar(step, number, wall_time=wall_time), logs.image(b"%d" % number, step, wall_time=wall_time))
        if dice.random() < 0.2:
            ws.append(logs.start(dice.choice([2, 3]), 1003))  # which ends a batch
    views = ("all_scalars", "all_blobs", "scalar_summary")
    ws.reload(skip=["histograms", "text"])
    for every, skip in ((2, ["text", "images"]), (5, [])):
        assert prune(ws, ["scalars", "images"], keep_every=every, keep_last=dice.randrange(5))["points"]
        pruned = logs.dump(ws.db, views)
        ws.reload(skip=skip)
        assert logs.dump(ws.db, views) == pruned
    assert ws.count("all_histograms") == ws.count("all_texts") == 1


def test_pruning_changes_no_verdict_of_the_restart_rule(ws):
    ws.write(logs.scalars(range(10)))
    ws.write(logs.scalars(range(4, 7), since=2000), name=logs.OTHER)
    ws.reload()
    prune(ws, "scalars", keep_last=5, drop_orphans=True)
    assert ws.steps("all_scalars") == [0, 2, 3, 4, 5, 6]
    with snapshot.take(ws.db) as state:
        (row,) = series.find(state.connections[0], "scalars", [state.runs()[0].run_id], None, described=True)
    assert row.max_step == 6
    prune(ws, "scalars", keep_last=0)
    with snapshot.take(ws.db) as state:
        assert not series.find(state.connections[0], "scalars", [state.runs()[0].run_id], None, described=True)
    assert dbimport.open(ws.db).check().empty
    ws.append(logs.scalars([3, 10], since=1100))
    ws.reload()
    assert ws.rows("SELECT step, orphaned FROM all_scalars ORDER BY step") == [(3, 0), (10, 1)]


def test_settings_survive(ws):
    ws.write(logs.text('{"lr": 3}', tag="args"), logs.text("words"), logs.histogram(), run="job/train")
    ws.write(logs.hparams({"depth": 2}), run="job")
    ws.reload(skip=["histograms"])
    dbimport.open(ws.db).join(sub_runs=True)
    assert prune(ws, ["text", "other"], keep_last=0)["points"] == 1
    ws.reload(skip=[])
    assert ws.rows("SELECT run, name, value FROM settings ORDER BY name") == [("job", "depth", 2), ("job", "lr", 3)]
    assert ws.column("SELECT tag FROM texts") == ["train/args"]


def test_a_joined_run_is_pruned_as_one_with_the_copies_of_its_files(ws):
    first = ws.write(*map(picture, range(5)), logs.histogram(), run="a")
    ws.write(*map(picture, range(5, 8)), run="b", name=logs.OTHER)
    shutil.copy(first, ws.logs / "b")
    ws.reload(skip=["histograms"])
    db = dbimport.open(ws.db)
    db.join(run=["a", "b"], name="job")
    report = prune(ws, "images", keep_last=4)
    assert (report["points"], report["bytes"] // 2000) == (4, 4)
    ws.reload(skip=[])
    assert ws.steps("blobs") == [4, 5, 6, 7]
    db.join(run="job", undo=True)
    assert ws.rows("SELECT run, step FROM blobs ORDER BY 1, 2") == [("a", 4), ("b", 4), ("b", 5), ("b", 6), ("b", 7)]


@pytest.mark.parametrize("loss", ["file", "piece", "run"])
def test_points_whose_file_is_gone_are_pointed_out_and_can_be_spared(ws, loss):
    first = ws.write(logs.scalars(range(3)), run="a")
    second = ws.write(logs.scalars(range(3, 6), since=2000), run="b" if loss == "piece" else "a", name=logs.OTHER)
    ws.write(logs.text("words"), run="other")
    ws.reload()
    db = dbimport.open(ws.db)
    if loss == "piece":
        db.join(run=["a", "b"], name="job")
    assert [run["missing"] for run in db.prune("scalars", keep_last=1, dry_run=True)["runs"]] == [False]
    first.unlink()
    if loss == "run":
        second.unlink()
    ws.reload()
    assert [run["missing"] for run in db.prune("scalars", keep_last=1, dry_run=True)["runs"]] == [True]
    prune(ws, "scalars", keep_last=1, missing=False)
    assert ws.steps() == ([0, 1, 2, 3, 4, 5] if loss == "run" else [0, 1, 2, 3, 5] if loss == "piece" else [0, 1, 2, 5])


def test_it_says_how_many_of_the_points_are_hidden_orphans(ws):
    ws.write(logs.scalars(range(10)), run="a")
    ws.write(logs.scalars(range(4, 7), since=2000), run="b", name=logs.OTHER)
    ws.reload()
    dbimport.open(ws.db).join(run=["a", "b"], name="job")
    asked = ws.command("prune", "--kind", "scalars", "--keep-last", 5, "--drop-orphans", input="")
    assert "Delete 7 points (including 6 hidden orphans) of 1 run" in asked.stderr


def test_pruned_points_stay_out_of_merged_shards(ws):
    for run in range(6):
        ws.write(*map(picture, range(run, run + 4)), logs.histogram(), run=f"r{run}")
    ws.db = ws.path / "shards"
    assert ws.command("reload", ws.logs, "--name", "exp", "--shards", 2, "--skip", "histograms").returncode == 0
    assert prune(ws, "images", keep_last=1)["points"] == 18
    assert [each["kind"] for each in dbimport.open(ws.db).status()["kinds"]] == ["images"]
    ws.db = ws.path / "merged.db"
    assert ws.command("merge", ws.path / "shards").returncode == 0
    (ws.logs / "r0").rename(ws.logs / "moved")
    ws.reload(skip=[])
    assert (ws.steps("blobs"), ws.count("histograms")) == ([3, 4, 5, 6, 7, 8], 6)


def test_removing_and_readmitting_a_run_brings_its_points_back(ws):
    ws.write(logs.scalars(range(5)))
    ws.reload()
    prune(ws, "scalars", keep_last=1)
    dbimport.open(ws.db).remove(run="run")
    dbimport.open(ws.db).readmit(run="run")
    ws.reload()
    assert ws.steps() == [0, 1, 2, 3, 4]


def test_only_a_real_prune_migrates_format_1(ws):
    with zipfile.ZipFile(logs.ROOT / "tests" / "compatibility" / "v1.zip") as archive:
        ws.db.write_bytes(archive.read(next(name for name in archive.namelist() if name.endswith(".db"))))
    before = ws.db.read_bytes()
    db = dbimport.open(ws.db)
    rehearsed = db.prune(list(KINDS), keep_last=1, dry_run=True)
    assert db.status(scan=False)["kinds"]
    assert ws.db.read_bytes() == before
    assert db.prune(list(KINDS), keep_last=1) == rehearsed | {"dry_run": False}
    assert set(ws.column("SELECT count FROM scalar_summary")) == {1, 2, 3}  # the last, the lowest and the highest


def test_the_command_asks_first(ws):
    ws.write(*map(picture, range(5)), logs.image(b"other", tag="spared"))
    ws.reload()
    arguments = ["prune", "--kind", "images,audio", "--tag", "pic*", "--keep-last", 0]
    refused = ws.command(*arguments, input="")
    assert (refused.returncode, ws.count("blobs")) == (1, 6)
    assert "Delete 5 points of 1 run, about 10.4 kB?" in refused.stderr
    assert json.loads(ws.command(*arguments, "--dry-run", "--json").stdout)["points"] == 5
    assert "remove --vacuum" in ws.command(*arguments, input="y\n").stderr
    assert ws.column("SELECT tag FROM blobs") == ["spared"]


@pytest.mark.parametrize(
    ("kind", "arguments", "error", "message"),
    [
        ([], {"keep_last": 1}, UsageError, "Say which kinds"),
        ("hparams", {"keep_last": 1}, UsageError, "not a kind that can be pruned"),
        ("scalars", {}, UsageError, "Say what to keep"),
        ("scalars", {"keep_last": -1}, UsageError, "whole number"),
        ("scalars", {"keep_every": 0}, UsageError, "whole number"),
        ("scalars", {"older_than": "30"}, UsageError, "as in 30d"),
        ("scalars", {"older_than": "3m"}, UsageError, "as in 30d"),
        ("scalars", {"older_than": datetime.timedelta(days=-1)}, UsageError, "as in 30d"),
        ("scalars", {"keep_last": 0, "tag": "los"}, NoMatchError, "los"),
    ],
)
def test_wrong_usage_deletes_nothing(ws, kind, arguments, error, message):
    ws.write(logs.scalars(range(3)))
    ws.reload()
    with pytest.raises(error, match=message):
        dbimport.open(ws.db).prune(kind, **arguments)
    assert ws.count("scalars") == 3


def test_status_says_where_the_bytes_go(ws):
    ws.write(picture(0, 900_000), picture(1, 200_000), run="pictures")
    ws.write(picture(1, 200_000), logs.scalars(range(10_000)), run="curves")
    ws.write(*(logs.text("x" * 1000, step) for step in range(50)), run="words")
    ws.reload()
    report = dbimport.open(ws.db).status()
    kinds = {each["kind"]: each["bytes"] for each in report["kinds"]}
    assert kinds == pytest.approx({"images": 1_100_000, "scalars": 120_000, "text": 52_500}, rel=0.01)
    runs = [(each["run"], round(each["bytes"], -4)) for each in report["largest_runs"]]
    assert runs == [("pictures", 1_000_000), ("curves", 220_000), ("words", 50_000)]
    assert sum(kinds.values()) + report["overhead_bytes"] + report["free_bytes"] == report["database_bytes"]
    assert "images 1.1 MB, scalars 120.0 kB" in ws.command("status").stdout

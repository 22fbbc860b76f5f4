import json
import math
import os
import random

import numpy as np
import pytest

import dbimport
from dbimport.series import smoothing, statistics
from tests import logs

CURVES = {"a": [5, 1, 3], "b": [4, 2, 0.5], "c": [math.nan] * 3, "d": [9, 2, math.nan]}


@pytest.fixture
def db(ws):
    for run, values in CURVES.items():
        ws.write(*(logs.scalar(step, value) for step, value in enumerate(values)), run=run)
    ws.append(logs.hparams({"lr": 0.1, "opt": "sgd"}), run="a")
    ws.write(logs.hparams({"lr": 7}), run="b/1700000000.5")
    ws.write(logs.hparams({"lr": 0.2}), run="b/1700000001.25")
    ws.reload()
    return dbimport.open(ws.db)


def test_the_best_runs_and_their_settings_are_one_command(ws, db):
    result = ws.command("runs", "--min", "loss", "-n", 2, "--json")
    assert [
        (row["run"], row["min(loss)"], row["step_of_min(loss)"], row["lr"]) for row in json.loads(result.stdout)
    ] == [
        ("b", 0.5, 2, 0.2),
        ("a", 1, 1, 0.1),
    ]
    wide = os.environ | {"COLUMNS": "160"}
    header, _, first = ws.command("runs", "--min", "loss", "-n", 1, env=wide).stdout.splitlines()
    assert header.split() == ["experiment", "run", "started", "last_write", "min(loss)", "step_of_min(loss)", "lr"]
    assert first.split()[-3:] == ["0.5", "2", "0.2"]


@pytest.mark.parametrize(
    "options, order",
    [
        ({"min": "loss"}, "badc"),
        ({"max": "loss"}, "dabc"),
        ({"last": "loss"}, "bacd"),
        ({"last": "loss", "descending": True}, "abcd"),
        ({"min": "loss", "steps": (0, 0)}, "badc"),
        ({"min": "loss", "steps": (None, 1)}, "abdc"),
        ({"max": "loss", "steps": (1, 2)}, "abdc"),
        ({"last": "loss", "steps": (0, 1)}, "abdc"),
        ({"min": "loss", "sort": "lr", "descending": True}, "bacd"),
        ({"max": "loss", "sort": "loss"}, "dabc"),
    ],
)
def test_ranking(db, options, order):
    assert "".join(db.runs("loss", **options).run) == order


def test_ranking_agrees_with_scalar_summary_and_can_include_orphans(ws, db):
    ws.write(logs.scalar(1, 7, wall_time=2000), logs.scalar(2, 8, wall_time=2001), run="a", name=logs.OTHER)
    ws.reload()
    assert (
        db.runs(run="a", min="loss")["min(loss)"].tolist()
        == ws.column("SELECT min_value FROM scalar_summary WHERE run = 'a'")
        == [5]
    )
    assert db.runs(run="a", min="loss", orphans=True)["min(loss)"].tolist() == [1]


def test_group_statistics_equal_numpys(ws):
    rng, curves = random.Random(0), {}
    for lr in (10, 9):
        for seed in range(4):
            steps = sorted(rng.sample(range(10 * seed, 100), 30))
            curves[lr, seed] = steps, [float(np.float32(rng.random())) for _ in steps]
            ws.write(logs.hparams({"lr": lr}), *map(logs.scalar, *curves[lr, seed]), run=f"lr{lr}/seed{seed}")
    ws.reload()
    db = dbimport.open(ws.db)
    frame = db.groups("loss", group_by="lr")
    assert list(dict.fromkeys(frame.group)) == ["lr=9", "lr=10"]
    assert frame[frame.group == "lr=9"].step.tolist() == sorted({s for seed in range(4) for s in curves[9, seed][0]})
    for row in frame.itertuples():
        its = [curves[int(row.group[3:]), seed] for seed in range(4)]
        values = np.array([np.interp(row.step, x, y) for x, y in its if x[0] <= row.step <= x[-1]])
        assert (row.n, row.mean, row.median, row.min, row.max) == pytest.approx(
            (len(values), values.mean(), np.median(values), values.min(), values.max())
        )
        if row.n == 1:
            assert np.isnan([row.std, row.ci_low, row.ci_high]).all()
            continue
        margin = {2: 12.7062047, 3: 4.3026527, 4: 3.1824463}[row.n] * values.std(ddof=1) / math.sqrt(row.n)
        assert (row.std, row.ci_high - row.mean, row.mean - row.ci_low) == pytest.approx(
            (values.std(ddof=1), margin, margin)
        )
    assert set(frame.n) == {1, 2, 3, 4}

    by_name = db.groups("loss", group_regex=r"lr(\d+)/")
    assert sorted(by_name["mean"]) == sorted(frame["mean"]) and set(by_name.group) == {"9", "10"}
    assert len(db.groups(grid=5)) == 5
    with pytest.raises(dbimport.NoMatchError, match="Did you mean 'lr'"):
        db.groups(group_by="l")
    with pytest.raises(dbimport.UsageError, match="not a regular expression"):
        db.groups(group_regex="(")


def test_a_nan_is_left_out_of_a_group_and_of_its_n(db):
    frame = db.groups()
    assert (frame.n.tolist(), frame["mean"].tolist()) == ([3, 3, 2], [6, 5 / 3, 1.75])


@pytest.mark.parametrize(
    "confidence, freedom, t", [(0.95, 9, 2.262157), (0.99, 4, 4.604095), (0.9, 30, 1.697261), (0.95, 1000, 1.962339)]
)
def test_students_t_equals_the_tables(confidence, freedom, t):
    assert statistics.student_t(confidence, freedom) == pytest.approx(t, abs=1e-6)


def test_plots_draw_the_points_bands_and_scales(db):
    import matplotlib

    matplotlib.use("agg")
    ax = db.plot("loss", run="[ab]", log=True)
    assert [line.get_ydata().tolist() for line in ax.lines] == [CURVES["a"], CURVES["b"]] and ax.get_yscale() == "log"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    ax = db.plot(run="[ab]", group_regex="", band="range", x="time")
    assert ax.lines[0].get_xydata().tolist() == [[0, 4.5], [1, 1.5], [2, 1.75]] and "seconds" in ax.get_xlabel()
    assert {y for _, y in ax.collections[0].get_paths()[0].vertices} == {4, 5, 1, 2, 0.5, 3}
    assert db.plot(run="a", smoothing=0.5, ax=ax) is ax
    assert ax.lines[-1].get_ydata() == pytest.approx([5, 7 / 3, 19 / 7])
    assert smoothing.smooth(np.array([1, math.nan, 1]), 0.9) == pytest.approx([1, math.nan, 1], nan_ok=True)


def test_sub_runs_have_their_parents_settings_and_are_not_taken_for_seeds(ws, caplog):
    for seed in range(2):
        ws.write(logs.scalar(0), run=f"s{seed}")
        ws.write(logs.hparams({"lr": 0.1}), run=f"s{seed}/1700000000.5")
        for part, value in (("train", 10), ("val", 20)):
            ws.write(logs.scalar(0, value + seed, "acc"), run=f"s{seed}/acc_{part}")
    ws.write(logs.hparams({"lr": 9}), run=".")
    ws.write(logs.scalar(0), run="crashed")
    ws.reload()
    db = dbimport.open(ws.db)
    found = db.groups("acc", group_by="lr")[["group", "n", "mean"]].values.tolist()
    assert found == [["lr=0.1,acc_train", 2, 10.5], ["lr=0.1,acc_val", 2, 20.5]] and not caplog.text
    assert db.runs(max="acc", limit=1).lr.tolist() == [0.1]
    assert "max(acc)" in ws.command("runs", "--min", "loss", "--max", "acc", "-n", 1).stdout

    assert db.groups("loss", group_by="lr").n.tolist() == [2, 1] and "no lr, such as 'crashed'" in caplog.text
    assert db.groups("acc", group_regex="s").n.tolist() == [2, 2]
    db.remove(run="s0")
    assert "3 sub-run(s)" in caplog.text
    (ws.logs / "s1/1700000000.5" / logs.FILE).unlink()
    ws.reload()
    assert "lr" not in db.runs(run="s1")

"""What a number means: which runs are pooled, which end is better, and what x is."""

import math

import numpy as np
import pytest

import dbimport
from dbimport import vocabulary
from tests import logs
from tests.store.test_jobs import BEGAN, curve, falling, hparams, write


def opened(ws):
    ws.reload()
    return dbimport.open(ws.db)


def cells(found, *names):
    return found[[*names, "n", "mean"]].round(4).values.tolist()


def starred(text):
    return [line.split()[0] for line in text.splitlines() for _ in range(line.count("*"))]


def test_pieces_count_once_and_as_they_would_joined(ws):
    write(ws, 0, hparams(0, lr=1, seed=0), curve(falling(3, 60), 0), curve([9], 70, "test", first=59), run="v0")
    write(ws, 100, hparams(100, lr=1, seed=0), curve(falling(1, 50), 100, first=50), run="v1")
    write(ws, 200, hparams(200, lr=1, seed=1), curve(falling(2, 100), 200), run="v2")
    db = opened(ws)

    def answers():
        tables = [db.table("loss", value=value, x=x) for value in ("last", "mean", "at:20") for x in ("step", "time")]
        return [cells(each) for each in (*tables, db.table("test"))], db.groups("loss")[["n", "mean"]].values.tolist()

    assert cells(db.table("loss", rows="lr")) == [[2, 1.5]]
    assert any("v0 + v1" in warning for warning in db.table("loss").attrs["warnings"])
    apart = answers()
    db.join(run=["v0", "v1"], name="v1")
    assert answers() == apart


@pytest.mark.parametrize("shards", [None, 3])
def test_a_copy_is_no_second_seed(ws, shards):
    paths = [write(ws, seed, curve(falling(seed + 1, 40), seed), run=f"runs/s{seed}") for seed in range(2)]
    ws.write(paths[0].read_bytes(), run="wandb/a1/files")
    ws.write(paths[1].read_bytes()[:900], run="half")
    ws.reload(shards=shards)
    found = dbimport.open(ws.db).table("loss")
    assert cells(found) == [[2, 1.5]]
    assert "half of runs/s1, wandb/a1/files of runs/s0" in found.attrs["warnings"][0]


@pytest.mark.parametrize(
    ("names", "counts"), [(["train_inner", "valid", "valid1"], [3, 3, 3]), (["run1", "run2", "run3"], [9])]
)
def test_names_that_recur_are_phases_unless_they_are_numbered_repeats(ws, names, counts):
    for seed in range(3):
        for number, name in enumerate(names):
            write(ws, seed, curve(falling(number + seed / 8), seed), run=f"seed={seed}/{name}")
    db = opened(ws)
    assert db.table("loss").n.tolist() == counts
    assert db.groups("loss", steps=9).n.tolist() == counts


def test_the_rows_are_the_settings_that_differ(ws):
    for number, (env, level) in enumerate([("Hopper", 1), ("Ant", 5)] * 2):
        settings = {
            "env_id": env,
            "algo": "ppo",
            "seed": number // 2,
            "run_name": f"r{number}",
            "out": f"x/r{number}/y",
        }
        write(ws, number, hparams(number, **settings), curve([9, level], number, "return"), run=f"r{number}")
    db = opened(ws)
    assert cells(db.table("return"), "env_id") == [["Ant", 2, 5], ["Hopper", 2, 1]]
    assert starred(db.table("return", format="text")) == []
    assert starred(db.table("return", compare="rows", format="text")) == ["Ant"]
    assert "over runs, and so over env_id." in db.table("return", rows="algo", format="text")
    assert cells(db.table("return", rows="none")) == [[4, 3]]
    assert "algo=ppo (n=4, over env_id)" in db.plot("return", group_by="algo", terminal=True)


def test_a_models_file_is_a_setting(ws):
    for number, model in enumerate(["yolo11n.pt", "yolo11s.pt"]):
        write(ws, number, hparams(number, model=model, name=f"train{number}"), curve([1], number), run=f"train{number}")
    assert opened(ws).table("loss").columns[:2].tolist() == ["model", "n"]


LOWER = "fid_score brier_score wer_score ece lpips mape val/MSELoss train/xent neg_log_likelihood reward_loss"
HIGHER = "neg_mean_squared_error neg_log_loss val/acc f1_score eval/score metrics/mAP50(B) mIoU r2 rollout/ep_rew_mean"
UNSETTLED = "anomaly_score reward_std loss_scale losses/entropy losses/approx_kl neg_loss metric_1 acc_drop"


def test_directions():
    for tags, direction in ((LOWER, False), (HIGHER, True), (UNSETTLED, None)):
        assert [tag for tag in tags.split() if vocabulary.higher_is_better(tag) is not direction] == []


def test_nothing_is_bold_unless_the_name_or_the_caller_settles_it(ws):
    for method, end in (("good", 1), ("bad", 2)):
        write(ws, end, curve([0, end], end, "fid_score"), curve([0, end], end, "odd"), run=f"method={method}")
    db = opened(ws)
    assert (
        starred(db.table("fid_score", format="text")) == starred(db.table("odd", best="min", format="text")) == ["good"]
    )
    assert starred(db.table("odd", format="text")) == [] and "--best" in db.table("odd", format="text")


def test_methods_are_compared_on_whichever_axis_they_are(ws):
    for algo, skill in (("ppo", 1), ("sac", 2)):
        for env, scale, steps in (("Hopper", 100, 10), ("Ant", 5000, 100)):
            write(ws, skill, curve(np.linspace(1, skill * scale, steps), skill, "return"), run=f"algo={algo}/env={env}")
    db = opened(ws)
    assert starred(db.table("return", rows="algo", cols="env", value="tail:10%", format="text")) == ["sac", "sac"]
    assert starred(db.table("return", rows="env", cols="algo", format="text")) == ["Ant", "Hopper"]
    assert starred(db.table("return", rows="algo", cols="env", compare="cols", format="text")) == ["ppo", "sac"]


def test_no_answer_counts_a_placeholder(ws):
    for name, floor in (("worse", 0.75), ("better", 0.5)):
        placeholders = curve([0], -1, "val_loss") + curve([-1], -1, "hp_metric") + curve([0, 1], -1, "epoch")
        write(ws, 0, hparams(0, floor=floor), placeholders, curve([2, floor, 1], 0, "val_loss", first=1), run=name)
    write(ws, 0, hparams(0, floor=0), curve([0, 1], 5, "val_loss"), run="true zero")
    db = opened(ws)
    assert db.runs(min="val_loss")["min(val_loss)"].tolist() == [0, 0.5, 0.75]
    assert db.runs(where="count(val_loss) = 3 and min(epoch) = 0").run.tolist() == ["better", "worse"]
    assert db.table("hp_metric").n.tolist() == [0, 0]
    assert db.groups("val_loss", run="better").step.tolist() == [1, 2, 3]
    assert ws.count("scalars WHERE tag = 'val_loss'") == len(db.scalars("val_loss")) == 10
    db.prune("scalars", keep_last=1)
    assert db.runs(min="val_loss")["min(val_loss)"].tolist() == [0, 0.5, 0.75]


def test_rankings_put_the_best_first_and_phases_apart(ws):
    for number in range(2):
        for phase, loss in (("train", 1), ("validation", 2)):
            write(ws, 0, curve([loss + number / 2], 0), curve([number], 0, "acc"), run=f"r{number}/{phase}")
    db = opened(ws)
    assert db.runs(min="loss").run.tolist() == ["r0/validation", "r1/validation", "r0/train", "r1/train"]
    assert db.runs(last="acc", run="*/train").run.tolist() == ["r1/train", "r0/train"]
    assert db.runs(last="acc", run="*/train", descending=False).run.tolist() == ["r0/train", "r1/train"]


def test_time_leaves_out_the_wait_in_a_queue(ws):
    write(ws, 0, curve(falling(2, 100), 0))
    write(ws, 30_000, curve(falling(1, 100), 30_000, first=100))
    db = opened(ws)
    assert db.scalars(x="time").x.tolist() == list(range(200))
    assert db.scalars(x="wall").x.max() == 30_099


def test_a_tag_in_other_steps_is_matched_by_wall_time(ws):
    evaluations = [(100 * n + 0.5, logs.scalar(n, n / 4, "acc", BEGAN + 100 * n + 0.5)) for n in (1, 2, 3)]
    late = curve([1, 2], 9000, "probe", first=100, every=100)
    write(ws, 0, curve([1 + n // 100 for n in range(300)], 0, "epoch", first=1), evaluations, late)
    db = opened(ws)
    assert cells(db.table("acc", x="epoch", value="at:1")) == [[1, 0.25]]
    assert db.scalars(["acc", "probe"], x="epoch").x.tolist() == [1, 2, 3, 1, 2]


@pytest.mark.parametrize("level", [500, 0.9])
def test_a_curve_that_stays_at_the_level_has_reached_it(ws, level):
    write(ws, 0, curve([*np.linspace(0, level, 20), *[level] * 20], 0, "return"), run="stays")
    write(ws, 0, curve([0, 0, level, 0, 0, 0], 0, "return"), run="lucky")
    found = opened(ws).table("return", value=f"reach:{level}")
    assert (cells(found), found.runs[0]) == ([[1, 19]], 2)


def test_a_last_step_with_two_values_is_named(ws):
    write(ws, 0, curve([0.5, 0.75], 0, "acc", first=100, every=100), curve([0.25], 50, "acc", first=200))
    db = opened(ws)
    for found in (db.table("acc"), db.runs(last="acc")):
        assert "run" in found.attrs["warnings"][0] and "logged 0.75 and then 0.25" in found.attrs["warnings"][0]
    assert cells(db.table("acc", repeats="first")) == [[1, 0.75]]


def texts(**by_tag):
    return [logs.text(text, tag=f"{tag}/text_summary") for tag, text in by_tag.items()]


@pytest.mark.parametrize(
    ("files", "logged", "expected"),
    [
        (
            {
                "config.yaml": (
                    "wandb_version: 1\n_wandb: {value: {a: b}}\nlr: {desc: null, value: 2}\nm: {value: {d: 3}}"
                )
            },
            [],
            {"lr": 2, "m.d": 3},
        ),
        (
            {"hparams.yaml": "sizes: [64, 32]\nclip: null"},
            [logs.hparams({"sizes": "(64, 32)", "clip": "None", "a": "[x"})],
            {"sizes": "[64, 32]", "clip": None, "a": "[x"},
        ),
        ({"hparams.yaml": "model: {depth: 4}"}, [logs.hparams({"model/depth": 4})], {"model.depth": 4}),
        (
            {},
            texts(batch="4", min_lr="1e-05", fp16="True", name="gpt"),
            {"batch": 4, "min_lr": 1e-5, "fp16": 1, "name": "gpt"},
        ),
        ({}, texts(sample="4", prompt="Once upon a time", answer="yes"), {}),
        (
            {},
            texts(config="n = -12\nopt = dict(type='SGD', lr=[2])\nx = print(1)\n"),
            {"n": -12, "opt.type": "SGD", "opt.lr": "[2]", "x": "print(1)"},
        ),
        ({"config.yaml": "commit: 1234e56\nsteps: 5e4"}, [], {"commit": "1234e56", "steps": 50000}),
        ({"params.json": '{"limit": {"__float__": "Infinity"}}'}, [], {"limit": math.inf}),
        ({"Config.YAML": "warmup: 5"}, [], {"warmup": 5}),
        ({"config.yaml": "k: s\nw: {s: 64}\nwidth: ${w.${k}}"}, [], {"k": "s", "w.s": 64, "width": 64}),
        ({"params.json": '{"lr": 2}'}, [logs.hparams({"lr": 1})], {"lr": 2}),
        ({"params.json": '{"lr": 2}'}, [logs.hparams({"lr": 1}, wall_time=9e9)], {"lr": 1}),
        ({"config.json": '{"lr": 2}'}, [logs.hparams({"lr": 1})], {"lr": 1}),
    ],
)
def test_settings_are_what_their_writers_meant(ws, files, logged, expected):
    ws.write(*logged, logs.scalar(1))
    for name, text in files.items():
        ws.write(text.encode(), name=name)
    db = opened(ws)
    assert dict(ws.rows("SELECT name, value FROM settings")) == expected
    assert db.settings()[["name", "type"]].values.tolist() == list(
        map(list, ws.rows("SELECT name, type FROM settings"))
    )
    if "model.depth" in expected:
        assert len(db.runs(where="model/depth = 4 and model.depth = 4", columns="model/*").columns) == 6
        assert ws.column("SELECT name FROM hparams") == ["model/depth"]

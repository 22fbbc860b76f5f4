import json
import math
import os
import time
import zipfile

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

import dbimport
from dbimport.checks import engine
from dbimport.database import select
from dbimport.store.read import outlines, snapshot
from dbimport.store.scalars import bulk
from tests import logs
from tests.answers import simulation

BEGAN = 1.7e9


def curve(values, tag="loss", gap=1.0, began=BEGAN):
    return b"".join(logs.scalar(step, value, tag, began + step * gap) for step, value in enumerate(values))


def noisy(count, seed=0, sigma=0.03):
    return 1 + 2 * np.exp(-np.arange(count) / 60) + np.random.default_rng(seed).normal(0, sigma, count)


def check(ws, now=None, tag=None, **selection):
    ws.reload()
    with snapshot.take(ws.db) as state:
        return [(each.run.name, *each[1:4]) for each in engine.findings(state, select(tag, selection), now).found]


def write_sweep(ws):
    """Sixty runs of irregular, noisy curves. Returns what is wrong with them."""
    wrong = []
    for number in range(60):
        run = f"lr{number % 4}_seed{number:02}"
        rng = np.random.default_rng(number)
        steps = np.cumsum(rng.integers(20, 80, 300))
        steps = steps[steps < (4000 if number in (11, 12) else 10_000)]
        loss = noisy(len(steps), number)
        if number in (11, 12):
            wrong.append((run, "accuracy", "stalled", steps[-1]))
        if number in (3, 4):
            loss[90 : 93 if number == 4 else None] = math.nan if number == 3 else math.inf
            wrong.append((run, "loss", "non-finite", steps[90]))
        if number == 20:
            loss[80:] = 2.3026
            wrong.append((run, "loss", "flat", steps[80]))
        if number in (30, 31):
            loss[120:124] += [3, 0, 0, 0] if number == 30 else [2, 3, 1.5, 0.5]
            wrong.append((run, "loss", "spike", steps[120 + number - 30]))
        tags = {
            "loss": loss,
            "accuracy": np.minimum(1, steps / 5000 + rng.normal(0, 0.02, len(steps))),
            "episode_return": np.where(steps < 300 + 5 * number, math.nan, rng.exponential(100, len(steps))),
            "grad_norm": rng.lognormal(0, 0.6, len(steps)),
            "lr": np.minimum(steps, 1000) * 1e-6,
            "step_time": 0.1 + rng.normal(0, 0.001, len(steps)) + (steps % 50 == 0),
            "unused": np.full(len(steps), math.nan),
        }
        ws.write(logs.version(), run=run)
        if number == 40:
            wrong.append((run, None, "empty", None))
            continue
        for tag, values in tags.items():
            points = zip(steps.tolist(), values, strict=True)
            ws.append(*(logs.scalar(step, value, tag, BEGAN + step) for step, value in points), run=run)
    return sorted(wrong)


def test_a_sweep_gives_exactly_what_went_wrong_in_one_file_and_in_shards(ws):
    wrong = write_sweep(ws)
    assert check(ws) == wrong
    for shard in ("0/2", "1/2"):
        assert (
            logs.run_command("reload", ws.logs, "--name", "exp", "--shard", shard, "--db", ws.path / "s").returncode
            == 0
        )
    assert dbimport.open(ws.path / "s").check().equals(dbimport.open(ws.db).check())
    for finding in wrong:
        assert check(ws, run=finding[0]) == [finding]
    assert {each[2] for each in check(ws, tag="accuracy", steps="0:100")} == {"stalled", "empty"}


TRUE_IN_REAL_LOGS = {
    "lightning-many-versions/lightning_logs/version_7": "empty",
    "lightning-many-versions/lightning_logs/version_9": "stalled",  # after one epoch, with the budget of 8 and 10
    "lightning-many-versions/lightning_logs/version_11": "stalled",  # in epoch 1 of 30
    "ml-agents/Test1/BalanceBall1": "diverged",  # its value loss goes from 33 to 1.6 million
    "smdebug-placeholder-crc/events/000000000000": "empty",  # no record passes its checksum
    "torch-add-scalars-hparams/version_0": "empty",
    "ultralytics-yolov8/train": "empty",
    "ultralytics/train2": "stalled",  # in epoch 1 of 10
    "ultralytics/train4": "stalled",  # in epoch 5 of 10
}


@pytest.mark.skipif(not logs.SHARED.exists(), reason="the real event files in ../shared are absent")
@pytest.mark.parametrize("apart", [False, True], ids=["one experiment", "an experiment each"])
def test_real_logs_raise_no_false_alarm(ws, apart):
    for root in (logs.SHARED, logs.SHARED.with_name("settings")):
        for logdir in filter(os.path.isdir, root.iterdir()) if apart else [root]:
            dbimport.reload(logdir, ws.db, name=f"{root.name} {logdir.name}")
    found = dbimport.open(ws.db).check()
    names = found.experiment.astype(str).str.split().str[1] + "/" + found.run if apart else found.run
    assert sorted(zip(names, found.finding, strict=True)) == sorted(TRUE_IN_REAL_LOGS.items())


@pytest.mark.parametrize(("count", "width"), [(60, 1), (200, 16), (400, 36), (100_000, 3), (100_000, 48)])
def test_a_language_models_spike_is_one_finding_at_its_peak(ws, count, width):
    loss = 2 + 8 * np.exp(-20 * np.arange(count) / count) + np.random.default_rng(1).normal(0, 0.03, count)
    peak = count * 6 // 10
    loss[peak : peak + width] += np.linspace(1.5, 0.2, width)
    loss[peak] += 0.2
    ws.write(curve(loss))
    assert check(ws) == [("run", "loss", "spike", peak)]


def test_a_loss_that_spikes_often_does_not_pass_for_heavy_tailed(ws):
    loss = noisy(1000)
    peaks = [250, 420, 610, 730, 880]
    for peak in peaks:
        loss[peak : peak + 4] += [2, 1, 0.5, 0.2]
    ws.write(curve(loss))
    assert check(ws) == [("run", "loss", "spike", peak) for peak in peaks]


def test_jumps_and_plateaus_of_healthy_runs_are_no_findings(ws):
    steps = np.arange(400)
    rng = np.random.default_rng(0)
    blip = steps == 200
    healthy = {
        "loss/after_lr_drop": noisy(400) - 0.6 * (steps > 200),
        "loss/dip": noisy(400) - 0.9 * blip,
        "loss/unused": np.zeros(400),
        "loss/scale": np.where(steps < 200, 2.0 ** rng.integers(8, 16, 400), 1024) + 1e6 * blip,
        "loss/best": np.minimum.accumulate(np.minimum(noisy(400), 1.5)[:100].tolist() + [9] * 300),
        "losses/clipfrac": np.maximum(0, rng.normal(0.1 - steps / 1500, 0.02)),
        "cosine_restarts": 1 + np.cos(np.pi * (steps % 50) / 50),
        "exploration": np.maximum(0.05, 1 - steps / 100),
        "cartpole": np.minimum(500, steps * 3 + rng.normal(0, 20, 400)),
        "one_bad_evaluation": 100 * noisy(400) - 90 * blip,
        "sparse_reward": blip * 1.0,
        "pareto": rng.pareto(1.5, 400),
        "tokens_per_second": 1000 + rng.normal(0, 5, 400) - 900 * (abs(steps - 200) < 3),
    }
    ws.write(*(curve(values, tag) for tag, values in healthy.items()))
    assert check(ws) == []


@pytest.mark.parametrize("count", [30, 50, 100])
def test_a_healthy_sweep_of_agents_has_only_its_one_loss_spike(ws, count):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        length = count * (1 + seed % 2)
        tags = {
            "charts/episodic_return": np.where(rng.random(length) < 0.1, 500, rng.normal(3000, 30, length)),
            "goals": (rng.random(length) < 0.05) + rng.normal(0, 0.01, length),
            "advantage": rng.standard_t(2, length),
            "approx_kl": rng.lognormal(0, 2, length),
            "loss": noisy(length, seed) + 3 * (np.arange(length) == 20) * (seed == 7),
        }
        ws.write(*(curve(values, tag) for tag, values in tags.items()), run=f"{'ab'[seed % 2]}_{seed}")
    assert check(ws) == [("b_7", "loss", "spike", 20)]


def test_a_measurement_that_collapses_and_recovers_is_a_spike(ws):
    accuracy = 0.9 + np.random.default_rng(0).normal(0, 0.005, 200)
    accuracy[100:103] = [0.4, 0.1, 0.5]
    ws.write(curve(accuracy, "accuracy"))
    assert check(ws) == [("run", "accuracy", "spike", 101)]


@pytest.mark.parametrize(("values", "finding"), [([math.nan] * 50, "non-finite"), ([0.1] * 50, "flat")])
def test_peers_tell_whether_a_tag_should_have_varied(ws, values, finding):
    ws.write(curve(values, "accuracy"), run="odd")
    assert check(ws) == []
    for seed in range(2):
        ws.write(curve(noisy(50, seed), "accuracy"), run=f"seed{seed}")
    assert check(ws) == check(ws, run="odd") == [("odd", "accuracy", finding, 0)]
    dbimport.open(ws.db).annotate(run="seed*", label="hidden")
    assert check(ws) == []


def write_peers(ws, *records, count=200):
    for seed in range(3):
        ws.write(*records, curve(noisy(count, seed)), run=f"seed{seed}")


STOP = logs.record(Event(wall_time=BEGAN + 81, session_log=SessionLog(status=SessionLog.STOP)))


@pytest.mark.parametrize(
    ("extra", "is_stalled"),
    [
        pytest.param(b"", True, id="nothing"),
        pytest.param(logs.scalar(0, 1, "hp_metric", BEGAN), True, id="an opening tag"),
        pytest.param(logs.scalar(79, 1, "val", BEGAN + 80), True, id="its first evaluation"),
        pytest.param(logs.scalar(0, 1, "test", BEGAN + 81), False, id="a closing tag"),
        pytest.param(STOP, False, id="the end of its session"),
        pytest.param(logs.hparams({"max_steps": 80}, BEGAN), False, id="a smaller budget"),
    ],
)
def test_what_excuses_a_short_run(ws, extra, is_stalled):
    write_peers(ws, logs.hparams({"max_steps": 200}, BEGAN), curve([1, 2], "val"))
    ws.write(logs.hparams({"max_steps": 200}, BEGAN - 1), curve(noisy(80)), extra, run="short")
    assert check(ws) == [("short", "loss", "stalled", 79)] * is_stalled


def test_tasks_of_different_lengths_are_told_apart_by_name(ws):
    for task, count in (("ant", 200), ("hopper", 200), ("walker", 200), ("cartpole", 50)):
        for seed in range(3):
            ws.write(curve(noisy(count, seed)), run=f"{task}/seed{seed}")
    ws.write(curve(noisy(20)), run="cartpole/seed3")
    assert check(ws) == [("cartpole/seed3", "loss", "stalled", 19)]


@pytest.mark.parametrize(("gap", "patience"), [(1, 600), (300, 3000)])
def test_silence_is_judged_by_the_runs_own_cadence(ws, gap, patience):
    write_peers(ws)
    ws.write(curve(noisy(80), gap=gap), run="short")
    assert check(ws, now=BEGAN + 79 * gap + patience - 1) == []
    assert check(ws, now=BEGAN + 79 * gap + patience + 1) == [("short", "loss", "stalled", 79)]


def test_peers_that_are_still_writing_need_not_agree(ws):
    now = time.time()
    for seed, count in enumerate((100, 200, 400)):
        ws.write(curve(noisy(count, seed), began=now - count), run=f"seed{seed}")
    ws.write(curve(noisy(50), began=now - 5000), run="seed3")
    assert check(ws) == [("seed3", "loss", "stalled", 49)]
    assert check(ws, now=now + 9000) == []


def test_a_restart_hides_what_it_superseded(ws):
    ws.write(curve([*noisy(50), math.nan]))
    ws.write(logs.start(50, BEGAN + 100), logs.scalar(50, 1.8, wall_time=BEGAN + 101), name=logs.OTHER)
    assert check(ws) == []
    assert check(ws, orphans=True) == [("run", "loss", "non-finite", 50)]


def test_only_a_job_without_any_points_is_empty(ws):
    for run in (".", "keras", "torch/1700000000.5", "header"):
        ws.write(logs.version(), run=run)
    ws.write(logs.scalar(0), run="keras/train")
    ws.write(logs.image(b"png"), run="torch")
    ws.write(logs.hparams({"lr": 1}), run="configured")
    assert check(ws) == [("configured", None, "empty", None), ("header", None, "empty", None)]


def test_nothing_to_check(ws):
    assert check(ws) == []
    ws.write(curve([1, math.nan]))
    assert check(ws, steps="5:9") == []


def test_a_long_series_is_read_in_bounded_batches(ws):
    ws.write(logs.scalars(range(9), "a"), logs.scalars(range(20_000), "b"), logs.scalars(range(9), "c"))
    ws.reload()
    with snapshot.take(ws.db) as state:
        batches = list(bulk.read(state, outlines.of_runs(state, state.runs()), select(None, {}).points, 2048))
    assert max(len(batch.values) for batch in batches) <= 2 * 2048
    assert np.concatenate([batch.values for batch in batches]).tolist() == [*range(9), *range(20_000), *range(9)]


def test_the_command(ws):
    ws.write(logs.hparams({"max_steps": 30}, BEGAN), curve(noisy(30)))
    ws.reload()
    quiet = ws.command("check", "--strict")
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "No findings.\n")
    assert json.loads(ws.command("check", "--json").stdout) == []
    assert dbimport.open(ws.db).check(arrow=True).num_rows == 0

    ws.write(curve([1, math.nan, 1, math.inf], "\x1b[2J=x"), run="bad")
    ws.write(logs.version(), run="never")
    ws.reload()
    printed = ws.command("check")
    assert printed.returncode == 0 and "[2J=x" in printed.stdout and "\x1b" not in printed.stdout
    strict = ws.command("check", "--strict", "--format", "jsonl")
    assert strict.returncode == 1
    assert [list(json.loads(line).values()) for line in strict.stdout.splitlines()] == [
        ["exp", "bad", "\x1b[2J=x", "non-finite", 1, "still so, since step 3; 2 of 4 points"],
        ["exp", "never", None, "empty", None, "no points"],
    ]
    assert "No scalar tag" in ws.command("check", "--tag", "absent").stderr


def test_a_format_1_file_gives_the_same_before_and_after_it_migrates(ws):
    with zipfile.ZipFile(logs.ROOT / "tests" / "compatibility" / "v1.zip") as archive:
        archive.extractall(ws.path)
    ws.rows("UPDATE _points SET value = NULL WHERE step = 700")
    stored = ws.db.read_bytes()
    before = dbimport.open(ws.db).check()
    assert ws.db.read_bytes() == stored and "non-finite" in set(before.finding)
    dbimport.open(ws.db).annotate(run="all", note="migrates")
    assert dbimport.open(ws.db).check().equals(before)


def test_simulated_faults_are_found_and_healthy_runs_raise_no_alarm(tmp_path):
    rates = simulation.rates(simulation.simulate(tmp_path, 480, seed=0))
    assert rates["found", "all"] >= 0.95 and rates["false alarms", "all"] < 0.01


def test_runs_that_all_died_are_short_of_their_own_budgets(ws):
    for seed in range(4):
        ws.write(curve(noisy(300 + 100 * seed, seed)), run=f"seed{seed}")
    ws.reload()
    assert "Could not judge whether 4 runs stalled" in ws.command("check").stderr
    ws.write(b"max_steps: 2000\nn_steps: 300\n", run=".", name="config.yaml")
    assert check(ws) == [(f"seed{seed}", "loss", "stalled", 299 + 100 * seed) for seed in range(4)]
    assert ws.command("check", "--strict").returncode == 1


@pytest.mark.parametrize("settings", [{}, {"max_epochs": 100, "early_stopping_patience": 10}])
def test_early_stopping_is_no_stall(ws, settings):
    logged = logs.hparams(settings, BEGAN)
    for seed in range(3):
        ws.write(logged, curve(noisy(100, seed), "val/loss"), run=f"seed{seed}")
    ws.write(logged, curve([*noisy(30), *np.linspace(2.5, 2.6, 10)], "val/loss"), run="stopped")
    ws.write(logged, curve(noisy(30, sigma=0.001), "val/loss"), run="died")
    assert check(ws) == [("died", "val/loss", "stalled", 29)]
    assert bool(dbimport.open(ws.db).check().attrs["warnings"]) == (not settings)


def test_a_budget_in_samples_takes_fewer_steps_with_a_larger_batch(ws):
    for number, batch in enumerate([10, 10, 10, 40]):
        ws.write(
            logs.hparams({"train_samples": 2000, "batch_size": batch}, BEGAN),
            curve(noisy(2000 // batch, number)),
            run=f"r{number}",
        )
    assert check(ws) == []


def test_a_loss_diverges_by_a_blow_up_or_a_jump_and_not_by_overfitting(ws):
    steps = np.arange(500)
    ws.write(curve(noisy(500) * 1.19 ** np.maximum(0, steps - 400)), run="blew up")
    ws.write(curve(noisy(500) + 2 * (steps >= 300)), run="jumped")
    ws.write(curve(noisy(500) + 4 * np.maximum(0, steps - 200) / 300, "val/loss"), run="overfit")
    ws.write(curve(noisy(500) + steps / 5, "value_loss"), curve(steps, "return"), run="agent")
    assert check(ws) == [("blew up", "loss", "diverged", 407), ("jumped", "loss", "diverged", 300)]


def test_a_job_that_died_and_was_resumed_elsewhere_has_not_stalled(ws):
    ws.write(logs.hparams({"max_steps": 100}), logs.scalars(range(55)), run="first")
    ws.reload()
    assert list(dbimport.open(ws.db).check().finding) == ["stalled"]
    ws.write(logs.hparams({"max_steps": 100}, 2000), logs.scalars(range(40, 100), since=2000), run="second")
    ws.reload()
    assert list(dbimport.open(ws.db).check().finding) == []

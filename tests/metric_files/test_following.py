"""Exactly once, through whatever happens to a metric file."""

import random
import shutil
import signal

import pytest

import dbimport
from dbimport.metric_files import lines
from tests import logs
from tests.metric_files.writing import curve, json_lines, messages, mlflow_run, points, put, runs, trainer_state


def as_csv(records):
    names = sorted({name for record in records for name in record})
    return "".join(
        ",".join(row) + "\r\n" for row in [names, *([str(each.get(name, "")) for name in names] for each in records)]
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.matrix(2)
def test_any_cut_of_any_rewrite_leaves_what_one_import_does(ws, seed, monkeypatch):
    monkeypatch.setattr(lines, "_FIRST_CHUNK_BYTES", 64)
    monkeypatch.setattr(lines, "_GROWTH", 2)
    dice = random.Random(seed)
    name, spell = [("progress.csv", as_csv), ("progress.json", lambda records: json_lines(*records))][seed % 2]
    records = []
    step = 0
    for turn in range(25):
        for _ in range(dice.randrange(1, 5)):
            step += dice.choice([1, 1, 1, 1, 2, -3])
            records.append({"iteration": step} | {f"m{at}": dice.random() for at in range(1 + turn // 8)})
        text = spell(records)
        for end in (dice.randrange(len(text)), len(text) - dice.randrange(12)):
            put(ws, f"a/{name}", text[:end])
            ws.reload()
    put(ws, f"a/{name}", text)
    ws.reload()
    views = ("all_scalars", "session_logs", "problems")
    assert logs.dump(ws.db, views) == ws.clean_import(views)
    assert ws.count("all_scalars") == sum(len(record) - 1 for record in records)
    assert ws.count("all_scalars WHERE orphaned")


def test_an_append_reads_only_what_is_new(ws, monkeypatch):
    put(ws, "a/metrics.csv", curve(range(100_000)))
    ws.reload()
    put(ws, "a/metrics.csv", curve([100_000], header=""), mode="ab")
    sizes = []
    read_at = dbimport.logdirs.local._read_at
    monkeypatch.setattr("dbimport.logdirs.local._read_at", lambda *of: sizes.append(of[1]) or read_at(*of))
    assert ws.reload().points == 1
    assert 0 < sum(sizes) < 100_000


def test_a_last_line_without_an_end(ws):
    put(ws, "a/metrics.csv", "step,a\n1,0.5\n2,0.1")
    ws.reload()
    assert ws.steps() == [1] and "line 3 has no line end" in messages(ws)[0]
    put(ws, "a/metrics.csv", "25\n3", mode="ab", still=True)
    ws.reload()
    assert points(ws, "value") == [(0.5,), (0.125,)] and "line 4 has no line end, and seems" in messages(ws)[0]


def test_kills_lose_and_repeat_nothing(ws):
    for run in range(8):
        put(ws, f"{run}/metrics.csv", curve(range(60_000), offset=run))
    put(ws, "empty/metrics.csv", "step\n")
    for enough in (1, 200_000):
        with logs.Daemon(ws, "watch", "logs", "--name", "exp") as daemon:
            daemon.says("")
            logs.eventually(lambda enough=enough: _count(ws) >= enough)
            daemon.process.send_signal(signal.SIGKILL)
    ws.reload()
    assert set(ws.rows("SELECT count(*), count(DISTINCT step) FROM all_scalars GROUP BY run")) == {(60_000, 60_000)}


def _count(ws):
    has_schema = ws.db.exists() and ws.count("sqlite_master WHERE name = 'scalar_summary'")
    return ws.column("SELECT total(count) FROM scalar_summary")[0] if has_schema else 0


def test_an_edit_or_another_job_makes_orphans_and_rot_does_not(ws):
    text = curve(range(2000))
    put(ws, "a/metrics.csv", text)
    logs.eventually(lambda: ws.reload() and ws.column("SELECT stamp FROM _paths")[0])
    put(ws, "a/metrics.csv", text.replace("\n1000,0.", "\n1000;0."))
    logs.eventually(lambda: ws.reload() and ws.column("SELECT stamp FROM _paths")[0])
    assert (ws.count("scalars"), ws.count("all_scalars")) == (2000, 2000)
    put(ws, "a/metrics.csv", text.replace("\n1000,0.", "\n1000,7."))
    ws.reload()
    assert (ws.count("scalars"), ws.count("all_scalars"), ws.count("scalars WHERE value > 7")) == (2000, 4000, 1)


@pytest.mark.parametrize(
    "records, shown",
    [
        ([{"step": step, "a": 0.5} for step in (1, 2, 3, 2, 3, 4)], [1, 2, 3, 4]),
        ([{"step": step, "a": 0.5, "fold": fold} for fold in (0, 1) for step in (1, 2)], [1, 1, 2, 2]),
        ([{"step": step, "a": 0.5, "model": model} for model in "xy" for step in (1, 2)], [1, 1, 2, 2]),
        ([{"step": step, tag: 0.5} for step in (1, 2, 3, 2) for tag in "ab"], [1, 2]),
        ([{"step": step, "a": step / 7, "lr": lr} for lr in (0.1, 0.2) for step in (1, 2)], [1, 1, 2, 2]),
        ([{"step": step, "a": step / 7, "lr": min(step, 2) / 10} for step in (1, 2, 3, 1)], [1]),
        ([{"step": 50, "a": 0.5}, {"step": 1, "val": 0.5}, {"step": 100, "a": 0.5}], [50, 100]),
    ],
)
def test_only_a_job_that_goes_back_is_a_restart(ws, records, shown):
    put(ws, "a/metrics.json", json_lines(*records))
    ws.reload()
    assert ws.steps("scalars WHERE tag = 'a'") == shown


def test_checkpoints_are_one_run(ws):
    def save(folder, *arguments, **options):
        put(ws, f"out/{folder}trainer_state.json", trainer_state(*arguments), **options)
        ws.reload()
        return ws.steps("scalars WHERE tag = 'train/loss'"), ws.count("all_scalars WHERE orphaned")

    assert save("checkpoint-2/", [1, 2]) == ([1, 2], 0)
    assert save("checkpoint-10/", [1, 2, 10]) == ([1, 2, 10], 0)
    put(ws, "out/checkpoint-12/trainer_state.json", trainer_state([1, 2, 10, 12])[:-7])
    assert ws.clean_import(["scalars"]) == logs.dump(ws.db, ["scalars"])
    for name in ("checkpoint-10", "checkpoint-12"):
        shutil.rmtree(ws.logs / "out" / name)
    assert save("checkpoint-2/", [1, 2]) == ([1, 2, 10], 0)
    assert save("", [1, 2, 10, 11], still=True) == ([1, 2, 10, 11], 0)
    assert save("checkpoint-2/", [1, 2], 5) == ([1, 2], 8)  # another job, in the same folder
    assert runs(ws) == ["out"]


@pytest.mark.parametrize("where", ["out", "out/runs/1"])
def test_events_win_whenever_they_come_and_after_they_go(ws, where):
    put(ws, "out/metrics.csv", curve([1, 2, 3], offset=10))
    ws.reload()
    assert ws.command("annotate", "--run", "out", "--note", "mine").returncode == 0
    events = ws.write(logs.scalars([1, 2]), run=where)
    ws.reload()
    expected = [(where, "loss", 1, 1), (where, "loss", 2, 2)]
    assert (points(ws), runs(ws), ws.count("all_scalars")) == (expected, [where], 5)
    assert logs.dump(ws.db, ["scalars"]) == ws.clean_import(["scalars"])
    assert "mine" in ws.command("runs", "--json").stdout
    events.unlink()
    for _ in range(2):
        ws.reload()
    assert (points(ws), runs(ws)) == (expected, [where])
    assert dbimport.open(ws.db).status()["bytes_behind"] == 0


def test_events_win_in_shards(ws):
    ws.db = ws.path / "shards"
    for run in range(6):
        put(ws, f"{run}/metrics.csv", curve([1, 2, 3], offset=10 + run))
    ws.reload(shards=3)
    for run in range(6):
        ws.write(logs.scalars([1, 2], since=1000 + run), run=f"{run}/runs")
    ws.reload()
    for run in range(6):
        shutil.rmtree(ws.logs / str(run) / "runs")
    ws.reload()
    assert sorted(dbimport.open(ws.db).scalars("loss").value) == [1] * 6 + [2] * 6


def test_a_named_file_is_taken_beside_events_and_a_twin_is_not(ws):
    ws.write(logs.scalars([1], tag="other"), run="a")
    put(ws, "a/metrics.csv", curve([1]))
    put(ws, "b/progress.csv", "training_iteration,x\n1,2\n")
    ws.reload()
    put(ws, "b/result.json", json_lines({"training_iteration": 1, "x": 2, "y": 3}))
    ws.reload(metrics=["a/metrics.csv"])
    assert points(ws, "run, tag") == [("a", "loss"), ("a", "other"), ("b", "x"), ("b", "y")]


def test_a_run_follows_its_file_and_a_lookalike_is_not_taken_for_it(ws):
    put(ws, "a/metrics.csv", curve(range(5)))
    put(ws, "gone/metrics.csv", curve(range(5), offset=1))
    mlflow_run(ws, "m", {"loss": [1, 2]})
    ws.reload()
    shutil.move(ws.logs / "a", ws.logs / "b")
    shutil.move(ws.logs / "m", ws.logs / "n")
    shutil.rmtree(ws.logs / "gone")
    put(ws, "new/metrics.csv", curve(range(2), offset=1))
    ws.reload()
    assert ws.rows("SELECT run, count FROM scalar_summary ORDER BY 1") == [("b", 5), ("gone", 5), ("n", 2), ("new", 2)]


def test_skipping_removing_and_pruning(ws):
    put(ws, "a/metrics.csv", curve(range(100)))
    put(ws, "b/metrics.csv", curve(range(100), offset=1))
    put(ws, "c/checkpoint-50/trainer_state.json", trainer_state(range(1, 51)))
    assert ws.reload(skip=["metrics"]).runs == 0
    ws.reload(skip=[])
    ws.reload(skip=["metrics"])
    assert not ws.count("Runs WHERE missing")
    put(ws, "b/metrics.csv", curve(range(10), offset=1))
    assert ws.command("prune", "--kind", "scalars", "--keep-every", 10, "--yes", "--no-missing").returncode == 0
    counts = dict(ws.rows("SELECT run, max(count) FROM scalar_summary GROUP BY run"))
    assert counts["a"] < 20 and counts["c"] < 20 and counts["b"] == 100
    assert ws.command("remove", "--run", "c", "--yes").returncode == 0
    put(ws, "c/checkpoint-60/trainer_state.json", trainer_state(range(1, 61)))
    put(ws, "a/metrics.csv", curve(range(101), header="step,loss,x\n").replace("\n", ",\n").replace("x,", "x"))
    ws.reload(skip=[])
    assert dict(ws.rows("SELECT run, count FROM scalar_summary")) == {"a": counts["a"] + 1, "b": 100}


@pytest.mark.parametrize("folder", ["version_0", "version_1"])
def test_a_job_that_begins_as_a_removed_one_did_is_imported(ws, folder):
    put(ws, "version_0/metrics.csv", "lr,step\n0.001,0\n")
    ws.reload()
    dbimport.open(ws.db).remove(run="version_0")
    shutil.rmtree(ws.logs / "version_0")
    put(ws, f"{folder}/metrics.csv", "loss,lr,step\n,0.001,0\n0.5,,49\n")
    ws.reload()
    assert points(ws, "run, tag") == [(folder, "loss"), (folder, "lr")]


def test_rows_behind_a_hole_come_once_the_file_is_still(ws, monkeypatch):
    put(ws, "a/metrics.jsonl", json_lines({"step": 1, "a": 1}) + "\0\0\0\n" + json_lines({"step": 2, "a": 1}))
    monkeypatch.setattr("dbimport.logdirs.local._FINE_TICK_SECONDS", 0)
    ws.reload()
    assert ws.steps() == [1]
    monkeypatch.setattr("dbimport.logdirs.local.SETTLE_SECONDS", -1)
    ws.reload()
    assert ws.steps() == [1, 2]


def test_another_job_is_seen_although_each_row_has_a_bad_cell(ws):
    for values in ([0.5, 0.4], [0.9, 0.8, 0.7]):
        put(ws, "a/metrics.csv", "step,a,b\n" + "".join(f"{at},{value},1.2.3\n" for at, value in enumerate(values)))
        ws.reload()
        assert ws.column("SELECT value FROM scalars ORDER BY step") == values


def test_a_restart_is_seen_across_a_bad_line_and_a_cell_across_its_lines(ws):
    for text in ("epoch,a,b\n1,0.5,x\n2,0.4,x\n3,0.3,x\n", "epoch,a,b\n", '2,0.45,x\n3,0.35,"y\n', 'z"\n'):
        put(ws, "a/results.csv", text, mode="ab")
        ws.reload()
    assert points(ws, "step, value") == [(1, 0.5), (2, 0.45), (3, 0.35)]


def test_a_table_above_other_runs_does_not_become_a_new_one(ws, caplog):
    put(ws, "results.csv", "epoch,acc\n1,0.5\n")
    put(ws, "old/metrics.csv", curve([1]))
    ws.reload()
    dbimport.open(ws.db).annotate(run=".", label="hidden")
    ws.write(logs.scalars([1]), run="new")
    ws.reload()
    assert (ws.column("SELECT run FROM labels"), points(ws, "run")) == (["."], [("new",), ("old",)])
    assert "results.csv is passed over for the event files below it" in caplog.text

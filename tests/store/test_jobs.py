"""Which job a file belongs to. Every case is imported at once, and file by file, and must give the same."""

import json
import random
import shutil

import numpy as np
import pytest

import dbimport
from tests import logs

BEGAN = 1.7e9


def curve(values, at, tag="loss", first=0, every=1):
    return [(at + 1 + n, logs.scalar(first + n * every, y, tag, BEGAN + at + 1 + n)) for n, y in enumerate(values)]


def falling(end, count=10):
    return np.linspace(4, end, count)


def arguments(at, **values):
    return [(at, logs.text(json.dumps(values), tag="args/text_summary", wall_time=BEGAN + at))]


def hparams(at, **values):
    return [(at, logs.hparams(values, BEGAN + at))]


def records(*parts):
    return [record for _, record in sorted((each for part in parts for each in part), key=lambda each: each[0])]


def write(ws, at, *parts, run="run"):
    return ws.write(logs.version(BEGAN + at), *records(*parts), name=f"events.out.tfevents.{at:05}.host", run=run)


def trial(at, lr, end, settings=arguments):
    return settings(at, lr=lr, seed=1, output_dir=f"out/{at}") + curve(falling(end), at)


def results(ws, setting="lr"):
    sql = "SELECT run, value, last_value FROM scalar_summary LEFT JOIN (SELECT * FROM settings WHERE name = ?) "
    return ws.rows(sql + "USING (experiment, run) WHERE tag = 'loss' ORDER BY run", setting)


THREE = [("run", 3, 0.75), ("run@1", 1, 0.25), ("run@2", 2, 0.5)]
VIEWS = (*logs.VIEWS, "settings")


def reload(ws, **options):
    report = ws.reload(**options)
    assert logs.dump(ws.db, VIEWS) == ws.clean_import(VIEWS)
    return report


def write_trials(ws, in_one_file, settings=arguments, between=lambda: None):
    for number in range(3):
        its_trial = trial(100 * number, number + 1, (number + 1) / 4, settings)
        if in_one_file and number:
            ws.append(*records(its_trial), name="events.out.tfevents.00000.host")
        else:
            write(ws, 100 * number, its_trial)
        between()


in_files_or_one = pytest.mark.parametrize("in_one_file", [False, True], ids=["files", "one file"])


@in_files_or_one
@pytest.mark.parametrize("settings", [arguments, hparams])
def test_trials_in_one_folder_are_runs(ws, in_one_file, settings):
    write_trials(ws, in_one_file, settings, between=lambda: reload(ws))
    assert results(ws) == THREE
    assert ws.count("scalars") == ws.count("all_scalars") == 30
    assert ws.column("SELECT started_time - ? FROM Runs ORDER BY 1", BEGAN) == [0, 100, 200]
    best = dbimport.open(ws.db).runs(min="loss").iloc[0]
    assert (best.run, best.lr) == ("run@1", 1)


def test_settings_may_follow_their_trial(ws):
    parts = [curve(falling((n + 1) / 4), 100 * n) + hparams(100 * n + 50, lr=n + 1) for n in range(3)]
    write(ws, 0, *parts)
    reload(ws)
    assert results(ws) == THREE


@in_files_or_one
def test_what_was_said_of_a_run_stays_with_its_job(ws, in_one_file):
    def annotate():
        ws.reload()
        if ws.count("Runs") == 1:
            dbimport.open(ws.db).annotate(run="run", label="first", note="words", set={"mine": 1})
            dbimport.open(ws.db).rename_run("run", "baseline")

    write_trials(ws, in_one_file, between=annotate)
    assert results(ws) == [("baseline", 1, 0.25), ("run", 3, 0.75), ("run@2", 2, 0.5)]
    assert ws.column("SELECT run FROM labels UNION ALL SELECT run FROM notes") == ["baseline"] * 2
    assert ws.column("SELECT run FROM settings WHERE name = 'mine'") == ["baseline"]


def test_a_job_that_has_only_logged_its_settings_is_not_credited_with_the_results_before(ws):
    write(ws, 0, trial(0, 1, 0.25))
    path = write(ws, 100, arguments(100, lr=2, seed=1))
    reload(ws)
    assert results(ws) == [("run@1", 1, 0.25)]
    dbimport.open(ws.db).annotate(run="run@1", label="kept")
    ws.append(*records(curve([0.125, 0.0625], 100, first=10)), name=path.name)  # it goes on, at another rate
    reload(ws)
    assert results(ws) == [("run", 2, 0.0625)]
    assert ws.rows("SELECT run, label FROM labels") == [("run", "kept")]


def test_each_job_may_have_several_writers(ws):
    for number in range(2):
        at = 100 * number
        write(ws, at, curve([number, number + 1], at, "accuracy", every=5))
        write(ws, at + 1, trial(at + 1, number + 1, (number + 1) / 4))
        reload(ws)
    assert ws.rows("SELECT run, last_value FROM scalar_summary WHERE tag = 'accuracy' ORDER BY 2") == [
        ("run@1", 1),
        ("run", 2),
    ]


def test_an_earlier_job_takes_no_settings_file_that_contradicts_it(ws):
    write_trials(ws, False)
    ws.write(b"lr: 3\nwidth: 30\n", name="config.yaml")
    ws.write(b"dataset: mine\n", name="config.yaml", run=".")
    reload(ws)
    assert [row[1] for row in results(ws, "width")] == [30, None, None]
    assert [row[1] for row in results(ws, "dataset")] == ["mine"] * 3


def test_a_rerun_hides_all_of_the_attempt_before(ws):
    write(ws, 0, curve(falling(1), 0), curve([0.91], 20, "test/acc", first=9))
    reload(ws)
    write(ws, 500, curve(falling(2, 4), 500))
    reload(ws)
    assert ws.rows("SELECT tag, count FROM scalar_summary") == [("loss", 4)]
    assert ws.count("all_scalars") == 15
    assert dbimport.open(ws.db).runs(max="test/acc")["max(test/acc)"].isna().all()


def test_running_a_probe_again_does_not_hide_the_training(ws):
    write(ws, 0, curve(falling(1), 0))
    for at in (100, 200):
        write(ws, at, curve(falling(1, 20), at, "probe"))
    reload(ws)
    assert ws.rows("SELECT tag, count FROM scalar_summary ORDER BY tag") == [("loss", 10), ("probe", 20)]


def test_a_second_fit_resets_its_batches_and_hides_nothing(ws):
    write(ws, 0, curve(falling(1, 5), 0, "epoch_loss"), curve(falling(1, 20), 0, "batch_loss"))
    reload(ws)
    write(ws, 100, curve(falling(1, 3), 100, "epoch_loss", first=5), curve(falling(1, 12), 100, "batch_loss"))
    reload(ws)
    assert ws.rows("SELECT tag, count FROM scalar_summary ORDER BY tag") == [("batch_loss", 32), ("epoch_loss", 8)]


def test_a_counter_shows_that_the_steps_were_reset(ws):
    write(ws, 0, curve(falling(1, 100), 0), curve(range(100), 0, "global_step"))
    write(ws, 500, curve([1.5] * 50, 500), curve(range(100, 150), 500, "global_step"))
    reload(ws)
    db = dbimport.open(ws.db)
    assert db.runs(min="loss")["min(loss)"].tolist() == [1]
    assert db.scalars("loss", x="global_step").x.tolist() == list(range(150))


def test_a_sparse_tag_that_is_done_again_after_an_early_checkpoint_is_hidden(ws):
    write(ws, 0, curve(falling(1, 90), 0), curve([2], 40, "val", first=40), curve([1], 80, "val", first=80))
    write(ws, 500, curve(falling(1, 70), 500, first=20), curve([3, 4], 520, "val", first=40, every=40))
    reload(ws)
    assert ws.column("SELECT value FROM scalars WHERE tag = 'val'") == [3, 4]


def write_side_by_side(ws, count=4):
    for number in range(count):
        write(ws, number, curve(falling(number + 1, 50), number))


def test_files_side_by_side_are_left_out_until_split_or_averaged(ws):
    write_side_by_side(ws)
    reload(ws)
    db = dbimport.open(ws.db)
    for found in (db.table("loss"), db.runs(min="loss"), db.groups("loss")):
        assert any("split" in each and "--repeats mean" in each for each in found.attrs["warnings"])
    assert (db.table("loss").n[0], db.groups("loss").empty, db.runs(min="loss")["min(loss)"][0]) == (0, True, None)
    assert db.table("loss", repeats="mean")[["n", "mean"]].values.tolist() == [[1, 2.5]]

    db.annotate(run="run", set={"algo": "ppo"})
    assert db.split(run="run", dry_run=True)[0]["runs"] == ["run@1", "run@2", "run@3", "run"]
    assert ws.count("Runs") == 1
    assert "Made 4 runs" in ws.command("split", "-r", "run").stderr
    assert db.table("loss", rows="algo")[["n", "mean"]].values.tolist() == [[4, 2.5]]

    write_side_by_side(ws, 5)
    ws.append(*records(curve([7], 60, first=50)), name="events.out.tfevents.00000.host")
    ws.reload()
    assert [row[2] for row in results(ws)] == [5, 7, 2, 3, 4]
    db.join(run="run*", name="run")
    db.annotate(run="run", unset="algo")
    assert logs.dump(ws.db, VIEWS) == ws.clean_import(VIEWS)


def test_ranks_that_log_the_same_values_count(ws):
    for number in range(2):
        write(ws, number, curve(falling(1), number))
    ws.reload()
    assert dbimport.open(ws.db).table("loss")[["n", "mean"]].values.tolist() == [[1, 1]]


@in_files_or_one
@pytest.mark.parametrize("shards", [None, 3])
def test_jobs_follow_their_directory(ws, in_one_file, shards):
    write_trials(ws, in_one_file)
    ws.append(logs.image(b"png", wall_time=BEGAN + 250), name=max(path.name for path in (ws.logs / "run").iterdir()))
    ws.reload(shards=shards, link="images")
    db = dbimport.open(ws.db)
    db.annotate(run="run@1", label="best")
    for old, new in [("run", "a"), ("a", "b"), ("b", "c")]:
        (ws.logs / old).rename(ws.logs / new)
        ws.reload()
        assert db.runs(last="loss").run.tolist() == [f"{new}@1", f"{new}@2", new]
    assert db.runs(where='label("best")').run.tolist() == ["c@1"]
    assert [blob.data for blob in db.blobs()] == [b"png"]
    shutil.rmtree(ws.logs / "c")
    ws.reload()
    assert db.runs().missing.all()


@in_files_or_one
@pytest.mark.parametrize("name", ["run@1", "run"])
def test_one_job_can_be_removed_readmitted_and_handed_over(ws, in_one_file, name):
    write_trials(ws, in_one_file)
    ws.reload()
    db = dbimport.open(ws.db)
    others = [row for row in THREE if row[0] != name]
    db.export(ws.path / "one.db", run=name)
    assert logs.query(ws.path / "one.db", "SELECT run, count FROM scalar_summary") == [(name, 10)]
    for bring_back in (lambda: db.readmit(run=name), lambda: dbimport.merge(ws.path / "one.db", ws.db)):
        db.remove(run=name)
        ws.reload()
        assert results(ws) == others
        bring_back()
        ws.reload()
        assert (results(ws), ws.count("all_scalars")) == (THREE, 30)
    dbimport.reload(ws.logs, ws.path / "one.db")
    assert logs.query(
        ws.path / "one.db", "SELECT max(count), count(DISTINCT last_value) = count(*) FROM scalar_summary"
    ) == [(10, 1)]


def test_a_file_of_trials_is_pruned_and_read_again_exactly_once(ws):
    pictures = [[(at + 5, logs.image(b"%d" % at, wall_time=BEGAN + at + 5))] for at in (0, 100, 200)]
    path = write(ws, 0, trial(0, 1, 0.25), pictures[0])
    ws.reload(skip="images")
    dbimport.open(ws.db).prune("scalars", keep_last=2)
    ws.append(*records(trial(100, 2, 0.5), trial(200, 3, 0.75), *pictures[1:]), name=path.name)
    whole = path.read_bytes()
    path.write_bytes(logs.flip(whole, whole.index(curve(falling(0.5), 100)[4][1]) + 20))
    ws.reload()
    assert (results(ws), ws.count("scalars")) == (THREE, 3 + 9 + 10)
    path.write_bytes(whole)
    ws.reload(skip="none")
    assert (results(ws), ws.count("all_scalars")) == (THREE, 3 + 10 + 10)
    assert ws.column("SELECT step FROM scalars WHERE run = 'run@2' ORDER BY seq") == list(range(10))
    assert ws.rows("SELECT run, data FROM blobs ORDER BY data") == [("run@1", b"0"), ("run@2", b"100"), ("run", b"200")]


def test_a_new_job_in_a_pieces_directory_leaves_the_joined_run_alone(ws):
    write(ws, 0, trial(0, 1, 0.5), run="job/0")
    write(ws, 100, arguments(100, lr=1, seed=1), curve([0.5, 0.25], 100, first=10), run="job/1")
    ws.reload()
    dbimport.open(ws.db).join(run="job/*", name="job")
    write(ws, 200, trial(200, 2, 0.75), run="job/1")
    ws.reload()
    assert results(ws) == [("job", 1, 0.25), ("job/1", 2, 0.75)]


def write_sweep_as_versions(ws, seeds):
    for number, seed in enumerate(seeds):
        write(
            ws, 100 * number, hparams(100 * number, seed=seed), curve(falling(number), 100 * number), run=f"a/v{number}"
        )


@pytest.mark.parametrize(("seeds", "reason"), [([0, 1], "differ in seed"), ([0, 0], "each begin at the start")])
def test_join_refuses_what_is_not_one_job(ws, seeds, reason):
    write_sweep_as_versions(ws, seeds)
    ws.reload()
    db = dbimport.open(ws.db)
    for how in ({"regex": r"(a)/v\d"}, {"run": "a/*", "name": "a"}):
        with pytest.raises(dbimport.UsageError, match=reason):
            db.join(**how)
    assert db.join(regex=r"(a)/v\d", force=True)[0]["hidden"] == 10
    write_sweep_as_versions(ws, [*seeds, 0])
    ws.reload()
    assert db.runs().run.tolist() == ["a", "a/v2"]


def test_a_remembered_rule_stops_at_the_first_other_job(ws):
    write_sweep_as_versions(ws, [0])
    ws.reload()
    dbimport.open(ws.db).join(regex=r"(a)/v\d")
    write(ws, 100, run="a/v1")
    ws.reload()
    assert ws.count("pieces") == 2
    write_sweep_as_versions(ws, [0, 0])
    ws.reload()
    write(ws, 200, curve([1, 2], 200, first=10), run="a/v2")  # which goes on from v1
    ws.reload()
    assert ws.rows("SELECT run, count FROM scalar_summary ORDER BY run") == [("a", 10), ("a/v1", 10), ("a/v2", 2)]


def test_a_tag_whose_step_is_a_clock_neither_stops_a_join_nor_is_hidden(ws):
    for number, first in enumerate((0, 49)):
        at = 100 * number
        write(
            ws,
            at,
            curve(falling(1, 50), at, first=first),
            curve(falling(1, 50), at, "a/time", every=3),
            run=f"v{number}",
        )
    ws.reload()
    db = dbimport.open(ws.db)
    assert [each["pieces"] for each in db.join(suggest=True)] == [["v0", "v1"]]
    assert db.join(run="v*", name="job")[0]["hidden"] == 1


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.matrix(4)
def test_random_histories_give_their_jobs_however_they_are_imported(ws, seed):
    rng = random.Random(seed)
    jobs = []  # the rate of each, and its shown values by step
    pending = {}
    for number in range(6):
        at = 100 * number
        kind = rng.choice(["new", "new here", "again", "resumed"]) if jobs else "new"
        if kind.startswith("new"):
            jobs.append((len(jobs) + 1, {}))
        lr, shown = jobs[-1]
        first = rng.randint(4, max(shown)) if kind == "resumed" else 0
        values = [rng.randrange(1, 99) for _ in range(rng.randint(6, 12))]
        for step in [step for step in shown if step >= first]:
            del shown[step]
        shown.update(enumerate(values, first))
        if kind != "new here":
            pending[f"events.out.tfevents.{rng.random()}"] = [logs.version(BEGAN + at)]
        list(pending.values())[-1].extend(records(hparams(at, lr=lr), curve(values, at, first=first)))
    while pending:
        name = rng.choice(list(pending))
        count = rng.randint(1, 12)
        ws.append(*pending[name][:count], name=name)
        pending[name] = pending[name][count:]
        pending = {name: rest for name, rest in pending.items() if rest}
        ws.reload()
    assert logs.dump(ws.db, VIEWS) == ws.clean_import(VIEWS)
    for number, (lr, shown) in enumerate(jobs, 1):
        run = "run" if number == len(jobs) else f"run@{number}"
        assert ws.rows("SELECT step, value FROM scalars WHERE run = ? ORDER BY step", run) == sorted(shown.items())
        assert ws.column("SELECT value FROM settings WHERE run = ?", run) == [lr]

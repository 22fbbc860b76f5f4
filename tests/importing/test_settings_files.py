import json
import math
import os
import random
import shutil
import time

import pytest

import dbimport
from dbimport.importing.config import ImportConfig
from dbimport.importing.importer import Importer
from dbimport.importing.requests import Request
from dbimport.logdirs.location import Pace, Wanted
from dbimport.store import connection
from tests import logs, seams


def put(ws, path, text):
    folder, name = os.path.split(path)
    return ws.write(text.encode(), run=folder, name=name)


def settings(ws, run="run"):
    """By name, with their origins. The view and the library must agree."""
    assert_view_equals_library(ws.db)
    return {name: rest for name, *rest in ws.rows("SELECT name, value, origin FROM settings WHERE run = ?", run)}


def assert_view_equals_library(db):
    rows = json.loads(exported(db))
    in_library = [tuple(int(cell) if isinstance(cell, bool) else cell for cell in row.values()) for row in rows]
    assert sorted(logs.query(db, "SELECT * FROM settings"), key=repr) == sorted(in_library, key=repr)


def exported(db):
    path = f"{db}.json"
    dbimport.open(db).export(path, kind="settings")
    with open(path) as file:
        return file.read()


def test_the_higher_origin_and_the_nearer_file_win(ws):
    run = "top/a/b/c/name=1,file=1"
    text = logs.text('{"text": 3, "hp": 3}', tag="args/text_summary")
    ws.write(text, logs.hparams({"hp": 4, "user": 4}), run=run)
    put(ws, f"{run}/args.json", '{"file": 2, "text": 2, "near": 0}')
    put(ws, "top/a/.hydra/config.yaml", "{near: 3, far: 3}")
    put(ws, "top/config.yaml", "too_far: 4")
    (ws.path / "config.yaml").write_text("outside: 1")
    ws.write(logs.scalar(0), run="shallow")
    ws.reload()
    dbimport.open(ws.db).annotate(run=run, set={"user": 5})
    assert settings(ws, run) == {
        "user": [5, "user"],
        "hp": [4, "hparams"],
        "text": [3, "args/text_summary"],
        "file": [2, f"{run}/args.json"],
        "near": [0, f"{run}/args.json"],
        "far": [3, "top/a/.hydra/config.yaml"],
        "name": [1, "name"],
    }
    assert settings(ws, "shallow") == {} and ws.count("hparams") == 2


def test_every_type_is_kept(ws):
    ws.write(logs.scalar(0))
    put(ws, "run/config.yaml", "{a: 1e-3, b: true, c: '1', d: null, e: [1, x], f: .inf, g: .nan, h: -.inf, é\"x: 2.0}")
    ws.reload()
    assert ws.rows("SELECT name, value, type FROM settings ORDER BY name") == [
        ("a", 0.001, "number"),
        ("b", 1, "bool"),
        ("c", "1", "string"),
        ("d", None, "null"),
        ("e", '[1, "x"]', "json"),
        ("f", math.inf, "number"),
        ("g", None, "number"),
        ("h", -math.inf, "number"),
        ('é"x', 2, "number"),
    ]
    assert_view_equals_library(ws.db)
    assert math.isnan(dbimport.open(ws.db).runs().g[0])


def test_no_key_is_lost_to_a_neighbour(ws):
    ws.write(logs.text('{"n": 1}', tag="args/text_summary"), logs.text('{"n": 2}', tag="model_config/text_summary"))
    put(ws, "run/params/agent.yaml", "{seed: 1, device: cpu}")
    put(ws, "run/params/env.yaml", "{seed: 2, device: cpu}")
    ws.reload()
    values = {name: value for name, (value, _) in settings(ws).items()}
    assert values == {"seed": 1, "env.seed": 2, "device": "cpu", "n": 1, "model_config.n": 2}
    put(ws, "run/params/agent.yaml", "{seed: 2}")
    ws.reload()
    assert "env.seed" not in settings(ws)


def test_a_file_that_is_edited_broken_mended_and_deleted(ws):
    ws.write(logs.scalar(0))
    path = put(ws, "run/config.yaml", "lr: 1\nold: 1")
    ws.reload()
    path.write_text("lr: 2\n")
    ws.reload()
    assert settings(ws) == {"lr": [2, "run/config.yaml"]}

    path.write_text("lr: 3\nx: a: b\n")
    ws.append(logs.scalar(1))
    result = ws.command("reload", ws.logs)
    assert result.returncode == 0 and "config.yaml: line 2: it is not valid YAML" in result.stderr
    assert ws.problems() == [("run/config.yaml", None, "bad-settings")] and ws.steps() == [0, 1]
    assert settings(ws)["lr"][0] == 2 and ws.reload().problem_count == 0
    assert "line 2" in ws.command("status").stdout

    path.write_text("lr: 4\n")
    ws.reload()
    path.unlink()
    ws.write(logs.scalar(0), run="run/later")
    ws.reload()
    assert settings(ws)["lr"][0] == 4 and not ws.problems() and settings(ws, "run/later") == {}


def test_files_that_cannot_be_read_are_problems_and_nothing_more(ws):
    ws.write(logs.scalar(0))
    os.mkfifo(ws.logs / "run/config.yaml")
    os.symlink("nowhere", ws.logs / "run/args.yaml")
    os.truncate(put(ws, "run/opt.json", ""), 17 << 20)
    put(ws, "run/hyp.yaml", "a: 1")

    def refuse(directory, name):
        if name == "hyp.yaml":
            raise PermissionError(13, "Permission denied")

    report = seams.reload(ws, open_location=seams.intercepting(refuse))
    assert report.complete and report.points == 1 and len(ws.problems()) == 4
    ws.reload()
    assert settings(ws) == {"a": [1, "run/hyp.yaml"]} and len(ws.problems()) == 3


def test_an_unchanged_file_is_not_opened_and_a_shared_one_once(ws):
    opened = []
    spy = seams.intercepting(lambda directory, name: opened.append(name))
    for run in "ab":
        ws.write(logs.scalar(0), run=run)
    path = put(ws, "config.yaml", "lr: 1")
    logs.eventually(
        lambda: (
            Request.parse(ws.logs)
            .address.open()
            .scan((), None, Wanted(settings=()))
            .settings_files["config.yaml"]
            .stamp
        )
    )
    own = connection.connect(ws.db)
    importer = Importer(lambda: own, ImportConfig(open_location=spy))
    importer.add(Request.parse(ws.logs))
    pace = Pace(0.01, 0.01)
    for _ in range(3):
        importer.step(pace)
    seams.reload(ws, open_location=spy)
    assert opened.count("config.yaml") == 1

    path.write_text("lr: 2")
    ws.write(logs.scalar(0), run="c")
    logs.eventually(lambda: importer.step(pace) and ws.column("SELECT value FROM settings ORDER BY run") == [1, 1, 2])
    own.close()


def test_further_names_and_skipping_are_remembered(ws):
    ws.write(logs.scalar(0))
    put(ws, "run/config.yaml", "a: 1")
    put(ws, "run/my.cfg", "b: 2")
    put(ws, "conf/x.json", '{"c": 3}')
    ws.reload(skip="settings", settings=["*.cfg", "conf/*.json"])
    ws.reload()
    assert settings(ws) == {}
    assert ws.command("reload", ws.logs, "--skip", "none").returncode == 0
    assert settings(ws) == {"a": [1, "run/config.yaml"], "b": [2, "run/my.cfg"], "c": [3, "conf/x.json"]}
    with pytest.raises(dbimport.UsageError, match="takes a name"):
        ws.reload(settings="../x.yaml")


def test_settings_follow_a_run_that_moves_and_go_with_one_that_is_removed(ws):
    ws.write(logs.scalars(range(3)), run="seed=1")
    put(ws, "seed=1/config.yaml", "lr: 1")
    ws.reload()
    os.rename(ws.logs / "seed=1", ws.logs / "seed=2")
    ws.reload()
    expected = {"seed": [2, "name"], "lr": [1, "seed=2/config.yaml"]}
    assert settings(ws, "seed=2") == expected
    db = dbimport.open(ws.db)
    db.remove(run="seed=2")
    ws.reload()
    assert ws.count("_layers") == ws.count("_run_layers") == ws.count("_settings_files") == 0
    db.readmit()
    ws.reload()
    assert settings(ws, "seed=2") == expected


def test_the_newest_text_summary_counts_and_a_replaced_one_does_not(ws):
    table = "|param|value|\n|-|-|\n|lr|{}|"
    ws.write(logs.text(table.format(2), tag="hyperparameters/text_summary", wall_time=2000), name=logs.OTHER)
    ws.reload()
    ws.write(logs.text(table.format(1), tag="hyperparameters/text_summary"))
    ws.reload()
    assert settings(ws)["lr"][0] == 2
    ws.write(logs.scalars(range(50), since=3000), name=logs.OTHER)
    ws.reload()
    assert settings(ws)["lr"][0] == 1


def test_the_phases_of_one_job_are_not_seeds_of_each_other(ws):
    for job in ("1", "2"):
        put(ws, f"{job}/config.yaml", "lr: 1")
        for phase in ("train", "validation"):
            ws.write(logs.scalar(0), run=f"{job}/{phase}")
        ws.write(logs.scalar(0, tag="other"), run=f"sweep/seed{job}")
    put(ws, "sweep/config.yaml", "lr: 1")
    ws.reload()
    found = dbimport.open(ws.db).groups(group_by="lr")[["group", "n"]].values.tolist()
    assert found == [["lr=1", 2], ["lr=1,train", 2], ["lr=1,validation", 2]]


@pytest.mark.parametrize("seed", range(8))
def test_the_view_equals_the_library_for_any_tree_of_runs_in_a_file_or_in_shards(ws, seed):
    dice = random.Random(seed)
    folders = ["a", "b", "x=1", "1700000000.5", "1700000009.25", "170.5"]
    runs = sorted({"/".join(dice.choices(folders, k=dice.randrange(4))) or "." for _ in range(40)})
    for number, run in enumerate(runs):
        ws.write(logs.version(number + 1), logs.scalars(range(dice.randrange(3))), run=run)
        if dice.random() < 0.4:
            ws.append(logs.hparams({dice.choice("xyz"): number, "w": dice.choice([True, "s", 0.5])}), run=run)
        if dice.random() < 0.2:
            put(ws, f"{run}/{dice.choice(['args', 'config'])}.yaml", f"{dice.choice('xyz')}: {-number}")
    shards = ws.path / "shards"
    for _ in range(2):
        ws.reload()
        dbimport.reload(ws.logs, shards, name="exp", shards=3)
        assert_view_equals_library(ws.db)
        assert exported(shards) == exported(ws.db)
        for run in dice.sample(runs, 5):
            (ws.logs / run / logs.FILE).unlink(missing_ok=True)
    dbimport.merge(shards, ws.path / "merged.db")
    assert exported(ws.path / "merged.db") == exported(ws.db)
    assert_view_equals_library(ws.path / "merged.db")


def test_an_archive_has_its_settings_too(ws):
    ws.write(logs.scalar(0))
    put(ws, "run/config.yaml", "lr: 1")
    dbimport.reload(shutil.make_archive(ws.path / "packed", "gztar", ws.logs), ws.db)
    assert settings(ws) == {"lr": [1, "run/config.yaml"]}


def test_the_table_for_people_shows_what_varies_and_fits(ws):
    for run in range(3):
        ws.write(logs.version(), run=f"r{run}")
        varying = {f"some_long_name_{number}": run for number in range(20)}
        put(ws, f"r{run}/config.json", json.dumps({"lr": run, "same": 1, "dir": "/x" * 50 + str(run), **varying}))
    ws.reload()
    result = ws.command("runs", env=os.environ | {"COLUMNS": "80"})
    header = result.stdout.split("\n")[0].split()
    assert max(map(len, result.stdout.splitlines())) <= 80 and "lr" in header and "same" not in header
    assert "1 setting that all these runs share" in result.stderr and "for lack of room" in result.stderr
    assert ws.command("runs", "--columns", "same,lr").stdout.split("\n")[0].split()[-2:] == ["same", "lr"]
    assert {"same", "dir", "some_long_name_19"} < json.loads(ws.command("runs", "--json").stdout)[0].keys()


def test_status_shows_the_remembered_names(ws):
    ws.reload(settings="*.cfg")
    assert dbimport.open(ws.db).status()["sources"][0]["settings"] == ["*.cfg"]
    assert "--settings *.cfg" in ws.command("status").stdout


def start_job(ws, run, name=logs.FILE):
    """It writes a moment after any settings file that is there."""
    path = ws.write(logs.version(time.time()), logs.scalar(0), run=run, name=name)
    os.utime(path, (time.time() + 1, time.time() + 1))
    return path


def rates(ws):
    return ws.rows("SELECT run, value FROM settings WHERE name = 'lr' ORDER BY run")


@pytest.mark.parametrize("second_name", ["config.yaml", "config.yml"])
def test_a_shared_file_that_is_overwritten_leaves_earlier_jobs_their_values(ws, second_name):
    first = put(ws, "config.yaml", "lr: 0.1")
    os.utime(start_job(ws, "finished"), (1e9, 1e9))
    ws.write(logs.version(time.time() - 3600), run="going")
    ws.reload()

    first.unlink()
    put(ws, second_name, "lr: 0.52")
    start_job(ws, "next")
    os.utime(ws.append(logs.scalar(1), run="going"), (2e9, 2e9))
    ws.reload()
    assert rates(ws) == [("finished", 0.1), ("going", 0.1), ("next", 0.52)]
    start_job(ws, "finished", logs.OTHER)
    ws.reload()
    assert rates(ws) == [("finished", 0.52), ("going", 0.1), ("next", 0.52)]


def test_an_emptied_file_keeps_its_values_and_a_renamed_one_yields(ws):
    ws.write(logs.scalar(0))
    first = put(ws, "run/config.yaml", "lr: 1")
    ws.reload()
    first.write_bytes(b"")
    ws.reload()
    assert settings(ws) == {"lr": [1, "run/config.yaml"]}
    first.unlink()
    put(ws, "run/config.yml", "lr: 2")
    ws.reload()
    assert settings(ws) == {"lr": [2, "run/config.yml"]}


def test_a_link_that_leads_out_of_the_logs_is_read_only_if_it_is_named(ws):
    outside = put(ws, "../private/config.yaml", "lr: 9")
    for run in ("file", "folder", "inside", "../elsewhere"):
        ws.write(logs.scalar(0), run=run)
    (ws.logs / "file/config.yaml").symlink_to(outside)
    (ws.logs / "folder/.hydra").symlink_to(outside.parent)
    (ws.logs / "inside/config.yaml").symlink_to(put(ws, "base.txt", "lr: 1"))
    (ws.logs / "linked").symlink_to(put(ws, "../elsewhere/config.yaml", "lr: 2").parent)
    ws.reload()
    assert rates(ws) == [("inside", 1), ("linked", 2)]
    assert sorted(ws.column("SELECT file FROM problems")) == ["file/config.yaml", "folder/.hydra/config.yaml"]
    ws.reload(settings="config.yaml")
    assert rates(ws) == [("file", 9), ("folder", 9), ("inside", 1), ("linked", 2)]

"""One question has one answer, whoever asks it. And each rule has one home."""

import json
import math
import random
import re

import numpy as np
import pytest

import dbimport
from dbimport.board.runs_tab import tables
from dbimport.board.runs_tab.page import Page
from dbimport.board.runs_tab.views import View
from dbimport.store.read import snapshot
from tests import logs

ODD = [math.nan, math.inf, -math.inf]


def write_sweep(ws, dice):
    """Returns the values that each run shows, in written order. All end at step 40."""
    shown = {}
    for number in range(6):
        steps = sorted(dice.choices(range(1, 40), k=dice.randint(3, 30)))
        points = [
            (step, dice.choice(ODD) if dice.random() < 0.1 else dice.randint(2, 999) / 8) for step in [*steps, 40]
        ]
        run = f"r{number}"
        if number % 2:  # it was resumed, and what it had logged from then on is hidden
            ws.write(logs.scalar(41, -5, wall_time=10), logs.scalar(42, 5000, wall_time=11), run=run, name=logs.OTHER)
        ws.write(logs.version(100 + number), *(logs.scalar(*point) for point in points), run=run)
        shown[run] = [value for _, value in points]
    return shown


def finite(pairs):
    return {
        run: value for run, value in pairs if value is not None and not isinstance(value, dict) and math.isfinite(value)
    }


@pytest.mark.parametrize("shards", [None, 3])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.matrix(4)
def test_every_way_to_ask_gives_one_answer(ws, seed, shards):
    shown = write_sweep(ws, random.Random(seed))
    ws.reload(shards=shards)
    db = dbimport.open(ws.db)
    references = {
        "min": lambda values: min(filter(math.isfinite, values), default=None),
        "max": lambda values: max(filter(math.isfinite, values), default=None),
        "last": lambda values: values[-1],
    }
    for which, reference in references.items():
        column = f"{which}(loss)"
        expected = finite((run, reference(values)) for run, values in shown.items())
        printed = json.loads(ws.command("runs", f"--{which}", "loss", "--json").stdout)
        with snapshot.take(ws.db) as state:
            page = Page(ws.db, state, {run.name: run for run in state.runs()})
            in_tab = tables.table(page, View(json.dumps({"metrics": [[which, "loss"]]})))
        answers = {
            "command": [(row["run"], row[column]) for row in printed],
            "library": db.runs(**{which: "loss"})[["run", column]].values,
            "every point": db.runs(**{which: "loss"}, steps=(0, 99))[["run", column]].values,
            "table": db.table("loss", rows="run", value=which)[["run", "mean"]].values,
            "sql": db.sql(f"SELECT run, {which}_value FROM scalar_summary").values,
            "tab": zip(in_tab["runs"], in_tab["metrics"][0]["values"], strict=True),
        }
        if which == "last":
            answers["diff"] = db.diff("r*").iloc[0][list(shown)].items()
        for way, pairs in answers.items():
            assert finite(pairs) == expected, (which, way)
        for value in expected.values():
            equal = {run for run in expected if expected[run] == value}
            assert set(db.runs(where=f"{column} = {value}").run) == equal


def test_only_one_folder_knows_how_scalars_are_stored():
    package = logs.ROOT / "dbimport"
    knowing = {
        path.parent.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if re.search(r'(FROM |JOIN |INTO |UPDATE |")(\w+\.)?_(points|packs|segments|tag_segments)\b', path.read_text())
    }
    assert knowing == {"store/scalars"}


@pytest.fixture
def db(ws):
    for run, lr in (("a", 1), ("b", 1), ("c", 2)):
        settings = logs.hparams({"lr": lr, "opt": "sgd", "out": f"/scratch/{run}/models"})
        ws.write(settings, logs.scalar(1, lr), logs.scalar(1, lr, "train/xent"), run=run)
    ws.reload()
    return dbimport.open(ws.db)


def test_lists_take_commas_unless_a_name_has_them(ws, db):
    assert db.table("loss", rows="lr,opt").equals(db.table("loss", rows=["lr", "opt"]))
    assert set(db.scalars("loss,train/*", run="a,c").run) == {"a", "c"}
    db.annotate(run="a", label="good,final")
    assert ws.column("SELECT label FROM labels") == ["final", "good"]
    db.rename_run("c", "a,b")
    assert db.runs(run="a,b").run.tolist() == ["a,b"]
    with pytest.raises(dbimport.NoMatchError):
        db.remove(run="a*,c*")


@pytest.mark.parametrize("command", ["table", "tags", "runs", "export"])
def test_a_tag_is_an_argument_or_an_option(ws, db, command):
    assert ws.command(command, "loss").stdout == ws.command(command, "-t", "loss").stdout != ""


@pytest.mark.parametrize("question", [("runs",), ("tags",), ("table", "loss"), ("diff", "a", "c"), ("sql", "SELECT 1")])
def test_every_table_has_every_format(ws, db, question):
    for form, start in {"markdown": "| ", "latex": "% Needs", "json": "[{", "text": ""}.items():
        printed = ws.command(*question, "--format", form).stdout
        assert printed.startswith(start) and printed == getattr(db, question[0])(*question[1:], format=form) != ""


def test_what_says_nothing_of_a_run_is_left_out_unless_asked_for(db):
    assert db.tags().tag.tolist() == ["loss", "train/xent"] and len(db.tags("_hparams_/*")) == 1
    assert "/scratch" not in db.runs(format="text") and "/scratch" in db.runs(columns="out", format="text")


def test_a_result_carries_its_warnings_and_all_know_a_loss(db):
    assert "differ in lr" in db.groups("loss").attrs["warnings"][0]
    assert "Lower train/xent" in db.table("train/xent", rows="lr", format="text")


@pytest.mark.parametrize(
    "arguments", [{"limit": "3"}, {"run": 5}, {"where": 1}, {"descending": "no"}, {"format": "x"}, {"sort": ["lr"]}]
)
def test_an_argument_of_the_wrong_type_is_wrong_usage(db, arguments):
    assert len(db.runs(limit=np.int64(2), descending=np.True_)) == 2
    with pytest.raises(dbimport.UsageError, match=next(iter(arguments))):
        db.runs(**arguments)

"""What each kind of metric file gives."""

import random

import numpy as np
import pytest

from dbimport.metric_files import csv_files, lines
from dbimport.metric_files.lines import Content, Position
from tests.metric_files.writing import OLD, json_lines, messages, mlflow_run, points, put, runs, trainer_state

CLEAN = "epoch,loss,step,acc\n0,0.5,9,\n0,,9,0.125\n1,2.5e-05,1000,\n"
CLEAN_POINTS = [
    ("acc", 9, 0.125),
    ("epoch", 9, 0),
    ("epoch", 9, 0),
    ("epoch", 1000, 1),
    ("loss", 9, 0.5),
    ("loss", 1000, 2.5e-05),
]
RESULT = {"loss": 0.5, "done": False, "pid": 7, "date": "x", "config": {"lr": 1}, "timestamp": OLD}


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("results.csv", "    epoch,  train/box_loss\n        1,           1.5\n", [("train/box_loss", 1, None, 1.5)]),
        ("results.csv", "epoch,time\n1,12.5\n", [("time", 1, None, 12.5)]),
        ("progress.csv", 'a/b,time/total_timesteps,note\n3,64,"x, y"\n', [("a/b", 64, None, 3)]),
        ("progress.csv", 'x,timesteps_total,training_iteration,a\n"[1\n 2]",,4,5\n', [("a", 4, None, 5)]),
        ("progress.json", json_lines({"time/total_timesteps": 8, "a": 1}), [("a", 8, None, 1)]),
        ("result.json", json_lines(RESULT | {"training_iteration": 2}), [("loss", 2, OLD, 0.5)]),
        ("metrics.json", json_lines({"iteration": 19, "a": {"b": 1}, "c": [1]}), [("a/b", 19, None, 1)]),
        (
            "metrics.jsonl",
            '{"epoch": 1, "a": NaN, "b": "inf", "c": "0.5"}',
            [("a", 1, None, None), ("b", 1, None, np.inf), ("c", 1, None, 0.5)],
        ),
        (
            "METRICS.JSON",
            json_lines({"step": 1, "timestamp": OLD * 10**9, "a": 1, "b": "\u0131nf"}),
            [("a", 1, OLD, 1)],
        ),
        ("scalars.json", json_lines({"step": 5, "epoch": 1}), [("epoch", 5, None, 1)]),
        (
            "trainer_state.json",
            trainer_state([5], last=[{"eval_loss": 3, "test_f1": 1, "step": 5}]),
            [
                ("eval/loss", 5, None, 3),
                ("test/f1", 5, None, 1),
                ("train/epoch", 5, None, 0.5),
                ("train/loss", 5, None, 0.2),
            ],
        ),
    ],
)
def test_each_usual_name(ws, name, text, expected):
    put(ws, f"a/{name}", text)
    ws.reload()
    assert points(ws, "tag, step, wall_time, value") == expected
    assert (runs(ws), messages(ws)) == (["a"], [])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,,\r\n",
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Monday's run,,,\n" + CLEAN,
        "# a comment\n\n" + CLEAN.replace("e-05", "E-05").replace("1000", "1.00E+03").replace(",,", ",NA,"),
        "".join('"' + line.replace(",", '","').replace(".", ",") + '"\n' for line in CLEAN.splitlines()),
        "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_file_that_was_saved_again_gives_the_same_points_once(ws, text):
    put(ws, "a/metrics.csv", CLEAN)
    ws.reload()
    put(ws, "a/metrics.csv", text, still=True)
    put(ws, "b/metrics.csv", text, still=True)
    ws.reload()
    assert points(ws) == [(run, *point) for run in "ab" for point in CLEAN_POINTS]
    assert (ws.count("all_scalars"), messages(ws)) == (12, [])


@pytest.mark.parametrize(
    "line, cause, kept",
    [
        ("2,3", "has 2 cell(s), where the header has 3", []),
        ('2,"3,4', "has a stray quote", []),
        ("2.5,3,4", "has no step", []),
        ("mean,3,4", "has no number under 'step'", []),
        ("2,hunter2,4", "has no number under 'a'", [2]),
        ('2,"1,234",4', "has a number under 'a' whose spelling is ambiguous", [2]),
        ("2,#NUM!,4", "has a number under 'a' whose spelling is ambiguous or lost", [2]),
        pytest.param("2," + "9" * (3 << 20), "is longer than the limit of 1 MiB", [], id="long"),
    ],
)
def test_a_bad_line_costs_no_other(ws, line, cause, kept):
    put(ws, "a/metrics.csv", f"step,a,b\n1,1,1\n{line}\n3,1,1\n")
    ws.reload()
    assert ws.column("SELECT step FROM scalars WHERE tag = 'b' ORDER BY 1") == [1, *kept, 3]
    ((offset, kind, message),) = ws.rows("SELECT byte_offset, kind, message FROM problems")
    assert (offset, kind) == (15, "bad-line") and message.startswith(f"line 3 {cause}")
    assert b"hunter2" not in ws.db.read_bytes()


def test_bad_lines_of_json(ws):
    wide = {str(at): 1 for at in range(10_001)}
    put(ws, "a/metrics.jsonl", json_lines({"step": 1, "a": 1}, [], {"a": 2}, wide) + "[" * 9999 + '\n{"step":2,"a":3}')
    ws.reload()
    assert ws.steps() == [1, 2]
    assert [message.split()[1] for message in messages(ws)] == ["2", "3", "4", "5"]


@pytest.mark.parametrize(
    "data, cause",
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"step" + b",a" * 10_000 + b"\n", "limit of 10,000"),
        (b"x" * (2 << 20), "1 MiB"),
        (b"# step,loss\n0,0.5\n", "where a header should be"),
    ],
    ids=["utf-16", "wide", "long", "headless"],
)
def test_a_file_that_is_refused_is_named_once(ws, data, cause):
    put(ws, "a/metrics.csv", data, still=True)
    first, second = (ws.command("reload", "logs") for _ in range(2))
    assert cause in first.stderr and cause not in second.stderr and cause in messages(ws)[0]


def test_someones_data_is_passed_over(ws):
    put(ws, "a/results.csv", "name,score\nx,1\n")
    put(ws, "b/metrics.json", '{\n  "epoch": 3,\n  "acc": 1\n}\n')
    put(ws, "c/result.json", '[{"image_id": 1}]')
    put(ws, "c/results.csv", "name,value\nepoch,12\nloss,1\n")
    put(ws, "d/metrics/loss", "1 2 3\n")
    put(ws, "e/history.csv", "epoch,loss\n0,1\n")
    ws.reload()
    assert (runs(ws), messages(ws)) == ([], [])


def test_other_trackers_are_named_once(ws):
    for run in "ab":
        put(ws, f"wandb/run-{run}/run-{run}.wandb", "x")
    first, second = (ws.command("reload", "logs") for _ in range(2))
    assert (first.stderr.count("W&B's own files"), second.stderr.count("W&B"), first.returncode) == (1, 0, 0)


def test_named_files_are_remembered_and_need_no_step(ws):
    put(ws, "a/history.csv", "epoch,loss\n4,1\n")
    put(ws, "b/history.csv", "loss\n7\n\n8\n")
    assert ws.command("reload", "logs", "--name", "exp", "--metrics", "hist*.csv").returncode == 0
    put(ws, "b/history.csv", "9\n", mode="ab")
    ws.reload()
    assert points(ws, "run, step, value") == [("a", 4, 1), ("b", 0, 7), ("b", 1, 8), ("b", 2, 9)]


def test_mlflow(ws):
    params = {"lr": "0.001", "model/layers": "[1, 2]", "hf_token": "hunter2hunter2", "opt": "adam"}
    mlflow_run(ws, "0/live", {"train/loss": [3, 2], "step": [7]}, params)
    mlflow_run(ws, "0/deleted", {"loss": [1]}, stage="deleted")
    mlflow_run(ws, ".trash/1/run", {"loss": [1]})
    put(ws, "0/meta.yaml", "name: Default\n")
    put(ws, "0/live/artifacts/results.csv", "epoch,loss\n1,1\n")
    put(ws, "0/models/m-1/meta.yaml", "model_id: m-1\n")
    put(ws, "0/models/m-1/metrics/loss", "1700000000000 1 0 live\n")
    ws.reload()
    assert runs(ws) == ["0/live"]
    expected = [("step", 0, OLD, 7), ("train/loss", 0, OLD, 3), ("train/loss", 1, OLD + 0.5, 2)]
    assert points(ws, "tag, step, wall_time, value") == expected
    settings = {"lr": 0.001, "model.layers": "[1,2]", "opt": "adam", "run_name": "bold-cat"}
    assert {name: str(value).replace(" ", "") for name, value in ws.rows("SELECT name, value FROM settings")} == {
        name: str(value) for name, value in settings.items()
    }
    assert b"hunter2" not in ws.db.read_bytes()


def test_a_grid_is_read_as_its_cells_are():
    dice = random.Random(0)
    spellings = [
        "",
        "",
        "1",
        "-0.0",
        " 2.5 ",
        "nan",
        "-inf",
        "1e400",
        "+.5",
        "0.1234567890123456789",
        "1_0",
        "0x1",
        "-nan",
    ]
    grids = 0
    for _ in range(500):
        text = "a,b,c\n" + "".join(",".join(["1", *dice.choices(spellings, k=2)][::-1]) + "\n" for _ in range(2))
        content = Content("x.csv", len(text), lambda at, size, text=text: text.encode()[at : at + size])
        parser = csv_files.Parser(content)
        (chunk,) = lines.read(content, Position(6, 2))
        if grid := parser._as_a_grid(chunk):
            grids += 1
            first, second = (
                repr(
                    [
                        (row, each.names[at], value)
                        for row, at, value in zip(each.rows, each.columns, each.values, strict=True)
                    ]
                )
                for each in (grid, parser._cell_by_cell(chunk))
            )
            assert first == second
    assert grids > 100


def test_a_column_of_phases_parts_the_tags(ws):
    put(ws, "a/metrics.csv", "step,split,loss\n1,train,1\n1,val,2\n")
    ws.reload()
    assert points(ws, "tag, value") == [("train/loss", 1), ("val/loss", 2)]


def test_a_usual_name_with_another_step_is_named_and_can_be_asked_for(ws):
    put(ws, "a/metrics.csv", "epoch,loss\n5,1\n")
    ws.reload()
    assert runs(ws) == [] and "it has no column 'step'. --metrics takes it" in messages(ws)[0]
    ws.reload(metrics=["metrics.csv"])
    assert (points(ws, "tag, step"), messages(ws)) == ([("loss", 5)], [])

"""Curves and numbers, against a plain reference and through every command."""

import json
import math
import re

import numpy as np
import pytest

import dbimport
from dbimport.series import functions
from tests import logs

BEGAN = 1.7e9
WAIT = 5000


def write_run(ws, rng, run, seed):
    """Gives what its tags show: steps, values and seconds of running. It is resumed once, after a wait in a queue."""
    shown = {}
    files = [[logs.hparams({"size": 1 + seed}, BEGAN - 9)], []]
    for tag, count in (("a", 90), ("b", 25)):
        steps = np.sort(rng.choice(np.arange(1, 300), count, replace=False))
        steps = np.sort(np.append(steps, steps[rng.integers(1, 5)]))  # a repeat
        values = rng.integers(1, 400, len(steps)) / 16
        values[rng.integers(5, 20)] = rng.choice([math.nan, math.inf, 1])
        first = int(np.searchsorted(steps, 200))
        redone = [logs.scalar(int(steps[first]), -5, tag, BEGAN + 200)]
        points = [
            logs.scalar(step, value, tag, BEGAN + step + WAIT * (step >= 200))
            for step, value in zip(steps.tolist(), values, strict=True)
        ]
        files[0] += points[:first] + redone
        files[1] += points[first:]
        shown[tag] = (steps, values)
    for name, records in zip((logs.FILE, logs.OTHER), files, strict=True):
        ws.write(*records, run=run, name=name)
    return shown


def at(curve, x):
    last = dict(zip(*curve, strict=True))
    return np.interp(x, list(last), list(last.values()), left=np.nan, right=np.nan)


def met(operation, dense, sparse):
    steps, values = sparse
    inside = (steps >= dense[0][0]) & (steps <= dense[0][-1])
    return steps[inside], operation(at(dense, steps[inside]), values[inside])


def smoothed(values, weight):
    result, total, count = [], 0, 0
    for value in values:
        if math.isfinite(value):
            total, count = weight * total + (1 - weight) * value, count + 1
        result.append(total / (1 - weight**count) if math.isfinite(value) else value)
    return np.array(result)


def finite(curve):
    return tuple(each[np.isfinite(curve[1])] for each in curve)


def running(extreme, values):
    return [extreme(value for value in values[: end + 1] if math.isfinite(value)) for end in range(len(values))]


def rate(curve, other):
    resumed = min(steps[steps >= 200][0] for steps, _ in (curve, other))
    steps, values = curve
    seconds = np.where(steps >= 200, steps - resumed + 200, steps)
    moves = np.diff(seconds) > 0
    return steps[1:][moves], (np.diff(values) / np.diff(seconds))[moves]


def step_of_staying(steps, values):
    first = values.index(values[-1])
    return steps[first] if len(values) - first >= 3 else math.nan


CURVES = {
    "a + b": lambda a, b, size: met(np.add, a, b),
    "b - a": lambda a, b, size: met(lambda x, y: y - x, a, b),
    "a * b": lambda a, b, size: met(np.multiply, a, b),
    "a / b": lambda a, b, size: met(np.divide, a, b),
    "a - a / 2": lambda a, b, size: (a[0], a[1] - a[1] / 2),
    "-b ^ 2 * size + 1": lambda a, b, size: (b[0], -(b[1] ** 2) * size + 1),
    "2 ^ (b - 1) / max(a)": lambda a, b, size: (b[0], 2 ** (b[1] - 1) / finite(a)[1].max()),
    **{
        f"{name}(a - 2)": lambda a, b, size, name=name: (a[0], getattr(np, name)(a[1] - 2))
        for name in ("exp", "log", "log2", "log10", "sqrt", "abs")
    },
    "smooth(a, 0.9)": lambda a, b, size: (a[0], smoothed(a[1], 0.9)),
    "cummin(a)": lambda a, b, size: (a[0], running(min, a[1])),
    "cummax(b)": lambda a, b, size: (b[0], running(max, b[1])),
    "rate(a)": lambda a, b, size: rate(a, b),
    "either(absent, b, a)": lambda a, b, size: b,
}
NUMBERS = {
    "min(a)": lambda a, b, size: finite(a)[1].min(),
    "max(a - b)": lambda a, b, size: finite(met(np.subtract, a, b))[1].max(),
    "last(b) / size": lambda a, b, size: b[1][-1] / size,
    "mean(a)": lambda a, b, size: finite(a)[1].mean(),
    "count(b)": lambda a, b, size: len(b[0]),
    "last_step(a) - argmax(a)": lambda a, b, size: a[0][-1] - finite(a)[0][finite(a)[1].argmax()],
    "at(a, argmin(b))": lambda a, b, size: at(a, finite(b)[0][finite(b)[1].argmin()]),
    "at(b, 150.5)": lambda a, b, size: at(b, 150.5),
    "tail(a, 100%)": lambda a, b, size: finite(a)[1].mean(),
    "reach(cummax(a), 1000)": lambda a, b, size: math.nan,
    "reach(cummax(a), max(a))": lambda a, b, size: step_of_staying(a[0], running(max, a[1])),
}


def test_the_reference_has_every_function():
    assert set(functions.NAMED) == set(re.findall(r"(\w+)\(", " ".join([*CURVES, *NUMBERS])))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_function_gives_what_numpy_does(ws, seed):
    rng = np.random.default_rng(seed)
    shown = [write_run(ws, rng, f"r{number}", number) for number in range(3)]
    ws.db = ws.path / "db"
    ws.reload(**({"shards": 2} if seed % 3 == 0 else {}))
    db = dbimport.open(ws.db)
    for text, reference in CURVES.items():
        found = db.scalars(text)
        assert set(found.tag) == {text}
        for number, tags in enumerate(shown):
            steps, values = reference(tags["a"], tags["b"], 1 + number)
            own = found[found.run == f"r{number}"]
            assert own.step.tolist() == list(steps), text
            assert own.value.tolist() == pytest.approx(list(values), nan_ok=True), text
    runs = db.runs(show=list(NUMBERS), sort="run")
    cells = db.table(list(NUMBERS), rows="run")
    for text, reference in NUMBERS.items():
        expected = [reference(tags["a"], tags["b"], 1 + number) for number, tags in enumerate(shown)]
        assert runs[text].astype(float).tolist() == pytest.approx(expected, nan_ok=True), text
        counted = [value if math.isfinite(value) else math.nan for value in expected]
        assert cells["mean"][cells.metric == text].astype(float).tolist() == pytest.approx(counted, nan_ok=True), text


@pytest.fixture
def db(ws):
    for number, (tag, best) in enumerate([("val/loss", 1), ("eval/loss", 2), ("val/loss", 3)]):
        time = BEGAN + 100 * number
        ws.write(logs.hparams({"lr": 10.0**-number, "kind": "ab"[number % 2]}, time - 9), run=f"r{number}")
        for step in range(5):
            ws.append(logs.scalar(step, 1 + abs(step - best) + number, tag, time + step), run=f"r{number}")
            ws.append(logs.scalar(step, step, "a - b (raw)", time + step), run=f"r{number}")
            ws.append(logs.scalar(step, step / 8, "acc", time + step) if step % 2 == 0 else b"", run=f"r{number}")
    ws.reload()
    return dbimport.open(ws.db)


def test_a_name_or_a_glob_stays_that(db):
    assert set(db.scalars("a - b (raw)").tag) == set(db.scalars("a - * (raw)").tag) == {"a - b (raw)"}
    assert db.runs(show="max(`a - b (raw)`) * 2")["max(`a - b (raw)`) * 2"].tolist() == [8] * 3
    assert set(db.scalars("acc,exp(acc),either(acc, val/loss)").tag) == {"acc", "exp(acc)", "either(acc, val/loss)"}


def test_what_is_left_out_or_interpolated_is_named(db):
    assert "'r1'. The first never logged 'val/loss'" in db.scalars("val/loss * acc").attrs["warnings"][0]
    ranked = db.runs(show="at(acc, argmin(val/loss))")
    assert ranked.run.tolist() == ["r2", "r0", "r1"] and ranked["at(acc, argmin(val/loss))"][0] == 3 / 8
    assert "interpolated in 2 run(s), the first at step 1" in ranked.attrs["warnings"][0]
    assert "'r1' never logged 'val/loss'" in ranked.attrs["warnings"][1]


def test_a_definition_serves_every_command_and_a_runs_own_tag_wins(ws, db):
    assert ws.command("define", "val/loss", "either(eval/loss, validation/epoch_loss) + 100").returncode == 0
    db.define("best", "min(val/loss)")
    assert json.loads(ws.command("define", "--json").stdout) == db.define() and len(db.define()) == 2
    assert db.runs(min="val/loss")["min(val/loss)"].tolist() == db.runs(sort="best").best.tolist() == [1, 3, 102]
    assert db.runs(where="best * 2 > 5 and (lr + 1) * 2 < 3").run.tolist() == ["r1", "r2"]
    assert db.scalars("acc", x="val/loss", run="r1").x.tolist() == [104, 102, 104]
    assert db.groups("val/loss").n.tolist() == [3] * 5
    assert db.diff("r0", "r1", tag="val/loss").gap.tolist()[-1] == 100
    assert "best is min(val/loss). val/loss is either(" in db.table("best", format="text")
    assert db.check("best").empty

    db.export(ws.path / "copy.db")
    dbimport.merge(ws.path / "copy.db", ws.path / "merged.db")
    assert dbimport.open(ws.path / "merged.db").define() == db.define()
    with pytest.raises(dbimport.UsageError, match="refers to itself"):
        db.define("val/loss", "acc * best")
    with pytest.raises(dbimport.UsageError, match="break the definition of 'best'"):
        db.define("val/loss", "lr")
    assert list(db.define("best", remove=True)) == ["val/loss"]


@pytest.mark.parametrize(
    "text, words, position",
    [
        ("min(acc)*2", "spaces around it", 8),
        ("min(acc", "A ) was expected", 7),
        ("1 + min(ac)", "Did you mean 'acc'", 8),
        ("1 + median(acc)", "no function 'median'", 4),
        ("at(acc)", "takes a curve, and then a number", 0),
        ("at(acc, acc)", "A number was expected", 8),
        ("min(max(acc))", "A curve was expected", 4),
        ("last(smooth(acc, 1))", "weight from 0 up to 1", 17),
        ("tail(acc, 10)", "such as 10%", 10),
        ("-2 ^ lr", "parentheses", 0),
        ("1 + (lr > 1)", "is a condition", 5),
        ("__import__('os')", "no function", 0),
        ("abs(" * 70 + "lr" + ")" * 70, "limit of 64 levels", 0),
        ("lr + " * 30_000, "limit of 100,000 characters", 0),
    ],
    ids=lambda given: str(given)[:20],
)
def test_an_error_has_its_place_and_what_was_expected(db, text, words, position):
    with pytest.raises(dbimport.UsageError, match=re.escape(words)) as caught:
        db.runs(show=text)
    assert caught.value.position == position


def test_definitions_cannot_double_without_end(db):
    db.define("d0", "acc")
    with pytest.raises(dbimport.UsageError, match="over the limit"):
        for number in range(20):
            db.define(f"d{number + 1}", f"d{number} + d{number} + d{number} + d{number}")


def test_a_number_is_drawn_against_a_setting(ws, db):
    db.define("loss", "either(val/loss, eval/loss)")
    ax = db.plot("min(loss)", x="lr", log_x=True, output=ws.path / "p.png")
    assert ax.collections[-1].get_offsets().tolist() == [[1, 1], [0.1, 2], [0.01, 3]]
    ax = db.plot("min(loss)", x="kind", output=ws.path / "p.png")
    assert [each.get_text() for each in ax.get_xticklabels()] == ["a", "b"]
    assert ax.lines[0].get_ydata()[0] == 2
    assert "a run" in db.plot("min(loss)", x="lr", terminal=True)
    with pytest.raises(dbimport.UsageError, match="needs a setting as its x"):
        db.plot("min(loss)", terminal=True)


def test_a_histogram_in_the_terminal_shows_its_spread(ws):
    ws.write(*map(logs.histogram, range(3)))
    ws.reload()
    rows = dbimport.open(ws.db).plot("weights", terminal=True).splitlines()
    marks = [row[2] for row in rows if row.startswith("│") and row[2] != " "]
    assert marks == [".", ":", "+", ":", "."] and "5% and 95%" in "".join(rows)

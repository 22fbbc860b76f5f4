import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbimport
from dbimport.series import expressions
from dbimport.series.conditions import Condition
from tests import logs

CONFIGS = {
    "a": "{model: {lr: 1e-4, shape: [1, 28]}, opt: adam, amp: true, lambda: 0.5, run: mine, enc: {depth: 2}}",
    "b": "{model: {lr: 0.01, shape: [3]}, opt: sgd, amp: false, warmup: null, dec: {depth: 3}, odd name: 1}",
    "c": "{model: {lr: auto}, opt: 1, amp: 1, warmup: 100, notes: x, order: 2, big: 9007199254740993}",
    "d": "{}",
}
LOSSES = {"a": [3, 0.9, 2], "b": [5, math.nan], "c": [0.25]}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    ws = logs.Workspace(tmp_path_factory.mktemp("where"))
    for number, (run, config) in enumerate(CONFIGS.items()):
        points = [logs.scalar(step, value, "val/loss") for step, value in enumerate(LOSSES.get(run, []))]
        ws.write(logs.version(1_767_225_600 + number * 10 * 86400), *points, run=run)  # from 2026-01-01
        ws.write(config.encode(), run=run, name="config.yaml")
    ws.reload()
    database = dbimport.open(ws.db)
    database.annotate(run="b", label="bad")
    return database


@pytest.mark.parametrize(
    "where, expected",
    [
        ("lr < 1e-3", "a"),
        ("model.lr>=.01", "b"),
        ("1E-3 > lr", "a"),
        ("lr != 0.01", "a"),
        ("not lr < 1e-3", "bcd"),
        ('lr == "auto"', "c"),
        ("opt = 'adam' OR opt = 1", "ac"),
        ('opt in ["adam", "sgd",]', "ab"),
        ('opt not in ["adam"]', "b"),
        ('opt like "s*"', "b"),
        ('opt not like "s*"', "a"),
        ("amp", "a"),
        ("not amp", "bcd"),
        ("amp = 1", "c"),
        ("amp == False", "b"),
        ("warmup is null", "abd"),
        ("warmup is not null", "c"),
        ("warmup = None", "abd"),
        ("lambda = 0.5", "a"),
        ("`odd name` = 1", "b"),
        ('notes = "x" and order = 2', "c"),
        ("big = 9007199254740993 and not big = 9007199254740992", "c"),
        ("shape = [1, 28]", "a"),
        ("3 in shape", "b"),
        ("lr < lambda", "a"),
        ('run like "[ab]" and experiment = "exp"', "ab"),
        ('`run` = "mine"', "a"),
        ('started > "2026-01-05" and started < "2026-01-25 12:00"', "bc"),
        ('label("bad")', "b"),
        ('not label("bad") and (amp or warmup = 100)', "ac"),
        ('run = "a" or run = "b" and not amp', "ab"),
        ("min(val/loss) < 1", "ac"),
        ("min(val/loss) >= 0.9", "ab"),
        ("min(`val/loss`) = 0.9", "a"),
        ('max("val/loss") = 5', "b"),
        ("last(val/loss) < 100", "ac"),
        ("last_step(val/loss) >= 1e0", "ab"),
        ("count(val/loss) = 0", "d"),
        ("last(val/loss) is null", "d"),
        ("""opt = "'; DROP TABLE Runs; --" or\r\n  amp""", "a"),
    ],
)
def test_a_condition_chooses_runs(db, where, expected):
    assert "".join(db.runs(where=where).run) == expected


@pytest.mark.parametrize(
    "where, message",
    [
        ("lrr < 1", "No setting matches 'lrr'"),
        ("warmpu < 1", "Did you mean 'warmup'"),
        ("opt = adam", "Text goes in quotes"),
        ("val/loss < 1", r"It is a tag: take min\(val/loss\)"),
        ("depth = 2", "'dec.depth', 'enc.depth'"),
        ("amp or min(val/los) < 1", "Did you mean 'val/loss'"),
        ("mode(val/loss) < 1", "no function 'mode'"),
        ("lr < < 1", "column 6: lr < <here>< 1"),
        ("lr <", "ends too soon"),
        ("opt \N{LATIN SMALL LETTER DOTLESS I}n ['adam']", "syntax error at column 5"),
        ("lr < \N{LATIN CAPITAL LETTER I WITH DOT ABOVE}NF", "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}NF"),
        ('opt = "adam', "A quote is not closed"),
        ("lr < 1 && seed in (0, 1)", "Write it like this"),
        ('started > "March"', "not a date"),
        ("lr > 5", "None of the 4 run"),
        ("__import__('os').system('true')", "syntax error"),
        (" ", "needs a condition"),
        ("not " * 5000 + "amp", "deeper than the limit"),
        ("amp or " * 20_000, "over the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_condition_says_why(db, where, message):
    with pytest.raises(dbimport.UsageError, match=message):
        db.runs(where=where)


WORDS = ["a", "1", "1e", "e", "not", "and", "or", "in", "is", "null", "like", "min", "label"]


@given(st.lists(st.sampled_from([*"()[],`'\"\\ .-_<=", *WORDS])))
def test_any_text_parses_or_is_refused(tokens):
    for text in ("".join(tokens), " ".join(tokens)):
        try:
            assert Condition.parse(text).text == text
        except expressions.ExpressionError as error:
            assert 0 <= error.position <= len(text)


def test_every_reading_call_and_command_takes_it(db, caplog):
    assert set(db.scalars(where="amp").run) == set(db.settings(where="amp").run) == {"a"}
    assert db.groups(where="min(val/loss) < 1", steps=0).n.tolist() == [2]  # of the whole run, whatever the steps
    result = logs.run_command("runs", "--db", db.path, "--where", "lr < 1e-3", "--json")
    assert [row["run"] for row in json.loads(result.stdout)] == ["a"]
    assert logs.run_command("export", "--db", db.path, "--where", "lr <").returncode == 2
    assert len(db.runs(where='not label("bda")')) == 4 and "No label matches 'bda'" in caplog.text


def test_short_names_group_sort_and_choose_columns(db):
    assert set(db.groups(group_by="lr").group) == {"model.lr=0.0001", "model.lr=0.01", "model.lr=auto"}
    assert "".join(db.runs(sort="lr", descending=True, run="[ab]").run) == "ba"
    assert list(db.runs(columns=["opt", "lr"], run="a"))[-3:] == ["opt", "model.lr", "last_write_time"]


def test_a_command_applies_every_condition_that_it_is_given(ws):
    for run in ("lr=1,seed=0", "lr=1,seed=1", "lr=2,seed=0", "lr=3,seed=1"):
        ws.write(logs.scalar(0), run=run)
    ws.reload()
    done = ws.command("runs", "--where", "lr = 1 or lr = 3", "--where", "seed = 0", "--json")
    assert [each["run"] for each in json.loads(done.stdout)] == ["lr=1,seed=0"]


@pytest.mark.parametrize(
    "where, said",
    [
        ('opt != "Adam"', ["No value of opt matches 'Adam'. Did you mean 'adam'?"]),
        ('opt in ["adam", "sdg"]', ["No value of opt matches 'sdg'. Did you mean 'sgd'?"]),
        (
            'opt not like "ada%"',
            ["No value of opt matches 'ada%'. Did you mean 'adam'? In a glob, * stands for any text."],
        ),
        (
            'not warmup = "100"',
            ["warmup is text in no run, and '100' is. Numbers, true, false and null go without quotes."],
        ),
        ('opt in ["adam", "sgd"] and run like "[ab]" and opt < "z" and started != "2020-01-01"', []),
    ],
)
def test_text_that_no_run_has_is_said(db, caplog, where, said):
    db.runs(where=where)
    assert caplog.messages == said

import math
import re
import signal
import sqlite3
import statistics

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbimport
from dbimport.store.read import sql_functions
from tests import logs


def evaluate(expression, values):
    opened = sqlite3.connect(":memory:")
    sql_functions.Functions(opened)
    opened.execute("CREATE TABLE t (x)")
    opened.executemany("INSERT INTO t VALUES (?)", [(value,) for value in values])
    found = [result for (result,) in opened.execute(f"SELECT {expression} FROM t")]
    opened.close()
    return found


@given(st.lists(st.none() | st.just(math.nan) | st.integers(-1000, 1000) | st.floats(-1e6, 1e6)))
def test_statistics_agree_with_pandas(values):
    series = pd.Series(values, dtype=float).dropna()
    for name, expected in (("stdev", series.std()), ("median", series.median())):
        (found,) = evaluate(f"{name}(x)", values)
        assert found == (None if math.isnan(expected) else pytest.approx(expected, rel=1e-9, abs=1e-8))
        assert evaluate(f"{name}(x)", values[::-1]) == [found]


@given(st.lists(st.none() | st.text("ab/é\n", max_size=5)), st.sampled_from(["a", "^a/", "b$", "a+|é", "(?i)A.b", ""]))
def test_regexp_agrees_with_pandas(values, pattern):
    expected = pd.Series(values, dtype="string[python]").str.contains(pattern)
    assert evaluate(f"x REGEXP '{pattern}'", values) == [None if each is pd.NA else each for each in expected]


@pytest.mark.parametrize(
    "values", [[1e15 + 1, 1e15 + 2, 1e15 + 4], [1e300, -1e300, 3e299], [1e-300, 3e-300], [0.1] * 7]
)
def test_stdev_loses_no_digits(values):
    assert evaluate("stdev(x)", values) == [pytest.approx(statistics.stdev(values), rel=1e-14, abs=0)]


def test_infinities():
    assert evaluate("stdev(x)", [1, math.inf]) == evaluate("median(x)", [-math.inf, math.inf]) == [None]
    assert evaluate("median(x)", [1, 2, math.inf]) == [2]
    assert evaluate("median(x)", [1.5e308, 1.7e308]) == [1.6e308]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("tag REGEXP 'a('", "'a(' is not a regular expression: missing )"),
        ("x'00' REGEXP 'a'", "takes text"),
        ("stdev(tag)", "stdev() takes numbers, not 'loss'"),
        ("CAST(x'ff' AS TEXT) REGEXP 'a'", "not UTF-8"),
        ("median(CAST(x'ff' AS TEXT))", "not UTF-8"),
        ("stdev(CASE step WHEN 0 THEN CAST(x'ff' AS TEXT) ELSE 1 END)", "not UTF-8"),
        ("stdev(CASE step WHEN 2 THEN CAST(x'ff' AS TEXT) ELSE 1 END)", "not UTF-8"),
        ("median(CASE step WHEN 4 THEN CAST(x'ff' AS TEXT) ELSE 1 END)", "not UTF-8"),
        ("median(CASE step WHEN 2 THEN tag ELSE 1 END)", "median() takes numbers"),
    ],
)
def test_wrong_arguments_are_named(ws, expression, cause):
    ws.write(logs.scalars(range(5)))
    ws.reload()
    with pytest.raises(dbimport.UsageError, match=re.escape(cause)):
        dbimport.open(ws.db).sql(f"SELECT {expression} FROM scalars")


def test_undecodable_text_in_a_long_query_is_no_interruption(ws):
    ws.write(logs.scalars(range(300)))
    ws.reload()
    with pytest.raises(dbimport.UsageError, match="not UTF-8"):
        dbimport.open(ws.db).sql("SELECT median(CAST(x'ff' AS TEXT)) FROM scalars, scalars AS again")


def test_ctrl_c_within_a_function_interrupts(ws, monkeypatch):
    ws.reload()
    monkeypatch.setattr(sql_functions, "_median", lambda numbers: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        dbimport.open(ws.db).sql("SELECT median(1)")

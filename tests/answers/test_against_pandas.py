"""Each statistic beside an independent computation."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import interpolate, stats

from dbimport.charts import lines
from dbimport.series import smoothing, statistics
from dbimport.series.curves import Curve
from tests import logs
from tests.answers import ragged

quickly = settings(max_examples=30)


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9, nan_ok=True)


def summary(values, confidence=0.95):
    """n, mean, std, ci_low and ci_high."""
    values = pd.Series(values, dtype=float).dropna()
    margin = stats.t.ppf((1 + confidence) / 2, len(values) - 1) * values.sem() if len(values) > 1 else math.nan
    return [len(values), values.mean(), values.std(), values.mean() - margin, values.mean() + margin]


def numbers(row):
    return [math.nan if pd.isna(row[name]) else row[name] for name in ("n", "mean", "std", "ci_low", "ci_high")]


def smoothed(values, weight):
    finite = values[np.isfinite(values)]
    return finite.ewm(alpha=1 - weight).mean().reindex(values.index).fillna(values)


def value_at(run, x):
    run = run.drop_duplicates("step", keep="last")
    if x in run.step.values:
        return run.value[run.step == x].item()
    pair = pd.concat([run[run.step < x].tail(1), run[run.step > x].head(1)])
    if len(pair) < 2 or not np.isfinite(pair.value).all():
        return math.nan
    return interpolate.interp1d(pair.step, pair.value)(x).item()


def reduced(run, how, budget):
    finite = run[np.isfinite(run.value)]
    if how == "at:40":
        value = value_at(run, 40)
        return value if math.isfinite(value) else math.nan
    if how == "reach:1.01":
        return finite.step[smoothed(finite.value, 0.6) >= 1.01].min()
    if how in ("min", "max"):
        return finite.value.agg(how)
    if not math.isfinite(run.value.iloc[-1]):
        return math.nan
    if how == "last":
        return run.value.iloc[-1]
    return finite.value[finite.step >= (0.75 * budget if how == "tail:25%" else 0)].mean()


@quickly
@given(ragged.sweeps)
def test_every_value_of_a_table(tmp_path_factory, sweep):
    db, points = ragged.written(tmp_path_factory.mktemp("table"), sweep)
    for how in ("last", "min", "max", "mean", "tail:25%", "at:40", "reach:1.01"):
        table = db.table("y", cols="algo", value=how, confidence=0.9, best="max").set_index("algo")
        for algo, of_algo in points.groupby("algo"):
            values = [reduced(run, how, points.step.max()) for _, run in of_algo.groupby("run")]
            assert numbers(table.loc[algo]) == close(summary(values, 0.9)), how
            assert table.runs[algo] == len(values)


@quickly
@given(ragged.sweeps, st.integers(1, 7))
def test_bins_reduce_each_run_first(tmp_path_factory, sweep, count):
    db, points = ragged.written(tmp_path_factory.mktemp("bins"), sweep)
    low, high = points.step.min(), points.step.max()
    edges = np.linspace(low, high, (count if high > low else 1) + 1)
    points["centre"] = ((edges[:-1] + edges[1:]) / 2)[np.digitize(points.step, edges[1:-1])]
    in_bins = points.groupby(["algo", "centre", "run"]).value
    means = in_bins.agg(lambda y: y.mean() if np.isfinite(y).all() else math.nan)
    found = db.groups("y", group_by="algo", bins=count).set_index(["algo", "step"])
    expected = {key: summary(values) for key, values in means.groupby(["algo", "centre"])}
    assert list(found.index) == list(expected)
    for key, row in found.iterrows():
        assert numbers(row) == close(expected[key])
    by_run = db.scalars("y", bins=count)
    assert by_run.value.tolist() == close(means.droplevel("algo").sort_index(level=["run", "centre"]).tolist())
    assert by_run.points.sum() == len(points)


@quickly
@given(ragged.sweeps, st.sampled_from([0, 0.6]))
def test_groups_smooth_and_interpolate_each_run_first(tmp_path_factory, sweep, weight):
    db, points = ragged.written(tmp_path_factory.mktemp("groups"), sweep)
    points = points.drop_duplicates(["run", "step"], keep="last")
    points["value"] = points.groupby("run").value.transform(smoothed, weight)
    found = db.groups("y", group_by="algo", smoothing=weight)
    assert len(found) == len(points.drop_duplicates(["algo", "step"]))
    for _, row in found.sample(min(8, len(found)), random_state=0).iterrows():
        values = pd.Series([value_at(run, row.step) for _, run in points[points.algo == row.algo].groupby("run")])
        assert numbers(row) == close(summary(values[np.isfinite(values)]))


@quickly
@given(ragged.sweeps)
def test_another_tag_as_x_is_interpolated_and_never_extended(tmp_path_factory, sweep):
    def tokens(number, steps):
        return b"".join(logs.scalar(step, step**2 + number, "tokens") for step in range(10, 101, 45))

    db, points = ragged.written(tmp_path_factory.mktemp("x"), sweep, tokens)
    scale = interpolate.interp1d([10, 55, 100], [100, 3025, 10000], bounds_error=False)
    expected = scale(points.step) + points.run.str[1:].astype(int)
    assert db.scalars("y", x="tokens").x.tolist() == close(expected.tolist())


@quickly
@given(st.lists(ragged.curves, min_size=2, max_size=2))
def test_a_diff_compares_at_the_last_common_step(tmp_path_factory, sweep):
    db, points = ragged.written(tmp_path_factory.mktemp("diff"), sweep)
    spans = points.groupby("run").step.agg(["min", "max"])
    row = db.diff("r1", "r0").set_index("name").loc["y"]
    step = spans["max"].min()
    is_shared = spans["min"].max() <= step
    assert row.step == step if is_shared else pd.isna(row.step)
    for name, run in points.groupby("run"):
        expected = value_at(run, step) if is_shared else run.value.iloc[-1]
        assert row[name] == close(expected) if math.isfinite(expected) else not math.isfinite(row[name])
    assert row.gap == close(row.r0 - row.r1)


@pytest.mark.parametrize("weight", [0.1, 0.6, 0.999])
def test_smoothing_in_parts(weight):
    dice = np.random.default_rng(0)
    values = np.where(dice.random(50_000) < 0.01, np.nan, dice.normal(3, 1, 50_000))
    smoother = smoothing.Smoother(weight)
    parts = [smoother(part) for part in np.split(values, [0, 1, 33, 2000, 40_001])]
    np.testing.assert_allclose(np.concatenate(parts), smoothed(pd.Series(values), weight), rtol=1e-10)


def test_quantiles_of_a_histogram():
    counts, edges = np.histogram(np.random.default_rng(0).lognormal(size=1000), 30)
    shares = [0, 0.05, 0.5, 0.9, 1]
    found = statistics.quantiles(np.column_stack([edges[:-1], edges[1:], counts]), shares)
    assert found.tolist() == close(stats.rv_histogram((counts, edges), density=False).ppf(shares).tolist())


@pytest.mark.parametrize("log_x", [False, True])
def test_thinning_keeps_the_extremes_of_every_column(log_x):
    x = np.arange(1, 100_001)
    y = np.random.default_rng(0).standard_cauchy(len(x))
    y[777] = np.nan
    needed = lines.needed(Curve(x, y), 100, log_x)
    thin = Curve(x[needed], y[needed])
    assert len(thin.x) < 500 and 778 in thin.x
    np.testing.assert_array_equal(thin.y, y[thin.x - 1])
    edges = (np.geomspace(1, x[-1], 100) if log_x else np.linspace(1, x[-1], 100, endpoint=False)).astype(int)
    whole, kept = (pd.Series(c.y).groupby(np.digitize(c.x, edges)).agg(["min", "max"]) for c in (Curve(x, y), thin))
    pd.testing.assert_frame_equal(kept, whole)

"""What a table says of the values of a cell's runs, and of two cells. Distributions and the bootstrap are SciPy's."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.series.statistics import student_t

Stat = Literal["mean", "median", "iqm"]

RESAMPLES = 10_000
_SEED = 0
_RESAMPLED_AT_ONCE = 1 << 22  # values


class Summary(NamedTuple):
    """Of the runs that have a value. What they are too few for is None."""

    n: int
    mean: float | None = None
    std: float | None = None
    ci_low: float | None = None  # this and the next are of the estimate
    ci_high: float | None = None
    estimate: float | None = None
    sem: float | None = None


class Gap(NamedTuple):
    """A cell's estimate less its baseline's."""

    gap: float | None = None
    gap_low: float | None = None
    gap_high: float | None = None
    p: float | None = None  # Welch's, on the means
    p_holm: float | None = None


def _interquartile_mean(values: Array, axis: int) -> Any:
    from scipy import stats

    return stats.trim_mean(values, 0.25, axis)


_STATS: dict[Stat, Callable[..., Any]] = {"mean": np.mean, "median": np.median, "iqm": _interquartile_mean}


def summary(values: Array, stat: Stat, confidence: float) -> Summary:
    n = len(values)
    if n < 2:
        return Summary(n, float(values[0]), estimate=float(values[0])) if n else Summary(0)
    mean = float(values.mean())
    std = float(values.std(ddof=1))
    sem = std / math.sqrt(n)
    if stat == "mean":
        margin = float(student_t(confidence, n - 1)) * sem
        return Summary(n, mean, std, mean - margin, mean + margin, mean, sem)
    low, high = _bootstrap([values], _STATS[stat], confidence)
    return Summary(n, mean, std, low, high, float(_STATS[stat](values, axis=0)), sem)


def gap(values: Array, baseline: Array, stat: Stat, confidence: float) -> Gap:
    if not (len(values) and len(baseline)):
        return Gap()

    def difference(first: Array, second: Array, axis: int = 0) -> Any:
        return _STATS[stat](first, axis=axis) - _STATS[stat](second, axis=axis)

    size = float(difference(values, baseline))
    if min(len(values), len(baseline)) < 2 or not (np.ptp(values) or np.ptp(baseline)):
        return Gap(size)
    from scipy import special

    squares = np.array([each.var(ddof=1) / len(each) for each in (values, baseline)])
    error = math.sqrt(squares.sum())
    freedom = 1 / ((squares / squares.sum()) ** 2 / [len(values) - 1, len(baseline) - 1]).sum()
    p = float(2 * special.stdtr(freedom, -abs(values.mean() - baseline.mean()) / error))
    if stat != "mean":
        return Gap(size, *_bootstrap([values, baseline], difference, confidence), p)
    margin = float(student_t(confidence, freedom)) * error
    return Gap(size, size - margin, size + margin, p)


def holm(p_values: list[float]) -> list[float]:
    """Each adjusted for there being so many."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return list(adjusted.clip(max=1).tolist())


def _bootstrap(samples: list[Array], statistic: Callable[..., Any], confidence: float) -> tuple[float, float]:
    """By percentiles. The values are sorted, so that the names of runs do not change it."""
    from scipy import stats

    found = stats.bootstrap(
        [np.sort(each) for each in samples],
        statistic,
        n_resamples=RESAMPLES,
        batch=max(1, _RESAMPLED_AT_ONCE // sum(map(len, samples))),
        confidence_level=confidence,
        method="percentile",
        random_state=np.random.default_rng(_SEED),
    )
    return float(found.confidence_interval.low), float(found.confidence_interval.high)

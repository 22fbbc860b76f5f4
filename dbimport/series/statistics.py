"""Statistics across runs. Intervals are Student's."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.errors import UsageError
from dbimport.series.curves import Curve

_BLOCK_CELLS = 1 << 20  # of runs by steps, in memory at once


class Statistics(NamedTuple):
    """Each field has a value for each x. With fewer than two runs there is no spread, and no interval."""

    n: Array
    mean: Array
    std: Array
    median: Array
    min: Array
    max: Array
    ci_low: Array
    ci_high: Array


def check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise UsageError("The confidence must lie between 0 and 1, as 0.95 does.")


def across_curves(curves: list[Curve], grid: Array, confidence: float) -> Statistics:
    """A run is interpolated between its ends, and does not count beyond them or where it is not finite."""
    curves = [_with_nan_for_infinity(curve) for curve in curves]
    width = max(1, _BLOCK_CELLS // len(curves))
    blocks = []
    for start in range(0, len(grid), width):
        x = grid[start : start + width]
        table = np.array([np.interp(x, curve.x, curve.y, left=np.nan, right=np.nan) for curve in curves])
        blocks.append(across_rows(table, confidence))
    return Statistics(*(np.concatenate(field) for field in zip(*blocks, strict=True)))


def _with_nan_for_infinity(curve: Curve) -> Curve:
    is_infinite = np.isinf(curve.y)
    return Curve(curve.x, np.where(is_infinite, np.nan, curve.y)) if is_infinite.any() else curve


def across_rows(table: Array, confidence: float) -> Statistics:
    """Of each column of a table that has a row for each run. NaN stands for a run that does not count."""
    n = np.count_nonzero(~np.isnan(table), axis=0)
    counts, places = np.unique(n, return_inverse=True)
    t = student_t(confidence, counts - 1)[places]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about columns with fewer than two runs
        mean = np.nanmean(table, 0)
        std = np.nanstd(table, 0, ddof=1)
        margin = t * std / np.sqrt(n)
        return Statistics(
            n=n,
            mean=mean,
            std=std,
            median=np.nanmedian(table, 0),
            min=np.nanmin(table, 0),
            max=np.nanmax(table, 0),
            ci_low=mean - margin,
            ci_high=mean + margin,
        )


def quantiles(buckets: Array, shares: Sequence[float]) -> Array:
    """Of a histogram, whose values are taken to lie evenly within each bucket. NaN if it is empty."""
    left, right, counts = buckets[buckets[:, 2] > 0].T
    if not len(counts):
        return np.full(len(shares), np.nan)
    up_to = np.cumsum(counts)
    wanted = np.array(shares) * up_to[-1]
    at = np.searchsorted(up_to, wanted).clip(max=len(counts) - 1)
    share_of_bucket = 1 - (up_to[at] - wanted) / counts[at]
    return left[at] + share_of_bucket * (right[at] - left[at])  # type: ignore[no-any-return]


def student_t(confidence: float, freedom: Array | float) -> Any:
    """The t that |T| stays under with this probability. NaN without a degree of freedom."""
    if not np.any(np.greater(freedom, 0)):
        return np.full(np.shape(freedom), np.nan)
    from scipy import special  # which takes longer to load than most answers take

    return special.stdtrit(freedom, (1 + confidence) / 2)

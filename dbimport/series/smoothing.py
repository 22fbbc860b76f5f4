"""TensorBoard's smoothing: a moving average with exponential weights, corrected for its start at zero.

A value that is not finite stays as it is, and does not count towards the others.
"""

import functools
import math

import numpy as np

from dbimport.common.arrays import Array

_BLOCK = 32
_NEGLIGIBLE = 1e-17  # a weight that a double cannot add to 1


class Smoother:
    """Smooths one curve, a part at a time."""

    def __init__(self, weight: float) -> None:
        self._weight = weight
        self._sum = 0.0  # the average so far, before its correction
        self._count = 0

    def __call__(self, values: Array) -> Array:
        if not self._weight:
            return values
        is_finite = np.isfinite(values)
        if is_finite.all():
            return self._of_finite(values)
        smoothed = values.copy()
        smoothed[is_finite] = self._of_finite(values[is_finite])
        return smoothed

    def _of_finite(self, values: Array) -> Array:
        if not len(values):
            return values
        weight = self._weight
        terms = values * (1 - weight)
        terms[0] += weight * self._sum
        sums = _decaying_sums(terms, weight)
        self._sum = float(sums[-1])

        needing_correction = math.ceil(math.log(_NEGLIGIBLE, weight)) - self._count
        head = sums[: max(0, needing_correction)]
        head /= 1 - weight ** np.arange(self._count + 1, self._count + 1 + len(head))
        self._count += len(values)
        return sums


def smooth(values: Array, weight: float) -> Array:
    return Smoother(weight)(values)


def _decaying_sums(terms: Array, decay: float) -> Array:
    """sums[i] = decay * sums[i - 1] + terms[i], without a Python loop.

    One product of matrices gives the sums within each block. What each block passes on obeys the same rule.
    """
    blocks = np.concatenate([terms, np.zeros(-len(terms) % _BLOCK)]).reshape(-1, _BLOCK)
    weights = _weights_within_a_block(decay)
    if len(blocks) > 1:
        passed_on = _decaying_sums(blocks @ weights[:, -1], decay**_BLOCK)
        blocks[1:, 0] += decay * passed_on[:-1]
    sums: Array = (blocks @ weights).ravel()
    return sums[: len(terms)]


@functools.lru_cache(maxsize=16)
def _weights_within_a_block(decay: float) -> Array:
    distances = np.arange(_BLOCK) - np.arange(_BLOCK)[:, None]
    weights: Array = np.triu(decay ** np.abs(distances))
    weights[weights < np.finfo(float).tiny] = 0  # smaller numbers are many times slower
    return weights

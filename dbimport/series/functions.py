"""The one table of the functions and operators of expressions. A new one is a row, and perhaps a body."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.series import smoothing
from dbimport.series.expressions import NEGATIVE


class Type(enum.Enum):
    """Each value is what an error says was expected."""

    CURVE = "a curve"
    NUMBER = "a number"
    EITHER = "a curve or a number"  # what it gives is a curve if any such argument is
    WEIGHT = "a weight from 0 up to 1, such as 0.9"
    PERCENTAGE = "a percentage up to 100, such as 10%"


class Pointwise(NamedTuple):
    """Of numbers, or of each point of curves."""

    parameters: tuple[Type, ...]
    body: Callable[..., Any]
    keeps_order: bool = False  # a higher argument gives a higher value


class Along(NamedTuple):
    """From a curve to a curve. The body takes the values, the seconds of running at each, and further arguments."""

    parameters: tuple[Type, ...]
    body: Callable[..., Array]  # it may give values for only the last points, and masks those that have none
    keeps_order: bool = True
    needs_seconds: bool = False


class Reducing(NamedTuple):
    """From a curve to a number."""

    parameters: tuple[Type, ...]
    reduction: str  # one of reductions.KINDS
    gives_x: bool = False  # of the point, in place of its value


class FirstPresent(NamedTuple):
    """The first of any number of arguments that a run has."""

    parameters: tuple[Type, ...]


Function = Pointwise | Along | Reducing | FirstPresent


def _running(extreme: np.ufunc) -> Callable[[Array, None], Array]:
    return lambda values, _: extreme.accumulate(np.where(np.isfinite(values), values, np.nan))


def _rate(values: Array, seconds: Array) -> Array:
    elapsed = np.diff(seconds)
    return np.ma.MaskedArray(np.diff(values) / elapsed, mask=~(elapsed > 0))


_CURVE = (Type.CURVE,)
_ONE = (Type.EITHER,)
_TWO = (Type.EITHER, Type.EITHER)

FUNCTIONS: dict[str, Function] = {
    "min": Reducing(_CURVE, "min"),
    "max": Reducing(_CURVE, "max"),
    "last": Reducing(_CURVE, "last"),
    "mean": Reducing(_CURVE, "mean"),
    "count": Reducing(_CURVE, "count"),
    "last_step": Reducing(_CURVE, "last", gives_x=True),
    "argmin": Reducing(_CURVE, "min", gives_x=True),
    "argmax": Reducing(_CURVE, "max", gives_x=True),
    "at": Reducing((Type.CURVE, Type.NUMBER), "at"),
    "tail": Reducing((Type.CURVE, Type.PERCENTAGE), "tail"),
    "reach": Reducing((Type.CURVE, Type.NUMBER), "reach"),
    "smooth": Along((Type.CURVE, Type.WEIGHT), lambda values, _, weight: smoothing.smooth(values, weight)),
    "cummin": Along(_CURVE, _running(np.fmin)),
    "cummax": Along(_CURVE, _running(np.fmax)),
    "rate": Along(_CURVE, _rate, keeps_order=False, needs_seconds=True),
    "either": FirstPresent(_TWO),
    "exp": Pointwise(_ONE, np.exp, keeps_order=True),
    "log": Pointwise(_ONE, np.log, keeps_order=True),
    "log2": Pointwise(_ONE, np.log2, keeps_order=True),
    "log10": Pointwise(_ONE, np.log10, keeps_order=True),
    "sqrt": Pointwise(_ONE, np.sqrt, keeps_order=True),
    "abs": Pointwise(_ONE, np.abs),
    "+": Pointwise(_TWO, np.add),
    "-": Pointwise(_TWO, np.subtract),
    "*": Pointwise(_TWO, np.multiply),
    "/": Pointwise(_TWO, np.divide),
    "^": Pointwise(_TWO, np.power),
    NEGATIVE: Pointwise(_ONE, np.negative),
}
NAMED = tuple(name for name in FUNCTIONS if name.isidentifier())

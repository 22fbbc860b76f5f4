"""Turns settings into columns that the HParams dashboard can draw, sort and filter.

Its plots leave out a trial that lacks a value or has NaN, and it cannot sort a column of several types. So every trial
has a value in every column, and a column that is not all finite numbers or all booleans is text.
"""

import json
import math
from collections.abc import Mapping, Set
from decimal import Decimal
from typing import Any

from dbimport.settings import layers
from dbimport.settings.model import RunSettings

Cell = bool | float | str
Column = dict[str, Cell]
"""One setting's values by session, all of one type."""

_NOT_SET = "(not set)"
_LARGEST_EXACT_INTEGER = 2**53
_MOST_SHARED_COLUMNS = 100  # the page builds a filter for each column, and 1,000 of them block it for ten seconds


def columns(sessions: Mapping[str, RunSettings], logged: Set[str]) -> dict[str, Column]:
    """Those that vary or were `logged` to the plugin, and the least deeply nested of the rest."""

    def column(key: str) -> Column:
        return _of_one_type({name: values.get(key, _NOT_SET) for name, values in sessions.items()})

    keys = sorted(layers.names_in(sessions.values()))
    surely_equal = layers.surely_equal(sessions.values())
    made = {key: column(key) for key in keys if key not in surely_equal}
    shared = [key for key in keys if key not in logged and (key in surely_equal or len(set(made[key].values())) == 1)]
    shared.sort(key=lambda key: key.count("."))
    excess = set(shared[_MOST_SHARED_COLUMNS:])
    return {key: made.get(key) or column(key) for key in keys if key not in excess}


def _of_one_type(values: dict[str, Any]) -> Column:
    if all(isinstance(value, bool) for value in values.values()) or all(map(_is_number, values.values())):
        return values
    numbers = _sortable_texts({value for value in values.values() if _is_number(value)})
    return {name: numbers[value] if _is_number(value) else _text(value) for name, value in values.items()}


def _is_number(value: Any) -> bool:
    """Whether the dashboard, which has only finite doubles, can hold it as one."""
    if isinstance(value, float):
        return math.isfinite(value)
    return type(value) is int and abs(value) <= _LARGEST_EXACT_INTEGER


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _sortable_texts(numbers: set[float]) -> dict[float, str]:
    """Texts that sort as the numbers do, by spaces in front, which a browser does not show.

    The decimal points are aligned. That would order negative numbers wrongly, so the lower of those get more spaces.
    """
    texts = {number: format(Decimal(repr(number)), "f") for number in numbers}
    digits = {number: len(text.partition(".")[0]) for number, text in texts.items()}
    width = max((digits[number] for number in numbers if number >= 0), default=0)
    indents = {number: width - digits[number] for number in numbers}
    for rank, number in enumerate(sorted((number for number in numbers if number < 0), reverse=True)):
        indents[number] = width + rank
    return {number: " " * indents[number] + text for number, text in texts.items()}

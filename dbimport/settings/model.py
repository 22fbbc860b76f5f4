"""What a setting is, and the layers that a run's settings are made of."""

import enum
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

_LARGEST_EXACT_INTEGER = 2**53


class JsonText(str):
    """A list, as JSON. Unlike the list itself, it can be compared, sorted and grouped by."""

    __slots__ = ()

    @classmethod
    def of(cls, plain: Any) -> "JsonText":
        return cls(json.dumps(plain, ensure_ascii=False, allow_nan=False))


Value = bool | int | float | str | None
Settings = dict[str, Value]
"""By name. Nested keys are joined with dots."""
RunSettings = Mapping[str, Value]
"""All that one run has, which it may share with others."""


class SettingsError(Exception):
    """Why a file or a text gives no settings. It quotes no value, since a value may be a secret."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause if line is None else f"line {line}: {cause}")


class Rank(enum.IntEnum):
    """Of two layers with one name, that with the lower rank wins. The numbers are part of the format."""

    USER = 0
    JOINED = 500  # what a joined run has from its pieces
    NEWER = 900  # what a file has changed since the hyperparameters were logged
    HPARAMS = 1000
    TEXT = 2000  # plus the tag's place among the known ones
    FILE = 3000  # plus the file's place among the run's, nearest first
    DISPLACED = 1_000_000  # what lost to a neighbour, under another name
    PATH = 2_000_000


class Layer(NamedTuple):
    """The settings that one origin gives one run."""

    slot: str  # identifies it within the run, also when the run moves
    rank: int
    origin: str  # "user", "hparams", a tag, a file's path or "name"
    settings: Settings


def type_of(value: Value) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, str):
        return "json" if isinstance(value, JsonText) else "string"
    return "number"


def same(first: Value, second: Value) -> bool:
    """Unlike ==, it tells True from 1, and takes NaN for NaN."""
    both_are_nan = isinstance(first, float) and isinstance(second, float) and math.isnan(first) and math.isnan(second)
    return both_are_nan or (first == second and isinstance(first, bool) == isinstance(second, bool))


def number(value: float) -> int | float:
    """A whole number is an int however it was written, so that 1 and 1.0 are one group."""
    return int(value) if value.is_integer() and abs(value) <= _LARGEST_EXACT_INTEGER else value

"""Applies --where to runs. A comparison with a missing value, or across types, is false."""

import datetime
import fnmatch
import json
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dbimport.errors import NoMatchError
from dbimport.runs import settings
from dbimport.runs.matching import names_matching, no_match
from dbimport.series import expressions, reductions
from dbimport.series.expressions import AllOf, Call, Comparison, Constant, ExpressionError, Name, Not, Operand, Test
from dbimport.series.functions import Type
from dbimport.series.numbers import Numbers
from dbimport.series.sources import Sources
from dbimport.series.terms import Binder, Term
from dbimport.settings.model import JsonText
from dbimport.store.read import annotations
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter

_Reader = Callable[[RunRow], Any]

PROPERTIES: dict[str, _Reader] = {
    "run": lambda run: run.name,
    "experiment": lambda run: run.experiment,
    "started": lambda run: run.started_time,
}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    text: str
    test: Test

    @classmethod
    def parse(cls, text: str) -> "Condition":
        return cls(text, expressions.parse_condition(text))

    @property
    def names(self) -> list[str]:
        """Those that it compares directly."""
        return list(_names_in(self.test))

    def filtered(self, state: Snapshot, runs: list[RunRow], orphans: bool) -> list[RunRow]:
        kept = list(filter(_Tester(state, runs, orphans).test(self.test), runs))
        if not kept:
            raise NoMatchError(f"None of the {len(runs):,} run(s) meets the condition: {self.text}")
        return kept


def _names_in(test: Test) -> Iterator[str]:
    if isinstance(test, Comparison):
        yield from (each.name for each in (test.left, test.right) if isinstance(each, Name))
    else:
        for part in [test.test] if isinstance(test, Not) else test.tests:
            yield from _names_in(part)


class _Tester:
    """Turns the parts of an expression into functions of a run. Every name is checked before any run is tested."""

    def __init__(self, state: Snapshot, runs: list[RunRow], orphans: bool) -> None:
        self._state = state
        self._runs = runs
        self._orphans = orphans
        self._binder = Binder(state, runs)
        self._sources = Sources(state)

    def test(self, test: Test) -> Callable[[RunRow], bool]:
        if isinstance(test, Comparison):
            return self._comparison(test)
        if isinstance(test, Not):
            negated = self.test(test.test)
            return lambda run: not negated(run)
        parts = [self.test(part) for part in test.tests]
        combine = all if isinstance(test, AllOf) else any
        return lambda run: combine(part(run) for part in parts)

    def _comparison(self, comparison: Comparison) -> Callable[[RunRow], bool]:
        left = self._operand(_with_dates_as_times(comparison.left, comparison.right))
        right = self._operand(_with_dates_as_times(comparison.right, comparison.left))
        if isinstance(comparison.right, Constant):
            if isinstance(comparison.left, Name) and comparison.left.name != "started":
                self._warn_of_unknown_text(comparison.left.name, left, comparison.operator, comparison.right.value)
            return lambda run: holds(left(run), comparison.operator, right(run))
        return lambda run: (value := right(run)) is not None and holds(left(run), comparison.operator, value)

    def _warn_of_unknown_text(self, name: str, read: _Reader, operator: str, constant: Any) -> None:
        """After `!=`, or in a list, a misspelt word would choose other runs than were meant, and raise no error."""
        listed = constant if operator in ("in", "not in") and isinstance(constant, list) else [constant]
        texts = [each for each in listed if isinstance(each, str)]
        if not texts:
            return
        known = {value for run in self._state.runs() if isinstance(value := read(run), str)}
        if known and operator in _ORDERINGS:
            return
        is_glob = operator in ("like", "not like")
        for text in texts:
            if not (names_matching(known, [text]) if is_glob else text in known):
                self._state.remarks.warn(_about_unknown_text(name, text, known, is_glob))
                return

    def _operand(self, operand: Operand) -> _Reader:
        if isinstance(operand, Constant):
            return lambda run: operand.value
        if isinstance(operand, Call) and operand.function == "label":
            return self._label(operand)
        if isinstance(operand, Name) and (reader := self._setting_or_property(operand)):
            return reader
        return self._number(self._binder.bind(operand, Type.NUMBER))

    def _setting_or_property(self, operand: Name) -> _Reader | None:
        """In backticks, `run` is a setting of that name if there is one."""
        if operand.name in PROPERTIES and not operand.is_quoted:
            return PROPERTIES[operand.name]
        if name := self._binder.setting_called(operand.name):
            by_run = settings.of_all_runs(self._state).by_run
            return lambda run: by_run[run].get(name)
        return PROPERTIES.get(operand.name)

    def _label(self, call: Call) -> _Reader:
        argument, *others = call.arguments
        if others or isinstance(argument, Call):
            raise ExpressionError("label() takes one label.", call.position)
        label = argument.name if isinstance(argument, Name) else argument.value
        label = label if isinstance(label, str) else argument.text
        by_run = annotations.labels(self._state, self._state.runs())
        known = {each for labels in by_run.values() for each in labels}
        if label not in known:
            self._state.remarks.warn(no_match("label", label, known))
        return lambda run: label in by_run.get(run, ())

    def _number(self, term: Term) -> _Reader:
        outcomes = Numbers(self._sources, term, self._runs, PointFilter(orphans=self._orphans)).of(self._runs)
        return lambda run: None if (value := outcomes[run].value) is None else Measured(value)


def _about_unknown_text(name: str, text: str, known: set[str], is_glob: bool) -> str:
    if not known:
        return f"{name} is text in no run, and {text!r} is. Numbers, true, false and null go without quotes."
    hint = " In a glob, * stands for any text." if is_glob and "*" not in text else ""
    return no_match(f"value of {name}", text, known) + hint


def _with_dates_as_times(operand: Operand, other: Operand) -> Operand:
    """Text that is compared with `started` is a date, in local time unless it has an offset."""
    is_compared_with_start = isinstance(other, Name) and other.name == "started" and not other.is_quoted
    if not (is_compared_with_start and isinstance(operand, Constant) and isinstance(operand.value, str)):
        return operand
    try:
        return Constant(datetime.datetime.fromisoformat(operand.value.replace("Z", "+00:00")).timestamp())
    except (ValueError, OverflowError, OSError):
        cause = f'{operand.value!r} is not a date. Write one as "2026-03-01" or "2026-03-01 14:30".'
        raise ExpressionError(cause, operand.position) from None


class Measured(NamedTuple):
    """A value of a tag. Most are logged in single precision, in which 0.9 is a little less than 0.9."""

    value: float


def holds(left: Any, sign: str, right: Any) -> bool:
    """A missing value is None, as a null is. Only a comparison with the constant null can be true of it."""
    if sign in ("in", "not in"):
        elements = _plain(right)
        if not isinstance(elements, list):
            return False
        if any(holds(left, "==", element) for element in elements):
            return sign == "in"
        is_comparable = any(holds(left, "!=", element) for element in elements) or not elements
        return sign == "not in" and left is not None and is_comparable
    if sign in ("like", "not like"):
        is_text = isinstance(left, str) and isinstance(right, str)
        return is_text and fnmatch.fnmatchcase(left, right) == (sign == "like")
    if right is None:
        return sign == ("==" if left is None else "!=")

    left, right = _comparable(left, right), _comparable(right, left)
    if _kind(left) != _kind(right):
        return False
    if sign in ("==", "!="):
        return bool(left == right) == (sign == "==")
    return _kind(left) in (float, str) and bool(_ORDERINGS[sign](left, right))


def _plain(value: Any) -> Any:
    return json.loads(value) if isinstance(value, JsonText) else value


def _comparable(value: Any, other: Any) -> Any:
    if not isinstance(value, Measured):
        return _plain(value)
    was_meant_as_other = isinstance(other, float) and value.value == reductions.in_single_precision(other)
    return other if was_meant_as_other else value.value


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)

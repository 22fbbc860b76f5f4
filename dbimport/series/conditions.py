"""Applies --where to runs. A comparison with a missing value, or across types, is false."""

import datetime
import fnmatch
import json
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import settings
from dbimport.runs.matching import full_name, names_matching, no_match
from dbimport.runs.selection import warn_of_pruned
from dbimport.series import expressions, reductions
from dbimport.series.expressions import AllOf, Call, Comparison, Constant, Name, Not, Operand, Test
from dbimport.series.sources import Sources
from dbimport.series.tracing import AS_LOGGED, Tracer
from dbimport.settings.model import JsonText
from dbimport.store.read import annotations, tags
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter

_Reader = Callable[[RunRow], Any]

PROPERTIES: dict[str, _Reader] = {
    "run": lambda run: run.name,
    "experiment": lambda run: run.experiment,
    "started": lambda run: run.started_time,
}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class UnknownNameError(NoMatchError):
    """An expression has a name that no run has."""

    def __init__(self, cause: str, position: int = 0) -> None:
        super().__init__(cause)
        self.position = position


class Condition(NamedTuple):
    text: str
    test: Test

    @classmethod
    def parse(cls, text: str) -> "Condition":
        return cls(text, expressions.parse(text))

    def filtered(self, state: Snapshot, runs: list[RunRow], orphans: bool) -> list[RunRow]:
        kept = list(filter(_Binder(state, runs, orphans).test(self.test), runs))
        if not kept:
            raise NoMatchError(f"None of the {len(runs):,} run(s) meets the condition: {self.text}")
        return kept


class _Binder:
    """Turns the parts of an expression into functions of a run. Every name is checked before any run is tested."""

    def __init__(self, state: Snapshot, runs: list[RunRow], orphans: bool) -> None:
        self._state = state
        self._runs = runs
        self._orphans = orphans
        self._setting_names: set[str] | None = None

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
        if not texts or operator in ("<", "<=", ">", ">="):
            return
        known = {value for run in self._state.runs() if isinstance(value := read(run), str)}
        is_glob = operator in ("like", "not like")
        for text in texts:
            if not (names_matching(known, [text]) if is_glob else text in known):
                self._state.remarks.warn(_about_unknown_text(name, text, known, is_glob))
                return

    def _operand(self, operand: Operand) -> _Reader:
        if isinstance(operand, Constant):
            return lambda run: operand.value
        if isinstance(operand, Name):
            return self._name(operand)
        return self._label(operand.argument) if operand.function == "label" else self._metric(operand)

    def _name(self, operand: Name) -> _Reader:
        """In backticks, `run` is a setting of that name if there is one."""
        if operand.name in PROPERTIES and not operand.is_quoted:
            return PROPERTIES[operand.name]
        known = settings.of_all_runs(self._state)
        if self._setting_names is None:
            self._setting_names = known.names_in(self._runs)
        name = full_name(self._setting_names, operand.name) or full_name(known.names_in(known.by_run), operand.name)
        if name is not None:
            return lambda run: known.by_run[run].get(name)
        if operand.name in PROPERTIES:
            return PROPERTIES[operand.name]
        if operand.name in tags.scalar_names(self._state, self._state.runs()):
            hint = f"It is a tag: compare min({operand.name}), max(...) or last(...)."
        else:
            hint = "Text goes in quotes."
        cause = no_match("setting", operand.name, self._setting_names | PROPERTIES.keys())
        raise UnknownNameError(f"{cause} {hint}", operand.position)

    def _label(self, label: str) -> _Reader:
        by_run = annotations.labels(self._state, self._state.runs())
        known = {each for labels in by_run.values() for each in labels}
        if label not in known:
            self._state.remarks.warn(no_match("label", label, known))
        return lambda run: label in by_run.get(run, ())

    def _metric(self, call: Call) -> _Reader:
        by_run = {tag.run: tag for tag in tags.scalar_tags_named(self._state, self._runs, call.argument)}
        if not by_run and call.argument not in (known := tags.scalar_names(self._state, self._state.runs())):
            raise UnknownNameError(no_match("scalar tag", call.argument, known), call.position)
        warn_of_pruned(self._state, by_run, {call.argument})
        tracer = Tracer(Sources(self._state), list(by_run.values()), PointFilter(orphans=self._orphans), AS_LOGGED)
        if call.function == "count":
            return lambda run: tracer.count(by_run[run]) if run in by_run else 0
        how = reductions.Reduction(call.function.removesuffix("_step"))

        def measure(run: RunRow) -> Measured | float | None:
            outcome = reductions.reduce(tracer, by_run.get(run), how)
            if call.function == "last_step":
                return outcome.x
            return None if outcome.value is None else Measured(outcome.value)

        return measure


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
        raise UsageError(f'{operand.value!r} is not a date. Write one as "2026-03-01" or "2026-03-01 14:30".') from None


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

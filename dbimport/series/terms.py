"""Gives each name in an expression its meaning, and checks the types. Every error is raised before any run is read."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from dbimport import vocabulary
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import settings
from dbimport.runs.matching import full_name, no_match
from dbimport.series import expressions, functions
from dbimport.series.expressions import NEGATIVE, Call, Constant, ExpressionError, Name, Operand
from dbimport.series.functions import FUNCTIONS, FirstPresent, Function, Reducing, Type
from dbimport.store.read import annotations, tags
from dbimport.store.read.snapshot import RunRow, Snapshot

_MOST_TERMS = 20_000  # with definitions written out, which could otherwise double at each
_MOST_LEVELS = 100
_LARGEST_NUMBER = 1e308


class UnknownNameError(NoMatchError):
    """An expression has a name that no run has."""

    def __init__(self, cause: str, position: int = 0) -> None:
        super().__init__(cause)
        self.position = position


@dataclass(frozen=True, eq=False)
class Term:
    """A curve or a number that each run may have."""

    text: str  # as it was typed, which is its name in an answer

    @property
    def is_curve(self) -> bool:
        return False

    def parts(self) -> Iterator["Term"]:
        """Itself, and all below it."""
        yield self

    @property
    def tag_names(self) -> list[str]:
        return list(dict.fromkeys(part.name for part in self.parts() if isinstance(part, Tag)))


@dataclass(frozen=True, eq=False)
class Tag(Term):
    name: str

    @property
    def is_curve(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Setting(Term):
    name: str


@dataclass(frozen=True, eq=False)
class Literal(Term):
    value: float


@dataclass(frozen=True, eq=False)
class Applied(Term):
    name: str  # of its function
    arguments: tuple[Term, ...]
    definition: str | None = None  # what `text` stands for, if that is a defined name

    @property
    def function(self) -> Function:
        return FUNCTIONS[self.name]

    @functools.cached_property
    def is_curve(self) -> bool:
        return not isinstance(self.function, Reducing) and any(each.is_curve for each in self.arguments)

    def parts(self) -> Iterator[Term]:
        yield self
        for argument in self.arguments:
            yield from argument.parts()


def reduced(function: str, curve: Term, *numbers: float) -> Applied:
    """What the short forms, such as --min, stand for."""
    return Applied(f"{function}({curve.text})", function, (curve, *(Literal(f"{each:g}", each) for each in numbers)))


def higher_is_better(term: Term) -> bool | None:
    """None unless its names and functions settle it."""
    if isinstance(term, Tag):
        return vocabulary.higher_is_better(term.name)
    if not isinstance(term, Applied):
        return None
    if term.definition and (by_name := vocabulary.higher_is_better(term.text)) is not None:
        return by_name
    function = term.function
    first, *others = map(higher_is_better, term.arguments)
    if isinstance(function, Reducing):
        fixed = {"min": False, "max": True, "reach": False, "count": None}
        return None if function.gives_x else fixed.get(function.reduction, first)
    if isinstance(function, FirstPresent):
        known = {first, *others} - {None}
        return known.pop() if len(known) == 1 else None
    if function.keeps_order:
        return first
    signs = _signs(term)
    meanings = {
        None if better is None or sign is None else better == (sign > 0)
        for argument, better, sign in zip(term.arguments, [first, *others], signs, strict=True)
        if not isinstance(argument, Literal)
    }
    return meanings.pop() if len(meanings) == 1 else None


def _signs(term: Applied) -> list[float | None]:
    """For each argument, whether the value rises with it (above 0) or falls."""
    values = [each.value if isinstance(each, Literal) else None for each in term.arguments]
    by_operator: dict[str, list[float | None]] = {
        "+": [1, 1],
        "-": [1, -1],
        NEGATIVE: [-1],
        "*": values[::-1],
        "/": [values[-1], None],
    }
    return by_operator.get(term.name, [None] * len(values))


class Binder:
    """A name that is both a tag and a setting is the tag within a curve, and elsewhere the setting.

    A short name of a setting is looked for among `runs` first.
    """

    def __init__(self, state: Snapshot, runs: list[RunRow]) -> None:
        self._state = state
        self._runs = runs
        self.definitions = dict(state.once(annotations.definitions))
        self._within: list[str] = []  # the definitions that are being written out
        self._count = 0
        self._level = 0

    def parse(self, text: str, wanted: Type) -> list[Term]:
        """`text` may be a list."""
        return [self.bind(operand, wanted) for operand in expressions.parse_list(text)]

    def single(self, text: str, wanted: Type) -> Term:
        """A defined name needs no quotes here."""
        operands = [Name(text, True, text, 0)] if text in self.definitions else expressions.parse_list(text)
        if len(operands) > 1:
            raise ExpressionError(f"One expression was expected, and {text!r} is a list.", operands[1].position)
        return self.bind(operands[0], wanted)

    def bind(self, operand: Operand, wanted: Type) -> Term:
        term = self._term(operand, in_a_curve=wanted is not Type.NUMBER)
        if wanted is Type.NUMBER and term.is_curve:
            what = "a tag" if isinstance(term, Tag) else "a curve"
            hint = f"It is {what}: take min({operand.text}), max(...) or last(...)."
            raise UnknownNameError(f"A number was expected, and {operand.text!r} is none. {hint}", operand.position)
        if wanted is Type.CURVE and not term.is_curve:
            raise ExpressionError(f"A curve was expected, and {operand.text!r} is a number.", operand.position)
        return term

    def usable_definitions(self) -> dict[str, Term]:
        """By name. The others refer to what no run has."""
        found = {}
        for name in sorted(self.definitions):
            with contextlib.suppress(UsageError):
                found[name] = self.single(name, Type.EITHER)
        return found

    def is_tag(self, name: str) -> bool:
        return tags.is_scalar_name(self._state, name)

    def setting_called(self, name: str) -> str | None:
        known = settings.of_all_runs(self._state)
        return full_name(self._setting_names, name) or full_name(known.names_in(known.by_run), name)

    @functools.cached_property
    def _setting_names(self) -> set[str]:
        return settings.of_all_runs(self._state).names_in(self._runs)

    def _term(self, operand: Operand, in_a_curve: bool) -> Term:
        self._count = self._count + 1 if self._level else 0
        self._level += 1
        try:
            if self._count > _MOST_TERMS or self._level > _MOST_LEVELS:
                limits = f"{_MOST_TERMS:,} terms or {_MOST_LEVELS} levels"
                raise ExpressionError(f"With its definitions, the expression is over the limit of {limits}.")
            if isinstance(operand, Call):
                return self._applied(operand, in_a_curve)
            if isinstance(operand, Name):
                return self._named(operand, in_a_curve)
            if isinstance(operand.value, str) and in_a_curve:
                return self._named(Name(operand.value, True, operand.text, operand.position), in_a_curve)
            return _literal(operand, Type.NUMBER)
        finally:
            self._level -= 1

    def _named(self, operand: Name, in_a_curve: bool) -> Term:
        name = operand.name
        if not in_a_curve and (setting := self.setting_called(name)):
            return Setting(name, setting)
        if name in self.definitions:
            return self._defined(operand)
        if self.is_tag(name):
            return Tag(name, name)
        if setting := self.setting_called(name):
            return Setting(name, setting)
        if in_a_curve:
            known = tags.scalar_names(self._state, self._state.runs())
            hint = " An operator has spaces around it." if known.intersection(name.split("-")) else ""
            cause = no_match("scalar tag", name, known | self.definitions.keys()) + hint
        else:
            known = self._setting_names | {"run", "experiment", "started"} | self.definitions.keys()
            cause = f"{no_match('setting', name, known)} Text goes in quotes."
        raise UnknownNameError(cause, operand.position)

    def _defined(self, operand: Name) -> Term:
        """A run's own tag of that name wins."""
        name = operand.name
        if name in self._within:
            raise ExpressionError(f"The definition of {name!r} refers to itself: {' -> '.join(self._within)} -> {name}")
        self._within.append(name)
        try:
            meaning = self.single(self.definitions[name], Type.EITHER)
        except (ExpressionError, UnknownNameError) as error:
            if isinstance(error, UnknownNameError) and self.is_tag(name):
                return Tag(name, name)
            within = f" That is in the definition of {name!r}." if len(self._within) == 1 else ""
            raise type(error)(f"{error}{within}", operand.position) from None
        finally:
            self._within.pop()
        own = [Tag(name, name)] if meaning.is_curve else []
        return Applied(name, "either", (*own, meaning), self.definitions[name])

    def _applied(self, call: Call, in_a_curve: bool) -> Term:
        if call.function not in FUNCTIONS:
            cause = f"There is no function {call.function!r}. There are {', '.join(functions.NAMED)}."
            raise ExpressionError(cause, call.position)
        function = FUNCTIONS[call.function]
        if isinstance(function, FirstPresent):
            return self._first_present(call, in_a_curve)
        if len(call.arguments) != len(function.parameters):
            takes = ", and then ".join(each.value for each in function.parameters)
            raise ExpressionError(f"{call.function}() takes {takes}.", call.position)
        arguments = zip(call.arguments, function.parameters, strict=True)
        return Applied(call.text, call.function, tuple(self._argument(*each, in_a_curve) for each in arguments))

    def _argument(self, operand: Operand, wanted: Type, in_a_curve: bool) -> Term:
        if wanted is Type.EITHER:
            return self._term(operand, in_a_curve)
        if wanted in (Type.WEIGHT, Type.PERCENTAGE):
            return _literal(operand, wanted)
        if wanted is Type.CURVE and isinstance(operand, Constant) and not isinstance(operand.value, str):
            operand = Name(operand.text, False, operand.text, operand.position)  # a tag may be called 7
        if wanted is Type.CURVE and isinstance(operand, Name) and not self._is_curve_name(operand.name):
            known = tags.scalar_names(self._state, self._state.runs()) | self.definitions.keys()
            raise UnknownNameError(no_match("scalar tag", operand.name, known), operand.position)
        return self.bind(operand, wanted)

    def _is_curve_name(self, name: str) -> bool:
        return name in self.definitions or self.is_tag(name)

    def _first_present(self, call: Call, in_a_curve: bool) -> Term:
        """It may name tags that no run has yet."""
        found = []
        complaints = []
        for operand in call.arguments:
            try:
                found.append(self._term(operand, in_a_curve))
            except UnknownNameError as error:
                complaints.append(error)
        if not found:
            raise complaints[0]
        for complaint in complaints if not self._within else ():
            self._state.remarks.warn(str(complaint))
        if len({each.is_curve for each in found}) > 1:
            raise ExpressionError("either() takes curves or numbers, and not both.", call.position)
        return Applied(call.text, call.function, tuple(found))


def _literal(operand: Operand, wanted: Type) -> Literal:
    value = operand.value if isinstance(operand, Constant) else None
    if isinstance(value, int | float) and not isinstance(value, bool):
        fits = {Type.WEIGHT: 0 <= value < 1, Type.PERCENTAGE: 0 < value <= 100}.get(
            wanted, abs(value) < _LARGEST_NUMBER
        )
        if fits and operand.text.endswith("%") == (wanted is Type.PERCENTAGE):
            return Literal(operand.text, float(value))
    raise ExpressionError(f"{wanted.value.capitalize()} was expected, not {operand.text!r}.", operand.position)

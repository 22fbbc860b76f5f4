"""Checks a caller's arguments against a function's annotations, so that a wrong one is named before any work."""

import functools
import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from dbimport.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])

_WIDER = {int: numbers.Integral, float: numbers.Real, bool: numbers.Integral}  # for NumPy's numbers


def checked(function: F) -> F:
    """Arguments that it takes as **keywords are its own to check."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(function).bind(*arguments, **keywords).arguments
        named = inspect.signature(function).parameters
        check({name: value for name, value in given.items() if named[name].kind not in _VARIABLE}, function)
        return function(*arguments, **keywords)

    return typing.cast(F, call)


_VARIABLE = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def check(given: Mapping[str, Any], annotated: Any) -> None:
    hints = _hints_of(annotated)
    for name, value in given.items():
        if name in hints and not _fits(value, hints[name]):
            raise UsageError(f"`{name}` takes {_in_words(hints[name])}, not {value!r:.60}.")


@functools.cache
def _hints_of(annotated: Any) -> dict[str, Any]:
    return typing.get_type_hints(annotated)


def _fits(value: Any, hint: Any) -> bool:
    """It does not look inside a container."""
    origin = typing.get_origin(hint) or hint
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, each) for each in typing.get_args(hint))
    if origin is Literal:
        return isinstance(value, str) and value in typing.get_args(hint)
    if origin is typing.IO:
        return hasattr(value, "write")
    if origin is bool and getattr(value, "dtype", None) == "bool":
        return True
    return origin is Any or isinstance(value, _WIDER.get(origin, origin))


def _in_words(hint: Any) -> str:
    origin = typing.get_origin(hint) or hint
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_in_words, typing.get_args(hint)))
    if origin is Literal:
        return ", ".join(map(repr, typing.get_args(hint)))
    return {type(None): "None", os.PathLike: "a path"}.get(origin, origin.__name__)

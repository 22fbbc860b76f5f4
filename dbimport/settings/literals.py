"""Values that were written with no quotes around text: in a table, a path or a command line."""

import ast
import json
import math
import re
import threading
import warnings
from typing import Any

from dbimport.settings.model import JsonText, Value

_WORDS = {
    **dict.fromkeys(["True", "true"], True),
    **dict.fromkeys(["False", "false"], False),
    **dict.fromkeys(["None", "null"], None),
    "nan": math.nan,
    "inf": math.inf,
    "-inf": -math.inf,
}
NUMBER = r"[-+]?(?:[0-9]{1,50}(?:\.[0-9]{0,50})?|\.[0-9]{1,50})(?:[eE](?:[-+][0-9]{1,3}|[0-9]{1,2}))?"
_NUMBER = re.compile(NUMBER)
_HASH = re.compile(r"(?=.{7})[0-9]+e[0-9]+")
_INTEGER = re.compile(r"[-+]?(?:[0-9]{1,50}|[0-9]{1,3}(?:_[0-9]{3}){1,9})")
_LONGEST_CONTAINER = 100_000  # in characters; Python's parser takes several hundred bytes for each
_WARNING_FILTERS = threading.Lock()  # they belong to the process, and files are parsed on several threads


def parse(text: str) -> Any:
    """A number, a flag, None, a list or a mapping if the text is one, and otherwise the text."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _NUMBER.fullmatch(text) and not is_a_hash(text):
        return float(text)
    if text.startswith(("[", "(", "{", "'", '"')) and len(text) <= _LONGEST_CONTAINER:
        try:
            return python_value(text)
        except ValueError:
            return text
    return text


def is_a_hash(text: str) -> bool:
    """A commit's hash may read as a number, as 1234e56 does. Nobody writes a number with that many digits so."""
    return bool(_HASH.fullmatch(text))


def parse_logged(text: str) -> Any:
    """For text that a program wrote. There, `256_128` is the widths of two layers and not one number."""
    is_joined = "_" in text and _INTEGER.fullmatch(text) and not text.endswith("_000")
    return text if is_joined else parse(text)


def python_value(source: str) -> Any:
    """Of a Python literal, with lists for tuples and sets. Raises ValueError for anything else, and runs nothing."""
    try:
        return _plain(ast.literal_eval(syntax_of(source.lstrip(" \t"), "eval")))
    except (SyntaxError, TypeError, OverflowError, MemoryError, RecursionError) as error:
        raise ValueError("not a literal") from error


def syntax_of(source: str, mode: str = "exec") -> Any:
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about escapes that Python does not know, as in a Windows path
        return ast.parse(source, mode=mode)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(element) for element in value]
    if isinstance(value, set):
        return sorted(map(_plain, value), key=str)
    if isinstance(value, int):
        str(value)  # in hexadecimal, one may be longer than Python will write out
    return value


def spelled(value: Value) -> str:
    """For people. Text that would read as something else is quoted, so that 1 and "1" are told apart."""
    is_plain = isinstance(value, JsonText) or (isinstance(value, str) and value.strip() and parse(value) == value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)

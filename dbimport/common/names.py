r"""Names and text from logs, which may hold any bytes.

A byte that is not UTF-8 is stored as ``\xNN``. A backslash that would read as such an escape is stored as ``\x5c``.
Every other name is stored as it is.
"""

import fnmatch
import os
import pathlib
import re
from collections.abc import Iterable

from dbimport.errors import UsageError

_LOOKS_ESCAPED = re.compile(rb"\\(?=x(?:5c|[89a-f][0-9a-f]))")
_ESCAPE = re.compile(rb"\\x(5c|[89a-f][0-9a-f])")
_SURROGATE = re.compile("[\udc80-\udcff]")
_DIGITS = re.compile("([0-9]+)")
_FRACTION = re.compile(r"(?<![0-9.])0\.[0-9]+")
_FRACTION_WIDTH = 24
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
Path = str | os.PathLike[str]


def escape(raw: bytes) -> str:
    if b"\\" in raw:
        raw = _LOOKS_ESCAPED.sub(rb"\\x5c", raw)
    return raw.decode("utf-8", "backslashreplace")


def unescape(name: str) -> bytes:
    return _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), name.encode())


def from_os(path: str) -> str:
    """The stored form of a path or argument, as the operating system gave it."""
    return path if path.isascii() and "\\" not in path else escape(os.fsencode(path))


def to_os(name: str) -> str:
    return os.fsdecode(unescape(name)) if "\\" in name or not name.isascii() else name


def globs(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """One pattern, several or none, as a caller gave them."""
    if given is None:
        return ()
    return tuple(map(_from_caller, [given] if isinstance(given, str) else given))


def _from_caller(text: str) -> str:
    """A stored name stays as it is, so that it can be pasted. Raw bytes from a command line are escaped."""
    if not isinstance(text, str):
        raise UsageError(f"A name or a glob is text, and {text!r} is not.")
    return from_os(text) if _SURROGATE.search(text) else str(text)


def matches(name: str, patterns: Iterable[str]) -> bool:
    """A name always matches itself, even if it has brackets in it."""
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def storable(text: str) -> str:
    """An escape in JSON can stand for half a character or for NUL, and neither can be stored as text."""
    if text.isprintable():
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def claim_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, with a number after it if it is taken already. The result is added to `taken`."""
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted} ({number})"
    taken.add(name)
    return name


def natural_order(name: str) -> list[str | tuple[int, str]]:
    """A key for sorting by which run2 comes before run10, and lr=0.0003 before lr=0.001."""
    padded = _FRACTION.sub(lambda fraction: fraction[0].ljust(_FRACTION_WIDTH, "0"), name)
    key: list[str | tuple[int, str]] = []
    for at, part in enumerate(_DIGITS.split(padded)):
        digits = part.lstrip("0")
        key.append((len(digits), digits) if at % 2 else part)
    return key


def absolute(path: Path) -> str:
    """As os.path.abspath, which alone would take `link/..` for the directory that holds the link."""
    return os.path.realpath(path) if os.pardir in pathlib.PurePath(path).parts else os.path.abspath(path)

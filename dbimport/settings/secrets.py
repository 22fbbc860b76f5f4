"""The one filter between every source of settings and the store, since databases get passed around.

A secret in a settings file is left out. One that was logged, or given in a path or by `annotate`, becomes `***`, and
everything around it stays as it was. Filtering twice changes nothing more. secret_rules.py says what a secret is.
"""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from dbimport.settings import limits, secret_rules, secret_texts
from dbimport.settings.limits import Budget
from dbimport.settings.model import SettingsError
from dbimport.settings.secret_rules import MASK, Suspicion

_LEFT_OUT = object()
_LONGEST_CACHED_TEXT = 200  # in characters
_PLAIN_TYPES = frozenset({int, float, bool, type(None)})
_VALUE_KEYS = ("value", "Value")
_ORDINARY_WORD = re.compile(r".{0,4}|[a-z]{1,11}")
_TAG_OF_SETTINGS = re.compile(r"arg(?:s|v|ument)|conf|cfg|param|setting|option|opts?\b|flags|command|cmd|env", re.I)
_JSON_SCALAR = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,:\[\]{}"]+')


def left_out(tree: dict[str, Any]) -> dict[str, Any]:
    """A copy in which aliases are written out, since one value may be a secret under only one of its names."""
    kept: dict[str, Any] = _Filter(_LEFT_OUT, Suspicion.LIKELY).apply(tree)
    return kept


def masked(tree: Any) -> Any:
    """A copy of any plain value. Like left_out(), it raises SettingsError for one that is over the limits."""
    return _Filter(MASK, Suspicion.LIKELY).apply(tree)


def masked_text(text: str, tag: str) -> str:
    """For a logged text. Unless its tag speaks of settings, it may be a model's output, in which `token` is a word."""
    name = tag.removesuffix("/text_summary")
    if (suspicion := secret_rules.suspicion(name)) and len(text.split(maxsplit=1)) == 1:  # one text for each setting
        is_named_clearly = suspicion is Suspicion.SURE and not text.startswith(("{", "[", "|"))
        if secret_rules.is_secret(name, text, is_named_clearly):
            return MASK
    if not secret_rules.may_hold_a_secret(text):
        return text
    clear_from = Suspicion.LIKELY if _TAG_OF_SETTINGS.search(name) else Suspicion.SURE
    return _masked_document(text, clear_from)


def masked_table(rows: list[Any], tag: str) -> list[Any]:
    """For a logged array of texts, in which a row may be a name and its value."""
    table = [masked_table(row, tag) if isinstance(row, list) else masked_text(row, tag) for row in rows]
    if len(table) == 2 and all(isinstance(cell, str) for cell in table):
        name, value = map(str, table)
        suspicion = secret_rules.suspicion(name) if " " not in name else Suspicion.NONE
        is_named_clearly = suspicion >= (Suspicion.LIKELY if _TAG_OF_SETTINGS.search(tag) else Suspicion.SURE)
        if suspicion and secret_rules.is_secret(name, value, is_named_clearly):
            return [name, MASK]
    return table


def _masked_document(text: str, clear_from: Suspicion) -> str:
    """JSON is filtered by its structure, and keeps its layout. So does any other text."""
    if not text.lstrip().startswith(("{", "[")):
        return secret_texts.masked(text, clear_from)
    try:
        tree = json.loads(text, object_pairs_hook=_without_repeats)
        filtered = _Filter(MASK, clear_from).apply(tree)
    except (ValueError, RecursionError, SettingsError):
        return secret_texts.masked(text, clear_from)
    before, after = list(_scalars(tree)), list(_scalars(filtered))
    if len(before) != len(after):  # two names were masked alike
        return json.dumps(filtered)
    pairs = zip(before, after, strict=True)

    def respelled(scalar: re.Match[str]) -> str:
        old, new = next(pairs)
        return scalar[0] if old is new or old == new else json.dumps(new)

    return _JSON_SCALAR.sub(respelled, text)


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(members)
    if len(mapping) < len(members):
        raise ValueError("a repeated name hides a value")
    return mapping


def _scalars(node: Any) -> Iterator[Any]:
    """Names and values, in written order."""
    if isinstance(node, dict):
        for name, child in node.items():
            yield name
            yield from _scalars(child)
    elif isinstance(node, list):
        for element in node:
            yield from _scalars(element)
    else:
        yield node


@functools.lru_cache(maxsize=16384)  # the runs of a sweep have mostly the same names and values
def _masked_short_text(text: str, clear_from: Suspicion) -> str:
    return secret_texts.masked(text, clear_from)


def _is_short(node: Any) -> bool:
    return type(node) in _PLAIN_TYPES or (type(node) is str and len(node) <= _LONGEST_CACHED_TEXT)


@functools.lru_cache(maxsize=16384)
def _is_harmless(key: Any, value: Any, parent: str) -> bool:
    """Whether a setting stays as it is, whatever stands beside it. It spares most settings the filter's own work."""
    if not isinstance(key, str) or key.endswith(_VALUE_KEYS) or secret_rules.suspicion(key, parent):
        return False
    return all(secret_texts.masked(text, Suspicion.LIKELY) == text for text in (key, value) if isinstance(text, str))


class _Filter:
    """Copies one tree, with `replacement` for each secret."""

    def __init__(self, replacement: object, clear_from: Suspicion) -> None:
        self._replacement = replacement
        self._clear_from = clear_from
        self._found: set[str] = set()
        self._budget = Budget()

    def apply(self, tree: Any) -> Any:
        """A second pass takes out what an alias or a reference has copied to a harmless name."""
        filtered = self._copy(tree, "", Suspicion.NONE, 1)
        if not self._found:
            return filtered
        self._budget = Budget()
        return self._copy(tree, "", Suspicion.NONE, 1)

    def _copy(self, node: Any, name: str, suspicion: Suspicion, level: int) -> Any:
        if isinstance(node, dict | list | tuple):
            limits.check_level(level)
            self._budget.spend(len(node))
            if isinstance(node, dict):
                return self._mapping(node, name, suspicion, level)
            return self._list(node, name, suspicion, level)
        if suspicion and secret_rules.is_secret(name, node, suspicion >= self._clear_from):
            if isinstance(node, str) and secret_rules.suspicion(name) and not _ORDINARY_WORD.fullmatch(node):
                self._found.add(node)
            return self._replacement
        if not isinstance(node, str):
            return node
        self._budget.spend(0, len(node))
        return self._replacement if node in self._found else self._text(node)

    def _text(self, text: str) -> str:
        if len(text) <= _LONGEST_CACHED_TEXT:
            return _masked_short_text(text, self._clear_from)
        return secret_texts.masked(text, self._clear_from)

    def _mapping(self, node: dict[Any, Any], parent: str, above: Suspicion, level: int) -> Any:
        inherited = above if above >= self._clear_from else Suspicion.NONE
        kept = {}
        is_ordinary = not inherited and not self._found
        for key, child in node.items():
            if is_ordinary and _is_short(child) and _is_harmless(key, child, parent):
                kept[key] = child
                continue
            name = _name_of_a_value(node, str(key))
            suspicion = max(inherited, secret_rules.suspicion(name, parent))
            if (copy := self._copy(child, name, suspicion, level + 1)) is not _LEFT_OUT:
                kept[self._text(key) if isinstance(key, str) else key] = copy
        return kept if kept or not node or level == 1 else _LEFT_OUT

    def _list(self, node: list[Any] | tuple[Any, ...], name: str, above: Suspicion, level: int) -> Any:
        elements = []
        own_name, suspicion = name, above
        for element in node:
            if _is_a_pair(element) and (of_pair := secret_rules.suspicion(element[0])) > above:
                value = self._copy(element[1], element[0], of_pair, level + 2)
                elements.append([self._text(element[0]), None if value is _LEFT_OUT else value])
                continue
            is_flag = isinstance(element, str) and element.startswith("-") and "=" not in element and " " not in element
            if is_flag:
                own_name, suspicion = name, above
            elements.append(self._copy(element, own_name, suspicion, level + 1))
            # A command line has each value after its flag.
            own_name, suspicion = (element, max(above, secret_rules.suspicion(element))) if is_flag else (name, above)
        if elements and all(element is _LEFT_OUT for element in elements):
            return _LEFT_OUT
        return [None if element is _LEFT_OUT else element for element in elements]


def _is_a_pair(node: Any) -> bool:
    """Whether it may be a name and its value."""
    return isinstance(node, list | tuple) and len(node) == 2 and isinstance(node[0], str) and " " not in node[0]


def _name_of_a_value(mapping: dict[Any, Any], key: str) -> str:
    """In `{name: HF_TOKEN, value: ...}`, the value goes by the name beside it."""
    if key.endswith(_VALUE_KEYS):
        prefix = key[: -len("value")]
        for word in ("name", "key", "Name", "Key"):
            name = mapping.get(prefix + word)
            if isinstance(name, str) and secret_rules.suspicion(name):
                return name
    return key

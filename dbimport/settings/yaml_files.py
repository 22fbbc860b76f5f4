"""YAML to plain mappings and lists.

It works on the parser's events, so no tag is ever constructed, and a limit ends the parsing as soon as it is passed.
"""

import contextlib
import functools
import math
import re
from typing import Any, NamedTuple

import yaml

from dbimport.settings import limits, literals, python_objects
from dbimport.settings.limits import Budget
from dbimport.settings.model import SettingsError

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_STANDARD = "tag:yaml.org,2002:"
_TAGS_OF_NUMBERS_AND_FLAGS = {f"{_STANDARD}{name}" for name in ("int", "float", "bool", "null")} | {
    f"{_STANDARD}python/{name}" for name in ("int", "long", "float", "bool", "none")
}
_MERGE_KEY = "<<"
# PyYAML follows YAML 1.1, in which 1e-3 and -.5 are text.
_FLOAT = re.compile(r"[-+]?(?:[0-9][0-9_]*(?:\.[0-9]*)?[eE][-+]?[0-9]+|\.[0-9]+(?:[eE][-+]?[0-9]+)?)")
_LONGEST_NUMBER = 100  # in characters


def parse(data: bytes) -> Any:
    try:
        return _Reader(_LOADER(data)).document()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # LibYAML reads ahead, and may meet its own limit first
            raise SettingsError(limits.TOO_DEEP) from None
        mark = error.problem_mark
        raise SettingsError(f"it is not valid YAML: {error.problem}", mark.line + 1 if mark else None) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise SettingsError(f"it is not UTF-8 or UTF-16 text: {error.reason}", line) from None
    except UnicodeDecodeError:  # LibYAML lets a tag's escapes stand for bytes that Python does not take for UTF-8
        raise SettingsError("it is not valid YAML: a tag is not UTF-8 text") from None


class _Anchor(NamedTuple):
    """What an alias stands for, and what that costs when it is written out."""

    node: Any
    values: int
    characters: int


class _Reader:
    """Builds one document. An alias is the same object as its anchor, but counts as a copy of it."""

    def __init__(self, loader: Any) -> None:
        self._next_event = loader.get_event
        self._anchors: dict[str, _Anchor] = {}
        self._budget = Budget()

    def document(self) -> Any:
        found = None
        while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
            if not isinstance(event, yaml.NodeEvent):
                continue
            node = self._node(event, 1)
            if found is not None and node is not None:
                raise SettingsError("it holds a second document", _line(event))
            if found is None:
                found = node
        return found

    def _node(self, event: Any, level: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.anchor is None:
            return self._contents(event, level)
        self._anchors[event.anchor] = _Anchor(None, 1, 0)  # for an object that refers to itself, or to its parent
        budget = self._budget
        values_before, characters_before = budget.values, budget.characters
        node = self._contents(event, level)
        self._anchors[event.anchor] = _Anchor(
            node, budget.values - values_before, budget.characters - characters_before
        )
        return node

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise SettingsError("an alias refers to no anchor", _line(event))
        anchor = self._anchors[event.anchor]
        self._budget.spend(anchor.values, anchor.characters)
        return anchor.node

    def _contents(self, event: Any, level: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            node = _scalar(event)
            self._budget.spend(1, len(node) if isinstance(node, str) else 0)
            return node
        limits.check_level(level)
        self._budget.spend(1 if level > 1 else 0)
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        if is_mapping and event.tag == f"{_STANDARD}set":
            return self._set(level)
        node = self._mapping(level) if is_mapping else self._sequence(level)
        return python_objects.contents(event.tag.removeprefix(_STANDARD), node, self._budget) if event.tag else node

    def _sequence(self, level: int) -> list[Any]:
        elements = []
        while not isinstance(event := self._next_event(), yaml.SequenceEndEvent):
            elements.append(self._node(event, level + 1))
        return elements

    def _set(self, level: int) -> list[Any]:
        """It is written as a mapping to nulls. Its keys are values, so they keep their types."""
        members = []
        while not isinstance(event := self._next_event(), yaml.MappingEndEvent):
            members.append(self._node(event, level + 1))
            self._node(self._next_event(), level + 1)
        return sorted(members, key=python_objects.key_name)

    def _mapping(self, level: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := self._next_event(), yaml.MappingEndEvent):
            is_simple = isinstance(event, yaml.ScalarEvent) and not event.anchor
            key = event.value if is_simple else python_objects.key_name(self._node(event, level + 1))
            self._budget.spend(0, len(key))
            value = self._node(self._next_event(), level + 1)
            if key == _MERGE_KEY and is_simple and not event.style:
                merged |= self._merged(value, event)
            else:
                own[key] = value
        return merged | own if merged else own

    def _merged(self, sources: Any, event: Any) -> dict[str, Any]:
        """Of a list of mappings, the first that has a key gives its value."""
        merged: dict[str, Any] = {}
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                raise SettingsError("only a mapping can be merged with <<", _line(event))
            for key, value in source.items():
                merged.setdefault(key, value)
        return merged


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(event: Any) -> Any:
    if event.tag == f"{_STANDARD}float":
        with contextlib.suppress(ValueError):  # YAML's own spellings, such as .inf, are read below
            return float(event.value)
    is_plain = event.tag is None and not event.style
    if is_plain or event.tag in _TAGS_OF_NUMBERS_AND_FLAGS:
        return _typed(event.value) if len(event.value) <= _LONGEST_NUMBER else event.value
    if event.tag and event.tag.startswith((f"{_STANDARD}python/name:", f"{_STANDARD}python/module:")):
        return event.tag.rpartition(":")[2]
    return event.value


@functools.lru_cache(maxsize=4096)  # the files of a sweep have mostly the same values
def _typed(text: str) -> Any:
    """Dates and times stay text, and so does 12:30, which YAML 1.1 takes for a number in base 60."""
    if _FLOAT.fullmatch(text):
        value = float(text.replace("_", ""))
        return value if math.isfinite(value) and not literals.is_a_hash(text) else text
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call,unused-ignore]
    if tag not in _TAGS_OF_NUMBERS_AND_FLAGS or ":" in text:
        return text
    try:
        return yaml.constructor.SafeConstructor().construct_object(yaml.ScalarNode(tag, text))
    except ValueError:  # as for 0x_, which has the form of a number and no digit
        return text

"""Resolves `${a.b}` within one file, as Hydra and OmegaConf would.

A reference may be relative (`${.sibling}`, `${..uncle}`) and may index a list. Anything else between the braces, such
as `${oc.env:HOME}`, stays text. So does a reference to nothing, to a secret or to itself.
"""

import re
from collections.abc import Iterator
from typing import Any

from dbimport.settings import limits
from dbimport.settings.limits import Budget

_Path = tuple[str | int, ...]

_BRACE = re.compile(r"(?<!\\)\$\{|[{}]")
_REFERENCE = re.compile(r"\s*(\.*)([\w/-][\w./\[\]-]*)\s*")
_KEY = re.compile(r"[^.\[\]]+")
_MOST_NESTED = 4
_LONGEST_REFERENCE = 1000  # in characters


class _UnresolvedError(Exception):
    """A reference leads nowhere."""


class _CycleError(Exception):
    """A value is needed to resolve itself."""


def resolved(tree: dict[str, Any]) -> dict[str, Any]:
    resolver = _Resolver(tree)
    return {key: resolver.resolve_or_keep(node, (key,)) for key, node in tree.items()}


class _Resolver:
    """It resolves each place in the tree once."""

    def __init__(self, tree: dict[str, Any]) -> None:
        self._tree = tree
        self._done: dict[_Path, Any] = {}
        self._open: set[_Path] = set()  # the texts that are being resolved
        self._level = 0
        self._budget = Budget()
        self._references = Budget()

    def resolve_or_keep(self, node: Any, path: _Path) -> Any:
        if not isinstance(node, dict | list) and not (isinstance(node, str) and "${" in node):
            return node
        if path not in self._done:
            self._level += 1
            try:
                limits.check_level(self._level // 2)  # the deepest value may be reached through a chain as long
                self._done[path] = self._resolve(node, path)
            finally:
                self._level -= 1
        return self._done[path]

    def _resolve(self, node: Any, path: _Path) -> Any:
        if isinstance(node, dict):
            self._budget.spend(len(node))
            return {key: self.resolve_or_keep(child, (*path, key)) for key, child in node.items()}
        if isinstance(node, list):
            self._budget.spend(len(node))
            return [self.resolve_or_keep(element, (*path, at)) for at, element in enumerate(node)]
        if path in self._open:
            raise _CycleError
        self._open.add(path)
        try:
            return self._resolve_text(node, path)
        except _CycleError:
            if len(self._open) > 1:
                raise
            return node
        finally:
            self._open.remove(path)

    def _resolve_text(self, text: str, path: _Path) -> Any:
        """A reference that is the whole text keeps its target's type."""
        self._references.spend(0, len(text))
        pieces = []
        copied = 0  # how much of the text the pieces stand for
        for start, end in self._interpolations(text):
            try:
                target = self._target(self._with_inner_resolved(text[start + len("${") : end - len("}")], path), path)
            except _UnresolvedError:
                continue
            if end - start == len(text):
                return target
            if not isinstance(target, dict | list):
                pieces += [text[copied:start], str(target)]
                self._budget.spend(0, len(pieces[-1]))
                copied = end
        return "".join([*pieces, text[copied:]])

    def _with_inner_resolved(self, reference: str, path: _Path) -> str:
        """As in `${widths.${size}}`."""
        is_nested = 0 < reference.count("${") <= _MOST_NESTED and len(reference) <= _LONGEST_REFERENCE
        return str(self._resolve_text(reference, path)) if is_nested else reference

    def _interpolations(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each outermost `${...}`."""
        depth = start = 0
        for brace in _BRACE.finditer(text):
            if depth == 0:
                if brace[0] == "${":
                    self._references.spend(1)
                    depth, start = 1, brace.start()
                continue
            depth += -1 if brace[0] == "}" else 1
            if depth == 0:
                yield start, brace.end()

    def _target(self, reference: str, origin: _Path) -> Any:
        match = _REFERENCE.fullmatch(reference) if len(reference) <= _LONGEST_REFERENCE else None
        if not match or len(match[1]) > len(origin):
            raise _UnresolvedError
        dots, name = match.groups()
        start = origin[: -len(dots)] if dots else ()
        keys = [name] if name in self._tree and not dots else _KEY.findall(name)
        node: Any = self._tree
        path: _Path = ()
        for key in [*start, *keys]:
            if isinstance(node, str):  # it may refer to a mapping, whose key is wanted
                node = self.resolve_or_keep(node, path)
            step = _step_into(node, key)
            node = node[step]
            path = (*path, step)
        return self.resolve_or_keep(node, path)


def _step_into(node: Any, key: str | int) -> str | int:
    if isinstance(node, dict) and key in node:
        return key
    if isinstance(node, list) and re.fullmatch("[0-9]{1,9}", str(key)) and int(key) < len(node):
        return int(key)
    raise _UnresolvedError

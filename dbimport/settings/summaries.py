"""The settings that frameworks log as text summaries: all in one text, or a text for each."""

import ast
import functools
import re
from collections.abc import Mapping
from typing import Any

from dbimport.settings import files, limits, literals, secrets, trees
from dbimport.settings.limits import Budget
from dbimport.settings.model import Settings, SettingsError

_NAMES = ("args", "model_config", "hyperparameters", "Hyperparameters", "config")
TAGS = tuple(tag for name in _NAMES for tag in (f"{name}/text_summary", name))
"""In the order in which they win. PyTorch adds the suffix, and TensorFlow does not."""

LONGEST_VALUE = 500
"""In characters, of a text that is one setting."""
_TABLE_HEADING_LINES = 2
_NAME_OF_A_SETTING = re.compile(r"([A-Za-z_]\w*)(/text_summary)?")
_ASSIGNMENT = re.compile(r"\s*[A-Za-z_]\w* ?=")
_LEAST_TYPED = 3  # texts that are numbers or flags, to show that a run logs a text for each setting


def may_hold_settings(tag: str) -> bool:
    return bool(_NAME_OF_A_SETTING.fullmatch(tag))


def parse_each(by_tag: Mapping[str, str]) -> Settings:
    """Megatron's form. It takes the short texts that were logged once, and gives nothing unless several are typed."""
    lines = {tag: text for tag, text in by_tag.items() if may_hold_settings(tag) and "\n" not in text}
    tree = {tag.removesuffix("/text_summary"): literals.parse_logged(text) for tag, text in lines.items()}
    if sum(not isinstance(value, str) for value in tree.values()) < _LEAST_TYPED:
        return {}
    try:
        return trees.flatten(secrets.masked(tree))
    except SettingsError:
        return {}


@functools.lru_cache(maxsize=64)  # a live run's files are compared at each commit
def parse(text: str) -> Settings:
    """Nothing for a text of any other form, since anyone may log prose under such a tag."""
    start = text.lstrip(" \r\n")[:1]
    parser = {"{": files.parse_json, "|": _markdown_table, "\t": _indented}.get(start)
    if _ASSIGNMENT.match(text):
        parser = _assignments
    if parser is None or len(text) > limits.MAX_BYTES:
        return {}
    try:
        return trees.flatten(secrets.masked(parser(text)))
    except SettingsError:
        return {}


def _lines(text: str) -> list[str]:
    Budget().spend(text.count("\n") + text.count(","))
    return [line.removesuffix("\r") for line in text.split("\n") if line.strip()]


def _markdown_table(text: str) -> dict[str, Any]:
    """CleanRL's: a heading, a rule, and then `|name|value|`. A value may itself hold a bar, or take several lines."""
    rows: list[list[str]] = []
    for line in _lines(text)[_TABLE_HEADING_LINES:]:
        if line.lstrip().startswith("|"):
            rows.append([line])
        elif rows and not rows[-1][-1].rstrip().endswith("|"):
            rows[-1].append(line)
    tree = {}
    for lines in rows:
        name, bar, value = "\n".join(lines).strip().removeprefix("|").removesuffix("|").partition("|")
        if bar:
            tree[name.strip()] = literals.parse_logged(value.strip())
    return tree


def _indented(text: str) -> dict[str, Any]:
    """ML-Agents': a tab, two spaces for each level, `name:`, a tab and the value. A mapping has no value."""
    tree: dict[str, Any] = {}
    mappings = [tree]  # those that are open, by level
    for line in _lines(text):
        indented_name, colon, value = line.removeprefix("\t").partition(":\t")
        name = indented_name.lstrip(" ")
        level = (len(indented_name) - len(name)) // 2
        if not colon or level >= len(mappings):
            continue
        del mappings[level + 1 :]
        if value:
            mappings[level][name] = literals.parse_logged(value)
        else:
            mappings.append({})
            mappings[level][name] = mappings[-1]
    return tree


def _assignments(text: str) -> dict[str, Any]:
    """MMEngine's: Python statements, which are parsed and never run."""
    Budget().spend(text.count("\n") + text.count(","))
    try:
        return {
            statement.targets[0].id: _plain(statement.value)
            for statement in literals.syntax_of(text).body
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
        }
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return {}


def _plain(node: ast.expr) -> Any:
    """What is neither a literal nor a call of dict() is its own source."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict" and not node.args:
        return {each.arg or "**": _plain(each.value) for each in node.keywords}
    if isinstance(node, ast.Dict):
        return {str(_plain(key)): _plain(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    if isinstance(node, ast.List | ast.Tuple):
        return [_plain(element) for element in node.elts]
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return literals.parse(ast.unparse(node))

"""From the nested mappings and lists that a parser gives, to settings with dotted names."""

import math
from collections import Counter
from typing import Any

from dbimport.common.names import storable
from dbimport.settings import limits, spellings
from dbimport.settings.limits import Budget
from dbimport.settings.model import JsonText, Settings, SettingsError, Value, number, same

_BITS_OF_THE_LARGEST_FLOAT = 1023
_CONTAINERS = (dict, list, tuple)


def checked_mapping(tree: Any) -> dict[str, Any]:
    if tree is None:
        return {}
    if not isinstance(tree, dict):
        raise SettingsError("it does not hold a mapping of names to values")
    return tree


def flatten(tree: dict[str, Any]) -> Settings:
    """A list, or a mapping with nothing in it, is one value."""
    settings: Settings = {}
    _add(settings, tree, "", 1, Budget(), Counter())
    return spellings.tidied(settings)


def _add(
    settings: Settings, mapping: dict[Any, Any], prefix: str, level: int, budget: Budget, clashes: Counter[str]
) -> None:
    limits.check_level(level)
    keys = list(map(str, mapping))
    if not "".join(keys).isprintable():
        keys = list(map(storable, keys))
    budget.spend(len(keys), len(keys) * len(prefix) + sum(map(len, keys)))
    for key, node in zip(keys, mapping.values(), strict=True):
        name = prefix + key
        if isinstance(node, dict) and node:
            _add(settings, node, f"{name}.", level + 1, budget, clashes)
            continue
        value = _value(node, budget, level + 1)
        while name in settings and not same(settings[name], value):  # as from both `a.b: 1` and `a: {b: 2}`
            clashes[name] += 1
            name = f"{name} ({clashes[name] + 1})"
        settings[name] = value


def value_of(node: Any) -> Value:
    """One setting's value, from a plain Python one."""
    return _value(node, Budget(), 1)


def _value(node: Any, budget: Budget, level: int) -> Value:
    if node is None or (isinstance(node, int) and node.bit_length() <= _BITS_OF_THE_LARGEST_FLOAT):
        return node
    if isinstance(node, float):
        return number(node)
    if isinstance(node, _CONTAINERS):
        return JsonText.of(_as_json(node, budget, level))
    text = storable(str(node))
    budget.spend(0, len(text))
    return text


def _as_json(node: Any, budget: Budget, level: int) -> Any:
    if isinstance(node, dict):
        limits.check_level(level)
        budget.spend(len(node), sum(len(storable(str(key))) for key in node))
        return {storable(str(key)): _as_json(child, budget, level + 1) for key, child in node.items()}
    if isinstance(node, list | tuple):
        limits.check_level(level)
        budget.spend(len(node))
        return [_as_json(element, budget, level + 1) for element in node]
    if isinstance(node, float) and not math.isfinite(node):
        return str(node)  # JSON has no such number
    return _value(node, budget, level)

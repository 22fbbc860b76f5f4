"""The settings that frameworks log as text summaries. The text's first character tells its form."""

from typing import Any

from dbimport.settings import files, limits, literals, secrets, trees
from dbimport.settings.limits import Budget
from dbimport.settings.model import Settings, SettingsError

_NAMES = ("args", "model_config", "hyperparameters", "Hyperparameters")
TAGS = tuple(tag for name in _NAMES for tag in (f"{name}/text_summary", name))
"""In the order in which they win. PyTorch adds the suffix, and TensorFlow does not."""

_TABLE_HEADING_LINES = 2


def parse(text: str) -> Settings:
    """Nothing for a text of any other form, since anyone may log prose under such a tag."""
    start = text.lstrip(" \r\n")[:1]
    parser = {"{": files.parse_json, "|": _markdown_table, "\t": _indented}.get(start)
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

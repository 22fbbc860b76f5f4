"""Parses a YAML file an entry at a time, and each distinct entry once, since the files of a sweep share nearly all.

An *entry* is a key's line with the lines that belong to it. Whatever spans entries, as an alias does, fails to parse
on its own, and the file is then parsed whole. So the result is always that of yaml_files.parse.

That is a seventh of PyYAML's time. ryaml, in Rust, takes an eleventh, but gives no events at which to stop for a limit.
"""

import functools
import re
from typing import Any

from dbimport.settings import limits, yaml_files
from dbimport.settings.model import SettingsError

_LARGEST_FILE = 1 << 16  # in bytes. A larger one would push the others' entries out of the cache.
_LONGEST_SHARED = 500  # a longer entry is looked into before it is looked up
_NOTHING_BUT_COMMENTS = re.compile(rb"(?: *(?:#[ -~]*)?\r?\n)*")
_KEY = re.compile(rb"( *)[A-Za-z_][\w./-]*:\s")
_KEY_ALONE = re.compile(rb" *([A-Za-z_][\w./-]*): *\r?\n")
_ODD_LINES = re.compile(rb"\r(?!\n)|\xc2\x85|\xe2\x80[\xa8\xa9]|\xef\xbb\xbf|\n(?:---|\.\.\.|%)")


def parse(data: bytes) -> Any:
    """What it returns is shared with other files, and must not be changed."""
    mapping = _mapping(data, 1) if len(data) <= _LARGEST_FILE and not _ODD_LINES.search(data) else None
    return yaml_files.parse(data) if mapping is None else mapping


def _mapping(block: bytes, level: int, outer_indent: int = -1) -> dict[str, Any] | None:
    """None unless the block is a mapping whose entries stand on their own."""
    comments = _NOTHING_BUT_COMMENTS.match(block)
    start = comments.end() if comments else 0
    first = _KEY.match(block, start)
    if first is None or len(first[1]) <= outer_indent or level > limits.MAX_LEVELS:
        return None
    mapping: dict[str, Any] = {}
    for entry in _entries_at(first[1])(block, start):
        found = _shared_entry(entry, level) if len(entry) <= _LONGEST_SHARED else _entry(entry, level)
        if found is None:
            return None
        mapping.update(found)
    return mapping


@functools.lru_cache(maxsize=limits.MAX_LEVELS)
def _entries_at(indent: bytes) -> Any:
    """A list's dashes and a comment may stand as far left as the key, and still belong to it."""
    return re.compile(rb"[^\n]+(?:\n(?!%s[^\s#-])[^\n]*)*\n?" % indent).findall


def _entry(entry: bytes, level: int) -> dict[str, Any] | None:
    key = _KEY.match(entry)
    if key is None:
        return None
    alone = _KEY_ALONE.match(entry)
    if alone and (nested := _mapping(entry[alone.end() :], level + 1, len(key[1]))):
        return {alone[1].decode(): nested}
    try:
        found = yaml_files.parse(entry)
    except SettingsError:
        return None
    return found if isinstance(found, dict) and len(found) == 1 else None


_shared_entry = functools.lru_cache(maxsize=8192)(_entry)

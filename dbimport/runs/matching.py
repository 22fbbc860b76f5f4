"""How a name that was typed finds the names that exist."""

import difflib
import fnmatch
from collections.abc import Collection, Iterable

from dbimport.common.remarks import Remarks
from dbimport.errors import NoMatchError, UsageError
from dbimport.settings.spellings import dotted

_SUGGESTIONS = 5
_LISTED_MEANINGS = 12


def names_matching(known: Collection[str], patterns: Iterable[str]) -> set[str]:
    """The one rule for globs. A pattern that is a known name stands for that name alone, so `b[1]` is not `b1`."""
    found = set()
    for pattern in patterns:
        if pattern in known:
            found.add(pattern)
        else:
            found.update(name for name in known if fnmatch.fnmatchcase(name, pattern))
    return found


def without_lists(known: Collection[str], patterns: Iterable[str]) -> tuple[str, ...]:
    """A pattern with commas that matches nothing is a list, if each of its parts matches something.

    Where names have commas themselves, a mistyped one must not fall apart into wide globs, so the parts must be names.
    """
    found = []
    for pattern in patterns:
        parts = [part.strip() for part in pattern.split(",")]
        is_list = len(parts) > 1 and not names_matching(known, [pattern]) and "*" not in parts
        if is_list and any("," in name for name in known):
            is_list = all(part in known for part in parts)
        found += parts if is_list and all(names_matching(known, [part]) for part in parts) else [pattern]
    return tuple(found)


def listed(known: Collection[str], patterns: Iterable[str]) -> tuple[str, ...]:
    """For settings, whose names hardly ever have a comma."""
    return tuple(part.strip() for each in patterns for part in ([each] if each in known else each.split(",")))


def in_order_given(remarks: Remarks, what: str, known: Collection[str], patterns: tuple[str, ...]) -> list[str]:
    """Names that were given come in that order, and those that a glob found follow by name."""
    found = matching(remarks, what, known, patterns) if patterns else set()
    named = [name for name in dict.fromkeys(without_lists(known, patterns)) if name in found]
    return named + sorted(found - set(named))


def matching(remarks: Remarks, what: str, known: Collection[str], patterns: tuple[str, ...]) -> set[str]:
    """The names that match, or all if there is no pattern. A pattern that matches none is never passed over."""
    if not patterns:
        return set(known)
    found: set[str] = set()
    complaints = []
    for pattern in without_lists(known, patterns):
        its_names = names_matching(known, [pattern])
        found |= its_names
        if not its_names:
            complaints.append(no_match(what, pattern, known))
    if not found:
        raise NoMatchError(" ".join(complaints))
    for complaint in complaints:
        remarks.warn(complaint)
    return found


def no_match(what: str, pattern: str, known: Collection[str]) -> str:
    """The message for a pattern that matches nothing, with the names that were most likely meant."""
    core = pattern.strip("*").lower()
    containing = sorted(name for name in known if core in name.lower())
    near = list(dict.fromkeys(difflib.get_close_matches(pattern, known, _SUGGESTIONS) + containing))
    if near:
        hint = f"Did you mean {_quoted(near)}?"
    elif known:
        hint = f"Some that exist: {_quoted(sorted(known))}."
    else:
        hint = "There are none."
    return f"No {what} matches {pattern!r}. {hint}"


def _quoted(candidates: list[str]) -> str:
    return ", ".join(repr(name) for name in candidates[:_SUGGESTIONS])


def full_name(known: Collection[str], name: str) -> str | None:
    """A setting's name, or the one longer name that it is the end of: `lr` for `model.lr`."""
    if name not in known:
        name = dotted(name)
    if name in known:
        return name
    longer = sorted(each for each in known if each.endswith(f".{name}"))
    if len(longer) > 1:
        meanings = ", ".join(repr(each) for each in longer[:_LISTED_MEANINGS])
        raise UsageError(f"{name!r} could stand for {len(longer)} settings: {meanings}. Give more of the name.")
    return longer[0] if longer else None


def with_full_names(known: Collection[str], patterns: Iterable[str]) -> tuple[str, ...]:
    """Globs of settings, in which each short name is replaced by what it stands for."""
    return tuple(full_name(known, pattern) or _as_glob(known, pattern) for pattern in listed(known, patterns))


def _as_glob(known: Collection[str], pattern: str) -> str:
    return dotted(pattern) if names_matching(known, [dotted(pattern)]) else pattern

"""Works out which runs a rule joins. It changes nothing."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dbimport.common import names
from dbimport.store.joins.layout import Layout, Member, unnumbered
from dbimport.store.joins.sub_runs import SubRuns
from dbimport.vocabulary import PHASES


class Rule(NamedTuple):
    """A way to join the runs of an experiment."""

    regex: str | None  # None: fold sub-runs
    globs: tuple[str, ...] = ()  # of the runs, or of what they become; with none, all
    exceptions: frozenset[str] = frozenset()  # the directories of joins that were undone, and of their pieces


@dataclass(slots=True)
class Join:
    """Runs that are to become one."""

    name: str
    directory: str
    into: Member | None = None  # a joined run that takes them in, and keeps its name
    prefixes: dict[Member, str] = field(default_factory=dict)  # never has `into`

    @property
    def runs(self) -> list[Member]:
        return [self.into, *self.prefixes] if self.into else list(self.prefixes)


class _Move(NamedTuple):
    run: Member
    directory: str  # of what it becomes part of
    prefix: str


def plan(layout: Layout, rule: Rule, candidates: list[Member]) -> list[Join]:
    """A run that is no candidate is joined only if it has the very name, or is the parent, of the result."""
    candidates = [run for run in candidates if run.directory not in rule.exceptions]
    if rule.regex is None:
        moves = list(_into_parents(layout, candidates))
        namesakes = {run.directory: run for run in layout.runs if not run.is_joined}
    else:
        moves = list(_by_capture(rule.regex, candidates))
        namesakes = {unnumbered(run.name, run.directory): run for run in layout.runs if not run.is_joined}
    # One that came later than the pieces, such as a parent that had no events at first.
    moves += [
        _Move(run, run.directory, "")
        for run in sorted(set(candidates) - {move.run for move in moves})
        if not run.is_joined and run.directory in layout.joined and layout.joined[run.directory].by_rule
    ]
    moves = [move for move in moves if _applies(rule, move)]
    moving = {move.run for move in moves}

    joins: dict[str, Join] = {}
    for run, directory, prefix in moves:
        if directory not in joins:
            into = layout.joined.get(directory)
            if into in moving and _Move(into, directory, "") not in moves:
                into = None
            joins[directory] = Join(directory, directory, into)
            if (namesake := namesakes.get(directory)) and namesake not in moving:
                joins[directory].name = namesake.name
                joins[directory].prefixes[namesake] = ""
        if run != joins[directory].into:
            joins[directory].prefixes[run] = prefix
    return [join for join in joins.values() if join.prefixes]


def _applies(rule: Rule, move: _Move) -> bool:
    if move.directory in rule.exceptions:
        return False
    return not rule.globs or names.matches(move.run.name, rule.globs) or names.matches(move.directory, rule.globs)


def _by_capture(regex: str, candidates: list[Member]) -> Iterator[_Move]:
    for run in candidates:
        if name := captured_name(regex, run):
            yield _Move(run, name, "")


def captured_name(regex: str, run: Member) -> str | None:
    """That of the run which a rule makes this one part of, if any."""
    match = re.fullmatch(regex, unnumbered(run.name, run.directory))
    if match is None:
        return None
    return "/".join(filter(None, (text.strip("/") for text in match.groups("")))) or "."


def _into_parents(layout: Layout, candidates: list[Member]) -> Iterator[_Move]:
    sub_runs = SubRuns(layout)
    moved: dict[str, _Move] = {}  # by the run's own directory
    for run in sorted(candidates, key=lambda run: run.directory.count("/")):  # a parent may be a sub-run itself
        if parent := sub_runs.parent_of(run):
            above = moved.get(parent.directory)
            directory, prefix = (
                (above.directory, above.prefix) if above else _shown_in(layout, sub_runs, parent.directory)
            )
            moved[run.directory] = _Move(run, directory, prefix + parent.prefix)
    yield from moved.values()


def _shown_in(layout: Layout, sub_runs: SubRuns, parent: str) -> tuple[str, str]:
    """The directory of the run that stands for a parent, and the parent's prefix there. It may have been joined."""
    if home := layout.homes.get(parent):
        return home.run.directory, home.prefix
    for name in sorted(sub_runs.children[parent] & PHASES):
        sibling = layout.homes[posixpath.normpath(f"{parent}/{name}")]
        if sibling.prefix.endswith(f"{name}/"):
            return sibling.run.directory, sibling.prefix.removesuffix(f"{name}/")
    return parent, ""

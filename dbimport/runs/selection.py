"""The one way to choose runs, tags and points."""

import logging
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypedDict, get_args

from dbimport.common import names
from dbimport.errors import NoMatchError
from dbimport.events.model import Kind
from dbimport.runs import conditions, expressions, pruned, steps
from dbimport.runs.expressions import Expression
from dbimport.runs.matching import matching, names_matching
from dbimport.runs.steps import Steps
from dbimport.store.edit.annotating import HIDDEN
from dbimport.store.read import annotations
from dbimport.store.read.points import PointFilter
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow, scalar_tags_named, tags_of

logger = logging.getLogger(__name__)

Globs = str | Iterable[str] | None

_LISTED_RUNS = 3


class SelectionArguments(TypedDict, total=False):
    """The keyword arguments that every reading method takes besides `tag`."""

    experiment: Globs
    run: Globs
    steps: Steps
    orphans: bool
    missing: bool
    where: str | None
    hidden: bool


class Selection(NamedTuple):
    """A caller's choice, checked. Where there are no globs, all names are chosen."""

    experiments: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    points: PointFilter = PointFilter()
    missing: bool = True  # include runs whose logs are gone
    where: Expression | None = None
    hidden: bool = False  # include runs that are labelled hidden
    only: frozenset[tuple[str, str]] | None = None  # experiments and names, for callers that have the runs already

    def within(self, runs: Iterable[RunRow]) -> "Selection":
        return self._replace(only=frozenset((run.experiment, run.name) for run in runs))

    @property
    def names_runs(self) -> bool:
        """Whether the caller has said which runs, as a command that changes them requires."""
        return bool(self.experiments or self.runs or self.where or self.only)


def select(tag: Globs, given: SelectionArguments) -> Selection:
    known = SelectionArguments.__annotations__
    if unknown := given.keys() - known:
        raise TypeError(f"Unexpected argument {min(unknown)!r}. To select, use tag, {', '.join(known)}.")
    where = given.get("where")
    return Selection(
        points=PointFilter(steps.parse(given.get("steps")), given.get("orphans", False)),
        experiments=_globs("experiment", given.get("experiment")),
        runs=_globs("run", given.get("run")),
        tags=_globs("tag", tag),
        missing=given.get("missing", True),
        where=None if where is None else expressions.parse(where),
        hidden=given.get("hidden", False),
    )


def _globs(what: str, given: Globs) -> tuple[str, ...]:
    """A list that some computation left empty must not choose everything."""
    patterns = names.globs(given)
    if given is not None and not patterns:
        raise NoMatchError(f"The list of {what}s is empty, so it matches nothing. None chooses all.")
    return patterns


def chosen_runs(state: Snapshot, selection: Selection) -> list[RunRow]:
    """In order of experiment and name."""
    runs = among_runs(state.runs(), selection)
    if selection.where:
        runs = conditions.filtered(state, runs, selection.where, selection.points.orphans)
    return runs if selection.hidden else _without_hidden(state, runs)


def hidden_runs(state: Snapshot, runs: list[RunRow]) -> set[RunRow]:
    return {run for run, labels in annotations.labels(state, runs).items() if HIDDEN in labels}


def _without_hidden(state: Snapshot, runs: list[RunRow]) -> list[RunRow]:
    hidden = hidden_runs(state, runs)
    if not hidden:
        return runs
    if len(hidden) == len(runs):
        raise NoMatchError("All the matching runs are labelled hidden. --hidden includes them.")
    logger.info("%d hidden run(s) are left out. --hidden includes them.", len(hidden))
    return [run for run in runs if run not in hidden]


def among_runs(runs: list[RunRow], selection: Selection) -> list[RunRow]:
    """The part of a selection that goes by names alone."""
    if selection.only is not None:
        runs = [run for run in runs if (run.experiment, run.name) in selection.only]
    experiments = matching("experiment", {run.experiment for run in runs}, selection.experiments)
    runs = [run for run in runs if run.experiment in experiments]
    run_names = matching("run", {run.name for run in runs}, selection.runs)
    runs = [run for run in runs if run.name in run_names]
    present = [run for run in runs if selection.missing or not run.missing]
    if runs and not present:
        raise NoMatchError("The logs of all the matching runs are gone, and missing runs were left out.")
    return present


def chosen_tags(state: Snapshot, selection: Selection, kind: str, plugins: Collection[str] = ()) -> list[TagRow]:
    return tags_among(state, chosen_runs(state, selection), selection.tags, kind, plugins)


def tags_among(
    state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...], kind: str, plugins: Collection[str] = ()
) -> list[TagRow]:
    tags = _named_exactly(state, runs, patterns) if kind == "scalar" else None
    if tags is None:
        tags = _matching_tags(state, runs, patterns, kind, plugins)
    warn_of_missing(tag.run for tag in tags)
    pruned.warn(state, ((tag.run, tag.name) for tag in tags))
    return tags


def _named_exactly(state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...]) -> list[TagRow] | None:
    """A short cut that reads no other tag of the runs. None unless every pattern is a scalar's name."""
    found = []
    for name in set(patterns):
        its_tags = scalar_tags_named(state, runs, name)
        if not its_tags:
            return None
        found += its_tags
    return sorted(found) or None


def _matching_tags(
    state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...], kind: str, plugins: Collection[str]
) -> list[TagRow]:
    tags = tags_of(state, runs, kind, plugins)
    try:
        wanted = matching(f"{kind} tag", {tag.name for tag in tags}, patterns)
    except NoMatchError as error:
        raise NoMatchError(f"{error}{_hint_of_other_kinds(state, runs, kind, patterns)}") from None
    return [tag for tag in tags if tag.name in wanted]


def _hint_of_other_kinds(state: Snapshot, runs: list[RunRow], kind: str, patterns: tuple[str, ...]) -> str:
    for other in get_args(Kind):
        if other == kind:
            continue
        if found := names_matching({tag.name for tag in tags_of(state, runs, other)}, patterns):
            return f" There is a {other} tag called {min(found)!r}."
    return ""


def warn_of_missing(runs: Iterable[RunRow]) -> None:
    if missing := sorted({run for run in runs if run.missing}):
        logger.warning("This includes %d run(s) whose logs are gone: %s.", len(missing), some_of(missing))


def some_of(runs: Sequence[RunRow]) -> str:
    """The first few names, for a message."""
    listed = [repr(run.name) for run in runs[:_LISTED_RUNS]]
    if len(runs) > _LISTED_RUNS:
        listed.append("...")
    return ", ".join(listed)

"""The one way to choose runs, tags and points."""

import math
import numbers
from collections.abc import Collection, Container, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, Protocol, TypedDict, get_args

from dbimport.common.remarks import Remarks, first_few
from dbimport.errors import NoMatchError, UsageError
from dbimport.events.model import Kind
from dbimport.runs.matching import matching, names_matching
from dbimport.store.edit.annotating import HIDDEN
from dbimport.store.read import annotations
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import ALL_STEPS, PointFilter, StepRange, TagRow, pruned_tags, scalar_tags_named, tags_of

Steps = tuple[float | None, float | None] | float | str | None
"""First and last, both included; or one step; or either as text, such as "9e5:1e6"."""

_HOW = (
    "Give steps as FIRST:LAST or (first, last), or give one step. Both ends are included, and either may be left out."
)
_LISTED_RUNS = 3

Globs = str | Iterable[str] | None


def parse_steps(given: Steps) -> StepRange:
    if given is None:
        return ALL_STEPS
    ends = _ends(given)
    if not ends:
        return ALL_STEPS
    if len(ends) != 2:
        raise UsageError(_HOW)
    first = math.ceil(_number(ends[0], ALL_STEPS.first))
    last = math.floor(_number(ends[1], ALL_STEPS.last))
    if first > last:
        raise UsageError(f"The step range starts at {first}, after its end at {last}.")
    return StepRange(first, last)


def _ends(given: Any) -> list[Any]:
    if isinstance(given, str):
        ends = [end.strip() or None for end in given.split(":")]
        return ends if ":" in given else ends * 2
    if isinstance(given, range):  # its ends could be meant either way
        raise UsageError(_HOW)
    return list(given) if isinstance(given, Iterable) else [given, given]


def _number(end: Any, default: int) -> Decimal:
    """Exact for every step, which a float is not. Numbers beyond the possible steps are brought within them."""
    if end is None:
        return Decimal(default)
    try:
        number = Decimal(int(end) if isinstance(end, numbers.Integral) else str(end))
        return min(max(number, Decimal(ALL_STEPS.first)), Decimal(ALL_STEPS.last))
    except InvalidOperation:
        raise UsageError(f"{end!r} is not a step. {_HOW}") from None


class SelectionArguments(TypedDict, total=False):
    """The keyword arguments that every reading method takes besides `tag`."""

    experiment: Globs
    run: Globs
    steps: Steps
    orphans: bool
    missing: bool
    where: str | None
    hidden: bool


class Condition(Protocol):
    """A parsed --where."""

    @property
    def text(self) -> str: ...

    def filtered(self, state: Snapshot, runs: list[RunRow], orphans: bool) -> list[RunRow]: ...


class Selection(NamedTuple):
    """A caller's choice, checked. Where there are no globs, all names are chosen."""

    experiments: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    points: PointFilter = PointFilter()
    missing: bool = True  # include runs whose logs are gone
    where: Condition | None = None
    hidden: bool = False  # include runs that are labelled hidden
    only: frozenset[tuple[str, str]] | None = None  # experiments and names, for callers that have the runs already

    def within(self, runs: Iterable[RunRow]) -> "Selection":
        return self._replace(only=frozenset((run.experiment, run.name) for run in runs))

    @property
    def names_runs(self) -> bool:
        """Whether the caller has said which runs, as a command that changes them requires."""
        return bool(self.experiments or self.runs or self.where) or self.only is not None


def chosen_runs(state: Snapshot, selection: Selection) -> list[RunRow]:
    """In order of experiment and name."""
    runs = among_runs(state.remarks, state.runs(), selection)
    if selection.where:
        runs = selection.where.filtered(state, runs, selection.points.orphans)
    return runs if selection.hidden else _without_hidden(state, runs)


def hidden_runs(state: Snapshot, runs: list[RunRow]) -> set[RunRow]:
    return {run for run, labels in annotations.labels(state, runs).items() if HIDDEN in labels}


def _without_hidden(state: Snapshot, runs: list[RunRow]) -> list[RunRow]:
    hidden = hidden_runs(state, runs)
    if not hidden:
        return runs
    if len(hidden) == len(runs):
        raise NoMatchError("All the matching runs are labelled hidden. --hidden includes them.")
    state.remarks.note(f"{len(hidden)} hidden run(s) are left out. --hidden includes them.")
    return [run for run in runs if run not in hidden]


def among_runs(remarks: Remarks, runs: list[RunRow], selection: Selection) -> list[RunRow]:
    """The part of a selection that goes by names alone."""
    if selection.only is not None:
        runs = [run for run in runs if (run.experiment, run.name) in selection.only]
    experiments = matching(remarks, "experiment", {run.experiment for run in runs}, selection.experiments)
    runs = [run for run in runs if run.experiment in experiments]
    run_names = matching(remarks, "run", {run.name for run in runs}, selection.runs)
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
    tags = _find_tags(state, runs, patterns, kind, plugins)
    warn_of_missing(state, (tag.run for tag in tags))
    warn_of_pruned(state, (tag.run for tag in tags), {tag.name for tag in tags})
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


def _find_tags(
    state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...], kind: str, plugins: Collection[str] = ()
) -> list[TagRow]:
    if kind == "scalar" and (named := _named_exactly(state, runs, patterns)):
        return named
    tags = tags_of(state, runs, kind, plugins)
    try:
        wanted = matching(state.remarks, f"{kind} tag", {tag.name for tag in tags}, patterns)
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


def warn_of_missing(state: Snapshot, runs: Iterable[RunRow]) -> None:
    if missing := sorted({run for run in runs if run.missing}):
        state.remarks.warn(f"This includes {len(missing)} run(s) whose logs are gone: {some_of(missing)}.")


def warn_of_pruned(state: Snapshot, runs: Iterable[RunRow], tags: Container[str] | None = None) -> None:
    """For an answer that takes in these tags of every run, or else all their tags."""
    everywhere = state.once(pruned_tags)
    chosen = set(runs) if everywhere else set()
    if pruned := [(run, tag) for run, tag in everywhere if run in chosen and (tags is None or tag in tags)]:
        run, tag = min(pruned)
        state.remarks.warn(
            f"This goes by what is left of {len(pruned)} pruned series, such as {tag!r} of {run.name!r}."
        )


def some_of(runs: Sequence[RunRow]) -> str:
    return first_few([repr(run.name) for run in runs[: _LISTED_RUNS + 1]], _LISTED_RUNS)

"""Which runs are seeds of one another: those that agree on some settings, or on a part of their names."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

from dbimport.common.names import natural_order
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import relations, settings
from dbimport.runs.matching import listed, matching, names_matching, with_full_names
from dbimport.runs.selection import some_of
from dbimport.settings import literals
from dbimport.settings.model import JsonText, Settings, Value
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow

_READS_AS_SOMETHING_ELSE = re.compile(r"None|True|False|nan|-?inf|[-0-9][-+0-9.e]*|.*[,=].*")
_NAMES_OF_RUNS = ("experiment", "run")


@dataclass(frozen=True)
class Grouping:
    """With neither field, the runs of an experiment are one group."""

    by: tuple[str, ...] = ()  # globs of settings
    regex: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.regex or "")
        except re.error as error:
            raise UsageError(f"{self.regex!r} is not a regular expression: {error}.") from error

    @property
    def is_given(self) -> bool:
        return bool(self.by) or self.regex is not None

    def apart_from(self, captures: list[str]) -> "Grouping":
        """The same without some named groups of the regex, which tell runs apart elsewhere, as panels do."""
        regex = re.compile(self.regex or "")
        if self.by or not captures or len(regex.groupindex) < regex.groups:
            return self
        return Grouping(tuple(name for name in regex.groupindex if name not in captures), self.regex)


class Trait(NamedTuple):
    """One thing that the runs of a group share."""

    name: str
    value: Value
    is_setting: bool = True  # or else it is a part of their names

    @property
    def text(self) -> str:
        """Text that would read as something else is quoted, so that 1 and "1" are two groups."""
        is_word = self.is_setting and isinstance(self.value, str) and not isinstance(self.value, JsonText)
        return repr(self.value) if is_word and _READS_AS_SOMETHING_ELSE.fullmatch(str(self.value)) else str(self.value)

    def __str__(self) -> str:
        return f"{self.name}={self.text}" if self.is_setting else self.text

    @property
    def title(self) -> str:
        """A word such as an environment's name speaks for itself, and a number needs its setting."""
        return self.text if isinstance(self.value, str) else str(self)

    @property
    def order(self) -> tuple[int, object, str]:
        """Numbers rise, and come before text."""
        if isinstance(self.value, int | float) and self.value == self.value:
            return 0, self.value, self.text
        return 1, natural_order(self.text), self.text


class Traits(NamedTuple):
    """All that the runs of a group share. Two runs belong together if `name` is the same for both."""

    each: tuple[Trait, ...] = ()

    @property
    def name(self) -> str:
        return ",".join(map(str, self.each)) or "all"

    @property
    def title(self) -> str:
        return ", ".join(trait.title for trait in self.each)

    @property
    def order(self) -> list[tuple[int, object, str]]:
        return [trait.order for trait in self.each]

    @property
    def settings(self) -> Settings:
        return {trait.name: trait.value for trait in self.each if trait.is_setting}


class Members(NamedTuple):
    """One tag of the runs of one group."""

    experiment: str
    name: str
    settings: Settings  # that the group goes by
    tag: str
    tags: list[TagRow]


class Classifier:
    """Gives any run its values of some settings. Which those are is decided once, from the chosen runs.

    Unless there are settings of those names, `experiment` and `run` stand for a run's names, and the name of a group
    in `regex` stands for what that captures.
    """

    def __init__(
        self,
        state: Snapshot,
        runs: Set[RunRow],
        patterns: tuple[str, ...],
        regex: str | None = None,
        warns: bool = True,
    ) -> None:
        self._known = settings.of_all_runs(state) if patterns else settings.NONE
        self._regex = re.compile(regex or "")
        names = self._known.names_in(runs)
        patterns = listed(names, patterns)
        no_settings = [pattern for pattern in patterns if pattern not in names]
        self.of_runs = [pattern for pattern in no_settings if pattern in _NAMES_OF_RUNS]
        self.captures = [pattern for pattern in no_settings if pattern in self._regex.groupindex]
        globs = with_full_names(names, (pattern for pattern in patterns if pattern not in self.of_runs + self.captures))
        if globs and not names_matching(names, globs):
            self._refuse_if_others_have(globs, runs)
        self.settings = sorted(matching(state.remarks, "setting", names, globs)) if globs else []
        unset = [run for run in runs if self.settings and self._known.by_run[run].keys().isdisjoint(self.settings)]
        if unset and warns:
            state.remarks.warn(
                f"{len(unset)} run(s) have no {' or '.join(self.settings)}, such as {min(unset).name!r}, and are "
                "grouped under None."
            )
            state.remarks.note("--group-regex groups runs by their names.")

    def _refuse_if_others_have(self, globs: tuple[str, ...], runs: Set[RunRow]) -> None:
        everywhere = self._known.names_in(self._known.by_run)
        if found := names_matching(everywhere, with_full_names(everywhere, globs)):
            raise NoMatchError(f"No run that has this tag has the setting {min(found)!r}: {some_of(sorted(runs))}.")

    def traits(self, run: RunRow) -> tuple[Trait, ...]:
        traits = [Trait(which, run.name if which == "run" else run.experiment, False) for which in self.of_runs]
        match = self._regex.search(run.name)
        traits += [Trait(name, _captured(match, name)) for name in self.captures]
        traits += [Trait(name, self._known.by_run[run].get(name)) for name in self.settings]
        return tuple(traits)


def _captured(match: re.Match[str] | None, name: str) -> Value:
    """A number is a number, as in a path such as lr=0.1."""
    if match is None or match[name] is None:
        return None
    value = literals.parse(match[name])
    return value if isinstance(value, int | float) else match[name]


def as_traits(sub_run: str | None) -> tuple[Trait, ...]:
    return (Trait("sub_run", sub_run, False),) if sub_run else ()


def matching_runs(state: Snapshot, runs: Set[RunRow], regex: str | None) -> set[RunRow]:
    matched = {run for run in runs if re.search(regex or "", run.name)}
    if runs and not matched:
        raise NoMatchError(f"No run matches the regular expression {regex!r}. One is {min(runs).name!r}.")
    if left_out := runs - matched:
        state.remarks.warn(f"{len(left_out)} run(s) match no group and are left out, such as {min(left_out).name!r}.")
    return matched


class Groups:
    """The groups of the runs that have some tags."""

    def __init__(self, state: Snapshot, tags: list[TagRow], grouping: Grouping) -> None:
        self._state = state
        self._grouping = grouping
        self._runs = matching_runs(state, {tag.run for tag in tags}, grouping.regex)
        self._tags = [tag for tag in tags if tag.run in self._runs]
        self._classifier = Classifier(state, self._runs, grouping.by, grouping.regex)
        names = {run: self._asked_traits(run).name for run in self._runs}
        self._splits_phases = relations.mixes_phases(
            state, (((names[tag.run], tag.name), tag.run) for tag in self._tags)
        )

    def members(self) -> list[Members]:
        """In order of experiment, traits and tag."""
        traits = {run: self._traits(run) for run in self._runs}
        names = {run: its_traits.name for run, its_traits in traits.items()}
        orders = {run: (run.experiment, its_traits.order) for run, its_traits in traits.items()}
        groups: dict[tuple[str, str, str], Members] = {}
        for tag in sorted(self._tags, key=lambda tag: (orders[tag.run], tag.name)):
            key = (tag.run.experiment, names[tag.run], tag.name)
            if key not in groups:
                groups[key] = Members(tag.run.experiment, names[tag.run], traits[tag.run].settings, tag.name, [])
            groups[key].tags.append(tag)
        relations.warn_of_pooled_sub_runs(self._state, ([tag.run for tag in group.tags] for group in groups.values()))
        return list(groups.values())

    def names_of(self, runs: list[RunRow]) -> dict[RunRow, str]:
        """The group that each would be in, had it been chosen."""
        return {run: self._traits(run).name for run in runs if re.search(self._grouping.regex or "", run.name)}

    def _traits(self, run: RunRow) -> Traits:
        asked = self._asked_traits(run)
        if not self._splits_phases:
            return asked
        return Traits(
            asked.each
            + tuple(trait for trait in as_traits(relations.phase(self._state, run)) if trait not in asked.each)
        )

    def _asked_traits(self, run: RunRow) -> Traits:
        traits: tuple[Trait, ...] = ()
        regex = self._grouping.regex
        if regex is not None and not self._classifier.captures and (match := re.search(regex, run.name)):
            traits += tuple(Trait("run", text or "", False) for text in match.groups() or [match[0]])
        traits += self._classifier.traits(run)
        if self._classifier.settings and "run" not in self._classifier.of_runs:
            traits += as_traits(relations.part_of_a_job(self._state, run))
        return Traits(traits)


def warn_of_unlike(state: Snapshot, groups: Iterable[list[TagRow]], regex: str | None) -> list[str]:
    pools = ([tag.run for tag in tags] for tags in groups)
    return relations.warn_of_unlike(state, pools, regex, "group", "group or filter by that too")

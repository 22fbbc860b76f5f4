"""Notices runs that are averaged together although they are not seeds of one another."""

import logging
import re
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.runs import settings
from dbimport.settings import layers
from dbimport.settings.model import JsonText, RunSettings, Value, same
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow

logger = logging.getLogger(__name__)

_TELLS_SEEDS_APART = re.compile(r"seed|(^|[._-])(trial|repeat|rep|fold|run|id|index)$", re.IGNORECASE)
_MARK_OF_AN_IDENTIFIER = re.compile(r"[0-9/\\]")
_LISTED_SETTINGS = 5

_Pool = tuple[RunRow, ...]


class Wording(NamedTuple):
    pool: str  # what the runs that are averaged together are called
    remedy: str  # for runs that differ in a setting


OF_CELLS = Wording("cell", "add that to --rows, --cols or --where")
_OF_GROUPS = Wording("group", "group or filter by that too")


def warn_of_groups(state: Snapshot, groups: Iterable[list[TagRow]], regex: str | None) -> None:
    for warning in warnings(state, ([tag.run for tag in tags] for tags in groups), regex, _OF_GROUPS):
        logger.warning("%s", warning)


def warnings(state: Snapshot, pooled: Iterable[list[RunRow]], regex: str | None, wording: Wording) -> list[str]:
    """The named groups of `regex` count as settings."""
    pools = list(dict.fromkeys(tuple(sorted(pool)) for pool in pooled))
    known = settings.of_all_runs(state)
    pattern = re.compile(regex or "")
    by_run = {run: _with_captures(pattern, run, known.by_run[run]) for pool in pools for run in pool}

    if differing := _differing(pools, by_run):
        listed = ", ".join(differing[:_LISTED_SETTINGS]) + (", ..." if differing[_LISTED_SETTINGS:] else "")
        return [f"Runs in one {wording.pool} differ in {listed}. If they are not seeds, {wording.remedy}."]
    if twins := _twins(pools, by_run):
        return [
            f"Runs in one {wording.pool} have the same seed, such as {twins[0].name} and {twins[1].name}. "
            "If a job was resumed, `dbimport join` makes it count once."
        ]
    return []


def _with_captures(pattern: re.Pattern[str], run: RunRow, its_settings: RunSettings) -> RunSettings:
    match = pattern.search(run.name)
    return {**match.groupdict(), **its_settings} if match and match.groupdict() else its_settings


def _differing(pools: list[_Pool], by_run: dict[RunRow, RunSettings]) -> list[str]:
    """The settings that differ within a pool, other than those in which seeds do."""
    unequal = {name for pool in pools for name in layers.unequal_names([by_run[run] for run in pool])}
    differing = [
        name
        for name in sorted(unequal)
        if not _TELLS_SEEDS_APART.search(name)
        and any(_differ([by_run[run].get(name) for run in pool]) for pool in pools)
        and not _are_identifiers([its_settings.get(name) for its_settings in by_run.values()])
    ]
    mixes_experiments = any(len({run.experiment for run in pool}) > 1 for pool in pools)
    return ["experiment", *differing] if mixes_experiments else differing


def _differ(values: list[Value]) -> bool:
    return any(not same(value, values[0]) for value in values)


def _are_identifiers(values: list[Value]) -> bool:
    """Such as each run's own output folder. Plain words, such as `adam` and `sgd`, are choices."""
    are_texts = all(isinstance(value, str) and not isinstance(value, JsonText) for value in values)
    are_unique = len(set(values)) == len(values)
    return are_texts and are_unique and any(_MARK_OF_AN_IDENTIFIER.search(str(value)) for value in values)


def _twins(pools: list[_Pool], by_run: dict[RunRow, RunSettings]) -> tuple[RunRow, RunRow] | None:
    """Two runs of a pool that agree on a seed, and on all else that numbers the repeats of a job."""
    names = sorted(filter(_TELLS_SEEDS_APART.search, layers.names_in(by_run.values())))
    for pool in pools:
        first_with: dict[tuple[Value, ...], RunRow] = {}
        for run in pool:
            values = tuple(by_run[run].get(name) for name in names)
            if any(map(_is_a_fixed_seed, names, values)) and first_with.setdefault(values, run) != run:
                return first_with[values], run
    return None


def _is_a_fixed_seed(name: str, value: Value) -> bool:
    """Null, true and -1 ask for a random one."""
    return "seed" in name.lower() and type(value) is int and value >= 0

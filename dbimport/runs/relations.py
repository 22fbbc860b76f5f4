"""How runs relate: which are seeds of one another, and which are parts of one job."""

import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Iterable

from dbimport import vocabulary
from dbimport.common.remarks import Remarks, first_few
from dbimport.runs import settings
from dbimport.settings import layers
from dbimport.settings.model import JsonText, RunSettings, Value, same
from dbimport.store.read.snapshot import Place, RunRow, Snapshot

_MARK_OF_AN_IDENTIFIER = re.compile(r"[0-9/\\]")
_LISTED_SETTINGS = 5

_Pool = tuple[RunRow, ...]


def warn_of_unlike(
    state: Snapshot, pooled: Iterable[list[RunRow]], regex: str | None, pool_is: str, remedy: str
) -> None:
    """Of runs that are averaged together, and are no seeds. The named groups of `regex` count as settings."""
    pools = list(dict.fromkeys(tuple(sorted(pool)) for pool in pooled))
    known = settings.of_all_runs(state)
    pattern = re.compile(regex or "")
    by_run = {run: _with_captures(pattern, run, known.by_run[run]) for pool in pools for run in pool}

    if differing := _differing(pools, by_run):
        listed = first_few(differing, _LISTED_SETTINGS)
        state.remarks.warn(f"Runs in one {pool_is} differ in {listed}. If they are not seeds, {remedy}.")
    elif twins := _twins(pools, by_run):
        state.remarks.warn(
            f"Runs in one {pool_is} have the same seed, such as {twins[0].name} and {twins[1].name}. "
            "If a job was resumed, `dbimport join` makes it count once."
        )


def _with_captures(pattern: re.Pattern[str], run: RunRow, its_settings: RunSettings) -> RunSettings:
    match = pattern.search(run.name)
    return {**match.groupdict(), **its_settings} if match and match.groupdict() else its_settings


def _differing(pools: list[_Pool], by_run: dict[RunRow, RunSettings]) -> list[str]:
    """The settings that differ within a pool, other than those in which seeds do."""
    unequal = {name for pool in pools for name in layers.unequal_names([by_run[run] for run in pool])}
    differing = [
        name
        for name in sorted(unequal)
        if not vocabulary.numbers_repeats(name)
        and any(_differ([by_run[run].get(name) for run in pool]) for pool in pools)
        and not are_identifiers([its_settings.get(name) for its_settings in by_run.values()])
    ]
    mixes_experiments = any(len({run.experiment for run in pool}) > 1 for pool in pools)
    return ["experiment", *differing] if mixes_experiments else differing


def _differ(values: list[Value]) -> bool:
    return any(not same(value, values[0]) for value in values)


def are_identifiers(values: list[Value]) -> bool:
    """Such as each run's own output folder. Plain words, such as `adam` and `sgd`, are choices."""
    are_texts = all(isinstance(value, str) and not isinstance(value, JsonText) for value in values)
    are_unique = len(set(values)) == len(values)
    return are_texts and are_unique and any(_MARK_OF_AN_IDENTIFIER.search(str(value)) for value in values)


def _twins(pools: list[_Pool], by_run: dict[RunRow, RunSettings]) -> tuple[RunRow, RunRow] | None:
    """Two runs of a pool that agree on a seed, and on all else that numbers the repeats of a job."""
    names = sorted(filter(vocabulary.numbers_repeats, layers.names_in(by_run.values())))
    for pool in pools:
        first_with: dict[tuple[Value, ...], RunRow] = {}
        for run in pool:
            values = tuple(by_run[run].get(name) for name in names)
            if any(map(_is_a_fixed_seed, names, values)) and first_with.setdefault(values, run) != run:
                return first_with[values], run
    return None


def _is_a_fixed_seed(name: str, value: Value) -> bool:
    """Null, true and -1 ask for a random one."""
    return vocabulary.is_seed(name) and type(value) is int and value >= 0


def part_of_a_job(state: Snapshot, run: RunRow) -> str | None:
    """The name of a sub-run that is a part of one job, since `train` is no seed of `validation`."""
    return posixpath.basename(run.directory) if run in settings.of_all_runs(state).parts else None


def phase(run: RunRow) -> str | None:
    """By its name alone, for runs that have no settings to show that they are parts of a job."""
    name = posixpath.basename(run.directory)
    return name if name in vocabulary.PHASES else None


def mixes_phases(pooled: Iterable[tuple[Hashable, RunRow]]) -> bool:
    """Whether some pool has two phases of one job, such as Keras's `train` and `validation`. Each run has its pool."""
    jobs = Counter((pool, run.parent_place) for pool, run in pooled if phase(run))
    return any(count > 1 for count in jobs.values())


def warn_of_pooled_sub_runs(state: Snapshot, pooled: Iterable[list[RunRow]]) -> None:
    places = {run.place for run in state.runs()}
    for pool in pooled:
        first_child: dict[Place, RunRow] = {}
        for run in (run for run in pool if run.parent_place in places):
            sibling = first_child.setdefault(run.parent_place, run)
            if sibling != run:
                state.remarks.warn(f"{sibling.name!r} and {run.name!r} are sub-runs of one run, and are in one group.")
                return


def mention_sub_runs(remarks: Remarks, runs: list[RunRow], edited: list[RunRow]) -> None:
    """An edit of a run does not reach the runs below it."""
    places = {run.place for run in edited}
    if below := sorted({run for run in runs if run.parent_place in places}.difference(edited)):
        remarks.warn(f"{len(below)} sub-run(s), such as {below[0].name!r}, are runs of their own and stay as they are.")


def names_its_folder(run: RunRow, value: Value) -> bool:
    """Whether a setting is the name of the run's folder, or a path that leads through it or through one above it."""
    if not isinstance(value, str):
        return False
    folders = run.directory.split("/")
    parts = re.split(r"[/\\]", value)
    return value == run.directory or (len(parts) > 1 and not set(parts).isdisjoint(folders))

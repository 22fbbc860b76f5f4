"""How runs relate: which are seeds of one another, and which are parts of one job."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from dbimport import vocabulary
from dbimport.common.remarks import Remarks, first_few
from dbimport.runs import settings
from dbimport.settings import layers
from dbimport.settings.model import RunSettings, Value, same
from dbimport.store.read.snapshot import Place, RunRow, Snapshot

LISTED_SETTINGS = 5

_Pool = tuple[RunRow, ...]


def warn_of_unlike(
    state: Snapshot, pooled: Iterable[list[RunRow]], regex: str | None, pool_is: str, remedy: str
) -> list[str]:
    """Of runs that are averaged together, and are no seeds. Returns the settings that they differ in."""
    pools = list(dict.fromkeys(tuple(sorted(pool)) for pool in pooled))
    by_run = with_captures(state, (run for pool in pools for run in pool), regex)
    if found := differing(pools, by_run):
        listed = first_few(found, LISTED_SETTINGS)
        state.remarks.warn(f"Runs in one {pool_is} differ in {listed}. If they are not seeds, {remedy}.")
    elif twins := _twins(pools, by_run):
        state.remarks.warn(
            f"Runs in one {pool_is} have the same seed, such as {twins[0].name} and {twins[1].name}. "
            "If a job was resumed, `dbimport join` makes it count once."
        )
    return found


def with_captures(state: Snapshot, runs: Iterable[RunRow], regex: str | None) -> dict[RunRow, RunSettings]:
    """The settings of each run, and what the named groups of `regex` capture of its name."""
    known = settings.of_all_runs(state).by_run
    pattern = re.compile(regex or "")

    def of_run(run: RunRow) -> RunSettings:
        match = pattern.search(run.name) if pattern.groupindex else None
        return {**match.groupdict(), **known[run]} if match else known[run]

    return {run: of_run(run) for run in runs}


def differing(pools: Sequence[Sequence[RunRow]], by_run: dict[RunRow, RunSettings]) -> list[str]:
    """The settings that differ within a pool, other than those in which seeds do."""
    unequal = {name for pool in pools for name in layers.unequal_names([by_run[run] for run in pool])}
    found = [
        name
        for name in sorted(unequal)
        if not vocabulary.numbers_repeats(name)
        and any(_differ([by_run[run].get(name) for run in pool]) for pool in pools)
        and not is_incidental(name, by_run)
    ]
    mixes_experiments = any(len({run.experiment for run in pool}) > 1 for pool in pools)
    return ["experiment", *found] if mixes_experiments else found


def _differ(values: list[Value]) -> bool:
    return any(not same(value, values[0]) for value in values)


def is_incidental(name: str, by_run: Mapping[RunRow, RunSettings]) -> bool:
    """Such as each run's own output folder, whatever that setting is called."""
    by_job = {_job_of(run): its_settings.get(name) for run, its_settings in by_run.items()}
    if vocabulary.is_incidental(name, list(by_job.values())):
        return True
    are_distinct = len(set(by_job.values())) == len(by_job)
    return are_distinct and all(_leads_to(job, value) for job, value in by_job.items())


def _job_of(run: RunRow) -> Place:
    return run.parent_place if _own_name(run) in vocabulary.PHASES and "/" in run.directory else run.place


def _leads_to(place: Place, value: Value) -> bool:
    """Whether a setting is a path through a run's folder, or through one above it."""
    parts = re.split(r"[/\\]", value) if isinstance(value, str) else []
    return len(parts) > 1 and not set(parts).isdisjoint(place.directory.split("/"))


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


def _own_name(run: RunRow) -> str:
    """Without the number of an earlier job."""
    return posixpath.basename(run.directory).partition("@")[0]


def phases(state: Snapshot) -> dict[RunRow, str]:
    """The runs that may be phases of a job, such as Keras's `train` and `validation`, with their own names.

    They are called so, or they are siblings with equal settings whose names recur under other parents. Names that
    differ only in a number are those of seeds.
    """
    runs = state.runs()
    found = {run: _own_name(run) for run in runs if _own_name(run) in vocabulary.PHASES}
    nested = [run for run in runs if "/" in run.directory and not vocabulary.seeds_in(_own_name(run))]
    parents = Counter(
        (place.experiment, name) for place, name in {(run.parent_place, _own_name(run)) for run in nested}
    )
    siblings = defaultdict(list)
    for run in nested:
        if parents[run.experiment, _own_name(run)] > 1:
            siblings[run.parent_place].append(run)
    for group in siblings.values():
        if len({vocabulary.without_numbers(_own_name(run)) for run in group}) > 1 and _have_equal_settings(
            state, group
        ):
            found.update({run: _own_name(run) for run in group})
    return found


def _have_equal_settings(state: Snapshot, runs: list[RunRow]) -> bool:
    by_run = settings.of_all_runs(state).by_run
    unequal = layers.unequal_names([by_run[run] for run in runs])
    return not any(_differ([by_run[run].get(name) for run in runs]) for name in unequal)


def phase(state: Snapshot, run: RunRow) -> str | None:
    return state.once(phases).get(run)


def mixes_phases(state: Snapshot, pooled: Iterable[tuple[Hashable, RunRow]]) -> bool:
    """Whether some pool has two phases of one job. Each run comes after its pool."""
    jobs = Counter((pool, run.parent_place) for pool, run in pooled if phase(state, run))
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
    return value == run.directory or _leads_to(run.place, value)

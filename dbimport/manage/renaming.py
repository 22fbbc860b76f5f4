"""Renames runs and experiments. The logs are never changed."""

from dbimport.common import names
from dbimport.common.names import Path
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs.matching import no_match
from dbimport.runs.relations import mention_sub_runs
from dbimport.runs.selection import Selection, among_runs
from dbimport.store import catalog
from dbimport.store.config import DEFAULT_CONFIG, StoreConfig
from dbimport.store.edit import editing
from dbimport.store.read import snapshot
from dbimport.store.records import Source


def rename_run(db: Path, old: str, new: str, experiment: str | None, config: StoreConfig = DEFAULT_CONFIG) -> None:
    old = _as_stored(old)
    new = _new_name(new)
    with snapshot.editing(db, config, only_renames=True) as state:
        runs = among_runs(state.remarks, state.runs(), Selection(names.globs(experiment)))
        found = [run for run in runs if run.name == old]
        if not found:
            raise NoMatchError(no_match("run", old, {run.name for run in runs}))
        run, *namesakes = found
        if namesakes:
            raise UsageError(
                f"{old!r} is in {run.experiment!r} and in {namesakes[0].experiment!r}. Name the experiment."
            )
        taken = {other.name for other in runs if other.experiment == run.experiment}
        if new != old and new in taken:
            raise UsageError(f"{run.experiment!r} has a run called {new!r} already.")
        editing.rename_run(state.connections[run.shard], run.run_id, new)
        mention_sub_runs(state.remarks, runs, [run])


def rename_experiment(db: Path, old: str, new: str, config: StoreConfig = DEFAULT_CONFIG) -> None:
    old = _as_stored(old)
    new = _new_name(new)
    with snapshot.editing(db, config, only_renames=True) as state:
        sources_by_shard = [catalog.sources(shard) for shard in state.connections]
        known = {source.name for sources in sources_by_shard for source in sources}
        if old not in known:
            raise NoMatchError(no_match("experiment", old, known))
        is_taken = new != old and new in known and not _is_one_experiment(sources_by_shard, old, new)
        if is_taken and new in state.experiments():
            raise UsageError(f"There is an experiment called {new!r} already.")

        # An experiment whose runs were all removed keeps only its record of barred files, and gives up its name.
        spare_name = names.claim_name(f"{new} (removed)", known)
        for shard in state.connections:
            if is_taken:
                editing.rename_experiment(shard, new, spare_name)
            editing.rename_experiment(shard, old, new)


def _as_stored(name: str) -> str:
    (stored,) = names.globs(name)
    return stored


def _new_name(name: str) -> str:
    if not name:
        raise UsageError("A name cannot be empty.")
    return _as_stored(name)


def _is_one_experiment(sources_by_shard: list[list[Source]], first: str, second: str) -> bool:
    """Whether shards that were started apart have given one log directory these two names."""

    def locations(name: str) -> set[str]:
        return {source.location for sources in sources_by_shard for source in sources if source.name == name}

    for sources in sources_by_shard:
        names_in_shard = {source.name for source in sources}
        if first in names_in_shard and second in names_in_shard:
            return False
    return locations(first) == locations(second)

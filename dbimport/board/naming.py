"""What TensorBoard calls each run."""

import logging
import posixpath
import urllib.parse
from collections.abc import Iterable, Set

from tensorboard import errors

from dbimport.board import downloads
from dbimport.common import names
from dbimport.common.names import claim_name
from dbimport.errors import UsageError
from dbimport.runs.matching import names_matching
from dbimport.runs.selection import hidden_runs
from dbimport.series.conditions import Condition
from dbimport.store.read.snapshot import Place, RunRow, Snapshot

DEFAULT_EXPERIMENT = "defaultExperimentId"  # the Time Series dashboard asks for this one, wherever it is served
logger = logging.getLogger(__name__)


class Naming:
    """The runs that are served, by the names that the dashboards show. It never changes, so threads may share it.

    Within an experiment a run has its own name. Among all runs it has its experiment's name in front, if the database
    has several experiments, and no two have the same name. An experiment exists even if none of its runs is shown.
    """

    def __init__(self, runs: list[RunRow], globs: tuple[str, ...], left_out: Set[RunRow] = frozenset()) -> None:
        self._by_experiment: dict[str, dict[str, RunRow]] = {run.experiment: {} for run in runs}
        self._all: dict[str, RunRow] = {}
        has_several_experiments = len(self._by_experiment) > 1
        misleading = _over_foreign_sub_runs(runs)
        taken: set[str] = set()
        for run in _selected(runs, globs):
            if run in left_out:
                continue
            shown = run._replace(name=misleading.get(run, run.name))
            self._by_experiment[run.experiment][shown.name] = run
            name = _full_name(shown) if has_several_experiments else shown.name
            self._all[claim_name(name, taken)] = run
        self._by_place = {run.place: run for run in self._all.values()}

    def runs(self, experiment_id: str) -> dict[str, RunRow]:
        """`experiment_id` is empty for all runs, or else an experiment's name, which may be percent-encoded."""
        if _means_all_runs(experiment_id):
            return self._all
        for name in (experiment_id, urllib.parse.unquote(experiment_id)):
            if name in self._by_experiment:
                return self._by_experiment[name]
        raise errors.NotFoundError(f"There is no experiment {experiment_id!r}.")

    def resolve(self, experiment_id: str, names: Iterable[str]) -> dict[str, RunRow]:
        """The runs that these names stand for. A run's name followed by a path stands for the sub-run there.

        That is how the HParams dashboard asks for a trial's metrics, and either run may have been renamed.
        """
        runs = self.runs(experiment_id)
        found = {
            name: runs.get(name) or self._sub_run(runs, name) or self._only_one_called(experiment_id, name)
            for name in names
        }
        return {name: run for name, run in found.items() if run}

    def _only_one_called(self, experiment_id: str, name: str) -> RunRow | None:
        """A download link that is fetched apart from its page has lost its experiment."""
        if not (downloads.in_progress.get() and _means_all_runs(experiment_id)):
            return None
        found = [runs[name] for runs in self._by_experiment.values() if name in runs]
        return found[0] if len(found) == 1 else None

    def _sub_run(self, runs: dict[str, RunRow], name: str) -> RunRow | None:
        above = name
        while above := above.rpartition("/")[0]:
            if parent := runs.get(above):
                directory = posixpath.normpath(parent.directory + name.removeprefix(above))
                return self._by_place.get(Place(parent.experiment, directory))
        return None

    def experiment_name(self, experiment_id: str) -> str:
        """Empty if the id stands for all runs, or for none."""
        if _means_all_runs(experiment_id):
            return ""
        return next((run.experiment for run in self.runs(experiment_id).values()), "")


def _means_all_runs(experiment_id: str) -> bool:
    return experiment_id in ("", DEFAULT_EXPERIMENT)


def _full_name(run: RunRow) -> str:
    return f"{run.experiment.rstrip('/')}/{run.name}"


def _over_foreign_sub_runs(runs: list[RunRow]) -> dict[RunRow, str]:
    """Other names for the runs that were renamed to where another run's sub-runs still are.

    If `b` becomes `a`, the HParams dashboard would show the metrics of `a/validation` as its own. So it is `a (b)`.
    """
    renamed = {(run.experiment, run.name): run for run in runs if run.name != run.directory}
    if not renamed:
        return {}
    places = {run.place for run in runs}
    sub_run_paths = {
        below for run in runs for above, below in _splits(run.directory) if Place(run.experiment, above) in places
    }
    taken = {run.name for run in runs}
    found = {}
    for other in runs:
        if other.name != other.directory:
            continue  # the user put it there
        for above, below in _splits(other.name):
            run = renamed.get((other.experiment, above))
            if run and run not in found and below in sub_run_paths:
                found[run] = claim_name(f"{run.name} ({run.directory})", taken)
    return found


def _splits(path: str) -> list[tuple[str, str]]:
    """What is before and after each slash."""
    return [(path[:at], path[at + 1 :]) for at, character in enumerate(path) if character == "/"]


def _selected(runs: list[RunRow], globs: tuple[str, ...]) -> list[RunRow]:
    """A glob may match a run's name with or without its experiment's in front. No glob at all selects every run."""
    if not globs:
        return runs
    known = {run.name for run in runs} | {_full_name(run) for run in runs}
    matched = names_matching(known, globs)
    return [run for run in runs if run.name in matched or _full_name(run) in matched]


class Scope:
    """Runs come and change while a server runs, so a condition that none meets yet is no error."""

    def __init__(self, runs: str | Iterable[str] | None, where: str | None, hidden: bool) -> None:
        self._globs = names.globs(runs)
        self._where = None if where is None else Condition.parse(where)
        self.hidden = hidden
        self._has_warned = False

    def naming(self, state: Snapshot, with_hidden: bool = False) -> Naming:
        runs = state.runs()
        left_out = set(runs).difference(self._meeting_the_condition(state, runs))
        if not (self.hidden or with_hidden):
            left_out |= hidden_runs(state, runs)
        return Naming(runs, self._globs, left_out)

    def _meeting_the_condition(self, state: Snapshot, runs: list[RunRow]) -> list[RunRow]:
        if self._where is None or not runs:
            return runs
        try:
            return self._where.filtered(state, runs, orphans=False)
        except UsageError as error:
            if not self._has_warned:
                logger.warning("No run is shown for now. %s", error)
            self._has_warned = True
            return []

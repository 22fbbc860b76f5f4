"""The one rule for a run's settings: of all the layers that have a name, the one of the lowest rank gives its value.

Frameworks spread one job over several directories, so some runs have each other's hyperparameters:

- PyTorch's add_hparams writes to a sub-run, which lends to its parent. Such a sub-run is known by a name that is a time
  stamp, or else by holding no curve and being the only one of its parent's that has hyperparameters.
- Keras and PyTorch's add_scalars write points to sub-runs that have none. Such a part has its parent's.

The root lends nothing to its sub-runs, since it is the parent of unrelated runs.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.logdirs.location import ROOT
from dbimport.settings import layers
from dbimport.settings.model import Layer, Rank, RunSettings, Settings
from dbimport.store.read import annotations, tags
from dbimport.store.read.snapshot import Place, RunRow, Snapshot
from dbimport.vocabulary import PHASES, TIME_STAMP

_HPARAMS = "hparams"


class AllSettings(NamedTuple):
    """Every run has an entry in each mapping. Nobody may change them, since runs may share one."""

    by_run: dict[RunRow, RunSettings]
    layers: dict[RunRow, list[Layer]]  # winners first
    parts: set[RunRow]  # the sub-runs that are parts of one job, such as its validation, rather than seeds

    def names_in(self, runs: Iterable[RunRow]) -> set[str]:
        return layers.names_in(self.by_run.get(run, {}) for run in runs)

    def origins(self, run: RunRow) -> dict[str, str]:
        return layers.origins(self.layers[run])


NONE = AllSettings({}, {}, set())


def of_all_runs(state: Snapshot) -> AllSettings:
    return state.once(_read)


def _read(state: Snapshot) -> AllSettings:
    runs = state.runs()
    by_run = annotations.layers(state, runs)
    logged = hyperparameters(state, runs, as_settings=True)
    for run, settings in logged.by_run.items():
        by_run[run].append(Layer(_HPARAMS, Rank.HPARAMS, _HPARAMS, settings))
    for its_layers in by_run.values():
        its_layers.sort(key=lambda layer: layer.rank)

    places = {run.place for run in runs}
    parts = {run for run in runs if run not in logged.by_run and _is_a_part(run, by_run[run], places)}
    return AllSettings(layers.resolve_all(by_run), by_run, parts | logged.borrowers)


def _is_a_part(run: RunRow, its_layers: list[Layer], places: set[Place]) -> bool:
    """For a run without hyperparameters. A file above it gives it the same settings as its siblings."""
    if not its_layers or "/" not in run.directory:
        return False
    name = posixpath.basename(run.directory)
    if name in PHASES:
        return True
    is_joined = any(layer.rank == Rank.JOINED for layer in its_layers)
    has_its_own = is_joined or "=" in name or any(layers.is_from_the_run_itself(layer) for layer in its_layers)
    return run.parent_place in places and not has_its_own


class Hyperparameters(NamedTuple):
    by_run: dict[RunRow, Settings]  # of the runs that have any
    borrowers: set[RunRow]  # the sub-runs that have their parent's


def hyperparameters(state: Snapshot, runs: list[RunRow], as_settings: bool = False) -> Hyperparameters:
    logged = annotations.logged(state, runs, as_settings)
    if not logged:
        return Hyperparameters({}, set())
    from_below = _lent_to_parents(state, runs, logged)
    by_run = {}
    for run in runs:
        if settings := from_below.get(run.place, {}) | logged.get(run, {}):
            by_run[run] = settings

    lenders = {run.place: settings for run, settings in by_run.items()}
    borrowers = {run for run in runs if run not in by_run and run.parent_place in lenders}
    for run in borrowers:
        by_run[run] = lenders[run.parent_place]
    return Hyperparameters(by_run, borrowers)


def _lent_to_parents(state: Snapshot, runs: list[RunRow], logged: dict[RunRow, Settings]) -> dict[Place, Settings]:
    places = {run.place for run in runs}
    present = {run.place for run in runs if not run.missing}
    sub_runs: dict[Place, list[RunRow]] = defaultdict(list)
    for run in sorted(logged, key=lambda run: run.directory):  # so the newest time stamp wins
        parent = Place(run.experiment, posixpath.dirname(run.directory) or ROOT)
        was_trained_again = run.missing and parent in present
        if parent in places and parent != run.place and not was_trained_again:
            sub_runs[parent].append(run)

    only_children = {children[0] for children in sub_runs.values() if len(children) == 1}
    named_lenders = only_children - tags.runs_with_curves(state, only_children)
    lent: dict[Place, Settings] = defaultdict(dict)
    for parent, children in sub_runs.items():
        for run in children:
            if run in named_lenders or TIME_STAMP.fullmatch(posixpath.basename(run.directory)):
                lent[parent].update(logged[run])
    return lent

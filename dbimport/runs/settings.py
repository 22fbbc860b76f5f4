"""The one rule for a run's settings: of all the layers that have a name, the one of the lowest rank gives its value."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.runs import lending
from dbimport.settings import layers
from dbimport.settings.model import Layer, Rank, RunSettings
from dbimport.store.joins.sub_runs import PHASES
from dbimport.store.read import annotations
from dbimport.store.read.snapshot import Place, RunRow, Snapshot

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
    hyperparameters = lending.of_all_runs(state, runs)
    for run, settings in hyperparameters.by_run.items():
        by_run[run].append(Layer(_HPARAMS, Rank.HPARAMS, _HPARAMS, settings))
    for its_layers in by_run.values():
        its_layers.sort(key=lambda layer: layer.rank)

    places = {run.place for run in runs}
    parts = {run for run in runs if run not in hyperparameters.by_run and _is_a_part(run, by_run[run], places)}
    return AllSettings(layers.resolve_all(by_run), by_run, parts | hyperparameters.borrowers)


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

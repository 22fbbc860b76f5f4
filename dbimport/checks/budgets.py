"""What a run's settings say of how far it was meant to go, and whether it stopped early on purpose."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dbimport import vocabulary
from dbimport.settings.model import RunSettings
from dbimport.store.read.outlines import Outline
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.store.scalars import reading

SHORT_SHARE = 0.9
_USUAL_PATIENCE = 5  # evaluations, where no setting gives it
_AT_LEAST_A_STEP = ("steps", "epochs", "episodes")


class Progress(NamedTuple):
    """Towards one budget."""

    setting: str
    budget: float
    reached: float  # at most

    @property
    def is_complete(self) -> bool:
        """Far past its budget, a run must have counted something else."""
        return SHORT_SHARE * self.budget <= self.reached <= self.budget / SHORT_SHARE + 2

    @property
    def is_short(self) -> bool:
        return self.reached < SHORT_SHARE * self.budget


class Stop(enum.Enum):
    EARLY = enum.auto()  # by early stopping
    PERHAPS_EARLY = enum.auto()
    UNPLANNED = enum.auto()


class Budgets:
    """For the runs that have these settings."""

    def __init__(self, state: Snapshot, names: Iterable[str]) -> None:
        self._state = state
        ordered = sorted(names)
        self._units = {name: unit for name in ordered if (unit := vocabulary.unit_of_budget(name))}
        self._whole = list(filter(vocabulary.is_whole_budget, self._units))
        self._batch_names = list(filter(vocabulary.is_batch_size, ordered))
        self._stopping_names = list(filter(vocabulary.is_of_early_stopping, ordered))

    def key(self, settings: RunSettings) -> str:
        """Equal for runs that were meant to take as many steps. The batch size decides how many an epoch has."""
        names = [name for name in self._units if name in settings]
        if any(self._units[name] != "steps" for name in names):
            names += self._batch_names
        return repr([(name, settings.get(name)) for name in names])

    def progress(self, settings: RunSettings, curves: list[Outline]) -> list[Progress]:
        """By a counter of the same unit. Failing that by steps, since an epoch has one at least."""
        found = []
        for name in self._whole:
            budget = settings.get(name)
            if isinstance(budget, bool) or not isinstance(budget, int | float) or not budget > 0:
                continue
            unit = self._units[name]
            reached = [self._highest(each) for each in curves if vocabulary.unit_counted_by(each.tag) == unit]
            if unit == "steps" or (not reached and unit in _AT_LEAST_A_STEP):
                reached += [(each.last_step or 0) * (1 + 1 / max(each.points, 2)) for each in curves]
            if reached:
                found.append(Progress(name, budget, max(reached) + 1))
        return found

    def stop(self, settings: RunSettings, curves: list[Outline], main: Outline) -> Stop:
        """A run stopped early if it ended with an evaluation, and that had long ceased to improve."""
        given = [settings[name] for name in self._stopping_names if settings.get(name)]
        patience = max((each for each in given if type(each) is int), default=_USUAL_PATIENCE)
        results = [each for each in curves if vocabulary.higher_is_better(each.tag) is not None]
        held_out = [each for each in results if vocabulary.is_held_out(f"{each.tag} {each.run.directory}")]
        at_the_end = [each for each in held_out or results * bool(given) if _ends_with(each, main)]
        waited = max(map(self._points_since_best, at_the_end), default=0)
        if waited >= patience:
            return Stop.EARLY if given else Stop.PERHAPS_EARLY
        # A slight improvement may not have counted.
        return Stop.PERHAPS_EARLY if given and waited >= patience / 2 else Stop.UNPLANNED

    def _highest(self, counter: Outline) -> float:
        tag = counter.as_tag(self._state)
        found = reading.landmarks([tag], "max", orphans=False).get(tag)
        return found.value if found else 0

    def _points_since_best(self, curve: Outline) -> int:
        values = np.concatenate(
            [each.points["value"] for each in reading.stretches(curve.as_tag(self._state), PointFilter())]
        )
        merits = np.nan_to_num(values if vocabulary.higher_is_better(curve.tag) else -values, nan=-np.inf)
        return len(values) - 1 - int(merits.argmax())


def _ends_with(evaluation: Outline, main: Outline) -> bool:
    return evaluation.last_time >= main.last_time or evaluation.last_step == main.last_step

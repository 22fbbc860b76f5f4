"""What a check reports, and what it compares with. A series' peers are the same tag in the rest of its experiment."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dbimport.common.arrays import Array
from dbimport.store.read.outlines import Outline
from dbimport.store.read.snapshot import RunRow
from dbimport.vocabulary import FindingKind

FIELDS = ("experiment", "run", "tag", "finding", "step", "detail")


class Finding(NamedTuple):
    run: RunRow
    tag: str | None  # None if the run is empty
    kind: FindingKind
    step: int | None  # where it began, or a spike's peak. None if the run is empty.
    detail: str  # for people. It holds no text from the logs.

    def as_record(self) -> dict[str, Any]:
        values = (self.run.experiment, self.run.name, self.tag, self.kind, self.step, self.detail)
        return dict(zip(FIELDS, values, strict=True))


def key(series: Outline) -> tuple[str, str]:
    """What peers share."""
    return series.run.experiment, series.tag


class Peers:
    """Counts among the peers of each series of a list. Every array has an element for each series."""

    def __init__(self, series: Sequence[Outline]) -> None:
        numbers: dict[tuple[str, str], int] = defaultdict(lambda: len(numbers))
        self._groups = np.array([numbers[key(each)] for each in series], np.int64)

    def count(self, marked: Array) -> Array:
        """How many of its peers are marked. It does not count itself."""
        totals: Array = np.bincount(self._groups, marked)
        return totals[self._groups] - marked

    def most(self, marked: Array, among: Array) -> Array:
        """Whether over half are marked, of its peers that are `among`."""
        return 2 * self.count(marked & among) > self.count(among)

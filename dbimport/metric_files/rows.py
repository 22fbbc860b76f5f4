"""Makes points of a parser's cells: gives each row its step, its wall time and a digest."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbimport import vocabulary
from dbimport.common import names
from dbimport.common.arrays import Array
from dbimport.events.model import Problem
from dbimport.metric_files import cells, formats
from dbimport.metric_files.cells import BAD_LINE, Cells, Fault
from dbimport.metric_files.lines import Content, Lines, Position
from dbimport.metric_files.turns import Row

_TIMES = ("wall_time", "wall time", "timestamp", "_timestamp", "time")
_OF_PHASES = ("split", "phase", "mode", "stage", "set", "subset")
_EARLIEST_TIME = 1e9  # in seconds since 1970. A smaller time is a duration, and so a metric.
_EARLIEST_MILLISECONDS = 1e11
_LATEST_TIME = 1e20  # in nanoseconds
LARGEST_STEP = 2**53
_PAGE_BYTES = 4096  # a writer's buffer ends at a multiple of this, wherever in a line that is


class Place(NamedTuple):
    """Where a row starts."""

    position: Position
    row: int  # how many rows precede it. A bad line is a row too.


START = Place(Position(), 0)


@dataclass
class Rows:
    """Consecutive rows, and their points in the same order."""

    first: int  # the index in the file of the first
    lines: Lines
    steps: Array  # this and the next two have an element for each row
    times: Array  # NaN where a row has none
    digests: Array  # whatever the order of the columns, and whatever digits a spreadsheet has dropped
    tags: list[str]
    point_rows: Array
    point_tags: Array
    values: Array
    texts: dict[int, dict[str, str]]
    faults: dict[int, tuple[Fault, ...]]

    def __len__(self) -> int:
        return len(self.steps)

    @functools.cached_property
    def placed(self) -> Array:
        """The rows that have a step. Any other is lost whole."""
        return np.flatnonzero(self.steps != LARGEST_STEP)

    @property
    def short_digests(self) -> Array:
        """As in a ledger."""
        return self.digests.astype("<u2")

    def place(self, at: int) -> Place:
        return Place(Position(self.lines.offsets[at], self.lines.numbers[at]), self.first + at)

    def offset(self, at: int) -> int:
        return self.lines.offsets[at] if at < len(self) else self.lines.end

    def points_of(self, start: int, end: int) -> slice:
        return slice(*np.searchsorted(self.point_rows, [start, end]))

    def row(self, at: int) -> Row:
        points = self.points_of(at, at + 1)
        names = [self.tags[tag] for tag in self.point_tags[points]]
        numbers = dict(zip(names, self.values[points].tolist(), strict=True))
        return Row(int(self.steps[at]), numbers, self.texts.get(at, {}))

    def problems(self, at: int) -> list[Problem]:
        offset, line = self.place(at).position
        return [Problem(offset, fault.kind, f"line {line} {fault.cause}") for fault in self.faults[at]]


class Table:
    """A metric file as rows. Making one, and reading it, may raise MetricFileError."""

    def __init__(self, content: Content) -> None:
        self.format = formats.of(content.name)
        self._content = content
        self._parser = cells.parser_for(content)
        self.columns = {name.lower() for name in self._parser.first_columns}
        self.has_steps = not self.columns.isdisjoint(self.format.steps)
        self._steps = (
            self.format.steps if self.has_steps else tuple(filter(self.columns.__contains__, formats.OF_SCRIPTS))
        )
        self.is_waiting = False  # its last line has no end, and was not taken
        self.problem: Problem | None = None  # why, if that is worth saying

    def read(self, start: Place = START) -> Iterator[Rows]:
        index = start.row
        for found in self._parser.cells(start.position):
            rows = self._rows(found, index)
            if found.lines.is_open and self._must_wait(rows):
                return
            index += len(rows)
            yield rows

    def _must_wait(self, last: Rows) -> bool:
        """A line with no end may be half of one. An editor also leaves such a line, in a file that is then still."""
        is_settled = self._content.is_settled
        looks_whole = not last.faults
        if looks_whole and (self._parser.closes_rows or (is_settled and self._content.size % _PAGE_BYTES)):
            return False
        self.is_waiting = True
        offset, line = last.place(0).position
        if is_settled:
            self.problem = Problem(offset, BAD_LINE, f"line {line} has no line end, and seems to be cut short")
        elif looks_whole:
            message = f"line {line} has no line end, so it waits until the file has been still for a minute"
            self.problem = Problem(offset, BAD_LINE, message)
        return True

    def _rows(self, found: Cells, first: int) -> Rows:
        count = len(found.lines.offsets)
        faults = {row: kept for row, its in found.faults.items() if (kept := self._that_matter(its))}
        is_point = np.array([self._is_a_metric(name) for name in found.names], bool)[found.columns]
        times = _take(found, _TIMES, is_point, (found.values >= _EARLIEST_TIME) & (found.values < _LATEST_TIME))
        for _ in ("milli", "micro", "nano"):
            times = np.where(times >= _EARLIEST_MILLISECONDS, times / 1000, times)
        steps = np.arange(first, first + count, dtype=np.float64)
        if self._steps:
            steps = _take(found, self._steps, is_point, ~np.isnan(found.values))
        is_placed = (np.abs(steps) < LARGEST_STEP) & (steps == np.floor(steps))
        for row, its in faults.items():
            is_placed[row] &= all(self._spares_the_rest(fault) for fault in its)
        for row in np.flatnonzero(~is_placed).tolist():
            faults.setdefault(row, (Fault("has no step, or one that is not a whole number"),))
        is_point &= is_placed[found.rows]

        texts = {row: self._labels(its) for row, its in found.texts.items()}
        steps = np.where(is_placed, steps, LARGEST_STEP).astype(np.int64)
        tags = [names.storable(name.removeprefix("/")) for name in found.names]
        tags, columns = _by_phase(tags, found, texts)
        points = found.rows[is_point], columns[is_point], found.values[is_point]
        return Rows(
            first, found.lines, steps, times, _digests(steps, times, tags, *points), tags, *points, texts, faults
        )

    def _is_a_metric(self, column: str) -> bool:
        """pandas writes its index with no name, and calls it so when it has read that back."""
        return bool(column) and column.partition("/")[0] not in self.format.ignored and column != "Unnamed: 0"

    def _that_matter(self, faults: tuple[Fault, ...]) -> tuple[Fault, ...]:
        return tuple(fault for fault in faults if fault.column is None or self._is_a_metric(fault.column))

    def _spares_the_rest(self, fault: Fault) -> bool:
        return fault.column is not None and fault.column.lower() not in self._steps

    def _labels(self, texts: dict[str, str]) -> dict[str, str]:
        return {name: text for name, text in texts.items() if self._is_a_metric(name) and name.lower() not in _TIMES}


def _take(found: Cells, columns: tuple[str, ...], is_point: Array, is_fit: Array) -> Array:
    """For each row, the first of these columns that has a fit value, or NaN. That cell ceases to be a point."""
    taken = np.full(len(found.lines.offsets), np.nan)
    lowered = [name.lower() for name in found.names]
    for column in (lowered.index(name) for name in columns if name in lowered):
        at = np.flatnonzero((found.columns == column) & is_fit)
        at = at[np.isnan(taken[found.rows[at]])]
        taken[found.rows[at]] = found.values[at]
        is_point[at] = False
    return taken


def _by_phase(tags: list[str], found: Cells, texts: dict[int, dict[str, str]]) -> tuple[list[str], Array]:
    """The tags, and each cell's. In a row that says `"split": "val"`, the column `loss` is the tag `val/loss`."""
    prefixes = {"": 0}
    prefix_of_row = np.zeros(len(found.lines.offsets), np.int64)
    for row, its in texts.items():
        for phase in (text for name, text in its.items() if name.lower() in _OF_PHASES and text in vocabulary.PHASES):
            prefix_of_row[row] = prefixes.setdefault(f"{phase}/", len(prefixes))
    return [prefix + tag for prefix in prefixes for tag in tags], found.columns + len(tags) * prefix_of_row[found.rows]


@functools.lru_cache(maxsize=1 << 16)
def _digest_of_tag(tag: str) -> int:
    return int.from_bytes(hashlib.blake2b(tag.encode(), digest_size=8).digest(), "little")


def _digests(steps: Array, times: Array, tags: list[str], rows: Array, point_tags: Array, values: Array) -> Array:
    """They are stored, so this is part of the format. A value counts to single precision, and a time to the second."""
    with np.errstate(over="ignore"):
        single = np.where(np.isnan(values), np.float32("nan"), values.astype(np.float32) + np.float32(0))
    of_tags = np.array(list(map(_digest_of_tag, tags)), np.uint64)
    of_points = _mixed(of_tags[point_tags] + single.view(np.uint32))
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(of_points, dtype=np.uint64)])
    of_rows = np.diff(totals[np.searchsorted(rows, np.arange(len(steps) + 1))])
    seconds = np.floor(np.nan_to_num(times)).view(np.uint64)
    return _mixed(of_rows + _mixed(steps.view(np.uint64) + _mixed(seconds))).astype("<u8")


def _mixed(words: Array) -> Array:
    """SplitMix64's finaliser, by which each bit comes to depend on all."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = words ^ (words >> np.uint64(31))
    return mixed

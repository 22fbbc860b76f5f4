"""The Tags and _series rows that one transaction works on."""

import itertools
import operator
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from dbimport.events.columns import Summary
from dbimport.events.model import Tag
from dbimport.store import rows


@dataclass(slots=True, eq=False)
class Series:
    """A row of _series, where each field is described."""

    series_id: int
    tag_id: int
    file_id: int
    first_step: int
    first_wall_time: float | None
    max_step: int
    newest_wall_time: float
    points: int = 0
    orphans: int = 0
    loose: int = 0
    max_parts: int = 0
    cutoff: int | None = None


_COLUMNS = tuple(Series.__dataclass_fields__)
_CHANGING = _COLUMNS[_COLUMNS.index("max_step") :]
_as_row = operator.attrgetter(*_COLUMNS)
_as_update = operator.attrgetter(*_CHANGING, "series_id")


class SeriesTable:
    """Loads and saves the rows of several runs together, and allots ids."""

    def __init__(self, connection: sqlite3.Connection, run_ids: list[int]) -> None:
        self.connection = connection
        self.tag_ids = itertools.count(rows.next_id(connection, "Tags"))
        self._first_new_id = rows.next_id(connection, "_series")
        self.series_ids = itertools.count(self._first_new_id)
        self.new_tags: list[tuple[object, ...]] = []
        self.changed: dict[int, Series] = {}
        self.runs = {run_id: RunSeries(self, run_id) for run_id in run_ids}
        found = connection.execute(
            "SELECT run_id, tag_name, plugin_name, kind, t.tag_id, s.* FROM Tags t LEFT JOIN _series s USING (tag_id) "
            f"WHERE run_id {rows.AMONG}",
            (rows.among(run_ids),),
        )
        for row in found:
            run = self.runs[row[0]]
            run.tag_ids[row[1:4]] = row[4]
            if row[5] is not None:
                run.series[row[6:8]] = Series(*row[5:])

    def save(self) -> None:
        rows.insert(self.connection, "Tags", self.new_tags)
        changed = self.changed.values()
        rows.insert(self.connection, "_series", [_as_row(s) for s in changed if s.series_id >= self._first_new_id])
        self.connection.executemany(
            f"UPDATE _series SET {' = ?, '.join(_CHANGING)} = ? WHERE series_id = ?",
            [_as_update(s) for s in changed if s.series_id < self._first_new_id],
        )
        self.runs.clear()  # they refer to this table, and a cycle would wait for the garbage collector


class RunSeries:
    """The tags and series of one run."""

    def __init__(self, table: SeriesTable, run_id: int) -> None:
        self.table, self.run_id = table, run_id
        self.tag_ids: dict[tuple[str, str, str], int] = {}
        self.series: dict[tuple[int, int], Series] = {}
        self._ids: dict[Tag, int] = {}

    def add_tags(self, tags: Iterable[Tag]) -> None:
        """Tags get their ids in order of first use, which is how a resumed import knows whose metadata came first."""
        for tag in tags:
            plugin, content, display_name, description, data_class = tag.metadata
            key = (tag.name, plugin, tag.kind)
            tag_id = self.tag_ids.get(key)
            if tag_id is None:
                tag_id = self.tag_ids[key] = next(self.table.tag_ids)
                self.table.new_tags.append(
                    (tag_id, self.run_id, tag.name, display_name, plugin, content, description, data_class, tag.kind)
                )
            self._ids[tag] = tag_id

    def to_append(self, file_id: int, coming: Iterable[tuple[Tag, Summary]]) -> list[Series]:
        """The series that are about to get points, with all noted of those points but their number."""
        found, changed = [], self.table.changed
        for tag, (step, wall_time, max_step, newest) in coming:
            if tag not in self._ids:
                self.add_tags([tag])
            key = tag_id, _ = self._ids[tag], file_id
            series = self.series.get(key)
            if series is None:
                series = Series(next(self.table.series_ids), tag_id, file_id, step, wall_time, max_step, newest)
                self.series[key] = series
            else:
                series.max_step, series.newest_wall_time = (
                    max(series.max_step, max_step),
                    max(series.newest_wall_time, newest),
                )
            changed[series.series_id] = series
            found.append(series)
        return found

"""The Tags and _series rows that one transaction works on."""

import itertools
import operator
import sqlite3
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dbimport.events import columns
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
    standing: int = 0


_FIELDS = tuple(Series.__dataclass_fields__)
_CHANGING_FIELDS = tuple(name for name in _FIELDS if not name.endswith("_id"))
_as_row = operator.attrgetter(*_FIELDS)
_as_update = operator.attrgetter(*_CHANGING_FIELDS, "series_id")

_SERIES_COLUMNS = ", ".join(_FIELDS)
_UPDATE = "UPDATE _series SET " + ", ".join(f"{name} = ?" for name in _CHANGING_FIELDS) + " WHERE series_id = ?"
_TAG_COLUMNS = "tag_id, run_id, tag_name, display_name, plugin_name, plugin_data, description, data_class, kind"

_NAMES_PER_QUERY = 500
# A series without a cutoff has only numbers, so it can be inserted packed.
_PACKED_COLUMNS = ", ".join(name for name in _FIELDS if name not in ("cutoff", "standing"))
_PACKED_LAYOUT = struct.Struct("=qqqqdqdqqqq")


class SeriesTable:
    """Loads and saves the rows of several runs together, and allots ids.

    It lives within one transaction, and save() is its last use. Whoever changes a Series must put it in `changed`.
    A stored tag must be loaded before it is used, or it would be added again.
    """

    def __init__(self, connection: sqlite3.Connection, run_ids: list[int]) -> None:
        self.connection = connection
        self.tag_ids = itertools.count(rows.next_id(connection, "Tags"))
        self._first_new_id = rows.next_id(connection, "_series")
        self.series_ids = itertools.count(self._first_new_id)
        self.new_tags: list[tuple[object, ...]] = []
        self.changed: dict[int, Series] = {}
        self.runs = {run_id: RunSeries(self, run_id) for run_id in run_ids}

    def runs_with_tags(self) -> set[int]:
        sql = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM Tags WHERE run_id = value)"
        return {run_id for (run_id,) in self.connection.execute(sql, (rows.among(self.runs),))}

    def load_all(self, run_id: int) -> None:
        self._load("run_id = ?", [run_id])

    def load_named(self, run_id: int, tag_names: Iterable[str]) -> None:
        """The names are bound one by one, since SQLite's JSON would cut one short at a NUL."""
        names = sorted(tag_names)
        for start in range(0, len(names), _NAMES_PER_QUERY):
            some = names[start : start + _NAMES_PER_QUERY]
            marks = ",".join("?" * len(some))
            self._load(f"run_id = ? AND tag_name IN ({marks})", [run_id, *some])

    def _load(self, condition: str, parameters: Sequence[object]) -> None:
        found = self.connection.execute(
            f"SELECT run_id, tag_name, plugin_name, kind, {_SERIES_COLUMNS} "
            f"FROM Tags INDEXED BY _tags_by_run LEFT JOIN _series USING (tag_id) WHERE {condition}",
            parameters,
        )
        for run_id, tag_name, plugin, kind, *fields in found:
            run = self.runs[run_id]
            series = Series(*fields)
            run.tag_ids[tag_name, plugin, kind] = series.tag_id
            if series.series_id is not None:  # a skipped tag has no series
                run.series[series.tag_id, series.file_id] = series

    def add_finished(
        self, tag_ids: list[int], file_ids: list[int], counts: Sequence[int], summaries: list[Sequence[int]]
    ) -> range:
        """Inserts series that nothing else in this transaction looks at, and so need no object. Returns their ids."""
        first_id = next(self.series_ids)
        ids = range(first_id, first_id + len(counts))
        self.series_ids = itertools.count(ids.stop)
        zeros = (None, None, None)  # for orphans, loose and max_parts
        packed = columns.from_columns(ids, tag_ids, file_ids, *summaries, counts, *zeros)
        rows.insert_packed(self.connection, "_series", _PACKED_COLUMNS, _PACKED_LAYOUT, packed)
        return ids

    def save(self) -> None:
        rows.insert(self.connection, "Tags", _TAG_COLUMNS, self.new_tags)
        changed = self.changed.values()
        new_rows = [_as_row(series) for series in changed if series.series_id >= self._first_new_id]
        rows.insert(self.connection, "_series", _SERIES_COLUMNS, new_rows)
        updates = [_as_update(series) for series in changed if series.series_id < self._first_new_id]
        self.connection.executemany(_UPDATE, updates)
        self.runs.clear()  # they refer to this table, and a cycle would wait for the garbage collector


class RunSeries:
    """The tags of one run that were loaded or added, with all their series."""

    def __init__(self, table: SeriesTable, run_id: int) -> None:
        self.table = table
        self.run_id = run_id
        self.tag_ids: dict[tuple[str, str, str], int] = {}  # by Tag.key: name, plugin and kind
        self.series: dict[tuple[int, int], Series] = {}  # by tag id and file id

    def divided(self, group_of_file: Mapping[int, str]) -> dict[str, "RunSeries"]:
        """The same series, in a part for each group of files. Those of other files are left out."""
        keys = {tag_id: key for key, tag_id in self.tag_ids.items()}
        parts = {group: RunSeries(self.table, self.run_id) for group in set(group_of_file.values())}
        for (tag_id, file_id), series in self.series.items():
            if file_id not in group_of_file:
                continue
            part = parts[group_of_file[file_id]]
            part.tag_ids[keys[tag_id]] = tag_id
            part.series[tag_id, file_id] = series
        return parts

    def ids_of(self, tags: Iterable[Tag]) -> list[int]:
        """Tags get their ids in order of first use, which is how a resumed import knows whose metadata came first."""
        known = self.tag_ids
        return [known.get(tag.key) or self._add_tag(tag) for tag in tags]

    def _add_tag(self, tag: Tag) -> int:
        plugin, content, display_name, description, data_class = tag.metadata
        tag_id = next(self.table.tag_ids)
        self.tag_ids[tag.key] = tag_id
        self.table.new_tags.append(
            (tag_id, self.run_id, tag.name, display_name, plugin, content, description, data_class, tag.kind)
        )
        return tag_id

    def series_for(self, tag: Tag, file_id: int, summary: Summary) -> Series:
        """The series that is about to get points. It notes their steps and times here; their writer counts them."""
        tag_id = self.tag_ids.get(tag.key) or self._add_tag(tag)
        series = self.series.get((tag_id, file_id))
        if series is None:
            series = Series(next(self.table.series_ids), tag_id, file_id, *summary)
            self.series[tag_id, file_id] = series
        else:
            _first_step, _first_wall_time, max_step, newest_wall_time = summary
            series.max_step = max(series.max_step, max_step)
            series.newest_wall_time = max(series.newest_wall_time, newest_wall_time)
        self.table.changed[series.series_id] = series
        return series

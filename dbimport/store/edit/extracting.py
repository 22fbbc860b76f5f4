"""Copies chosen runs into a new database, offsets included, so that imports can go on there.

The copy is only ever added to, so it has no free page, and no trace of another run. Rows pass through the reader's own
connection, which has one snapshot beside any importer, and presents every format as the latest.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from dbimport.store import (
    catalog,
    connection,
    earlier_formats,
    journal,
    links,
    rows,
    setting_layers,
    tables,
    transactions,
)
from dbimport.store.blobs import LINKED, store_blobs
from dbimport.store.links import LinkReader
from dbimport.store.rows import AMONG, among
from dbimport.store.scalars import copying
from dbimport.store.scalars.layout import SEGMENTS
from dbimport.store.tables import Owner, Table

_Row = dict[str, Any]
_NUMBERED_BY_SHIFTING = (Owner.RUN, Owner.FILE, Owner.SERIES, Owner.ITEM)


class ChosenRuns(NamedTuple):
    """The runs to copy from one file or shard."""

    source: sqlite3.Connection
    runs: Mapping[int, str]  # their names in the copy, by their ids


@contextlib.contextmanager
def new_database(path: str) -> Iterator[sqlite3.Connection]:
    """In a transaction. Nobody reads it meanwhile, so it does without WAL, which would write it twice."""
    with contextlib.closing(connection.connect(path)) as target:
        connection.prepare(target)
        usual_journal = journal.current(target)
        journal.apply(target, "rollback")
        with transactions.transaction(target):
            yield target
        journal.apply(target, usual_journal)


def extract(target: sqlite3.Connection, shards: list[ChosenRuns]) -> dict[tuple[int, int], int]:
    """Takes an entry for every shard. Returns each run's new id, by the index of its shard and its old id."""
    reader = LinkReader([shard.source for shard in shards])
    copiers = [_Copier(shard, target, reader) for shard in shards]
    chosen = {name for copier in copiers for name in copier.experiments(of_chosen_runs=True)}
    whole = chosen - {name for copier in copiers for name in copier.experiments(of_chosen_runs=False)}
    new_ids = {}
    for index, (shard, copier) in enumerate(zip(shards, copiers, strict=True)):
        copier.copy(whole)
        new_ids.update({(index, run_id): copier.new_id("run_id", run_id) for run_id in shard.runs})
    import_times = [shard.source.execute("SELECT last_import FROM _state").fetchone()[0] for shard in shards]
    target.execute("UPDATE _state SET last_import = ?", (min(filter(None, import_times), default=None),))
    catalog.set_definitions(
        target, dict(pair for shard in shards for pair in catalog.definitions(shard.source).items())
    )
    return new_ids


def copy_runs(source: sqlite3.Connection, target: sqlite3.Connection, run_ids: list[int]) -> list[int]:
    """From one shard to another, where links stay links. Returns their ids there. They must then be given names."""
    copier = _Copier(ChosenRuns(source, {run_id: f"\0{run_id}" for run_id in run_ids}), target, reader=None)
    copier.copy(whole_experiments=set())
    return [copier.new_id("run_id", run_id) for run_id in run_ids]


class _Copier:
    """Copies from one shard. Sources and experiments get new ids from maps. Other ids are shifted past the target's."""

    def __init__(self, shard: ChosenRuns, target: sqlite3.Connection, reader: LinkReader | None) -> None:
        """With a reader, linked blobs are copied in."""
        self._source = shard.source
        self._run_names = shard.runs
        self._target = target
        self._reader = reader
        self._shifts: dict[str, int] = {}  # this and the next are by column
        self._maps: dict[str, dict[int, int]] = {}
        pieces = self._column(f"SELECT run_id FROM _pieces WHERE joined_id {AMONG}", among(shard.runs))
        self._run_ids = among([*shard.runs, *pieces])

    def experiments(self, of_chosen_runs: bool) -> list[str]:
        """Those of the chosen runs, or else those of all others, removed ones included."""
        sql = f"SELECT DISTINCT name FROM _sources JOIN _run_dirs USING (source_id) WHERE (run_id {AMONG}) = ?"
        return self._column(sql, self._run_ids, of_chosen_runs)

    def new_id(self, column: str, old_id: int) -> int:
        return self._maps[column][old_id] if column in self._maps else old_id + self._shifts[column]

    def copy(self, whole_experiments: set[str]) -> None:
        earlier_formats.derive_settings(self._source)
        for table in tables.owned_by(*_NUMBERED_BY_SHIFTING):
            if table.id_column:
                self._shifts[table.id_column] = rows.next_id(self._target, table.name) - 1
        self._shifts |= {alias: self._shifts[name] for alias, name in tables.ALIASES.items()}
        self._copy_sources(whole_experiments)
        self._copy_experiments()
        self._copy_layers()

        file_ids = among(self._column(f"SELECT file_id FROM _files WHERE run_id {AMONG}", self._run_ids))
        series_ids = self._column(f"SELECT series_id FROM _series WHERE file_id {AMONG}", file_ids)
        of_items = f"item_id IN (SELECT item_id FROM _items WHERE series_id {AMONG})"
        choices = {
            Owner.RUN: (f"run_id {AMONG}", self._run_ids),
            Owner.FILE: (f"file_id {AMONG}", file_ids),
            Owner.SERIES: (f"series_id {AMONG}", among(series_ids)),
            Owner.ITEM: (of_items, among(series_ids)),
        }
        for table in tables.owned_by(*_NUMBERED_BY_SHIFTING):
            if table.name == SEGMENTS:
                segments = (row for series_id in series_ids for row in self._rows(table, table.of_owner, series_id))
                self._insert(table, copying.with_their_points(self._source, self._target, segments))
            elif table.name == "Runs":  # shards may each have a run of one name
                found = self._rows(table, *choices[Owner.RUN])
                self._insert(table, (row | {"run_name": self._run_names[row["run_id"]]} for row in found))
            elif table.name == "_parts":
                self._insert(table, self._parts_with_their_blobs(table, *choices[Owner.ITEM]))
            elif table.name != "_links" or self._reader is None:
                # Items go in order of their ids, which fills every page.
                owner = Owner.ITEM if table.id_column == "item_id" else table.owner
                self._insert(table, self._rows(table, *choices[owner]))

        self._copy_what_jobs_need(file_ids)

    def _copy_what_jobs_need(self, file_ids: str) -> None:
        """A job's directory, and the file that it was cut from, may be another run's. That comes along as removed."""
        by_name = {table.name: table for table in tables.TABLES}
        wholes = set(self._column(f"SELECT whole_id FROM _cuts WHERE file_id {AMONG}", file_ids))
        whole_ids = among(wholes - set(json.loads(file_ids)))
        needed = {
            *self._column(f"SELECT home_id FROM _run_dirs WHERE home_id NOT NULL AND run_id {AMONG}", self._run_ids),
            *self._column(f"SELECT run_id FROM _files WHERE file_id {AMONG}", whole_ids),
        }
        run_ids = among(needed - set(json.loads(self._run_ids)))
        self._insert(by_name["_run_dirs"], self._rows(by_name["_run_dirs"], f"run_id {AMONG}", run_ids))
        self._insert(by_name["_ledger"], self._rows(by_name["_ledger"], f"file_id {AMONG}", whole_ids))
        files = self._rows(by_name["_files"], f"file_id {AMONG}", whole_ids)
        self._insert(by_name["_files"], (file | {"barred": 1} for file in files))

    def _copy_sources(self, whole_experiments: set[str]) -> None:
        """A source's rules and problems may name any of its runs, so they go only with a whole experiment."""
        whole = self._column(f"SELECT source_id FROM _sources WHERE name {AMONG}", among(whole_experiments))
        used = self._column(f"SELECT DISTINCT source_id FROM _run_dirs WHERE run_id {AMONG}", self._run_ids)
        present = {(source.location, source.name): source.source_id for source in catalog.sources(self._target)}
        new_ids = self._maps.setdefault("source_id", {})
        for source in catalog.sources(self._source):
            if source.source_id in whole or source.source_id in used:
                new_id = present.get((source.location, source.name))
                if new_id is None:
                    new_id = rows.next_id(self._target, "_sources")
                    options = source.options._replace(link=frozenset()) if self._reader else source.options
                    catalog.save_source(self._target, source._replace(source_id=new_id, options=options))
                new_ids[source.source_id] = new_id
        for table in tables.owned_by(Owner.SOURCE):
            self._insert(table, self._rows(table, f"source_id {AMONG}", among(whole)), unless_present=True)

    def _copy_experiments(self) -> None:
        sql = f"""
            SELECT DISTINCT experiment_id, experiment_name FROM Runs JOIN Experiments USING (experiment_id)
            WHERE run_id {AMONG}"""
        found = self._source.execute(sql, (self._run_ids,))
        self._maps["experiment_id"] = {old_id: catalog.experiment_id(self._target, name) for old_id, name in found}

    def _copy_layers(self) -> None:
        sql = f"""
            SELECT layer_id, plain, special FROM _layers
            WHERE layer_id IN (SELECT layer_id FROM _run_layers WHERE run_id {AMONG})"""
        self._maps["layer_id"] = setting_layers.copy_in(self._target, self._source.execute(sql, (self._run_ids,)))

    def _parts_with_their_blobs(self, table: Table, condition: str, parameter: str) -> Iterator[_Row]:
        """Stores the blob of each part that it yields, linked or not. Together they may not fit in memory."""
        new_ids: dict[int, int] = {}
        for part in self._rows(table, condition, parameter):
            old_id = part["blob_id"]
            if old_id == LINKED and self._reader is None:
                new_ids[old_id] = LINKED
            elif old_id == LINKED or old_id not in new_ids:
                (new_ids[old_id],) = store_blobs(self._target, [self._digest_and_bytes(part)])
            yield part | {"blob_id": new_ids[old_id]}

    def _digest_and_bytes(self, part: _Row) -> tuple[int, bytes]:
        if self._reader and (link := links.find(self._source, part["item_id"], part["position"])):
            return link.digest, self._reader.read(link)
        sql = "SELECT digest, data FROM _whole_blobs WHERE blob_id = ?"
        digest, data = self._source.execute(sql, (part["blob_id"],)).fetchone()
        return digest, data

    def _column(self, sql: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self._source.execute(sql, parameters)]

    def _rows(self, table: Table, condition: str, parameter: object) -> Iterator[_Row]:
        found = self._source.execute(f"SELECT * FROM {table.name} WHERE {condition}", (parameter,))
        names = [name for name, *_ in found.description]
        return (dict(zip(names, row, strict=True)) for row in found)

    def _insert(self, table: Table, old_rows: Iterable[_Row], unless_present: bool = False) -> None:
        """Translates their ids. Shards have the same rows about a source, which `unless_present` takes once."""
        names = [name for (name,) in self._target.execute("SELECT name FROM pragma_table_info(?)", (table.name,))]
        id_columns = [name for name in names if name in self._maps or name in self._shifts]
        columns = ", ".join(names)
        statement = f"INSERT OR FAIL INTO {table.name} ({columns}) SELECT {', '.join(f':{name}' for name in names)}"
        if unless_present:
            statement += f" EXCEPT SELECT {columns} FROM {table.name}"
        for row in old_rows:
            new_ids = {name: self.new_id(name, row[name]) for name in id_columns if row[name] is not None}
            self._target.execute(statement, row | new_ids)

"""Lets a connection read a database of an earlier format as if it had the latest, and changes nothing in the file.

SQLite looks a name up in the connection's temporary schema first. So each table that the file lacks gets an empty twin
there, each that lacks columns gets a view that adds their defaults, and the latest views are defined over those. A
table that the file has in another shape, or with secrets, is a view too. No query needs to know which format it reads.
"""

import contextlib
import functools
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from dbimport.store import migrations, old_rows, setting_layers
from dbimport.store.migrations import Step

# By format, the tables of the latest whose rows it has in another shape.
_RESHAPED = {
    2: {
        "_layers": "SELECT rowid AS layer_id, NULL AS digest, {plain} AS plain, {special} AS special "
        "FROM main._settings".format_map(old_rows.MENDED_COLUMNS["_settings"]),
        "_run_layers": "SELECT run_id, family, slot, rank, origin, rowid AS layer_id FROM main._settings",
    },
}


class _Table(NamedTuple):
    definition: str  # what follows CREATE
    defaults: dict[str, str]  # the SQL of each column's, in order


class _Schema(NamedTuple):
    tables: dict[str, _Table]
    views: dict[str, str]  # what follows CREATE


def present_as_latest(connection: sqlite3.Connection, version: int, steps: Sequence[Step]) -> None:
    if version == migrations.latest_version(steps):
        return
    old_rows.define_functions(connection)
    for statement in _adapters(version, tuple(steps)):
        connection.execute(statement)


def derive_settings(connection: sqlite3.Connection) -> None:
    """Gives a format 1 file the settings that migrating would. It takes time, so only those who need them ask."""
    if migrations.version(connection) == 1 and not connection.execute("SELECT 1 FROM _run_layers").fetchone():
        setting_layers.derive(connection)


@functools.cache
def _adapters(version: int, steps: tuple[Step, ...]) -> list[str]:
    earlier = _schema_after(steps[: version - 1])
    latest = _schema_after(steps)
    statements = []
    for name, table in latest.tables.items():
        if query := _RESHAPED.get(version, {}).get(name):
            statements.append(f"CREATE TEMP VIEW {name} AS {query}")
            continue
        if name not in earlier.tables:
            statements.append(f"CREATE TEMP {table.definition}")
            continue
        present = {column: column for column in earlier.tables[name].defaults}
        masked = old_rows.MENDED_COLUMNS.get(name, {}) if version <= old_rows.LAST_FORMAT else {}
        if masked or table.defaults.keys() != present.keys():
            values = table.defaults | present | masked
            columns = [f"{values[column]} AS {column}" for column in table.defaults]
            statements.append(f"CREATE TEMP VIEW {name} AS SELECT {', '.join(columns)} FROM main.{name}")
    return statements + [f"CREATE TEMP {definition}" for definition in latest.views.values()]


def _schema_after(steps: Sequence[Step]) -> _Schema:
    schema = _Schema({}, {})
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as model:
        model.execute("BEGIN")
        migrations.create(model, steps)
        for kind, name, sql in model.execute("SELECT type, name, sql FROM sqlite_master WHERE type != 'index'"):
            definition = sql.removeprefix("CREATE ")
            if kind == "view":
                schema.views[name] = definition
            elif kind == "table":
                defaults = model.execute("SELECT name, coalesce(dflt_value, 'NULL') FROM pragma_table_info(?)", (name,))
                schema.tables[name] = _Table(definition, dict(defaults))
    return schema

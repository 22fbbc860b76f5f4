"""Gives a scratch connection a temporary view for each public view and table: the UNION ALL of the shards' own.

The first shards are attached and read in place. SQLite attaches only ten, so the rows of the others are copied to a
temporary table, but only for the views that the query names.

The snapshot's locks keep a shard with a rollback journal as it is, so attaching it shows the snapshot's state. What
only the snapshot's own connection can show is copied from there: a shard in WAL mode, or a view that its format lacks.
"""

import functools
import logging
import re
import sqlite3
from typing import NamedTuple

from dbimport.store import connection, migrations, old_rows
from dbimport.store.read import status
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.union import computed, parts
from dbimport.store.read.union.parts import Part

logger = logging.getLogger(__name__)

_MAX_ATTACHED = 10
_MANY_ROWS = 1_000_000


class _Schema(NamedTuple):
    """The tables and views of the latest format."""

    public: dict[str, dict[str, str]]  # the type of each column, in order
    private: list[str]


def scratch_connection() -> sqlite3.Connection:
    return sqlite3.connect("", uri=True, isolation_level=None, check_same_thread=False)


def define(scratch: sqlite3.Connection, state: Snapshot, query: str) -> None:
    """The views are complete only for `query`, and only while the snapshot is open."""
    schema = _schema()
    words = set(re.findall(r"\w+", query.lower()))
    named = [view for view in schema.public if view.lower() in words]
    united = [view for view in named if view not in computed.ROWS]

    for view, types in schema.public.items():
        scratch.execute(f"CREATE TEMP TABLE {_copy_of(view)} ({', '.join(map(' '.join, types.items()))})")
    for view in named:
        if view in computed.ROWS:
            parts.insert(scratch, _copy_of(view), list(schema.public[view]), computed.ROWS[view](state))

    all_parts = state.once(parts.of_shards)
    _copy_shards(scratch, all_parts[_MAX_ATTACHED:], united)
    in_place = [_attach(scratch, part, f"_shard{at}", united) for at, part in enumerate(all_parts[:_MAX_ATTACHED])]

    for view, types in schema.public.items():
        arms = [selects[view] for selects in in_place if view in selects]
        arms.append(f"SELECT * FROM {_copy_of(view)}")
        # As in schema.sql, an empty arm keeps SQLite from flattening the view into a join, which would be quadratic.
        arms.append(f"SELECT {', '.join(['NULL'] * len(types))} WHERE 0")
        scratch.execute(f"CREATE TEMP VIEW {view} AS {' UNION ALL '.join(arms)}")
    for name in schema.private:  # This fails when it is read. Without it, SQLite would read the first shard's alone.
        scratch.execute(f"CREATE TEMP VIEW {name} AS SELECT * FROM main.{name}")


def is_private(name: str) -> bool:
    return name.lower() in _schema().private


def _copy_shards(scratch: sqlite3.Connection, remaining: list[Part], views: list[str]) -> None:
    changes_before = scratch.total_changes
    has_advised = False
    for part in remaining:
        selects = _attach(scratch, part, "_passing", views)
        for view, select in selects.items():
            scratch.execute(f"INSERT INTO {_copy_of(view)} {select}")
        if selects:
            scratch.execute("DETACH _passing")
        if not has_advised and scratch.total_changes - changes_before > _MANY_ROWS:
            has_advised = True
            logger.info("Beyond %d shards, a query copies the views it names. A merged file is quicker.", _MAX_ATTACHED)


def _attach(scratch: sqlite3.Connection, part: Part, alias: str, views: list[str]) -> dict[str, str]:
    """Returns the SELECT of each view that can be read in place, and copies the rest. Attaches only if there is one."""
    uri = connection.reading_uri(part.connection)
    is_attachable = uri is not None and status.journal(part.connection) == "rollback"
    stored = {name for (name,) in part.connection.execute("SELECT name FROM main.sqlite_master")}
    if migrations.version(part.connection) <= old_rows.LAST_FORMAT:
        stored -= old_rows.MENDED_VIEWS
    selects = {}
    for view in views:
        columns = list(_schema().public[view])
        if is_attachable and view in stored:
            selects[view] = part.select(columns, f"{alias}.{view}")
        else:
            parts.insert(scratch, _copy_of(view), columns, part.connection.execute(part.select(columns, view)))
    if selects:
        scratch.execute(f"ATTACH ? AS {alias}", (uri,))
    return selects


def _copy_of(view: str) -> str:
    return f"_copy_of_{view}"


@functools.cache
def _schema() -> _Schema:
    schema = _Schema({}, [])
    with computed.empty_database() as model:
        for (name,) in model.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"):
            if name.startswith("_"):
                schema.private.append(name)
            else:
                schema.public[name] = dict(model.execute("SELECT name, type FROM pragma_table_info(?)", (name,)))
    return schema

"""Copies a whole database into another, offsets included, so that imports can go on there.

Every id is translated on the way. Those of shared rows go through a map, since the target may have the row already.
All others are shifted past the target's highest.
"""

import logging
import sqlite3
from collections.abc import Callable

from dbimport.store import catalog, rows, setting_layers, tables, transactions
from dbimport.store.blobs import LINKED, store_blobs
from dbimport.store.edit import editing, imported
from dbimport.store.joins import rules
from dbimport.store.scalars import copying
from dbimport.store.tables import Owner, Table

logger = logging.getLogger(__name__)

_COPIED_ROW_FOR_ROW = (Owner.RUN, Owner.FILE, Owner.SERIES, Owner.ITEM)
_DIRECTORIES_KNOWN_TWICE = """
    SELECT min(run_id), max(run_id)
    FROM _run_dirs WHERE run_id NOT IN (SELECT joined_id FROM _pieces)
    GROUP BY source_id, directory HAVING count(*) > 1"""


def absorb(target: sqlite3.Connection, uri: str) -> None:
    """Copies in one transaction. The caller has made sure that both have one format, and that nothing clashes."""
    target.execute("ATTACH ? AS other", (uri,))
    try:
        with transactions.transaction(target):
            _copy(target)
            _reunite(target)
            rules.apply(target, [run_id for (run_id,) in target.execute("SELECT run_id FROM main._run_dirs")])
    finally:
        target.execute("DETACH other")


def _copy(target: sqlite3.Connection) -> None:
    translations = {"first_id": copying.merge_points(target)}
    for table in tables.owned_by(*_COPIED_ROW_FOR_ROW):
        if table.id_column:
            highest_id = rows.next_id(target, f"main.{table.name}") - 1
            translations[table.id_column] = f"{table.id_column} + {highest_id}"
    for alias, name in tables.ALIASES.items():
        translations[alias] = translations[name].replace(name, alias)
    for table in tables.owned_by(Owner.SHARED):
        assert table.id_column
        new_ids = _SHARED_ROW_MERGERS[table.name](target)
        target.execute(f"CREATE TEMP TABLE new_{table.id_column} (old INTEGER PRIMARY KEY, new INTEGER)")
        rows.insert(target, f"new_{table.id_column}", "old, new", list(new_ids.items()))
        translations[table.id_column] = f"(SELECT new FROM new_{table.id_column} WHERE old = {table.id_column})"

    for table in tables.owned_by(Owner.SOURCE, *_COPIED_ROW_FOR_ROW):
        _copy_table(target, table, translations)
    _reexamine_sources_with_other_options(target)
    _keep_the_older_import_time(target)
    _merge_definitions(target)

    for table in tables.owned_by(Owner.SHARED):
        target.execute(f"DROP TABLE new_{table.id_column}")


def _reunite(target: sqlite3.Connection) -> None:
    """Leaves one run for each directory that both sides had, and that at least one of them had removed.

    If both are one run, as a file in common shows, that run is back, with no bar. Otherwise the bars stay.
    """
    for one, other in target.execute(_DIRECTORIES_KNOWN_TWICE).fetchall():
        kept, removed = (one, other) if editing.is_removed(target, other) else (other, one)
        if not editing.is_removed(target, removed):  # one side had both, as it may a run whose place was taken
            continue
        is_one_run = imported.fingerprints(target, [kept]) & imported.fingerprints(target, [removed])
        if is_one_run and not editing.is_removed(target, kept):
            editing.hand_over_cuts(target, removed, kept)
            editing.readmit_runs(target, [removed])
        editing.hand_over_bars(target, removed, kept)


def _copy_table(target: sqlite3.Connection, table: Table, translations: dict[str, str]) -> None:
    """`translations` has the SQL for the new value of each column that holds ids."""
    names = [name for (name,) in target.execute("SELECT name FROM pragma_table_info(?, 'main')", (table.name,))]
    columns = ", ".join(names)
    values = ", ".join(translations.get(name, name) for name in names)
    statement = f"INSERT OR FAIL INTO main.{table.name} ({columns}) SELECT {values} FROM other.{table.name}"
    if table.owner is Owner.SOURCE:  # both may have the source, and then the same rows about it
        statement += f" EXCEPT SELECT {columns} FROM main.{table.name}"
    target.execute(statement)


def _reexamine_sources_with_other_options(target: sqlite3.Connection) -> None:
    """The target's options hold from now on, and may let in what the other's left out."""
    found = target.execute(
        "SELECT m.source_id FROM other._sources o JOIN main._sources m USING (location, name) "
        "WHERE (o.checksum, o.skip) != (m.checksum, m.skip)"
    ).fetchall()
    for (source_id,) in found:
        catalog.forget_stamps(target, source_id)


def _keep_the_older_import_time(target: sqlite3.Connection) -> None:
    target.execute(
        "UPDATE main._state SET last_import = (SELECT min(last_import) FROM "
        "(SELECT last_import FROM main._state UNION ALL SELECT last_import FROM other._state))"
    )


def _merge_definitions(target: sqlite3.Connection) -> None:
    ours = catalog.definitions(target, "main._state")
    theirs = catalog.definitions(target, "other._state")
    for name in sorted(name for name in ours if theirs.get(name, ours[name]) != ours[name]):
        logger.warning("%r stays defined as %s. The other database defines it as %s.", name, ours[name], theirs[name])
    catalog.set_definitions(target, theirs | ours)


def _merge_sources(target: sqlite3.Connection) -> dict[int, int]:
    """A source that both have keeps the target's options."""
    columns = catalog.SOURCE_COLUMNS
    target.execute(f"INSERT OR IGNORE INTO main._sources ({columns}) SELECT {columns} FROM other._sources")
    sql = "SELECT o.source_id, m.source_id FROM other._sources o JOIN main._sources m USING (location, name)"
    return dict(target.execute(sql))


def _merge_experiments(target: sqlite3.Connection) -> dict[int, int]:
    found = target.execute(
        "SELECT experiment_id, experiment_name FROM other.Experiments ORDER BY experiment_id"
    ).fetchall()
    return {old_id: catalog.experiment_id(target, name) for old_id, name in found}


def _merge_blobs(target: sqlite3.Connection) -> dict[int, int]:
    """One at a time, since together they may not fit in memory."""
    new_ids = {LINKED: LINKED}
    for old_id, digest, data in target.execute("SELECT blob_id, digest, data FROM other._whole_blobs"):
        (new_ids[old_id],) = store_blobs(target, [(digest, data)])
    return new_ids


def _merge_layers(target: sqlite3.Connection) -> dict[int, int]:
    return setting_layers.copy_in(target, target.execute("SELECT layer_id, plain, special FROM other._layers"))


# Each adds the rows that the target lacks, and returns the target's id for each of the other's.
_SHARED_ROW_MERGERS: dict[str, Callable[[sqlite3.Connection], dict[int, int]]] = {
    "_sources": _merge_sources,
    "Experiments": _merge_experiments,
    "_blobs": _merge_blobs,
    "_layers": _merge_layers,
}

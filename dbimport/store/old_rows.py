"""Mends the rows of formats 1 and 2: for good in an upgrade, or else as they are read. Nothing else knows their faults.

They held secrets and samples of the logs, and format 1 reversed the edges of some empty buckets of histograms.

Both go by MENDED_COLUMNS, which is SQL over the tables of those formats.

SQLite leaves old bytes on free pages, and in the unused parts of a table's pages. So an upgrade writes zeros over every
free page, and writes anew each table that may have held a secret. It never touches the scalars.
"""

import contextlib
import functools
import json
import logging
import math
import sqlite3
from collections.abc import Iterator
from typing import Any

from dbimport.events import fingerprints, histograms, masking, protos
from dbimport.events.model import BadValueError
from dbimport.settings import secret_rules, secrets, summaries
from dbimport.settings.model import Rank, SettingsError
from dbimport.settings.secret_rules import MASK

logger = logging.getLogger(__name__)

LAST_FORMAT = 2
"""The last that stored secrets."""

_TAG_OF_AN_ITEM = "FROM main._series s CROSS JOIN main.Tags t USING (tag_id) WHERE s.series_id = _items.series_id"
_MAY_BE_REVERSED = "count NOT NULL AND substr(data, 1, 2) = '[['"
_CONTENT = "(SELECT data FROM main._items i WHERE i.item_id = _hparams.item_id)"
MENDED_COLUMNS = {
    "Tags": {"plugin_data": "iif(plugin_name = 'hparams', masked_hparams(plugin_data), plugin_data)"},
    "_hparams": {
        "value": f"coalesce(masked_hparam({_CONTENT}, name, 0), value)",
        "type": f"coalesce(masked_hparam({_CONTENT}, name, 1), type)",
    },
    "_items": {
        "data": f"""iif(dtype = 'string', coalesce((
            SELECT CASE WHEN kind = 'text' THEN masked_text(_items.data, _items.shape, tag_name)
                        WHEN plugin_name = 'hparams' THEN masked_hparams(_items.data) END
            {_TAG_OF_AN_ITEM}), data), iif({_MAY_BE_REVERSED}, ordered_edges(data), data))"""
    },
    "_files": {"head": "head_of(head)", "tail": "tail_of(tail)"},  # which were samples of the event files
    "_settings": {
        "plain": "masked_settings(plain, special, family, origin, 0)",
        "special": "masked_settings(plain, special, family, origin, 1)",
    },
}
"""By table and column, the SQL of the value without secrets. _hparams is worked out from _items, so it comes first."""

MENDED_VIEWS = {
    "Tags",
    "hparams",
    "settings",
    "texts",
    "all_texts",
    "tensors",
    "all_tensors",
    "histograms",
    "all_histograms",
}
"""What shows those columns to users."""

_LARGE_TABLE = "_items"  # it holds the histograms too
_ZEROS_BYTES = 64 << 20  # in one row
_NAN = "NaN"


def define_functions(connection: sqlite3.Connection) -> None:
    """Those that MENDED_COLUMNS uses."""
    connection.create_function("ordered_edges", 1, ordered_edges, deterministic=True)
    connection.create_function("head_of", 1, fingerprints.head_of, deterministic=True)
    connection.create_function("tail_of", 1, fingerprints.tail_of, deterministic=True)
    connection.create_function("masked_text", 3, masking.masked_text, deterministic=True)
    connection.create_function("masked_hparams", 1, masking.masked_hparams, deterministic=True)
    connection.create_function("masked_hparam", 3, _masked_hparam, deterministic=True)
    connection.create_function("masked_settings", 5, _masked_settings, deterministic=True)


@contextlib.contextmanager
def overwriting_what_is_deleted(connection: sqlite3.Connection) -> Iterator[None]:
    """For an upgrade. It is not left on, since removing a run would then need as much room as the run has."""
    (usual,) = connection.execute("PRAGMA secure_delete").fetchone()
    connection.execute("PRAGMA secure_delete = on")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA secure_delete = {usual}")


def mend(connection: sqlite3.Connection) -> None:
    """For a database of format 2, in the caller's transaction, and within overwriting_what_is_deleted()."""
    define_functions(connection)
    _overwrite_free_pages(connection)
    connection.execute(f"UPDATE _items SET data = ordered_edges(data) WHERE {_MAY_BE_REVERSED}")
    changed_rows = 0
    for table, columns in MENDED_COLUMNS.items():
        names, masked = ", ".join(columns), ", ".join(columns.values())
        changed = connection.execute(f"UPDATE {table} SET ({names}) = ({masked}) WHERE ({names}) IS NOT ({masked})")
        changed_rows += 0 if table == "_files" else changed.rowcount
        if changed.rowcount or table != _LARGE_TABLE:
            _write_anew(connection, table)
    if changed_rows:
        logger.warning("Took secrets out of the stored settings. Earlier copies of the database still hold them.")


def _write_anew(connection: sqlite3.Connection, table: str) -> None:
    """Afterwards the table's pages hold nothing but its rows. It needs overwriting_what_is_deleted()."""
    if not connection.execute(f"SELECT 1 FROM {table}").fetchone():
        connection.execute(f"DELETE FROM {table}")  # which clears its one page, and gives a new database no free one
        return
    connection.execute(f"CREATE TABLE _rows AS SELECT * FROM {table}")
    connection.execute(f"DELETE FROM {table}")
    connection.execute(f"INSERT INTO {table} SELECT * FROM _rows")
    connection.execute("DROP TABLE _rows")


def _overwrite_free_pages(connection: sqlite3.Connection) -> None:
    """SQLite uses up its free pages before it makes the file longer."""

    def free_bytes() -> int:
        sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        return int(connection.execute(sql).fetchall()[0][0])

    if not free_bytes():
        return
    connection.execute("CREATE TABLE _zeros (data BLOB)")
    while remaining := free_bytes():
        connection.execute("INSERT INTO _zeros VALUES (zeroblob(?))", (min(remaining, _ZEROS_BYTES),))
    connection.execute("DROP TABLE _zeros")


def ordered_edges(stored: str) -> str:
    numbers = [math.nan if each is None else float(each) for bucket in json.loads(stored) for each in bucket]
    if not any(left > right for left, right in zip(numbers[::3], numbers[1::3], strict=True)):
        return stored
    histograms.order_outer_edges(numbers)
    return str(histograms.from_buckets(numbers).data)


def _masked_hparam(content: bytes, name: str, column: int) -> Any:
    """Its value or its type, or None if it holds no secret."""
    return _changed_hparams(content).get(name, (None, None))[column]


@functools.lru_cache(maxsize=1)  # the rows of one session follow each other
def _changed_hparams(content: bytes) -> dict[str, tuple[Any, str]]:
    masked = masking.masked_hparams(content)
    if masked == content:
        return {}
    try:
        changed = set(protos.read_hparams(masked)) - set(protos.read_hparams(content))
    except BadValueError:
        return {}
    return {name: (value, value_type) for name, value, value_type in changed}


def _masked_settings(plain: str, special: str, family: int, origin: str, column: int) -> str:
    is_joined_file = family == Rank.JOINED and origin not in ("hparams", "name", *summaries.TAGS)
    return _masked_layer(plain, special, family == Rank.FILE or is_joined_file)[column]


@functools.lru_cache(maxsize=16)  # many runs may have one file
def _masked_layer(plain: str, special: str, is_from_a_file: bool) -> tuple[str, str]:
    if not secret_rules.may_hold_a_secret(plain + special):
        return plain, special
    containers = {name: text for name, text in json.loads(special).items() if text != _NAN}
    tree = json.loads(plain) | {name: json.loads(text) for name, text in containers.items()}
    try:
        kept = secrets.left_out(tree) if is_from_a_file else secrets.masked(tree)
    except SettingsError:  # it was within the limits only before its names were written out
        kept = {name: MASK if secret_rules.may_hold_a_secret(f"{name} {tree[name]}") else tree[name] for name in tree}
    if kept == tree:
        return plain, special
    new_special = {name: text for name, text in json.loads(special).items() if text == _NAN}
    members = []
    for name, value in kept.items():
        if isinstance(value, list | dict):
            new_special[name] = json.dumps(value, ensure_ascii=False)
        else:
            members.append(f"{json.dumps(name)}:{_spelled(value)}")
    return "{" + ",".join(members) + "}", json.dumps(new_special)


def _spelled(value: Any) -> str:
    """SQLite's JSON reads a number that is too large as infinity."""
    if isinstance(value, float) and math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    return json.dumps(value)

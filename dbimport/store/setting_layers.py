"""What each origin but the hparams plugin gives each run.

_layers holds each distinct set of settings once, and _run_layers says which runs have it. A trigger deletes a set with
its last user. Runs that share a set in the database share one dict when they are loaded, so nobody may change one.
"""

import contextlib
import hashlib
import itertools
import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dbimport.events.model import HParam
from dbimport.settings import layers, spellings, summaries, trees
from dbimport.settings.model import JsonText, Layer, Rank, Settings, SettingsError, Value, type_of
from dbimport.store import rows
from dbimport.store.pruning import PRUNED_POINTS
from dbimport.store.rows import AMONG, among

LayersByRun = Mapping[int, list[Layer]]

_NAN = "NaN"
_COLUMNS = "run_id, slot, rank, origin, layer_id"


def load_all(connection: sqlite3.Connection) -> defaultdict[int, list[Layer]]:
    return _load(connection, f"SELECT {_COLUMNS} FROM _run_layers")


def load(connection: sqlite3.Connection, family: Rank, run_ids: Iterable[int]) -> defaultdict[int, list[Layer]]:
    sql = f"SELECT {_COLUMNS} FROM _run_layers WHERE family = ? AND run_id {AMONG}"
    return _load(connection, sql, int(family), among(run_ids))


def replace(connection: sqlite3.Connection, family: Rank, by_run: LayersByRun) -> None:
    """Replaces all that each of these runs has from one kind of origin."""
    if not by_run:
        return
    connection.execute(f"DELETE FROM _run_layers WHERE family = ? AND run_id {AMONG}", (int(family), among(by_run)))
    distinct = {id(layer.settings): layer.settings for its_layers in by_run.values() for layer in its_layers}
    layer_ids = {key: _store(connection, *_encoded(settings)) for key, settings in distinct.items()}
    new_rows = [
        (int(family), run_id, layer.slot, int(layer.rank), layer.origin, layer_ids[id(layer.settings)])
        for run_id, its_layers in by_run.items()
        for layer in its_layers
    ]
    rows.insert(connection, "_run_layers", f"family, {_COLUMNS}", new_rows)


def copy_in(target: sqlite3.Connection, found: Iterable[tuple[int, str, str]]) -> dict[int, int]:
    """Takes `layer_id, plain, special` of another database's _layers. Returns the target's id for each."""
    return {old_id: _store(target, plain, special) for old_id, plain, special in found}


def digest_of(plain: str, special: str) -> bytes:
    return hashlib.blake2b((plain + special).encode(), digest_size=16).digest()


def refresh_paths(connection: sqlite3.Connection, directories: Mapping[int, str]) -> None:
    """For runs that are new, or have moved. `directories` is by their ids."""
    replace(connection, Rank.PATH, {run_id: layers.of_path(directory) for run_id, directory in directories.items()})


class LoggedText(NamedTuple):
    """A text that may hold settings."""

    run_id: int  # of its file
    file_id: int
    tag: str
    wall_time: float | None
    text: str


def logged_texts(connection: sqlite3.Connection, run_ids: Iterable[int]) -> list[LoggedText]:
    """In the files of these runs or pieces, the newest last."""
    found = connection.execute(
        f"""
        WITH own AS (SELECT value AS run_id FROM json_each(?))
        SELECT f.run_id, f.file_id, substr(tag_name, 1 + iif(t.run_id = f.run_id, 0, length(prefix))) AS tag,
               wall_time, data
        FROM Tags t CROSS JOIN _series s USING (tag_id) CROSS JOIN _files f USING (file_id)
        LEFT JOIN _pieces p ON p.run_id = f.run_id CROSS JOIN _items USING (series_id)
        WHERE t.run_id IN (SELECT run_id FROM own UNION ALL SELECT joined_id FROM own CROSS JOIN _pieces USING (run_id))
          AND kind = 'text' AND f.run_id IN own AND (tag {AMONG} OR points + {PRUNED_POINTS} = 1)
          AND (tag {AMONG} OR length(data) <= {summaries.LONGEST_VALUE})
        ORDER BY NOT f.replaced, wall_time, f.first_wall_time, f.name, seq""",
        (among(run_ids), among(summaries.TAGS), among(summaries.TAGS)),
    )
    return list(map(LoggedText._make, found))


def refresh_texts(connection: sqlite3.Connection, run_ids: Iterable[int]) -> None:
    """Reads the text summaries in these runs' files again. The newest of each tag counts, as with hparams."""
    texts: dict[int, dict[str, str]] = {run_id: {} for run_id in run_ids}
    if not texts:
        return
    for each in logged_texts(connection, texts):
        texts[each.run_id][each.tag] = each.text
    replace(connection, Rank.TEXT, {run_id: layers.of_texts(its_texts) for run_id, its_texts in texts.items()})


def derive(connection: sqlite3.Connection) -> None:
    """Fills the tables with all that follows from what format 1 holds."""
    directories = connection.execute("SELECT run_id, directory FROM Runs JOIN _run_dirs USING (run_id)")
    refresh_paths(connection, dict(directories))
    with_texts = connection.execute(
        "SELECT DISTINCT f.run_id FROM Tags CROSS JOIN _series USING (tag_id) CROSS JOIN _files f USING (file_id) "
        "WHERE kind = 'text'"
    )
    refresh_texts(connection, [run_id for (run_id,) in with_texts])


def respell(connection: sqlite3.Connection) -> None:
    """Gives what earlier formats stored the spellings of settings/spellings.py."""
    for (layer_id,) in connection.execute("SELECT layer_id FROM _layers").fetchall():
        settings = _settings_by_id(connection, {layer_id})[layer_id]
        if (tidy := spellings.tidied(settings)) is not settings:
            new_id = _store(connection, *_encoded(tidy))
            connection.execute("UPDATE _run_layers SET layer_id = ? WHERE layer_id = ?", (new_id, layer_id))
    connection.execute("DELETE FROM _layers WHERE layer_id NOT IN (SELECT layer_id FROM _run_layers)")
    found = connection.execute("SELECT item_id, name, value, type FROM _hparams ORDER BY item_id").fetchall()
    for item_id, of_item in itertools.groupby(found, lambda row: row[0]):
        connection.executemany(
            "UPDATE _hparams SET (setting_name, setting_value, setting_type) = (?, ?, ?) WHERE item_id = ? AND "
            "name = ?",
            [(*row[3:], item_id, row[0]) for row in hparam_rows([row[1:] for row in of_item]) if any(row[3:])],
        )


def hparam_rows(hparams: Sequence[HParam]) -> list[tuple[Any, ...]]:
    """Each with the further columns of _hparams, which give it as a setting."""
    names = spellings.tidied({name: value for name, value, _ in hparams})
    found = []
    for name, value, value_type in hparams:
        new_name = None if name in names or spellings.dotted(name) not in names else spellings.dotted(name)
        found.append((name, value, value_type, new_name, *_retyped(value if value_type == "string" else 0)))
    return found


def _retyped(value: Value) -> tuple[Value, str | None]:
    restored = spellings.restored(value)
    if restored is None or isinstance(restored, list):
        with contextlib.suppress(SettingsError):  # a list past the limits stays text
            typed = trees.value_of(restored)
            return typed, type_of(typed)
    return None, None


def _encoded(settings: Settings) -> tuple[str, str]:
    """The columns `plain` and `special`. SQLite's JSON has no NaN, and reads a number that is too large as infinity."""
    plain = {}
    special = {}
    infinite = []
    for name, value in settings.items():
        if isinstance(value, JsonText):
            special[name] = str(value)
        elif not isinstance(value, float) or math.isfinite(value):
            plain[name] = value
        elif math.isnan(value):
            special[name] = _NAN
        else:
            infinite.append(f"{json.dumps(name)}:{'9e999' if value > 0 else '-9e999'}")
    members = [_compact(plain)[1:-1], *infinite]
    return "{" + ",".join(filter(None, members)) + "}", _compact(special)


def _compact(mapping: Mapping[str, object]) -> str:
    return json.dumps(mapping, separators=(",", ":"), ensure_ascii=False)


def _store(connection: sqlite3.Connection, plain: str, special: str) -> int:
    """Returns the id of the layer, which may be there already."""
    digest = digest_of(plain, special)
    sql = "INSERT OR IGNORE INTO _layers (digest, plain, special) VALUES (?, ?, ?)"
    connection.execute(sql, (digest, plain, special))
    return int(connection.execute("SELECT layer_id FROM _layers WHERE digest = ?", (digest,)).fetchone()[0])


def _load(connection: sqlite3.Connection, sql: str, *parameters: object) -> defaultdict[int, list[Layer]]:
    uses = connection.execute(sql, parameters).fetchall()
    by_id = _settings_by_id(connection, {layer_id for *_, layer_id in uses})
    by_run = defaultdict(list)
    for run_id, slot, rank, origin, layer_id in uses:
        by_run[run_id].append(Layer(slot, rank, origin, by_id[layer_id]))
    return by_run


def _settings_by_id(connection: sqlite3.Connection, layer_ids: set[int]) -> dict[int, Settings]:
    ids_by_text = defaultdict(list)  # in a file of format 2, many ids have one text
    sql = f"SELECT layer_id, plain, special FROM _layers WHERE layer_id {AMONG}"
    for layer_id, plain, special in connection.execute(sql, (among(layer_ids),)):
        ids_by_text[plain, special].append(layer_id)
    # Within one document, json makes one string of each name, however many layers have it.
    all_settings = json.loads("[" + ",".join(plain for plain, _special in ids_by_text) + "]")
    by_id = {}
    for ((_plain, special), its_ids), settings in zip(ids_by_text.items(), all_settings, strict=True):
        for name, text in json.loads(special).items():
            settings[name] = math.nan if text == _NAN else JsonText(text)
        by_id.update(dict.fromkeys(its_ids, settings))
    return by_id


class SettingsFile(NamedTuple):
    path: str  # from the log directory
    stamp: str  # empty: examine it again
    problem: str | None = None


FilesBySlot = dict[str, SettingsFile]


def load_files(connection: sqlite3.Connection, run_ids: Iterable[int]) -> defaultdict[int, FilesBySlot]:
    sql = f"SELECT run_id, slot, path, stamp, problem FROM _settings_files WHERE run_id {AMONG}"
    found = connection.execute(sql, (among(run_ids),))
    by_run: defaultdict[int, FilesBySlot] = defaultdict(dict)
    for run_id, slot, path, stamp, problem in found:
        by_run[run_id][slot] = SettingsFile(path, stamp, problem)
    return by_run


def replace_files(connection: sqlite3.Connection, by_run: Mapping[int, FilesBySlot]) -> None:
    connection.execute(f"DELETE FROM _settings_files WHERE run_id {AMONG}", (among(by_run),))
    new_rows = [(run_id, slot, *file) for run_id, files in by_run.items() for slot, file in files.items()]
    rows.insert(connection, "_settings_files", "run_id, slot, path, stamp, problem", new_rows)

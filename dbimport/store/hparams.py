"""What the hparams plugin logged in some files, as settings."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from dbimport.settings.model import JsonText, Settings, Value, number
from dbimport.store.rows import among

TAG = "_hparams_/session_start_info"


class Logged(NamedTuple):
    file_id: int
    wall_time: float | None
    settings: Settings


def logged_in(connection: sqlite3.Connection, run_ids: Iterable[int]) -> list[Logged]:
    """In the files of these runs or pieces, the newest last."""
    found = connection.execute(
        f"""
        WITH own AS (SELECT value AS run_id FROM json_each(?))
        SELECT item_id, file_id, wall_time FROM main.Tags t INDEXED BY _tags_by_run CROSS JOIN _tag_items USING (tag_id)
        WHERE t.run_id IN (SELECT run_id FROM own UNION ALL SELECT joined_id FROM own CROSS JOIN _pieces USING (run_id))
          AND tag_name = '{TAG}' AND plugin_name = 'hparams'
          AND file_id IN (SELECT file_id FROM _files WHERE run_id IN own)
        ORDER BY NOT replaced, wall_time, file_time, file, seq""",
        (among(run_ids),),
    ).fetchall()
    by_item: dict[int, Settings] = defaultdict(dict)
    sql = (
        "SELECT item_id, name, h.value, h.type FROM json_each(?) j CROSS JOIN _hparams_as_settings h ON "
        "item_id = j.value"
    )
    for item_id, name, value, value_type in connection.execute(sql, (among(row[0] for row in found),)):
        by_item[item_id][name] = typed(value, value_type)
    return [Logged(file_id, wall_time, by_item[item_id]) for item_id, file_id, wall_time in found]


def newest(connection: sqlite3.Connection, run_id: int) -> Settings:
    """Of one run, or of one piece of a joined run."""
    logged = logged_in(connection, [run_id])
    return logged[-1].settings if logged else {}


def typed(value: Any, value_type: str) -> Value:
    if value_type == "number":
        return math.nan if value is None else number(float(value))
    if value_type == "bool":
        return bool(value)
    if value_type == "json":
        return JsonText(value)
    return None if value is None else str(value)

"""Reads what verdicts.py goes by. It takes a row for each series, and looks at hardly any point."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from dbimport import vocabulary
from dbimport.events.columns import is_usable_time
from dbimport.events.model import NEVER_ORPHANED
from dbimport.settings import layers
from dbimport.settings.model import Settings
from dbimport.store import hparams, setting_layers
from dbimport.store.jobs.verdicts import Course, File, Series
from dbimport.store.pruning import PRUNED_POINTS
from dbimport.store.rows import AMONG, among
from dbimport.store.scalars import layout

PLACEHOLDERS = (0, -1)
_PLACEHOLDER_SECONDS = 0.5

# When the trial of the row `f` of _files began. A file that was cut keeps only its last.
BEGAN = "coalesce((SELECT max(until) FROM _cuts WHERE whole_id = f.file_id), f.first_wall_time)"

_SERIES = f"""
    WITH own AS (SELECT value AS run_id FROM json_each(?))
    SELECT file_id, series_id, substr(tag_name, 1 + iif(t.run_id = f.run_id, 0, length(prefix))), plugin_name, kind,
           standing, first_step, max_step, points + {PRUNED_POINTS}, s.first_wall_time, newest_wall_time
    FROM Tags t CROSS JOIN _series s USING (tag_id) CROSS JOIN _files f USING (file_id)
    LEFT JOIN _pieces p ON p.run_id = f.run_id
    WHERE t.run_id IN (SELECT run_id FROM own UNION ALL SELECT joined_id FROM own CROSS JOIN _pieces USING (run_id))
      AND f.run_id IN own"""
_FILES = f"""
    SELECT file_id, run_id, {BEGAN} AS began, head, replaced OR file_id IN (SELECT file_id FROM _copies) FROM _files f
    WHERE run_id {AMONG} AND NOT barred ORDER BY began, name, file_id"""


class Evidence(NamedTuple):
    """Of some runs or pieces."""

    files: list[File]  # those that count, in written order
    set_aside: list[File]  # replaced files and copies
    owners: dict[int, int]  # the run id of each file
    standings: dict[int, int]  # as they are stored, by series id. Plain ones are left out.


def is_placeholder(tag: str, step: int, value: float | None, seconds_from_hparams: float) -> bool:
    """For the first point of a tag in a file. Frameworks log one to register a metric with the hparams plugin."""
    is_with_hparams = abs(seconds_from_hparams) < _PLACEHOLDER_SECONDS
    return step == 0 and value in PLACEHOLDERS and is_with_hparams and vocabulary.may_be_a_result(tag)


def read(connection: sqlite3.Connection, run_ids: Collection[int]) -> Evidence:
    logged = hparams.logged_in(connection, run_ids)
    hparams_times = defaultdict(list)
    for each in logged:
        hparams_times[each.file_id].append(each.wall_time or 0)
    found = Evidence([], [], {}, {})
    series: dict[int, list[Series]] = defaultdict(list)
    times: dict[int, list[float]] = defaultdict(list)
    for file_id, series_id, tag, plugin, kind, standing, *course in connection.execute(_SERIES, (among(run_ids),)):
        steps = Course(*course)
        if standing:
            found.standings[series_id] = standing
        if not is_usable_time(steps.first_time):
            continue
        times[file_id] += [steps.first_time, steps.last_time]
        if kind == "scalar":
            series[file_id] += _of_scalars(connection, Series(series_id, tag, True, steps), hparams_times[file_id])
        elif plugin not in NEVER_ORPHANED:
            series[file_id].append(Series(series_id, tag, False, steps))
    settings = _settings_by_file(connection, run_ids, logged)
    for file_id, run_id, opened, head, is_set_aside in connection.execute(_FILES, (among(run_ids),)):
        its_times = times[file_id] or [opened if is_usable_time(opened) else 0]
        file = File(file_id, min(its_times), max(its_times), series[file_id], settings[file_id], head)
        (found.set_aside if is_set_aside else found.files).append(file)
        found.owners[file_id] = run_id
    return found


def _of_scalars(connection: sqlite3.Connection, series: Series, hparams_times: list[float]) -> list[Series]:
    """Nothing, if it has only a placeholder."""
    steps = series.steps
    seconds = min((abs(steps.first_time - time) for time in hparams_times), default=math.inf)
    if is_placeholder(series.tag, int(steps.first), 0, seconds):
        first = layout.first_points(connection, series.series_id, 2)
        if first and is_placeholder(series.tag, first[0][0], first[0][2], seconds):
            rest = [steps._replace(first=step, points=steps.points - 1) for step, _, _ in first[1:]]
            return [series._replace(steps=course, has_placeholder=True) for course in rest]
    if vocabulary.unit_counted_by(series.tag):
        low, high = layout.value_range(connection, series.series_id)
        if math.isfinite(high - low):
            return [series._replace(counted=steps._replace(first=low, last=high))]
    return [series]


def _settings_by_file(
    connection: sqlite3.Connection, run_ids: Collection[int], logged: list[hparams.Logged]
) -> dict[int, Settings]:
    texts: dict[int, dict[str, str]] = defaultdict(dict)
    for text in setting_layers.logged_texts(connection, run_ids):
        texts[text.file_id][text.tag] = text.text
    settings: dict[int, Settings] = defaultdict(dict)
    settings.update({file_id: layers.resolve(layers.of_texts(by_tag)) for file_id, by_tag in texts.items()})
    for each in logged:
        settings[each.file_id] = settings[each.file_id] | each.settings
    return settings

"""Finds the files that logged settings more than once, with other values. Only those need cutting.py, and NumPy."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dbimport.events.columns import is_usable_time
from dbimport.settings import summaries
from dbimport.settings.model import Settings
from dbimport.store import hparams, setting_layers
from dbimport.store.jobs import verdicts


class Record(NamedTuple):
    """Settings that were logged at once."""

    wall_time: float
    tag: str
    settings: Settings


def with_changing_settings(connection: sqlite3.Connection, run_ids: Collection[int]) -> dict[int, list[Record]]:
    """The records of each such file, oldest first."""
    by_file = defaultdict(list)
    for logged in hparams.logged_in(connection, run_ids):
        by_file[logged.file_id].append(Record(logged.wall_time or 0, hparams.TAG, logged.settings))
    for text in setting_layers.logged_texts(connection, run_ids):
        if text.tag in summaries.TAGS:
            by_file[text.file_id].append(Record(text.wall_time or 0, text.tag, summaries.parse(text.text)))
    found = {}
    for file_id, records in by_file.items():
        records.sort(key=lambda record: record.wall_time)
        if all(is_usable_time(record.wall_time) for record in records) and any(changes_in(records)):
            found[file_id] = records
    return found


def changes_in(records: list[Record]) -> Iterator[tuple[float, float]]:
    """For each change, when the old settings were last logged, and when the new."""
    latest: dict[str, Record] = {}
    for record in (record for record in records if record.settings):
        before = latest.get(record.tag)
        if before and verdicts.differ(before.settings, record.settings):
            yield before.wall_time, record.wall_time
        latest[record.tag] = record

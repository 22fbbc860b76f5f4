"""What `annotate` changes. Each runs in the caller's transaction."""

import itertools
import sqlite3
from collections.abc import Collection
from typing import NamedTuple

from dbimport.settings import layers
from dbimport.settings.model import Layer, Rank, Settings, same
from dbimport.store import setting_layers

HIDDEN = "hidden"
"""The label that leaves a run out of answers and dashboards."""


def add_labels(connection: sqlite3.Connection, run_ids: Collection[int], labels: Collection[str]) -> None:
    sql = "INSERT OR IGNORE INTO _labels (run_id, label) VALUES (?, ?)"
    connection.executemany(sql, itertools.product(run_ids, labels))


def remove_labels(connection: sqlite3.Connection, run_ids: Collection[int], labels: Collection[str]) -> None:
    connection.executemany("DELETE FROM _labels WHERE run_id = ? AND label = ?", itertools.product(run_ids, labels))


def set_note(connection: sqlite3.Connection, run_ids: Collection[int], note: str) -> None:
    """An empty one removes it."""
    if note:
        sql = "INSERT OR REPLACE INTO _notes (run_id, note) VALUES (?, ?)"
        connection.executemany(sql, [(run_id, note) for run_id in run_ids])
    else:
        connection.executemany("DELETE FROM _notes WHERE run_id = ?", [(run_id,) for run_id in run_ids])


def change_settings(
    connection: sqlite3.Connection, run_ids: Collection[int], new: Settings, unset: Collection[str]
) -> set[str]:
    """Changes the user's own settings. Returns the names in `unset` that some run had."""
    stored = setting_layers.load(connection, Rank.USER, run_ids)
    changed = {}
    removed: set[str] = set()
    for run_id in run_ids:
        before = layers.resolve(stored[run_id])
        removed.update(before.keys() & unset)
        after = {name: value for name, value in before.items() if name not in unset} | new
        changed[run_id] = [Layer(layers.USER, Rank.USER, layers.USER, after)] if after else []
    setting_layers.replace(connection, Rank.USER, changed)
    return removed


def clear(connection: sqlite3.Connection, run_id: int) -> None:
    for table in ("_labels", "_notes"):
        connection.execute(f"DELETE FROM {table} WHERE run_id = ?", (run_id,))
    setting_layers.replace(connection, Rank.USER, {run_id: []})


class Annotations(NamedTuple):
    """All that the user has said of one run."""

    labels: set[str]
    note: str
    settings: Settings


def of_run(connection: sqlite3.Connection, run_id: int) -> Annotations:
    labels = {label for (label,) in connection.execute("SELECT label FROM _labels WHERE run_id = ?", (run_id,))}
    (note,) = connection.execute("SELECT note FROM _notes WHERE run_id = ?", (run_id,)).fetchone() or ("",)
    return Annotations(labels, note, layers.resolve(setting_layers.load(connection, Rank.USER, [run_id])[run_id]))


def carry_over(connection: sqlite3.Connection, oldest_first: list[int], joined_id: int, is_new: bool) -> None:
    """Adds the annotations of runs to the run that they join. A new one is hidden only if all of them are."""
    own = of_run(connection, joined_id)
    theirs = [of_run(connection, run_id) for run_id in oldest_first]
    labels = {label for each in theirs for label in each.labels}
    if not (is_new and all(HIDDEN in each.labels for each in theirs)):
        labels.discard(HIDDEN)
    add_labels(connection, [joined_id], labels)
    notes = dict.fromkeys(each.note for each in [own, *theirs] if each.note)
    set_note(connection, [joined_id], "\n".join(notes))
    settings = {name: value for each in [*theirs, own] for name, value in each.settings.items()}
    change_settings(connection, [joined_id], settings, unset=())


def hand_down(connection: sqlite3.Connection, joined_id: int, piece_ids: list[int], heir_ids: list[int]) -> None:
    """Gives pieces that leave a joined run what was said of that run itself, and did not come from one of them."""
    own = of_run(connection, joined_id)
    theirs = {run_id: of_run(connection, run_id) for run_id in piece_ids}
    their_labels = {label for each in theirs.values() for label in each.labels} - {HIDDEN}  # it is never carried alone
    their_lines = {line for each in theirs.values() for line in each.note.split("\n") if line}
    new_lines = "\n".join(line for line in own.note.split("\n") if line not in their_lines).strip("\n")
    new_settings = {
        name: value
        for name, value in own.settings.items()
        if not any(name in each.settings and same(value, each.settings[name]) for each in theirs.values())
    }
    add_labels(connection, heir_ids, own.labels - their_labels)
    change_settings(connection, heir_ids, new_settings, unset=())
    for run_id in heir_ids:
        set_note(connection, [run_id], "\n".join(filter(None, [theirs[run_id].note, new_lines])))

"""Labels runs, keeps notes on them and gives them settings. Imports never change these."""

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from dbimport.common import names
from dbimport.errors import UsageError
from dbimport.runs.matching import listed
from dbimport.runs.selection import Globs, Selection, chosen_runs
from dbimport.settings import secrets, spellings, trees
from dbimport.settings.model import Settings, SettingsError
from dbimport.store.edit import annotating
from dbimport.store.read.snapshot import RunRow, Snapshot

logger = logging.getLogger(__name__)


class Changes(NamedTuple):
    """What to do to each chosen run. What is both removed and added ends up added."""

    label: tuple[str, ...]
    unlabel: tuple[str, ...]
    note: str | None  # None: leave it; empty: remove it
    settings: Settings
    unset: tuple[str, ...]

    @classmethod
    def parse(
        cls, label: Globs, unlabel: Globs, note: str | None, settings: Mapping[str, Any] | None, unset: Globs
    ) -> "Changes":
        """Checks a caller's arguments."""
        try:
            given = {name: _plain(value) for name, value in (settings or {}).items()}
            flat = trees.flatten(secrets.masked(given))
        except SettingsError as error:
            raise UsageError(f"Those settings cannot be stored: {error}.") from None
        stored_note = None if note is None else names.globs(note)[0]
        changes = cls(listed((), names.globs(label)), _to_take_back(unlabel), stored_note, flat, _as_named(unset))
        if "" in (*changes.label, *changes.settings):
            raise UsageError("A label or a setting's name cannot be empty.")
        if not any(changes) and note is None:
            raise UsageError("Say what to change: a label, a note or a setting.")
        return changes


def _to_take_back(given: Globs) -> tuple[str, ...]:
    """A text with commas may be a list, or one name."""
    return tuple(dict.fromkeys(names.globs(given) + listed((), names.globs(given))))


def _plain(value: Any) -> Any:
    """A NumPy number or array as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def annotate(editing: AbstractContextManager[Snapshot], selection: Selection, changes: Changes) -> list[RunRow]:
    """Returns the runs that it changed."""
    if not selection.names_runs:
        raise UsageError("Say which runs to annotate. -r '*' chooses all.")
    with editing as state:
        runs = chosen_runs(state, selection._replace(hidden=True))
        were_set: set[str] = set()
        for connection, runs_by_id in state.by_shard(runs):
            annotating.remove_labels(connection, runs_by_id, changes.unlabel)
            annotating.add_labels(connection, runs_by_id, changes.label)
            if changes.note is not None:
                annotating.set_note(connection, runs_by_id, changes.note)
            if changes.settings or changes.unset:
                were_set |= annotating.change_settings(connection, runs_by_id, changes.settings, changes.unset)
    for name in sorted(set(changes.unset) - were_set):
        logger.warning(
            "%r was not set by annotate on these runs. A setting from the logs can only be overridden.", name
        )
    return runs


def _as_named(settings: Globs) -> tuple[str, ...]:
    return tuple(map(spellings.dotted, _to_take_back(settings)))

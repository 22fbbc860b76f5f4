"""Tells whether the experiments of one name in several databases are parts of one.

One path does not show that, since colleagues' containers have the same. Two are parts of one if both databases are
shards, if they know an event file in common, or if the logs on this machine now hold a file of each.
"""

import sqlite3
from collections import defaultdict
from typing import NamedTuple

from dbimport.errors import DbImportError
from dbimport.manage.originals import Originals
from dbimport.store import catalog, connection
from dbimport.store.config import StoreConfig
from dbimport.store.edit import imported
from dbimport.store.read import snapshot

_IS_SHARD = "a shard"
_IS_IN_LOGS = "in the logs"


class _Part(NamedTuple):
    """An experiment as one database has it."""

    path: str
    run_ids: list[int]
    traits: set[object]  # parts that share one belong together


class Kinship:
    """Takes the databases of one merge."""

    def __init__(self, config: StoreConfig) -> None:
        self._config = config
        self._parts: dict[str, list[_Part]] = defaultdict(list)  # by experiment

    def add(self, database: sqlite3.Connection) -> None:
        for experiment, run_ids in imported.directories_by_experiment(database).items():
            traits: set[object] = {*imported.fingerprints(database, run_ids)}
            if not traits:  # it has no points to mix with others
                continue
            if catalog.shard(database):
                traits.add(_IS_SHARD)
            self._parts[experiment].append(_Part(connection.path_of(database), run_ids, traits))

    def check(self) -> None:
        """Raises unless all parts of each experiment belong together. The logs are read only if that takes them."""
        for experiment, parts in self._parts.items():
            if not _strangers(parts):
                continue
            for part in filter(self._is_in_logs, parts):
                part.traits.add(_IS_IN_LOGS)
            if strangers := _strangers(parts):
                raise DbImportError(
                    f"Nothing was merged, because nothing shows that {experiment!r} is one experiment in "
                    f"{parts[0].path} and in {strangers[0].path}, whose logs may merely have had one path. If it is, "
                    "give --same-experiments. If not, see: dbimport rename experiment"
                )

    def _is_in_logs(self, part: _Part) -> bool:
        originals = Originals()
        with snapshot.take(part.path, self._config) as state:
            (database,) = state.connections
            files = (file for run_id in part.run_ids for file in imported.files_of(database, run_id))
            return any(originals.hold(database, file) for file in files)


def _strangers(parts: list[_Part]) -> list[_Part]:
    """Those that no chain of shared traits ties to the first."""
    known = set(parts[0].traits)
    strangers = parts[1:]
    while tied := [part for part in strangers if not known.isdisjoint(part.traits)]:
        strangers = [part for part in strangers if known.isdisjoint(part.traits)]
        known.update(*(part.traits for part in tied))
    return strangers

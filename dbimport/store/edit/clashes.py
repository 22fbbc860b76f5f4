"""Finds the names that would clash if databases were merged."""

import os
import sqlite3
from collections import defaultdict
from typing import NamedTuple

from dbimport.store import catalog, connection


class _FirstName(NamedTuple):
    """What the first shard of a folder called a log directory."""

    experiment: str
    path: str


class Claims:
    """The names and places that the databases added so far have taken, with the path of the one that took each."""

    def __init__(self) -> None:
        self._directories: dict[tuple[str, str], str] = {}  # by experiment and directory
        self._run_names: dict[tuple[str, str], str] = {}  # by experiment and name
        self._locations: dict[str, dict[str, str]] = defaultdict(dict)  # by experiment, then by location
        self._names_in_shards: dict[tuple[str, str], _FirstName] = {}  # by the shards' folder and location

    def add(self, database: sqlite3.Connection) -> list[str]:
        """Returns a description of each clash with the databases before it."""
        path = connection.path_of(database)
        clashes = self._add_shard(database, path) if catalog.shard(database) else []
        clashes += self._add_experiments(database, path)
        clashes += self._add_runs(database, path)
        return clashes

    def _add_shard(self, database: sqlite3.Connection, path: str) -> list[str]:
        """The shards of one folder must agree on what a log directory is called."""
        clashes = []
        for source in catalog.sources(database):
            key = (os.path.dirname(path), source.location)
            first = self._names_in_shards.setdefault(key, _FirstName(source.name, path))
            if first.experiment != source.name:
                clashes.append(
                    f"{source.location} is the experiment {first.experiment!r} in {first.path} "
                    f"and {source.name!r} in {path}"
                )
        return clashes

    def _add_experiments(self, database: sqlite3.Connection, path: str) -> list[str]:
        """Experiments of one name must have a log directory in common."""
        locations_by_name = defaultdict(set)
        for source in catalog.sources(database):
            locations_by_name[source.name].add(source.location)
        clashes = []
        for name, locations in locations_by_name.items():
            claimed = self._locations[name]
            if claimed and locations.isdisjoint(claimed):
                clashes.append(f"the experiment {name!r} is other logs in {min(claimed.values())} than in {path}")
            claimed.update(dict.fromkeys(locations, path))
        return clashes

    def _add_runs(self, database: sqlite3.Connection, path: str) -> list[str]:
        """Within an experiment, no two databases may have one directory or one name.

        A piece has no name, and a joined run has no directory of its own. A removed run has neither.
        """
        runs = database.execute(
            "SELECT name, CASE WHEN run_id NOT IN (SELECT joined_id FROM _pieces) THEN directory END, run_name "
            "FROM _sources JOIN _run_dirs USING (source_id) LEFT JOIN Runs USING (run_id) "
            "WHERE run_name NOT NULL OR run_id IN (SELECT run_id FROM _pieces)"
        ).fetchall()
        clashes = []
        for experiment, directory, name in runs:
            if other := self._directories.get((experiment, directory)) or self._run_names.get((experiment, name)):
                clashes.append(f"the run {name or directory!r} of {experiment!r} is in {other} and in {path}")
        for experiment, directory, name in runs:  # only now, since a database cannot clash with itself
            if directory is not None:
                self._directories[experiment, directory] = path
            if name is not None:
                self._run_names[experiment, name] = path
        return clashes

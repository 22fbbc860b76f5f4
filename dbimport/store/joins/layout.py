"""The runs of one experiment as joining sees them, in one database or in all its shards."""

import re
import sqlite3
from collections.abc import Collection
from typing import NamedTuple

from dbimport.settings.model import Settings
from dbimport.store import hparams
from dbimport.store.rows import AMONG, among


class Member(NamedTuple):
    """A run that can be joined. A joined run's directory is its first name, and need not exist."""

    name: str
    directory: str
    shard: int
    run_id: int
    is_joined: bool
    by_rule: bool  # a remembered rule gave it a piece


class Home(NamedTuple):
    """Where the events of a directory are shown."""

    run: Member
    prefix: str
    run_id: int  # the directory's own


class Layout:
    """It is good until the next join."""

    def __init__(
        self, connections: list[sqlite3.Connection], experiment: str, only: Collection[int] | None = None
    ) -> None:
        """With `only`, it has just the directories of one database that have these ids, and the runs that show them."""
        self.connections = connections
        self.experiment = experiment
        self.runs: list[Member] = []
        self.homes: dict[str, Home] = {}  # by directory: of runs and of pieces
        for shard, connection in enumerate(connections):
            self._read(shard, connection, only)
        self.runs.sort()
        self.joined = {run.directory: run for run in self.runs if run.is_joined}
        for directory, run in self.joined.items():
            self.homes.setdefault(directory, Home(run, "", run.run_id))

    def _read(self, shard: int, connection: sqlite3.Connection, only: Collection[int] | None) -> None:
        if only is None:
            sql = "SELECT run_id FROM _sources CROSS JOIN _run_dirs USING (source_id) WHERE name = ?"
            only = [run_id for (run_id,) in connection.execute(sql, (self.experiment,))]
        pieces = connection.execute(
            "SELECT run_id, joined_id, prefix, directory FROM _pieces CROSS JOIN _run_dirs USING (run_id) "
            f"WHERE run_id {AMONG}",
            (among(only),),
        ).fetchall()
        found = connection.execute(
            "SELECT run_id, run_name, directory, (SELECT max(by_rule) FROM _pieces WHERE joined_id = Runs.run_id) "
            f"FROM Runs CROSS JOIN _run_dirs USING (run_id) WHERE run_id {AMONG}",
            (among([*only, *(joined_id for _, joined_id, _, _ in pieces)]),),
        )
        by_id = {
            run_id: Member(name, directory, shard, run_id, by_rule is not None, bool(by_rule))
            for run_id, name, directory, by_rule in found
        }
        self.runs += by_id.values()
        self.homes.update({run.directory: Home(run, "", run.run_id) for run in by_id.values() if not run.is_joined})
        for run_id, joined_id, prefix, directory in pieces:
            self.homes[directory] = Home(by_id[joined_id], prefix, run_id)

    def tag_names(self, shard: int, run_id: int) -> set[str]:
        """Of a run, or of a piece."""
        found = self.connections[shard].execute("SELECT tag_name FROM Tags WHERE run_id = ?", (run_id,))
        return {name for (name,) in found}

    def hparams(self, directory: str) -> Settings:
        home = self.homes[directory]
        return hparams.newest(self.connections[home.run.shard], home.run_id)


def unnumbered(name: str, directory: str) -> str:
    """A run's name without the number that it got because a joined run had the name of its directory."""
    is_numbered = name.startswith(directory) and re.fullmatch(r" \([0-9]+\)", name.removeprefix(directory))
    return directory if is_numbered else name

"""Finds the part of an experiment that a join rule must see when some of its directories have changed.

A change concerns the directory itself, those below it, which it may be the parent of, and the siblings that are known
as sub-runs by one another. To judge those, a rule also looks at the directories above them, and at the runs whose names
it captures. Everything is found through an index, so the experiment's other runs cost nothing.
"""

import posixpath
import sqlite3
from collections.abc import Iterable

from dbimport.logdirs.location import ROOT, lineage
from dbimport.store.joins import planning
from dbimport.store.joins.layout import Layout
from dbimport.store.joins.sub_runs import folder_of
from dbimport.store.rows import AMONG, among
from dbimport.vocabulary import PHASES, TIME_STAMP

_TELLING_NAMES = PHASES | {f"{name}2" for name in PHASES}
_DIRECTORIES = f"SELECT run_id, directory FROM _run_dirs WHERE source_id {AMONG}"
_AFTER_ALL = "\U0010ffff"


class Neighbours:
    """Answers for one experiment of one database."""

    def __init__(self, connection: sqlite3.Connection, experiment: str) -> None:
        self._connection = connection
        self._experiment = experiment
        sources = connection.execute("SELECT source_id FROM _sources WHERE name = ?", (experiment,))
        self._source_ids = among(source_id for (source_id,) in sources)

    def around(self, changed: set[str], regex: str | None) -> tuple[Layout, set[str]]:
        """What a rule with this expression must see, and the directories in it that the change concerns."""
        concerned = self._at(changed) | self._at(_telling_siblings(changed)) | self._trials_beside(changed)
        for directory in changed:
            concerned |= self._between(_inside(directory), _inside(directory) + _AFTER_ALL)
        above = {ROOT, *(each for directory in changed for each in lineage(directory))}
        run_ids = concerned.keys() | self._at(above).keys()
        if regex is not None:
            runs = Layout([self._connection], self._experiment, concerned).runs
            captured = {name for run in runs if (name := planning.captured_name(regex, run))}
            run_ids |= self._at(captured).keys() | self._named(captured)
        return Layout([self._connection], self._experiment, run_ids), set(concerned.values())

    def _trials_beside(self, changed: set[str]) -> dict[int, str]:
        found: dict[int, str] = {}
        for folder in {folder_of(each) for each in changed if TIME_STAMP.fullmatch(posixpath.basename(each))}:
            found |= self._between(f"{_inside(folder)}0", f"{_inside(folder)}9{_AFTER_ALL}")
        return found

    def _at(self, directories: Iterable[str]) -> dict[int, str]:
        """Directories by their run ids, here and below."""
        sql = f"{_DIRECTORIES} AND directory {AMONG}"
        return dict(self._connection.execute(sql, (self._source_ids, among(directories))))

    def _between(self, first: str, last: str) -> dict[int, str]:
        sql = f"{_DIRECTORIES} AND directory BETWEEN ? AND ?"
        return dict(self._connection.execute(sql, (self._source_ids, first, last)))

    def _named(self, names: set[str]) -> set[int]:
        sql = "SELECT run_id FROM Experiments CROSS JOIN Runs USING (experiment_id) WHERE experiment_name = ?"
        found = self._connection.execute(f"{sql} AND run_name {AMONG}", (self._experiment, among(names)))
        return {run_id for (run_id,) in found}


def _inside(folder: str) -> str:
    """How the directories in a folder begin."""
    return "" if folder == ROOT else f"{folder}/"


def _telling_siblings(changed: set[str]) -> set[str]:
    return {_inside(folder) + name for folder in set(map(folder_of, changed)) for name in _TELLING_NAMES}

"""The table _pieces: which directories make up each joined run."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.store.rows import AMONG, among


class Piece(NamedTuple):
    """A row of _pieces, where each field is described, with its directory."""

    run_id: int
    joined_id: int
    prefix: str
    name: str
    missing: bool
    by_rule: bool
    directory: str
    resumed_time: float  # when its newest file began, or 0. Its oldest may be a copy from an earlier piece.


def of(connection: sqlite3.Connection, joined_id: int) -> list[Piece]:
    """Oldest first. A run that is not joined has none."""
    found = connection.execute(
        """
        SELECT run_id, joined_id, prefix, name, missing, by_rule, directory,
               (SELECT coalesce(max(first_wall_time), 0) FROM _files f
                WHERE f.run_id = p.run_id AND NOT barred AND NOT replaced) AS resumed_time
        FROM _pieces p JOIN _run_dirs USING (run_id) WHERE joined_id = ? ORDER BY resumed_time, directory""",
        (joined_id,),
    )
    return list(map(Piece._make, found))


def joined_runs_of(connection: sqlite3.Connection, run_ids: Iterable[int]) -> set[int]:
    """The runs that any of these is a piece of."""
    found = connection.execute(f"SELECT joined_id FROM _pieces WHERE run_id {AMONG}", (among(run_ids),))
    return {joined_id for (joined_id,) in found}


def count_shown_points(connection: sqlite3.Connection, run_ids: Iterable[int]) -> int:
    """Those that are no orphans."""
    sql = f"SELECT total(points - orphans) FROM Tags CROSS JOIN _series USING (tag_id) WHERE run_id {AMONG}"
    return int(connection.execute(sql, (among(run_ids),)).fetchone()[0])

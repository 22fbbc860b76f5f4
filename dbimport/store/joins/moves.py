"""Has joins follow directories that were moved, so that a new job in the old place is never taken for a piece."""

import posixpath
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from dbimport.store import catalog
from dbimport.store.joins import pieces, rules


class Move(NamedTuple):
    """Of a directory. Or of every directory whose path begins with `old`, which then need not be a whole name."""

    old: str
    new: str

    def without_common_end(self) -> "Move":
        old, new = self
        while old and new and old[-1] == new[-1]:
            old, new = old[:-1], new[:-1]
        return Move(old, new)

    def applied_to(self, directory: str) -> str:
        path = f"{directory}/"
        return posixpath.normpath(self.new + path.removeprefix(self.old)) if path.startswith(self.old) else directory


def follow(connection: sqlite3.Connection, experiment: str, moves: Mapping[int, Move]) -> None:
    """`moves` are by run id, and have been saved."""
    if not moves:
        return
    _follow_with_exceptions(connection, experiment, list(moves.values()))
    joined_ids = sorted(pieces.joined_runs_of(connection, moves))
    together = {run_id: move for run_id in joined_ids if (move := _common_move(connection, run_id, moves))}
    # They may take over each other's names, so first free them all, with blobs, which equal no name.
    to_rename = [run_id for run_id in together if _free_automatic_name(connection, run_id)]
    for run_id, move in together.items():
        directory, name = connection.execute(
            "SELECT directory, run_name FROM _run_dirs JOIN Runs USING (run_id) WHERE run_id = ?", (run_id,)
        ).fetchone()
        directory = move.applied_to(directory)
        moved_piece = next(piece for piece in pieces.of(connection, run_id) if piece.run_id in moves)
        source_id = catalog.source_of(connection, moved_piece.run_id).source_id
        connection.execute(
            "UPDATE _run_dirs SET source_id = ?, directory = ? WHERE run_id = ?", (source_id, directory, run_id)
        )
        catalog.place_run(connection, run_id, directory if run_id in to_rename else name)


def _common_move(connection: sqlite3.Connection, joined_id: int, moves: Mapping[int, Move]) -> Move | None:
    """The one move that took along every piece whose logs are there. Copies may have been taken for each other."""
    its_pieces = pieces.of(connection, joined_id)
    if not all(piece.run_id in moves or piece.missing for piece in its_pieces):
        return None
    moved = [moves[piece.run_id] for piece in its_pieces if piece.run_id in moves]
    old = sorted(move.old for move in moved)
    new = sorted(move.new for move in moved)
    move = Move(old[0], new[0]).without_common_end()
    return move if sorted(map(move.applied_to, old)) == new else None


def _free_automatic_name(connection: sqlite3.Connection, joined_id: int) -> bool:
    """False if the user chose the name, which then stays."""
    changed = connection.execute(
        "UPDATE Runs SET run_name = CAST(run_id AS BLOB) WHERE run_id = :joined "
        "AND run_name = (SELECT directory FROM _run_dirs WHERE run_id = :joined) "
        "AND (SELECT min(by_rule) FROM _pieces WHERE joined_id = :joined)",
        {"joined": joined_id},
    )
    return changed.rowcount > 0


def _follow_with_exceptions(connection: sqlite3.Connection, experiment: str, moves: list[Move]) -> None:
    """Pieces that were parted stay apart wherever they go."""
    known = rules.load(connection, experiment)
    followed = [
        rule._replace(exceptions=rule.exceptions | {move.new for move in moves if move.old in rule.exceptions})
        for rule in known
    ]
    if followed != known:
        rules.save(connection, experiment, followed)

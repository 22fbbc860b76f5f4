"""Keeps what a joined run shows true to its pieces: its series, orphans, settings, start and whether it is missing."""

import contextlib
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator

from dbimport.store.jobs import family
from dbimport.store.joins import copies, pieces, settings, tags
from dbimport.store.joins.pieces import Piece
from dbimport.store.write import restarts


@contextlib.contextmanager
def writing_to(
    connection: sqlite3.Connection, run_ids: Collection[int], tag_names: Callable[[int], Collection[str] | None]
) -> Iterator[None]:
    """Within it, the pieces among these runs can be written to like any run.

    `tag_names` says which tags of a piece that concerns, or None for all. The cost goes by those alone.
    """
    scopes = {
        joined_id: {
            piece: tag_names(piece.run_id) for piece in pieces.of(connection, joined_id) if piece.run_id in run_ids
        }
        for joined_id in pieces.joined_runs_of(connection, run_ids)
    }
    for scope in scopes.values():
        tags.unfold(connection, scope)
    yield
    for joined_id, scope in scopes.items():
        its_pieces = pieces.of(connection, joined_id)
        if None in scope.values() or copies.find(connection, its_pieces) != copies.stored(connection, its_pieces):
            rebuild(connection, joined_id)
            continue
        names = tags.fold(connection, scope)
        restarts.judge(connection, joined_id, _prefixes(its_pieces), names)
        _describe(connection, joined_id, its_pieces)


def rebuild(connection: sqlite3.Connection, joined_id: int) -> None:
    """Works everything out afresh. Each series may point at its piece's tag or at the joined run's."""
    its_pieces = pieces.of(connection, joined_id)
    everything = dict.fromkeys(its_pieces)
    tags.unfold(connection, everything)
    tags.drop_unused(connection, joined_id, its_pieces)
    copies.save(connection, its_pieces, copies.find(connection, its_pieces))
    tags.fold(connection, everything)
    restarts.judge(connection, joined_id, _prefixes(its_pieces))
    _describe(connection, joined_id, its_pieces)


def describe_again(connection: sqlite3.Connection, run_ids: Iterable[int]) -> None:
    """For runs that have moved, gone or come back, or have new settings. They may be pieces, or have earlier jobs."""
    run_ids = list(run_ids)
    for joined_id in pieces.joined_runs_of(connection, run_ids + family.follow(connection, run_ids)):
        _describe(connection, joined_id, pieces.of(connection, joined_id))


def _prefixes(its_pieces: list[Piece]) -> dict[int, str]:
    return {piece.run_id: piece.prefix for piece in its_pieces}


def _describe(connection: sqlite3.Connection, joined_id: int, its_pieces: list[Piece]) -> None:
    connection.execute(
        "UPDATE Runs SET missing = :missing, started_time = ("
        "  SELECT min(first_wall_time) FROM _pieces CROSS JOIN _files USING (run_id) "
        "  WHERE joined_id = :joined AND first_wall_time > 0 AND NOT barred AND NOT replaced) "
        "WHERE run_id = :joined",
        {"joined": joined_id, "missing": all(piece.missing for piece in its_pieces)},
    )
    settings.refresh(connection, joined_id, its_pieces)

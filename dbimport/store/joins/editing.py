"""Joins runs and parts them again. Each runs in the caller's transaction."""

import sqlite3

from dbimport.store import catalog, rows, tables
from dbimport.store.edit import annotating
from dbimport.store.joins import copies, pieces, tags, upkeep
from dbimport.store.joins.layout import unnumbered
from dbimport.store.joins.pieces import Piece
from dbimport.store.joins.planning import Join
from dbimport.store.rows import AMONG, among
from dbimport.store.tables import Owner
from dbimport.store.write import restarts


def join(connection: sqlite3.Connection, planned: Join, by_rule: bool) -> int:
    """Returns the joined run's id. Of a member that is joined itself, the pieces are taken over."""
    joined_id = planned.into.run_id if planned.into else _add_run(connection, planned)
    members = _oldest_first(connection, [run.run_id for run in planned.prefixes])
    annotating.carry_over(connection, members, joined_id, is_new=planned.into is None)
    for run, prefix in planned.prefixes.items():
        if run.is_joined:
            tags.unfold(connection, dict.fromkeys(pieces.of(connection, run.run_id)))
            connection.execute(
                "UPDATE _pieces SET joined_id = ?, prefix = ? || prefix, by_rule = max(by_rule, ?) WHERE joined_id = ?",
                (joined_id, prefix, by_rule, run.run_id),
            )
            _delete_run(connection, run.run_id)
        else:
            connection.execute(
                "INSERT INTO _pieces (run_id, joined_id, prefix, name, missing, by_rule) "
                "SELECT run_id, ?, ?, run_name, missing, ? FROM Runs WHERE run_id = ?",
                (joined_id, prefix, by_rule, run.run_id),
            )
            connection.execute("DELETE FROM Runs WHERE run_id = ?", (run.run_id,))
    if not planned.into:  # only now, since a member may have had the name
        name = catalog.free_name(connection, _experiment_of(connection, joined_id), planned.name)
        connection.execute("UPDATE Runs SET run_name = ? WHERE run_id = ?", (name, joined_id))
    upkeep.rebuild(connection, joined_id)
    return joined_id


def undo(connection: sqlite3.Connection, joined_id: int) -> list[Piece]:
    """Returns the pieces, which are runs again."""
    its_pieces = pieces.of(connection, joined_id)
    _detach(connection, joined_id, its_pieces)
    _delete_run(connection, joined_id)
    _publish(connection, its_pieces)
    return its_pieces


def release(connection: sqlite3.Connection, joined_id: int, run_id: int) -> None:
    """Makes one piece a run again. It must not be the last."""
    released = [piece for piece in pieces.of(connection, joined_id) if piece.run_id == run_id]
    _detach(connection, joined_id, released)
    _publish(connection, released)
    upkeep.rebuild(connection, joined_id)


def _detach(connection: sqlite3.Connection, joined_id: int, leaving: list[Piece]) -> None:
    piece_ids = [piece.run_id for piece in pieces.of(connection, joined_id)]
    annotating.hand_down(connection, joined_id, piece_ids, [piece.run_id for piece in leaving])
    tags.unfold(connection, dict.fromkeys(leaving))
    copies.save(connection, leaving, set())
    connection.execute(f"DELETE FROM _pieces WHERE run_id {AMONG}", (among(piece.run_id for piece in leaving),))


def _publish(connection: sqlite3.Connection, detached: list[Piece]) -> None:
    """One whose name has been taken meanwhile gets a number."""
    for piece in detached:
        experiment = catalog.experiment_id(connection, catalog.source_of(connection, piece.run_id).name)
        name = catalog.free_name(connection, experiment, unnumbered(piece.name, piece.directory))
        connection.execute(
            "INSERT INTO Runs (run_id, experiment_id, run_name, missing) VALUES (?, ?, ?, ?)",
            (piece.run_id, experiment, name, piece.missing),
        )
        restarts.judge(connection, piece.run_id, {piece.run_id: ""})
    catalog.update_started_times(connection, (piece.run_id for piece in detached))


def name_of(connection: sqlite3.Connection, run_id: int) -> str:
    return str(connection.execute("SELECT run_name FROM Runs WHERE run_id = ?", (run_id,)).fetchone()[0])


def _add_run(connection: sqlite3.Connection, planned: Join) -> int:
    """Its name is a blob for now, which equals no name."""
    ids = {"joined": rows.next_id(connection, "_run_dirs"), "member": planned.runs[0].run_id}
    connection.execute(
        "INSERT INTO _run_dirs (run_id, source_id, directory) "
        "SELECT :joined, source_id, :directory FROM _run_dirs WHERE run_id = :member",
        ids | {"directory": planned.directory},
    )
    connection.execute(
        "INSERT INTO Runs (run_id, experiment_id, run_name) "
        "SELECT :joined, experiment_id, CAST(:joined AS BLOB) FROM Runs WHERE run_id = :member",
        ids,
    )
    return ids["joined"]


def _delete_run(connection: sqlite3.Connection, joined_id: int) -> None:
    for table in tables.owned_by(Owner.RUN):
        connection.execute(f"DELETE FROM {table.name} WHERE {table.of_owner}", (joined_id,))


def _experiment_of(connection: sqlite3.Connection, run_id: int) -> int:
    return int(connection.execute("SELECT experiment_id FROM Runs WHERE run_id = ?", (run_id,)).fetchone()[0])


def _oldest_first(connection: sqlite3.Connection, run_ids: list[int]) -> list[int]:
    sql = f"SELECT run_id FROM Runs WHERE run_id {AMONG} ORDER BY started_time, run_name"
    return [run_id for (run_id,) in connection.execute(sql, (among(run_ids),))]

"""Gives runs other directories, and files other runs. No point is lost. Each runs in the caller's transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from dbimport.store import blobs, catalog, deletion, files, rows, setting_layers, tables
from dbimport.store.edit import annotating, extracting
from dbimport.store.jobs import family
from dbimport.store.joins import editing, moves, pieces, upkeep
from dbimport.store.joins.layout import unnumbered
from dbimport.store.records import FileState, Run, Source
from dbimport.store.tables import Owner
from dbimport.store.write import restarts


class Destination(NamedTuple):
    """Where a run goes."""

    source: Source
    directory: str
    missing: bool = False  # the directory does not exist


def relocate(connection: sqlite3.Connection, destinations: Mapping[int, Destination]) -> None:
    """`destinations` are by run id. A name that came from the directory follows it, and one that was chosen stays."""
    runs = {run_id: _run(connection, run_id) for run_id in destinations}
    # They may take over each other's names, so first free them all, with blobs, which equal no name.
    connection.execute(
        f"UPDATE Runs SET run_name = CAST(run_id AS BLOB) WHERE run_id {rows.AMONG}", (rows.among(runs),)
    )

    moves_by_experiment: dict[str, dict[int, moves.Move]] = defaultdict(dict)
    for run_id, (source, directory, missing) in destinations.items():
        connection.execute(
            "UPDATE _run_dirs SET source_id = ?, directory = ? WHERE run_id = ?", (source.source_id, directory, run_id)
        )
        name = _new_name(runs[run_id], directory)
        connection.execute("UPDATE _pieces SET name = ?, missing = ? WHERE run_id = ?", (name, missing, run_id))
        connection.execute("UPDATE Runs SET missing = ? WHERE run_id = ?", (missing, run_id))
        moves_by_experiment[source.name][run_id] = moves.Move(runs[run_id].directory, directory)

    for run in sorted(runs.values(), key=_has_automatic_name):
        if run.name is not None:
            catalog.place_run(connection, run.run_id, _new_name(run, destinations[run.run_id].directory))
    for experiment, its_moves in moves_by_experiment.items():
        moves.follow(connection, experiment, its_moves)

    present = [run for run in runs.values() if run.name is not None and not destinations[run.run_id].missing]
    setting_layers.refresh_paths(connection, {run.run_id: destinations[run.run_id].directory for run in present})
    upkeep.describe_again(connection, runs)
    catalog.drop_empty_experiments(connection)


def _has_automatic_name(run: Run) -> bool:
    return run.name is None or unnumbered(run.name, run.directory) == run.directory


def _new_name(run: Run, directory: str) -> str:
    return run.name if run.name and not _has_automatic_name(run) else directory


def _run(connection: sqlite3.Connection, run_id: int) -> Run:
    return catalog.run_by_id(connection, catalog.source_of(connection, run_id), run_id)


def run_at(connection: sqlite3.Connection, source: Source, directory: str) -> int:
    """A new run has no name yet, like one that was removed."""
    if run := catalog.runs_at(connection, source, [directory]).get(directory):
        return run.run_id
    return catalog.add_directories(connection, source, [directory])[0].run_id


def hand_over(connection: sqlite3.Connection, giver: int, file: FileState, taker: int, name: str) -> None:
    """From one directory to another, where it gets `name`. Both must then be sorted into jobs again.

    A run that gives away its last file has become part of the other.
    """
    file_id = _stored_id(connection, giver, file)
    if not file.barred and (run := _run(connection, taker)).name is None:
        catalog.publish_runs(connection, [run])
    sql = (
        "SELECT file_id, run_id FROM _files WHERE file_id IN (SELECT :id UNION SELECT file_id FROM _cuts "
        "WHERE whole_id = :id)"
    )
    owners = dict(connection.execute(sql, {"id": file_id}))
    concerned = sorted({taker, *owners.values()})
    with upkeep.writing_to(connection, concerned, lambda piece: None):
        connection.execute("DELETE FROM _paths WHERE run_id = ? AND name = ?", (giver, file.name))
        for moving_id, owner in owners.items():
            family.move_file(connection, moving_id, owner, taker)
            connection.execute("UPDATE _files SET name = ? WHERE file_id = ?", (name, moving_id))
        judge_again(connection, concerned)
    for job_id in set(owners.values()) - {giver}:
        if not files.load(connection, [job_id]):
            dissolve(connection, job_id, into=taker)
    if not any(each.consumed for each in files.in_directories(connection, [giver])[giver]):
        dissolve(connection, giver, into=taker)


def _stored_id(connection: sqlite3.Connection, run_id: int, file: FileState) -> int:
    """A file that came from another shard has another id here."""
    its_files = files.in_directories(connection, [run_id])[run_id]
    return next(each.file_id for each in its_files if each == file._replace(file_id=each.file_id))


def retire_files(connection: sqlite3.Connection, run_id: int, retired: list[FileState]) -> None:
    """Makes orphans of all their points. Should one turn up again, it is restored."""
    file_ids = rows.among(file.file_id for file in retired)
    concerned = family.run_ids(connection, run_id)
    with upkeep.writing_to(connection, concerned, lambda piece: None):
        connection.execute(f"UPDATE _files SET replaced = 1 WHERE file_id {rows.AMONG}", (file_ids,))
        connection.execute("DELETE FROM _paths WHERE run_id = ?", (run_id,))
        judge_again(connection, concerned)


def judge_again(connection: sqlite3.Connection, run_ids: list[int]) -> None:
    """Works out what depends on which files a run has."""
    for run_id in run_ids:
        restarts.judge(connection, run_id, {run_id: ""})
    catalog.update_started_times(connection, run_ids)
    setting_layers.refresh_texts(connection, run_ids)


def dissolve(connection: sqlite3.Connection, run_id: int, into: int) -> None:
    """Deletes a run that has no points. What was said of it goes to the other run."""
    _part_from_joined_run(connection, run_id)
    if family.member(connection, into).name is not None:
        shown_id = next(iter(pieces.joined_runs_of(connection, [into])), into)
        annotating.carry_over(connection, [run_id], shown_id, is_new=False)
    _forget_run(connection, run_id)


def fetch_run(other: sqlite3.Connection, connection: sqlite3.Connection, run_id: int) -> int:
    """Takes a directory's runs from another shard, and returns its id here. It must then be relocated."""
    run_ids = family.run_ids(other, run_id)
    for each in run_ids:
        _part_from_joined_run(other, each)
    new_ids = extracting.copy_runs(other, connection, run_ids)
    for old_id, new_id in zip(run_ids, new_ids, strict=True):
        member = family.member(other, old_id)
        if member.name is not None:
            catalog.place_run(connection, new_id, member.directory if member.has_automatic_name else member.name)
        _forget_run(other, old_id)
    return new_ids[0]


def fetch_file(
    other: sqlite3.Connection, connection: sqlite3.Connection, giver: int, file: FileState, taker: int, name: str
) -> None:
    """Hands a file over from a run in another shard. It travels as a run of its own."""
    source = catalog.source_of(other, giver)
    (carrier,) = catalog.add_directories(other, source, [""])
    hand_over(other, giver, file, carrier.run_id, file.name)
    hand_over(connection, fetch_run(other, connection, carrier.run_id), file, taker, name)


def _part_from_joined_run(connection: sqlite3.Connection, run_id: int) -> None:
    for joined_id in pieces.joined_runs_of(connection, [run_id]):
        if len(pieces.of(connection, joined_id)) == 1:
            editing.undo(connection, joined_id)
        else:
            editing.release(connection, joined_id, run_id)


def _forget_run(connection: sqlite3.Connection, run_id: int) -> None:
    """Unlike `remove`, it leaves no trace."""
    file_ids = [file.file_id for file in files.load(connection, [run_id])[run_id]]
    if deletion.delete_points(connection, run_id, file_ids):
        blobs.delete_unused_blobs(connection)
    for table in tables.owned_by(Owner.FILE):
        connection.executemany(f"DELETE FROM {table.name} WHERE {table.of_owner}", [(each,) for each in file_ids])
    for table in tables.owned_by(Owner.RUN):
        connection.execute(f"DELETE FROM {table.name} WHERE {table.of_owner}", (run_id,))
    catalog.drop_empty_experiments(connection)

"""Gives runs other directories, and files other runs. No point is lost. Each runs in the caller's transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from dbimport.store import blobs, catalog, deletion, files, rows, setting_layers, tables
from dbimport.store.edit import annotating, extracting
from dbimport.store.joins import editing, moves, pieces, upkeep
from dbimport.store.joins.layout import unnumbered
from dbimport.store.records import FileState, Run, Source
from dbimport.store.tables import Owner
from dbimport.store.write import restarts

_TAG_COLUMNS = "tag_name, display_name, plugin_name, plugin_data, description, data_class, kind"
_SAME_TAG = "(ours.tag_name, ours.plugin_name, ours.kind) = (theirs.tag_name, theirs.plugin_name, theirs.kind)"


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
    """The file gets `name`. A run that gives away its last file has become part of the other."""
    file_id = _stored_id(connection, giver, file)
    if not file.barred and (run := _run(connection, taker)).name is None:
        catalog.publish_runs(connection, [run])

    ids = {"giver": giver, "taker": taker, "file": file_id}
    with upkeep.writing_to(connection, [giver, taker], lambda piece: None):
        _retag(connection, ids)
        connection.execute("DELETE FROM _copies WHERE file_id = :file", ids)
        connection.execute("DELETE FROM _paths WHERE run_id = ? AND name = ?", (giver, file.name))
        connection.execute("UPDATE _pruned SET run_id = :taker WHERE run_id = :giver AND file_id = :file", ids)
        connection.execute(
            "UPDATE _files SET run_id = :taker, name = :name WHERE file_id = :file", ids | {"name": name}
        )
        _judge_again(connection, [giver, taker])
    if not any(each.consumed for each in files.load(connection, [giver])[giver]):
        dissolve(connection, giver, into=taker)


def _stored_id(connection: sqlite3.Connection, run_id: int, file: FileState) -> int:
    """A file that came from another shard has another id here."""
    its_files = files.load(connection, [run_id])[run_id]
    return next(each.file_id for each in its_files if each == file._replace(file_id=each.file_id))


def _retag(connection: sqlite3.Connection, ids: dict[str, int]) -> None:
    """Tags without points go along too, since the rest of the file may need their metadata."""
    connection.execute(
        f"""
        INSERT INTO Tags (run_id, {_TAG_COLUMNS}) SELECT :taker, {_TAG_COLUMNS} FROM Tags theirs
        WHERE run_id = :giver AND NOT EXISTS (SELECT 1 FROM Tags ours WHERE run_id = :taker AND {_SAME_TAG})
          AND (SELECT coalesce(max(file_id = :file), 1) FROM _series WHERE tag_id = theirs.tag_id)
        ORDER BY tag_id""",
        ids,
    )
    found = connection.execute(
        f"""
        SELECT series_id, theirs.tag_id, ours.tag_id FROM Tags theirs CROSS JOIN _series USING (tag_id)
        JOIN Tags ours ON ours.run_id = :taker AND {_SAME_TAG} WHERE theirs.run_id = :giver AND file_id = :file""",
        ids,
    )
    for series_id, old_tag_id, new_tag_id in found.fetchall():
        connection.execute("UPDATE _series SET tag_id = ? WHERE series_id = ?", (new_tag_id, series_id))
        deletion.delete_tag_if_unused(connection, old_tag_id)


def _judge_again(connection: sqlite3.Connection, run_ids: list[int]) -> None:
    """Works out what depends on which files a run has."""
    for run_id in run_ids:
        restarts.judge(connection, run_id, {run_id: ""})
    catalog.update_started_times(connection, run_ids)
    setting_layers.refresh_texts(connection, run_ids)


def dissolve(connection: sqlite3.Connection, run_id: int, into: int) -> None:
    """Deletes a run that has no points. What was said of it goes to the other run."""
    _part_from_joined_run(connection, run_id)
    if _run(connection, into).name is not None:
        shown_id = next(iter(pieces.joined_runs_of(connection, [into])), into)
        annotating.carry_over(connection, [run_id], shown_id, is_new=False)
    _forget_run(connection, run_id)


def fetch_run(other: sqlite3.Connection, connection: sqlite3.Connection, run_id: int) -> int:
    """Takes a run from another shard, and returns its id here. It must then be relocated."""
    _part_from_joined_run(other, run_id)
    run = _run(other, run_id)
    new_id = extracting.copy_run(other, connection, run_id)
    if run.name is not None:
        catalog.place_run(connection, new_id, _new_name(run, run.directory))
    _forget_run(other, run_id)
    return new_id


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

"""The runs of one directory.

Which they are, how files pass between them, and what earlier jobs take from their home.
"""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from dbimport.settings.model import Rank
from dbimport.store import catalog, deletion, setting_layers
from dbimport.store.jobs import evidence, verdicts
from dbimport.store.rows import AMONG, among

_TAG_COLUMNS = "tag_name, display_name, plugin_name, plugin_data, description, data_class, kind"
_SAME_TAG = "(ours.tag_name, ours.plugin_name, ours.kind) = (theirs.tag_name, theirs.plugin_name, theirs.kind)"


class Member(NamedTuple):
    """A run, a piece, or a run that was removed."""

    run_id: int
    source_id: int
    directory: str
    name: str | None  # None: it was removed
    missing: bool

    @property
    def has_automatic_name(self) -> bool:
        return self.name == self.directory or str(self.name).startswith(f"{self.directory} (")


_MEMBERS = """
    SELECT run_id, source_id, directory, coalesce(run_name, p.name), coalesce(r.missing, p.missing, 0)
    FROM _run_dirs d LEFT JOIN Runs r USING (run_id) LEFT JOIN _pieces p USING (run_id)"""


def member(connection: sqlite3.Connection, run_id: int) -> Member:
    return Member(*connection.execute(f"{_MEMBERS} WHERE run_id = ?", (run_id,)).fetchone())


def earlier_jobs(connection: sqlite3.Connection, home_id: int) -> list[Member]:
    """Oldest first."""
    oldest_file = f"SELECT min(printf('%020.6f %s', {evidence.BEGAN}, name)) FROM _files f WHERE f.run_id = d.run_id"
    found = connection.execute(f"{_MEMBERS} WHERE home_id = ? ORDER BY ({oldest_file}), run_id", (home_id,))
    return list(map(Member._make, found))


def run_ids(connection: sqlite3.Connection, home_id: int) -> list[int]:
    """The home's comes first."""
    return [home_id, *(job.run_id for job in earlier_jobs(connection, home_id))]


def home_of(connection: sqlite3.Connection, run_id: int) -> int:
    sql = "SELECT coalesce(home_id, run_id) FROM _run_dirs WHERE run_id = ?"
    return int(connection.execute(sql, (run_id,)).fetchone()[0])


def with_jobs(connection: sqlite3.Connection, home_ids: Iterable[int]) -> list[int]:
    """Those of these directories that have earlier jobs."""
    sql = f"SELECT DISTINCT home_id FROM _run_dirs WHERE home_id {AMONG}"
    return [home_id for (home_id,) in connection.execute(sql, (among(home_ids),))]


def owners_of_files(connection: sqlite3.Connection, home_ids: Iterable[int]) -> dict[int, int]:
    """By file id, the run id of the earlier job that has it."""
    sql = f"SELECT file_id, run_id FROM _run_dirs CROSS JOIN _files USING (run_id) WHERE home_id {AMONG}"
    return dict(connection.execute(sql, (among(home_ids),)))


def add_job(connection: sqlite3.Connection, home_id: int) -> int:
    """It has a name that no other run has, until follow() numbers it."""
    source = catalog.source_of(connection, home_id)
    (run,) = catalog.add_runs(connection, source, [f"\0{len(earlier_jobs(connection, home_id))}"])
    connection.execute("UPDATE _run_dirs SET home_id = ? WHERE run_id = ?", (home_id, run.run_id))
    return run.run_id


def move_file(connection: sqlite3.Connection, file_id: int, giver: int, taker: int) -> None:
    """With its points. Tags without points go along too, since the rest of the file may need their metadata."""
    ids = {"giver": giver, "taker": taker, "file": file_id}
    connection.execute(
        f"""
        INSERT INTO Tags (run_id, {_TAG_COLUMNS}) SELECT :taker, {_TAG_COLUMNS} FROM Tags theirs
        WHERE run_id = :giver AND NOT EXISTS (SELECT 1 FROM Tags ours WHERE run_id = :taker AND {_SAME_TAG})
          AND (EXISTS (SELECT 1 FROM _series WHERE tag_id = theirs.tag_id AND file_id = :file)
               OR NOT EXISTS (SELECT 1 FROM _series WHERE tag_id = theirs.tag_id))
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
    connection.execute("DELETE FROM _copies WHERE file_id = :file", ids)
    connection.execute("UPDATE _pruned SET run_id = :taker WHERE run_id = :giver AND file_id = :file", ids)
    connection.execute("UPDATE _files SET run_id = :taker WHERE file_id = :file", ids)


def follow(connection: sqlite3.Connection, home_ids: Iterable[int]) -> list[int]:
    """Gives earlier jobs their home's place, and their numbers. Returns their run ids."""
    followed = []
    for home_id in with_jobs(connection, home_ids):
        home = member(connection, home_id)
        jobs = earlier_jobs(connection, home_id)
        places = {job: f"{home.directory}@{number}" for number, job in enumerate(jobs, 1)}
        _move(connection, home, {job: to for job, to in places.items() if (home.source_id, to) != job[1:3]})
        for job in (job for job in jobs if job.name is not None):
            _follow_logs(connection, home, job)
            _take_settings_files(connection, home, job)
            followed.append(job.run_id)
    return followed


def _move(connection: sqlite3.Connection, home: Member, places: dict[Member, str]) -> None:
    """They may take over each other's names, so it first frees them all, with blobs, which equal no name."""
    sql = f"UPDATE Runs SET run_name = CAST(run_id AS BLOB) WHERE run_id {AMONG}"
    connection.execute(sql, (among(job.run_id for job in places),))
    for job, directory in places.items():
        sql = "UPDATE _run_dirs SET source_id = ?, directory = ? WHERE run_id = ?"
        connection.execute(sql, (home.source_id, directory, job.run_id))
        name = directory if job.has_automatic_name else str(job.name)
        connection.execute("UPDATE _pieces SET name = ? WHERE run_id = ?", (name, job.run_id))
        catalog.place_run(connection, job.run_id, name)
    setting_layers.refresh_paths(connection, {job.run_id: home.directory for job in places if job.name is not None})


def _follow_logs(connection: sqlite3.Connection, home: Member, job: Member) -> None:
    sql = "SELECT 1 FROM _file_places f JOIN _paths p ON (p.run_id, p.name) = (home_id, f.name) WHERE f.run_id = ?"
    is_missing = bool(home.missing) or not connection.execute(sql, (job.run_id,)).fetchone()
    if is_missing != job.missing:
        for table in ("Runs", "_pieces"):
            connection.execute(f"UPDATE {table} SET missing = ? WHERE run_id = ?", (is_missing, job.run_id))


def _take_settings_files(connection: sqlite3.Connection, home: Member, job: Member) -> None:
    """Later jobs overwrite them. So a job takes them once, and not those that contradict what it logged."""
    stored = setting_layers.load(connection, Rank.FILE, [home.run_id, job.run_id])
    if stored[home.run_id] and not stored[job.run_id]:
        logged = verdicts.Sitting.of(evidence.read(connection, [job.run_id]).files).settings
        if agreeing := [layer for layer in stored[home.run_id] if not verdicts.differ(logged, layer.settings)]:
            setting_layers.replace(connection, Rank.FILE, {job.run_id: agreeing})

"""Sorts the files of a directory into runs, one for each job, in the caller's transaction."""

import bisect
import sqlite3
from collections.abc import Iterable

from dbimport.settings import summaries
from dbimport.store import catalog, hparams
from dbimport.store.edit import annotating
from dbimport.store.jobs import evidence, family, trials, verdicts
from dbimport.store.jobs.evidence import Evidence
from dbimport.store.joins import relocating, upkeep
from dbimport.store.rows import AMONG, among
from dbimport.store.write import restarts

# Most directories have one file, which logged its settings once at most.
_TO_REVIEW = f"""
    SELECT DISTINCT coalesce(home_id, run_id) FROM _run_dirs d WHERE run_id {AMONG} AND (
      home_id NOT NULL
      OR (SELECT count(*) FROM _files f WHERE f.run_id = d.run_id) > 1
      OR EXISTS (SELECT 1 FROM _run_dirs job WHERE job.home_id = d.run_id)
      OR EXISTS (SELECT 1 FROM _pieces p WHERE p.run_id = d.run_id)
      OR EXISTS (SELECT 1 FROM Tags t INDEXED BY _tags_by_run CROSS JOIN _series USING (tag_id)
                 WHERE t.run_id = d.run_id AND tag_name {AMONG} AND kind != 'scalar' AND points > 1))"""


def review(connection: sqlite3.Connection, run_ids: Iterable[int], shares_annotations: bool = False) -> list[int]:
    """For directories whose files have changed. Returns the ids of the runs that it has made.

    What was said of a run goes with the job that was imported first. With `shares_annotations`, each new run has it.
    """
    found = connection.execute(_TO_REVIEW, (among(run_ids), among([hparams.TAG, *summaries.TAGS]))).fetchall()
    return [new_id for (home_id,) in found for new_id in _review(connection, home_id, shares_annotations)]


def set_split(connection: sqlite3.Connection, home_id: int, is_split: bool) -> None:
    connection.execute("UPDATE _run_dirs SET is_split = ? WHERE run_id = ?", (is_split, home_id))
    review(connection, [home_id], shares_annotations=True)


def is_split(connection: sqlite3.Connection, home_id: int) -> bool:
    return bool(connection.execute("SELECT is_split FROM _run_dirs WHERE run_id = ?", (home_id,)).fetchone()[0])


def _review(connection: sqlite3.Connection, home_id: int, shares_annotations: bool) -> list[int]:
    members = family.run_ids(connection, home_id)
    found = evidence.read(connection, members)
    anchors = {run_id: file_id for file_id, run_id in sorted(found.owners.items(), reverse=True)}
    if first_trials := _cut_files(connection, members):
        anchors = {run_id: first_trials.get(file_id, file_id) for run_id, file_id in anchors.items()}
        found = evidence.read(connection, members)
    jobs = _jobs(found, is_split(connection, home_id))
    heirs = _heirs(connection, home_id, jobs, anchors)
    new_ids = []
    if first_trials or any(
        found.owners[file_id] != heir for job, heir in zip(jobs, heirs, strict=True) for file_id in job
    ):
        takers = [heir or family.add_job(connection, home_id) for heir in heirs]
        new_ids = [taker for taker, heir in zip(takers, heirs, strict=True) if not heir]
        taker_of = {file_id: taker for job, taker in zip(jobs, takers, strict=True) for file_id in job}
        _regroup(connection, home_id, found.owners, taker_of, anchors, new_ids if shares_annotations else None)
    else:
        for run_id in set(found.owners.values()):
            if not _is_a_piece(connection, run_id):
                restarts.judge(connection, run_id, {run_id: ""}, tag_names=())
    _forget_jobs_without_files(connection, home_id)
    upkeep.describe_again(connection, family.with_jobs(connection, [home_id]))
    return new_ids


def _cut_files(connection: sqlite3.Connection, members: list[int]) -> dict[int, int]:
    """Returns the id of the first trial of each file that it has cut."""
    candidates = trials.with_changing_settings(connection, members)
    if not candidates:
        return {}
    from dbimport.store.jobs import cutting  # NumPy is slow to load, and few imports need it

    with upkeep.writing_to(connection, members, lambda piece: None):
        new_ids = {file_id: cutting.cut(connection, file_id, records) for file_id, records in candidates.items()}
    return {file_id: its_ids[0] for file_id, its_ids in new_ids.items() if its_ids}


def _jobs(found: Evidence, by_file: bool) -> list[list[int]]:
    """The file ids of each, oldest first. A file that does not count goes with the job of its time."""
    one_each = [[file.file_id] for file in found.files if file.series or not file.began]
    jobs = one_each if by_file else verdicts.judge(found.files).jobs
    began = {file.file_id: file.began for file in found.files + found.set_aside}
    jobs = jobs or ([[]] if began else [])
    later_starts = [began[job[0]] for job in jobs[1:]]
    for file_id in began.keys() - {file_id for job in jobs for file_id in job}:
        jobs[bisect.bisect_right(later_starts, began[file_id])].append(file_id)
    return jobs


def _heirs(
    connection: sqlite3.Connection, home_id: int, jobs: list[list[int]], anchors: dict[int, int]
) -> list[int | None]:
    """The run that each job has, if it has one: that whose first imported file it holds. The newest has the home."""
    by_anchor = {file_id: run_id for run_id, file_id in anchors.items() if run_id != home_id}
    heirs = [next((by_anchor[file_id] for file_id in job if file_id in by_anchor), None) for job in jobs]
    if heirs and family.member(connection, home_id).name is not None:
        heirs[-1] = home_id
    return heirs


def _regroup(
    connection: sqlite3.Connection,
    home_id: int,
    owners: dict[int, int],
    takers: dict[int, int],
    anchors: dict[int, int],
    sharing: list[int] | None,
) -> None:
    """`owners` and `takers` are run ids by file id.

    `sharing` are the new runs, if they share the home's annotations.
    """
    concerned = {*owners.values(), *takers.values()}
    with upkeep.writing_to(connection, concerned, lambda piece: None):
        for file_id, taker in takers.items():
            if owners[file_id] != taker:
                family.move_file(connection, file_id, owners[file_id], taker)
        for new_id in sharing or ():
            annotating.carry_over(connection, [home_id], new_id, is_new=True)
        if sharing is None and home_id in anchors and takers[anchors[home_id]] != home_id:
            _pass_on_identity(connection, home_id, takers[anchors[home_id]])
        relocating.judge_again(connection, sorted(concerned))
    for run_id in anchors.keys() - takers.values() - {home_id}:
        relocating.dissolve(connection, run_id, into=takers[anchors[run_id]])


def _pass_on_identity(connection: sqlite3.Connection, home_id: int, job_id: int) -> None:
    """The home's annotations, a name that was chosen for it, and its place in a joined run were meant for that job."""
    annotating.carry_over(connection, [home_id], job_id, is_new=True)
    annotating.clear(connection, home_id)
    home = family.member(connection, home_id)
    job = family.member(connection, job_id)
    if _is_a_piece(connection, home_id) and not _is_a_piece(connection, job_id):
        name = job.name if home.has_automatic_name else home.name
        connection.execute("DELETE FROM Runs WHERE run_id = ?", (job_id,))
        connection.execute("UPDATE _pieces SET run_id = ?, name = ? WHERE run_id = ?", (job_id, name, home_id))
        catalog.publish_runs(
            connection, [catalog.run_by_id(connection, catalog.source_of(connection, home_id), home_id)]
        )
    elif not home.has_automatic_name:
        catalog.place_run(connection, home_id, home.directory)
        catalog.place_run(connection, job_id, str(home.name))


def _is_a_piece(connection: sqlite3.Connection, run_id: int) -> bool:
    return connection.execute("SELECT 1 FROM _pieces WHERE run_id = ?", (run_id,)).fetchone() is not None


def _forget_jobs_without_files(connection: sqlite3.Connection, home_id: int) -> None:
    """Such as one that was removed and readmitted."""
    sql = (
        "SELECT run_id FROM _run_dirs d WHERE home_id = ? AND NOT EXISTS (SELECT 1 FROM _files WHERE run_id = d.run_id)"
    )
    for (run_id,) in connection.execute(sql, (home_id,)).fetchall():
        relocating.dissolve(connection, run_id, into=home_id)


def review_all(connection: sqlite3.Connection) -> None:
    """For a database that was written before jobs were told apart."""
    run_ids = [run_id for (run_id,) in connection.execute("SELECT DISTINCT run_id FROM _files")]
    review(connection, run_ids, shares_annotations=True)
    for (joined_id,) in connection.execute("SELECT DISTINCT joined_id FROM _pieces").fetchall():
        upkeep.rebuild(connection, joined_id)

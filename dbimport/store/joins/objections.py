"""Why some runs are not the pieces of one job: they have other seeds, or each begins at the start."""

import math
import sqlite3
from collections import defaultdict
from typing import NamedTuple

from dbimport import vocabulary
from dbimport.settings.model import Settings, same
from dbimport.store.jobs import evidence, family
from dbimport.store.jobs.verdicts import File, Sitting
from dbimport.store.joins import pieces, settings
from dbimport.store.joins.planning import Join


class Objection(NamedTuple):
    reason: str
    run_ids: set[int]  # of the directory that it is about, and of those that began later


class _Candidate(NamedTuple):
    run_id: int
    name: str
    files: list[File]
    seeds: Settings


def prefixes_in(connection: sqlite3.Connection, planned: Join) -> dict[int, str]:
    """Of the pieces that a join would have, by their run ids."""
    found: dict[int, str] = {}
    for run in planned.runs:
        prefix = planned.prefixes.get(run, "")
        its_pieces = {piece.run_id: prefix + piece.prefix for piece in pieces.of(connection, run.run_id)}
        found |= its_pieces or {run.run_id: prefix}
    return found


def find(connection: sqlite3.Connection, prefixes: dict[int, str], newcomers: set[int]) -> Objection | None:
    """The first to a newcomer, or to what follows one. Pieces with other prefixes are sub-runs, and not compared."""
    alike = defaultdict(list)
    for run_id, prefix in prefixes.items():
        alike[prefix].append(run_id)
    for run_ids in (run_ids for run_ids in alike.values() if len(run_ids) > 1 and not newcomers.isdisjoint(run_ids)):
        first, *others = sorted((_candidate(connection, run_id) for run_id in run_ids), key=_start)
        job = Sitting.of(first.files)
        seeds = dict(first.seeds)
        is_in_doubt = first.run_id in newcomers
        for at, later in enumerate(others):
            is_in_doubt |= later.run_id in newcomers
            new_files = [file for file in later.files if not _is_a_copy(file, job)]
            if is_in_doubt and (reason := _reason(later, Sitting.of(new_files), job, seeds)):
                return Objection(f"{first.name!r} and {later.name!r} {reason}", {each.run_id for each in others[at:]})
            seeds |= later.seeds
            for file in new_files:
                job.add(file)
    return None


def _candidate(connection: sqlite3.Connection, run_id: int) -> _Candidate:
    member = family.member(connection, run_id)
    seeds: Settings = {"the seed in their names": ",".join(vocabulary.seeds_in(member.directory)) or None}
    seeds |= {name: value for name, value in settings.of_piece(connection, run_id).items() if vocabulary.is_seed(name)}
    known: Settings = {name: value for name, value in seeds.items() if value is not None}
    return _Candidate(run_id, str(member.name), evidence.read(connection, [run_id]).files, known)


def _start(candidate: _Candidate) -> tuple[float, float, str]:
    """Its oldest file may be a copy from an earlier piece."""
    times = [file.began for file in candidate.files if file.series] or [math.inf]
    return min(times), max(times), candidate.name


def _is_a_copy(file: File, job: Sitting) -> bool:
    return any(
        file.began == other.began and file.digest.startswith(other.digest[: len(file.digest)]) for other in job.files
    )


def _reason(later: _Candidate, sitting: Sitting, job: Sitting, seeds: Settings) -> str | None:
    for name, value in later.seeds.items():
        if not same(value, seeds.get(name, value)):
            return f"differ in {name}"
    return "each begin at the start" if sitting.starts_over(job) else None

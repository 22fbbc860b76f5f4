"""Deletes some points of runs, for good. The logs are never changed."""

import functools
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dbimport.common.names import Path
from dbimport.errors import NoMatchError, UsageError
from dbimport.events.model import PRUNABLE
from dbimport.manage.originals import Originals
from dbimport.manage.retention import Retention
from dbimport.runs.matching import matching
from dbimport.runs.selection import Selection, chosen_runs
from dbimport.store.edit import imported
from dbimport.store.pruning import planning
from dbimport.store.pruning.planning import Cut, Tag
from dbimport.store.read import snapshot
from dbimport.store.read.snapshot import RunRow, Snapshot

Report = dict[str, Any]
"""What `dbimport prune --json` prints."""


class _Target(NamedTuple):
    """What must be unchanged for a tag to be one that the user agreed to prune."""

    experiment: str
    run: str
    shard: int
    run_id: int
    tag: str
    kind: str


def _target(run: RunRow, tag: Tag) -> _Target:
    return _Target(run.experiment, run.name, run.shard, run.run_id, tag.name, tag.kind_word)


def prune(
    db: Path,
    selection: Selection,
    kinds: str | Iterable[str],
    retention: Retention,
    dry_run: bool = False,
    confirm: Callable[[Report], None] | None = None,
) -> Report:
    """`confirm` sees the report of a dry run first, with no lock held, and raises to keep the points."""
    checked_kinds = _checked(kinds)
    spares_gone_files = not selection.missing
    originals = Originals()
    # The logs are read in a rehearsal, so that the write lock is not held meanwhile.
    with snapshot.take(db) as state:
        targets = _choose(state, selection, checked_kinds)
        offer = _report(state, _plan(state, targets, retention, originals, spares_gone_files), dry_run)
    if dry_run or not offer["points"]:
        return offer
    if confirm:
        confirm(offer)
    if confirm and spares_gone_files:  # logs may have gone while the question stood
        originals = Originals()
        with snapshot.take(db) as state:
            _plan(state, targets, retention, originals, spares_gone_files)

    with snapshot.editing(db) as state:
        cuts = _plan(state, targets, retention, originals, spares_gone_files)
        report = _report(state, cuts, dry_run)
        for connection, runs_by_id in state.by_shard(cuts):
            planning.carry_out(connection, [cut for run in runs_by_id.values() for cut in cuts[run]])
    return report


def _checked(kinds: str | Iterable[str]) -> set[str]:
    given = [kinds] if isinstance(kinds, str) else kinds
    named = {kind.strip().lower() for each in given for kind in each.split(",")}
    choices = ", ".join(PRUNABLE)
    if not named:
        raise UsageError(f"Say which kinds to prune, with --kind: {choices}.")
    if unknown := named - set(PRUNABLE):
        raise UsageError(f"{min(unknown)!r} is not a kind that can be pruned. These are: {choices}.")
    return named


def _choose(state: Snapshot, selection: Selection, kinds: set[str]) -> set[_Target]:
    """Hidden runs are included, as they are by `remove`. So are those marked as missing, whose logs may be back."""
    of_kinds = [
        _target(run, tag)
        for run in chosen_runs(state, selection._replace(hidden=True, missing=True))
        for tag in planning.tags_of(state.connections[run.shard], run.run_id)
        if tag.kind_word in kinds
    ]
    if selection.tags and not of_kinds:
        raise NoMatchError(f"These runs have no {' or '.join(sorted(kinds))}, so no tag matches.")
    names = matching(state.remarks, "tag", {target.tag for target in of_kinds}, selection.tags)
    return {target for target in of_kinds if target.tag in names}


def _plan(
    state: Snapshot, targets: set[_Target], retention: Retention, originals: Originals, spares_gone_files: bool
) -> dict[RunRow, list[Cut]]:
    run_ids = {target.run_id for target in targets}
    cuts = {}
    for run in state.runs():
        if run.run_id not in run_ids:
            continue
        connection = state.connections[run.shard]
        tags = [tag for tag in planning.tags_of(connection, run.run_id) if _target(run, tag) in targets]
        is_in_logs = functools.cache(functools.partial(_is_in_logs, originals, connection))
        if its_cuts := planning.plan(connection, run.run_id, tags, retention.keeps, is_in_logs, spares_gone_files):
            cuts[run] = its_cuts
    return cuts


def _is_in_logs(originals: Originals, connection: sqlite3.Connection, file_id: int) -> bool:
    return originals.hold(connection, imported.file(connection, file_id))


def _report(state: Snapshot, cuts: dict[RunRow, list[Cut]], dry_run: bool) -> Report:
    points: Counter[str] = Counter()
    freed: Counter[str] = Counter()
    for connection, runs_by_id in state.by_shard(cuts):
        in_shard = [cut for run in runs_by_id.values() for cut in cuts[run]]
        freed.update(planning.freed_bytes(connection, in_shard))
        for cut in in_shard:
            points[cut.kind_word] += cut.points
    return {
        "dry_run": dry_run,
        "points": points.total(),
        "orphans": sum(cut.hidden_orphans for its_cuts in cuts.values() for cut in its_cuts),
        "bytes": freed.total(),
        "kinds": [{"kind": kind, "points": points[kind], "bytes": freed[kind]} for kind in sorted(points)],
        "runs": [
            {
                "experiment": run.experiment,
                "run": run.name,
                "points": sum(cut.points for cut in its_cuts),
                "missing": any(cut.is_file_gone for cut in its_cuts),
            }
            for run, its_cuts in cuts.items()
        ],
    }

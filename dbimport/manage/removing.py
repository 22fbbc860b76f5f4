"""Removes runs, lets them back in, and gives their space back. The logs are never changed."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from dbimport.common.names import Path
from dbimport.errors import NoMatchError, UsageError
from dbimport.events.fingerprints import HEAD_BYTES, TAIL_BYTES, head_of, tail_of
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import Listing, Location
from dbimport.manage.originals import Originals
from dbimport.runs.relations import mention_sub_runs
from dbimport.runs.selection import Selection, among_runs, chosen_runs, some_of
from dbimport.store import files
from dbimport.store.edit import editing, vacuuming
from dbimport.store.joins import editing as joins
from dbimport.store.joins import pieces
from dbimport.store.read import snapshot
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.records import FileState

logger = logging.getLogger(__name__)

Confirm = Callable[[list[RunRow], set[RunRow]], None]
"""Sees the runs, and those of them that the logs do not hold in full. It raises to keep them."""


class _RunKey(NamedTuple):
    """What must be unchanged for a run to be the one that the user agreed to remove."""

    experiment: str
    name: str
    shard: int
    run_id: int


def _key(run: RunRow) -> _RunKey:
    return _RunKey(run.experiment, run.name, run.shard, run.run_id)


def remove(db: Path, selection: Selection, only_missing: bool, confirm: Confirm | None = None) -> list[RunRow]:
    """Returns the runs that it removed. No lock is held while it asks, or reads the logs."""
    if not (selection.names_runs or only_missing):
        raise UsageError("Say what to remove: some runs, an experiment, or the missing runs.")

    def qualifies(run: RunRow) -> bool:
        return run.missing or not only_missing

    originals = Originals()
    with snapshot.take(db) as state:
        offered = [run for run in chosen_runs(state, selection._replace(hidden=True)) if qualifies(run)]
        if only_missing:
            offered = _still_missing(state, offered, originals)
        mention_sub_runs(state.remarks, state.runs(), offered)
        only_copies = {run for run in offered if not originals.hold_run(state, run)} if confirm else set()
    if not offered:
        return []
    if confirm:
        confirm(offered, only_copies)

    with snapshot.take(db) as state:
        if only_missing and confirm:  # the logs may have come back while the question stood
            offered = _still_missing(state, offered, Originals())
        unread = _unread_files(state, _directories_of(state, offered))
    with snapshot.editing(db) as state:
        agreed = {_key(run) for run in offered}
        removed = [run for run in state.runs() if _key(run) in agreed and qualifies(run)]
        directories = _directories_of(state, removed)
        for run in set(removed) - set(directories):
            joins.undo(state.connections[run.shard], run.run_id)
        for shard, runs_by_id in state.by_shard(directories):
            editing.add_files(shard, {run_id: unread[_key(run)] for run_id, run in runs_by_id.items()})
            editing.remove_runs(shard, list(runs_by_id))
    return removed


def _still_missing(state: Snapshot, marked: list[RunRow], originals: Originals) -> list[RunRow]:
    """A run must have been missing at the last import too, so that a mount that is away for a moment costs nothing."""
    back = {run for run in marked if originals.may_have_run(state, run)}
    if back:
        logger.warning(
            "%d run(s) stay, since their logs are back or cannot be looked at: %s.", len(back), some_of(sorted(back))
        )
    return [run for run in marked if run not in back]


def _directories_of(state: Snapshot, runs: list[RunRow]) -> list[RunRow]:
    """The same runs, with the pieces of each joined one in its place."""
    found = []
    for run in runs:
        its_pieces = pieces.of(state.connections[run.shard], run.run_id)
        found += [
            run._replace(run_id=piece.run_id, missing=piece.missing, directory=piece.directory) for piece in its_pieces
        ] or [run]
    return found


def _unread_files(state: Snapshot, runs: list[RunRow]) -> defaultdict[_RunKey, list[FileState]]:
    """The starts of the files that no import has reached yet, as far as they can be read. They must be barred too."""
    unread: defaultdict[_RunKey, list[FileState]] = defaultdict(list)
    locations: dict[str, Location] = {}
    listings: dict[str, Listing] = {}
    for shard, runs_by_id in state.by_shard(run for run in runs if not run.missing):
        known_files = files.in_directories(shard, runs_by_id)
        for run_id, address in editing.locations_of(shard, runs_by_id).items():
            if address not in locations:
                try:
                    locations[address] = Address.stored(address).open()
                except OSError:  # such as a server that the reader has not named
                    continue
                listings[address] = locations[address].scan(())  # a run may have been excluded since its import
            run = runs_by_id[run_id]
            known_names = {file.name for file in known_files[run_id]}
            for name, entry in listings[address].runs.get(run.directory, {}).items():
                if not entry.regular or name in known_names:
                    continue
                if start := _read_head(locations[address], run.directory, name):
                    file = FileState(
                        0, name, consumed=len(start), head=head_of(start), tail=tail_of(start[-TAIL_BYTES:])
                    )
                    unread[_key(run)].append(file)
    return unread


def _read_head(location: Location, directory: str, name: str) -> bytes:
    """Empty if the file cannot be read. Zeros at the end may be space that is still to be written."""
    with contextlib.suppress(OSError), location.open(directory, name) as reader:
        return reader.read(0, HEAD_BYTES).rstrip(b"\0")
    return b""


def readmit(db: Path, selection: Selection) -> list[RunRow]:
    """Lets removed runs be imported again. They go by their directories, since their names went with them."""
    with snapshot.editing(db) as state:
        removed = sorted(
            RunRow(
                experiment=run.experiment,
                name=run.directory,
                shard=number,
                run_id=run.run_id,
                started_time=None,
                missing=False,
                directory=run.directory,
            )
            for number, shard in enumerate(state.connections)
            for run in editing.barred_runs(shard)
        )
        if not removed:
            raise NoMatchError("Nothing has been removed from this database.")
        chosen = among_runs(state.remarks, removed, selection)
        mention_sub_runs(state.remarks, removed, chosen)
        for shard, runs_by_id in state.by_shard(chosen):
            editing.readmit_runs(shard, list(runs_by_id))
    return chosen


def vacuum(db: Path) -> int:
    """Returns the bytes that it freed."""
    with snapshot.connections(db, writable=True) as opened:
        return sum(vacuuming.vacuum(shard) for shard in opened)

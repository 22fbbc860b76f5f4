"""Tells whether the logs still hold what was imported from them, so that whatever deletes knows an only copy.

It reads the logs as they are now, and never goes by what the last import saw. A file is held if one path has every
record that was imported from it, intact and at the same offset. So one that is gone, cut short, replaced, damaged or
out of reach is not. The path may be another in the run's directory, or one that no import has seen, as after a move.
"""

import contextlib
import functools
import glob
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dbimport.errors import DbImportError
from dbimport.events import framing
from dbimport.events.framing import DIGEST_BYTES, HEADER_BYTES, MAX_RECORD_BYTES, OVERHEAD_BYTES, Check
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import Entry, Location, Wanted, is_event_file
from dbimport.metric_files import formats
from dbimport.metric_files.formats import TRAINER_STATE, MetricFileError
from dbimport.metric_files.lines import Content
from dbimport.store.edit import imported
from dbimport.store.edit.imported import ImportedFile
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.records import LedgerChunk

_OUT_OF_REACH = (OSError, DbImportError)  # the latter for a store whose extra is not installed


class _Path(NamedTuple):
    directory: str
    name: str


class _Proof(NamedTuple):
    """That a path holds a file's records up to an offset."""

    path: _Path
    end: int


class Originals:
    """One look at the logs. Asked about a file again, it reads only what has been imported from it since."""

    def __init__(self) -> None:
        self._directories: dict[str, _LogDirectory] = {}  # by location
        self._proofs: dict[ImportedFile, _Proof | None] = {}

    def hold_run(self, state: Snapshot, run: RunRow) -> bool:
        """Whether they hold every file of a run."""
        shard = state.connections[run.shard]
        return all(self.hold(shard, file) for file in imported.files_of(shard, run.run_id))

    def may_have_run(self, state: Snapshot, run: RunRow) -> bool:
        """False only if it is certain that no log is in its place, and none of its own elsewhere."""
        shard = state.connections[run.shard]
        its_files = imported.files_of(shard, run.run_id)
        names = {file.name for file in its_files}
        places = {(file.location, file.directory) for file in its_files}
        if any(self._directory(location).may_have_run(directory, names) for location, directory in places):
            return True
        return any(self.hold(shard, file) for file in its_files)

    def hold(self, shard: sqlite3.Connection, file: ImportedFile) -> bool:
        logs = self._directory(file.location)
        if not is_event_file(file.name):
            return logs.has_rows(file, imported.ledger(shard, file.file_id))
        if file not in self._proofs:
            self._proofs[file] = logs.find(shard, file)
        elif proof := self._proofs[file]:
            self._proofs[file] = logs.extend(proof, file, imported.ledger(shard, file.file_id, proof.end))
        return self._proofs[file] is not None

    def _directory(self, location: str) -> "_LogDirectory":
        if location not in self._directories:
            self._directories[location] = _LogDirectory(location)
        return self._directories[location]


class _LogDirectory:
    """It is listed only once a file is not where the last import found it."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._location: Location | None = None
        self._paths_by_owner: dict[str | None, list[_Path]] | None = None
        self._by_digest: dict[tuple[str | None, int], dict[bytes, list[_Path]]] = {}  # by owner and offset
        self._listings: dict[tuple[str, ...], dict[str, dict[str, Entry]]] = {}  # by globs of metric files

    def may_have_run(self, directory: str, names: set[str]) -> bool:
        try:
            return self._opened().has_run(directory, names)
        except _OUT_OF_REACH:
            return True

    def has_rows(self, file: ImportedFile, ledger: list[LedgerChunk]) -> bool:
        """For a metric file, which is looked for only in its own directory. A checkpoint's may have a new name."""
        from dbimport.metric_files.rows import Table

        known = b"".join(chunk.digests for chunk in ledger)
        for name, entry in self._listed(file.name).get(file.directory, {}).items():
            if formats.of(name) is formats.of(file.name) and (name == file.name or name.endswith(TRAINER_STATE)):
                content = Content(name, entry.size, functools.partial(self._read, _Path(file.directory, name)))
                with contextlib.suppress(MetricFileError):
                    return b"".join(rows.short_digests.tobytes() for rows in Table(content).read()).startswith(known)
        return False

    def find(self, shard: sqlite3.Connection, file: ImportedFile) -> _Proof | None:
        ledger = imported.ledger(shard, file.file_id)
        proofs = (self.extend(_Proof(path, 0), file, ledger) for path in self._likely_paths(shard, file, ledger))
        return next(filter(None, proofs), None)

    def extend(self, proof: _Proof, file: ImportedFile, chunks: list[LedgerChunk]) -> _Proof | None:
        """None unless the path has these further records too."""
        check = Check.ALL if file.has_checksums else Check.NOTHING
        for chunk in chunks:
            data = self._read(proof.path, chunk.start, chunk.end - chunk.start)
            _, digests, *_ = framing.fastest_scan(data, len(chunk.digests) // DIGEST_BYTES, check)
            if digests != chunk.digests:
                return None
            proof = proof._replace(end=chunk.end)
        return proof

    def _likely_paths(
        self, shard: sqlite3.Connection, file: ImportedFile, ledger: list[LedgerChunk]
    ) -> Iterator[_Path]:
        yield _Path(file.directory, file.name)
        first = ledger[0]
        for owner in (file.directory, None):
            if (owner, first.start) not in self._by_digest:
                self._by_digest[owner, first.start] = self._index(self._paths_of(shard, owner), first.start)
            yield from self._by_digest[owner, first.start].get(first.digests[:DIGEST_BYTES], ())

    def _index(self, paths: list[_Path], offset: int) -> dict[bytes, list[_Path]]:
        """By the digest of the record that each has at an offset."""
        found = defaultdict(list)
        for path in paths:
            length = framing.declared_length(self._read(path, offset, HEADER_BYTES))
            if length <= MAX_RECORD_BYTES:
                record = self._read(path, offset, length + OVERHEAD_BYTES)
                _, digest, *_ = framing.fastest_scan(record, 1, Check.NOTHING)
                found[digest].append(path)
        return found

    def _paths_of(self, shard: sqlite3.Connection, owner: str | None) -> list[_Path]:
        """The owner of a path is its directory, or None if no import has seen it."""
        if self._paths_by_owner is None:
            seen = imported.seen_paths(shard, self._key)
            self._paths_by_owner = defaultdict(list)
            for path in self._list():
                self._paths_by_owner[path.directory if path in seen else None].append(path)
        return self._paths_by_owner.get(owner, [])

    def _list(self) -> list[_Path]:
        runs = self._listed().items()
        return [_Path(directory, name) for directory, its in runs for name, entry in its.items() if entry.regular]

    def _listed(self, metric_file: str | None = None) -> dict[str, dict[str, Entry]]:
        """The runs. A metric file of this name is in them, whatever else its folder has."""
        globs = (glob.escape(metric_file.rpartition("/")[2]),) if metric_file else ()
        globs = () if formats.of(metric_file or "") is formats.MLFLOW else globs
        if globs not in self._listings:
            try:
                self._listings[globs] = self._opened().scan((), None, Wanted(metrics=globs)).runs
            except _OUT_OF_REACH:
                self._listings[globs] = {}
        return self._listings[globs]

    def _read(self, path: _Path, offset: int, size: int) -> bytes:
        try:
            return self._opened().fetch(path.directory, path.name, offset, size)
        except _OUT_OF_REACH:
            return b""

    def _opened(self) -> Location:
        if self._location is None:
            self._location = Address.stored(self._key).open()
        return self._location

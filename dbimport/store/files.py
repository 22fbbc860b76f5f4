"""What is stored about event files themselves: how far each was read, and how to know it again."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from dbimport.events import fingerprints
from dbimport.events.model import Metadata, Problem
from dbimport.store import rows
from dbimport.store.records import ByteRange, FileState, LedgerChunk, PathState

# A ledger chunk is extended until it reaches either size, so that small polls leave few rows.
_CHUNK_DIGEST_BYTES = 1024
_CHUNK_SPAN_BYTES = 1 << 20
_WITH_JOBS = f"SELECT value FROM json_each(?) UNION ALL SELECT run_id FROM _run_dirs WHERE home_id {rows.AMONG}"


def load(connection: sqlite3.Connection, run_ids: Iterable[int]) -> defaultdict[int, list[FileState]]:
    """The files of each run, by its id."""
    return _load(connection, "run_id", f"run_id {rows.AMONG}", rows.among(run_ids))


def in_directories(connection: sqlite3.Connection, home_ids: Iterable[int]) -> defaultdict[int, list[FileState]]:
    """The event files of each directory, by the id of its run, whichever of its jobs has them."""
    return _by_directory(connection, f"run_id IN ({_WITH_JOBS})", *[rows.among(home_ids)] * 2)


def _by_directory(
    connection: sqlite3.Connection, condition: str, *parameters: object
) -> defaultdict[int, list[FileState]]:
    home = "(SELECT coalesce(home_id, run_id) FROM _run_dirs d WHERE d.run_id = f.run_id)"
    is_whole = "NOT EXISTS (SELECT 1 FROM _cuts c WHERE c.file_id = f.file_id)"
    return _load(connection, home, f"({condition}) AND {is_whole}", *parameters)


def with_head(connection: sqlite3.Connection, head: bytes) -> defaultdict[int, list[FileState]]:
    """By directory: the files that have this head, or had it or may have it as they grow.

    Many writers begin with the very same record, so a head of just that one finds no longer ones.
    """
    prefixes = fingerprints.prefixes(head)
    beyond = head + b"\xff" * fingerprints.HEAD_BYTES if len(prefixes) > 1 else head
    marks = ", ".join("?" * len(prefixes))
    return _by_directory(connection, f"head IN ({marks}) OR (head > ? AND head < ?)", *prefixes, head, beyond)


def named(connection: sqlite3.Connection, name: str) -> defaultdict[int, list[FileState]]:
    """By directory. It reads every file's row."""
    return _by_directory(connection, "name = ?", name)


def are_any(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM _files").fetchone() is not None


def _load(
    connection: sqlite3.Connection, key: str, condition: str, *parameters: object
) -> defaultdict[int, list[FileState]]:
    found = connection.execute(
        f"SELECT {key}, file_id, name, first_wall_time, consumed, head_offset, head, tail, epoch, "
        "  left_out, replaced, barred, "
        "  (SELECT json_group_array(json_array(byte_offset, end_offset)) FROM _file_problems p "
        "   WHERE p.file_id = f.file_id AND end_offset IS NOT NULL) "
        f"FROM _files f WHERE {condition}",
        parameters,
    )
    by_run = defaultdict(list)
    for run_id, *plain_fields, left_out, replaced, barred, gaps in found:  # in the order of FileState
        ranges = tuple(ByteRange(start, end) for start, end in json.loads(gaps))
        by_run[run_id].append(FileState._make((*plain_fields, frozenset(left_out.split()), replaced, barred, ranges)))
    return by_run


def save(connection: sqlite3.Connection, files_by_run: Mapping[int, Collection[FileState]]) -> None:
    """Adds files, or replaces what is stored of them."""
    file_ids = [file.file_id for files in files_by_run.values() for file in files]
    connection.execute(f"DELETE FROM _files WHERE file_id {rows.AMONG}", (rows.among(file_ids),))
    new_rows = [
        (
            file.file_id,
            run_id,
            file.name,
            file.first_wall_time,
            file.consumed,
            file.head_offset,
            file.head,
            file.tail,
            file.epoch,
            " ".join(sorted(file.left_out)),
            int(file.replaced),
            int(file.barred),
        )
        for run_id, files in files_by_run.items()
        for file in files
    ]
    names = (
        "file_id, run_id, name, first_wall_time, consumed, head_offset, head, tail, epoch, left_out, replaced, barred"
    )
    rows.insert(connection, "_files", names, new_rows)


class FirstMetadata:
    """The metadata that each of a directory's tags was first logged with, from which the decoder resumes.

    It is looked up as tags turn up. Only after fetch_all() may another thread than the connection's ask.
    """

    def __init__(self, connection: sqlite3.Connection, run_id: int) -> None:
        self._connection = connection
        self._run_ids = [rows.among([run_id])] * 2
        self._by_tag: dict[str, Metadata | None] = {}
        self._has_all = False

    def of_tag(self, name: str) -> Metadata | None:
        if not self._has_all and name not in self._by_tag:
            self._by_tag[name] = None
            self._fetch(f"run_id IN ({_WITH_JOBS}) AND tag_name = ?", (*self._run_ids, name))
        return self._by_tag.get(name)

    def fetch_all(self) -> None:
        self._fetch(f"run_id IN ({_WITH_JOBS})", tuple(self._run_ids))
        self._has_all = True

    def _fetch(self, condition: str, parameters: tuple[object, ...]) -> None:
        found = self._connection.execute(
            "SELECT tag_name, plugin_name, plugin_data, display_name, description, data_class "
            f"FROM Tags INDEXED BY _tags_by_run WHERE {condition} AND plugin_name != '' ORDER BY tag_id DESC",
            parameters,
        )
        for tag, *metadata in found:
            self._by_tag[tag] = Metadata(*metadata)


def save_paths(connection: sqlite3.Connection, paths: dict[tuple[int, str], PathState | None]) -> None:
    """`paths` go by run id and name. None stands for one that is gone."""
    connection.executemany("DELETE FROM _paths WHERE run_id = ? AND name = ?", paths)
    new_rows = []
    for (run_id, name), path in paths.items():
        if path:
            offset, kind, message = path.problem or (None, None, None)
            new_rows.append((run_id, name, path.size, path.stamp, offset, kind, message))
    names = "run_id, name, size, stamp, problem_offset, problem_kind, problem_message"
    rows.insert(connection, "_paths", names, new_rows)


def add_problems(connection: sqlite3.Connection, file_id: int, problems: Iterable[tuple[Problem, int | None]]) -> None:
    """Each problem comes with the end of its range, if it has one."""
    connection.executemany(
        "INSERT INTO _file_problems (file_id, byte_offset, end_offset, kind, message) VALUES (?, ?, ?, ?, ?)",
        [(file_id, problem.offset, end, problem.kind, problem.message) for problem, end in problems],
    )


def replace_problems(
    connection: sqlite3.Connection, file_id: int, end: int, problems: Iterable[tuple[Problem, int | None]]
) -> None:
    """Those before the offset `end`."""
    connection.execute("DELETE FROM _file_problems WHERE file_id = ? AND byte_offset < ?", (file_id, end))
    add_problems(connection, file_id, problems)


def ledger_before(connection: sqlite3.Connection, file_id: int, offset: int, count: int = 2) -> list[LedgerChunk]:
    """The last chunks that start before `offset`, in order."""
    found = connection.execute(
        "SELECT start_offset, end_offset, digests FROM _ledger WHERE file_id = ? AND start_offset < ? "
        "ORDER BY start_offset DESC LIMIT ?",
        (file_id, offset, count),
    )
    return sorted(map(LedgerChunk._make, found))


def extend_ledgers(connection: sqlite3.Connection, chunks: list[tuple[int, LedgerChunk]]) -> None:
    """Each chunk comes after the id of its file."""
    new_rows = []
    for file_id, chunk in chunks:
        if last := _chunk_to_extend(connection, file_id, chunk):
            connection.execute(
                "UPDATE OR FAIL _ledger SET end_offset = ?, digests = ? WHERE file_id = ? AND start_offset = ?",
                (chunk.end, last.digests + chunk.digests, file_id, last.start),
            )
        else:
            new_rows.append((file_id, chunk.start, chunk.end, chunk.digests))
    rows.insert(connection, "_ledger", "file_id, start_offset, end_offset, digests", new_rows)


def _chunk_to_extend(connection: sqlite3.Connection, file_id: int, chunk: LedgerChunk) -> LedgerChunk | None:
    """The stored chunk that ends where this one starts, if both are small."""
    if chunk.start == 0 or not _is_small(chunk):
        return None
    for last in ledger_before(connection, file_id, chunk.start, count=1):
        if last.end == chunk.start and _is_small(last):
            return last
    return None


def _is_small(chunk: LedgerChunk) -> bool:
    return len(chunk.digests) < _CHUNK_DIGEST_BYTES and chunk.end - chunk.start < _CHUNK_SPAN_BYTES


def digests(connection: sqlite3.Connection, file_id: int) -> bytes:
    """Of all its records."""
    chunks = connection.execute("SELECT digests FROM _ledger WHERE file_id = ? ORDER BY start_offset", (file_id,))
    return b"".join(chunk for (chunk,) in chunks)

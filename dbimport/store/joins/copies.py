"""The table _copies: event files that were copied from one piece into another, and must count once.

As within a directory, a file that is a prefix of another is the same file. The logs may be gone, so this goes by the
stored samples and the digest of every record.
"""

import functools
import sqlite3
from collections import defaultdict
from collections.abc import Callable

from dbimport.store import files
from dbimport.store.joins.pieces import Piece
from dbimport.store.records import FileState
from dbimport.store.rows import AMONG, among


def stored(connection: sqlite3.Connection, pieces: list[Piece]) -> set[int]:
    sql = f"SELECT file_id FROM _files CROSS JOIN _copies USING (file_id) WHERE run_id {AMONG}"
    return {file_id for (file_id,) in connection.execute(sql, (among(piece.run_id for piece in pieces),))}


def save(connection: sqlite3.Connection, pieces: list[Piece], file_ids: set[int]) -> None:
    connection.execute(f"DELETE FROM _copies WHERE file_id {AMONG}", (among(stored(connection, pieces)),))
    connection.executemany("INSERT INTO _copies (file_id) VALUES (?)", [(file_id,) for file_id in file_ids])


def find(connection: sqlite3.Connection, pieces: list[Piece]) -> set[int]:
    """The files of which another piece, of the same prefix, has as much or more."""
    return set(originals_of(connection, pieces))


def originals_of(connection: sqlite3.Connection, pieces: list[Piece]) -> dict[int, int]:
    """For the id of each copy, that of the file which is shown in its place."""
    files_by_run = files.load(connection, (piece.run_id for piece in pieces))
    lookalikes: dict[tuple[str, float | None], list[tuple[Piece, FileState]]] = defaultdict(list)
    for piece in pieces:
        for file in files_by_run[piece.run_id]:
            if file.consumed and not file.barred:
                lookalikes[piece.prefix, file.first_wall_time].append((piece, file))

    digests = functools.cache(functools.partial(files.digests, connection))
    copies = {}
    for alike in lookalikes.values():
        originals: list[tuple[Piece, FileState]] = []
        for piece, file in sorted(alike, key=lambda each: _preference(each[1])):
            wholes = (each for holder, each in originals if holder != piece and _is_prefix(file, each, digests))
            if whole := next(wholes, None):
                copies[file.file_id] = whole.file_id
            else:
                originals.append((piece, file))
    return copies


def _preference(file: FileState) -> tuple[object, ...]:
    return file.replaced, -file.consumed, len(file.name), file.name, file.file_id


def _is_prefix(file: FileState, whole: FileState, digests: Callable[[int], bytes]) -> bool:
    if file.consumed > whole.consumed or not whole.head.startswith(file.head):
        return False
    if file.consumed == whole.consumed and file.tail != whole.tail:
        return False
    return digests(whole.file_id).startswith(digests(file.file_id))
